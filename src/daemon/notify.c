/* Sends one datagram to the service manager, as sd_notify(3) describes. */
#include "notify.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>

#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

void notify_service_manager(const char *state)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = path ? strlen(path) : 0;
    if (!length || length >= sizeof address.sun_path)
        return;
    /* Whoever hears that the sensor is ready finds its start in the log. */
    if (strcmp(state, "READY=1") == 0)
        log_flush(false);
    memcpy(address.sun_path, path, length + 1);
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    auto_close int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
    if (fd < 0 || sendto(fd, state, strlen(state), MSG_DONTWAIT, (struct sockaddr *)&address, size) < 0)
        log_warning("cannot tell the service manager %s at %s: %m", state, path);
}
