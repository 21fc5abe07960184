/* Finds a place for the socket of a command's marks, and clears it away. */
#include "mark_socket.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/base/text.h>

char *mark_socket_open(struct mark_socket *marks, const struct control_request *request, void *context)
{
    const char *places[] = {secure_getenv("TMPDIR"), "/tmp"};
    struct error err;
    for (size_t i = !places[0] || places[0][0] != '/'; i < COUNT_OF(places); i++) {
        snprintf(marks->directory, sizeof marks->directory, "%s/sensor-XXXXXX", places[i]);
        if (!mkdtemp(marks->directory)) {
            error_format_errno(&err, STATUS_FAILED, "cannot make a directory in %s", places[i]);
            continue;
        }
        auto_free char *path = text_format("%s/control", marks->directory);
        if (!path)
            error_no_memory(&err);
        else if ((marks->control = control_open(path, request, 1, context, &err)))
            return steal(path);
        rmdir(marks->directory);
    }
    log_warning("`sensor mark` will do nothing: %s; set TMPDIR to a directory that can be written", err.message);
    return NULL;
}

void mark_socket_close(struct mark_socket *marks)
{
    if (!marks->control)
        return;
    control_close(steal(marks->control));
    rmdir(marks->directory);
}
