/* One connection to a TCP or Unix socket, and what the kernel knows of its peer. */
#pragma once

#include <sensor/config/config.h>

struct socket_link {
    const struct output_config *output;
    int stop_fd; /* ends any wait */
    int fd;      /* -1 without a connection */
    bool reset;  /* the peer ended it with an error */
};

enum link_state {
    LINK_READY,
    LINK_STALLED, /* with an error: the peer is there, but takes nothing */
    LINK_BROKEN,  /* with an error */
};

/* Looks the host up anew, and tries each of its addresses. */
bool socket_link_connect(struct socket_link *link, struct error *err);
/* Closes the connection and discards what it has not delivered. */
void socket_link_abort(struct socket_link *link);

/* Waits, for a short time, until all that was given to the kernel has been sent and there is room for more. */
enum link_state socket_link_await(struct socket_link *link, struct error *err);
/* Waits that long, or until the sensor stops, to see whether the peer ends the connection. False if it does. */
bool socket_link_lasts(struct socket_link *link, int timeout_ms, struct error *err);
/* Of a connection that has ended: whether the peer's program had read all that reached it, as far as TCP tells. */
bool socket_link_ended_cleanly(const struct socket_link *link);
/* Whether the peer's program is known to have read all that was sent. Only a Unix socket can tell. */
bool socket_link_is_read(const struct socket_link *link);
/* Never waits. Adds the number of bytes that the kernel took to `sent`. False if the connection is broken. */
bool socket_link_send(struct socket_link *link, const char *bytes, size_t size, size_t *sent, struct error *err);
/* How many of the last bytes sent the peer's kernel is not known to have. It holds after the connection broke. */
size_t socket_link_unacknowledged(const struct socket_link *link);
/* Gives the last acknowledgements a moment to arrive. */
void socket_link_settle(const struct socket_link *link);
