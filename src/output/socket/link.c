/* Connects without blocking, and tells a peer that has stalled from one that has gone. */
#include "link.h"

#include <sensor/base/cleanup.h>

#include <errno.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/un.h>

enum {
    CONNECT_TIMEOUT_MS = 3000,
    STALL_TIMEOUT_MS = 2000,
    SETTLE_STEP_MS = 10,
    SETTLE_STEPS = 30,
    /* TCP doubles its time-out from 200 ms, so this many tries in vain are at least 6 s of silence. */
    MAX_UNANSWERED = 5,
    MAX_DISCARDED_READS = 64,
};

static bool is_tcp(const struct socket_link *link)
{
    return !link->output->path;
}

static void set_tcp_option(int fd, int option, int value)
{
    setsockopt(fd, IPPROTO_TCP, option, &value, sizeof value);
}

static size_t queued_bytes(const struct socket_link *link, unsigned long request)
{
    int bytes = 0;
    return is_tcp(link) && ioctl(link->fd, request, &bytes) == 0 ? (size_t)bytes : 0;
}

/* False when the time is up, or the sensor stops. */
static bool await_writable(int fd, int stop_fd, int timeout_ms)
{
    struct pollfd fds[] = {{.fd = fd, .events = POLLOUT | POLLRDHUP}, {.fd = stop_fd, .events = POLLIN}};
    return poll(fds, COUNT_OF(fds), timeout_ms) > 0 && !fds[1].revents;
}

/* With nobody listening on a local port, the kernel may pick that very port as the source, and connect it to itself. */
static bool is_own_peer(int fd)
{
    struct sockaddr_storage own = {0};
    struct sockaddr_storage peer = {0};
    socklen_t own_size = sizeof own;
    socklen_t peer_size = sizeof peer;
    return getsockname(fd, (struct sockaddr *)&own, &own_size) == 0 &&
           getpeername(fd, (struct sockaddr *)&peer, &peer_size) == 0 && own_size == peer_size &&
           memcmp(&own, &peer, own_size) == 0;
}

static bool connect_to(struct socket_link *link, const struct sockaddr *address, socklen_t size, struct error *err)
{
    link->reset = false;
    link->fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (link->fd < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot make a socket");
    int failure = connect(link->fd, address, size) == 0 ? 0 : errno;
    if (failure == EINPROGRESS) {
        failure = ETIMEDOUT;
        if (await_writable(link->fd, link->stop_fd, CONNECT_TIMEOUT_MS))
            getsockopt(link->fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    }
    if (!failure && is_own_peer(link->fd))
        failure = ECONNREFUSED;
    if (!failure)
        return true;
    socket_link_abort(link);
    errno = failure;
    return error_set_errno(err, STATUS_FAILED, "cannot connect");
}

static bool connect_tcp(struct socket_link *link, struct error *err)
{
    char port[sizeof "4294967295"];
    snprintf(port, sizeof port, "%u", link->output->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *addresses = NULL;
    int failure = getaddrinfo(link->output->uri, port, &hints, &addresses);
    if (failure)
        return error_set(err, STATUS_FAILED, "cannot look up \"%s\": %s", link->output->uri, gai_strerror(failure));
    for (const struct addrinfo *each = addresses; each && link->fd < 0; each = each->ai_next)
        if (connect_to(link, each->ai_addr, each->ai_addrlen, err))
            set_tcp_option(link->fd, TCP_NODELAY, 1);
    freeaddrinfo(addresses);
    return link->fd >= 0;
}

bool socket_link_connect(struct socket_link *link, struct error *err)
{
    if (is_tcp(link))
        return connect_tcp(link, err);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", link->output->path);
    return connect_to(link, (struct sockaddr *)&address, sizeof address, err);
}

void socket_link_abort(struct socket_link *link)
{
    struct linger at_once = {.l_onoff = 1};
    setsockopt(link->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    cleanup_close(&link->fd);
}

/* For a call that has just failed. */
static bool is_only_busy(struct socket_link *link, struct error *err)
{
    link->reset = errno != EAGAIN;
    return !link->reset || error_set_errno(err, STATUS_FAILED, "lost the connection");
}

/* Whatever the peer says is discarded: left unread, it would hide its goodbye and turn ours into a reset. */
static bool check_open(struct socket_link *link, struct error *err)
{
    char discarded[4096];
    for (int i = 0; i < MAX_DISCARDED_READS; i++) {
        ssize_t size = recv(link->fd, discarded, sizeof discarded, 0);
        if (size == 0)
            return error_set(err, STATUS_FAILED, "the peer closed the connection");
        if (size < 0)
            return is_only_busy(link, err);
    }
    return true;
}

static bool check_answering(const struct socket_link *link, struct error *err)
{
    struct tcp_info info = {0};
    if (!is_tcp(link) || getsockopt(link->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) != 0)
        return true;
    /* A peer with a full buffer may drop segments too, but it goes on answering. */
    bool silent = info.tcpi_last_ack_recv > STALL_TIMEOUT_MS;
    if (silent && (info.tcpi_retransmits >= MAX_UNANSWERED || info.tcpi_probes >= MAX_UNANSWERED))
        return error_set(err, STATUS_FAILED, "the peer no longer answers");
    return true;
}

enum link_state socket_link_await(struct socket_link *link, struct error *err)
{
    /* The mark makes poll() wait for the unsent bytes. Left on, it would also make send() stop in mid-line. */
    bool unsent = queued_bytes(link, SIOCOUTQNSD) > 0;
    if (unsent)
        set_tcp_option(link->fd, TCP_NOTSENT_LOWAT, 1);
    bool ready = await_writable(link->fd, link->stop_fd, STALL_TIMEOUT_MS);
    if (unsent)
        set_tcp_option(link->fd, TCP_NOTSENT_LOWAT, 0);
    if (!check_open(link, err) || !check_answering(link, err))
        return LINK_BROKEN;
    if (ready)
        return LINK_READY;
    error_format(err, STATUS_FAILED, "the peer has stopped reading");
    return LINK_STALLED;
}

bool socket_link_lasts(struct socket_link *link, int timeout_ms, struct error *err)
{
    struct pollfd fds[] = {{.fd = link->fd, .events = POLLRDHUP}, {.fd = link->stop_fd, .events = POLLIN}};
    poll(fds, COUNT_OF(fds), timeout_ms);
    return check_open(link, err);
}

/* A program that closes a socket with data unread resets the connection. */
bool socket_link_ended_cleanly(const struct socket_link *link)
{
    struct tcp_info info = {0};
    if (link->reset || !is_tcp(link))
        return !link->reset;
    return getsockopt(link->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
           info.tcpi_state == TCP_CLOSE_WAIT;
}

bool socket_link_is_read(const struct socket_link *link)
{
    int bytes = 0;
    return !is_tcp(link) && ioctl(link->fd, SIOCOUTQ, &bytes) == 0 && !bytes;
}

bool socket_link_send(struct socket_link *link, const char *bytes, size_t size, size_t *sent, struct error *err)
{
    ssize_t taken = send(link->fd, bytes, size, MSG_NOSIGNAL);
    if (taken < 0)
        return is_only_busy(link, err);
    *sent += (size_t)taken;
    return true;
}

size_t socket_link_unacknowledged(const struct socket_link *link)
{
    return queued_bytes(link, SIOCOUTQ);
}

void socket_link_settle(const struct socket_link *link)
{
    struct pollfd fds[] = {{.fd = link->fd}, {.fd = link->stop_fd, .events = POLLIN}};
    for (int i = 0; i < SETTLE_STEPS && socket_link_unacknowledged(link); i++)
        if (poll(fds, COUNT_OF(fds), SETTLE_STEP_MS) != 0)
            return;
}
