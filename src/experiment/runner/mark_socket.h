/* The control socket on which a command's marks arrive, in a private directory. */
#pragma once

#include <sensor/daemon/control.h>

#include <limits.h>

/* Starts zeroed. */
struct mark_socket {
    char directory[PATH_MAX];
    struct control *control; /* or NULL */
};

/* Returns its path, to free. NULL, with a warning, if there is no place for it: a command can still be measured. */
char *mark_socket_open(struct mark_socket *marks, const struct control_request *request, void *context);
void mark_socket_close(struct mark_socket *marks);
