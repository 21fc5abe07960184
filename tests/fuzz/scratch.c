/* Turns an input into files. */
#include "fuzz.h"

#include <sensor/base/files.h>
#include <sensor/base/log.h>
#include <sensor/base/text.h>

#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>

static char root[] = "/dev/shm/sensor-fuzz-XXXXXX";

static int remove_entry(const char *path, const struct stat *status __attribute__((unused)),
                        int type __attribute__((unused)), struct FTW *walk __attribute__((unused)))
{
    return remove(path);
}

static void remove_root(void)
{
    nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

char *scratch_enter(void)
{
    static bool entered;
    if (!entered) {
        HOLD(mkdtemp(root) && chdir(root) == 0 && atexit(remove_root) == 0);
        log_set_level(LOG_LEVEL_ERROR);
        entered = true;
    }
    return root;
}

void scratch_write(const char *path, const void *bytes, size_t size)
{
    struct error err;
    auto_free char *copy = strdup(path);
    HOLD(directory_make(dirname(copy), &err));
    auto_close int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    HOLD(fd >= 0 && file_write_all(fd, bytes, size));
}

char *scratch_scatter(const uint8_t *data, size_t size, const char *const *paths)
{
    scratch_enter();
    for (; *paths; paths++) {
        const uint8_t *end = memchr(data, '\f', size);
        size_t length = end ? (size_t)(end - data) : size;
        if (length)
            scratch_write(*paths, data, length);
        else
            unlink(*paths);
        data += length + (end != NULL);
        size -= length + (end != NULL);
    }
    return strndup((const char *)data, size);
}

bool is_printable(const char *text)
{
    auto_free char *printable = text_printable(text);
    return strcmp(text, printable) == 0;
}
