/* One file, as each of Podman's two databases. */
#include "discovery/names/podman.h"
#include "fuzz.h"

#include <sensor/base/files.h>

#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_close int fd = memfd_create("database", MFD_CLOEXEC);
    HOLD(fd >= 0 && file_write_all(fd, data, size));
    json_object_put(names_podman_from_bolt(fd, size, "m"));
    json_object_put(names_podman_from_sqlite(fd, size, "m"));
    return 0;
}
