/* Both ends of the control socket. */
#include <sensor/daemon/control.h>

#include <sensor/base/buffer.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>

#include <errno.h>
#include <json-c/json_tokener.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

enum {
    MAX_CLIENTS = 32,
    MAX_REQUEST_BYTES = 4096,
    MAX_REPLY_BYTES = 16 << 20,
    PATIENCE_S = 10,
};

struct client {
    int fd;             /* -1 for a free place */
    uint64_t arrival;   /* 0 likewise */
    struct buffer text; /* its request, and then the reply */
    bool answered;
    size_t sent;
};

struct control {
    struct sockaddr_un address;
    bool bound;
    struct stat file; /* of the socket, once it is bound */
    int listener_fd;
    int epoll_fd;
    const struct control_request *requests;
    size_t request_count;
    void *context;
    uint64_t arrivals;
    struct client clients[MAX_CLIENTS];
};

static bool make_address(struct sockaddr_un *address, const char *path, struct error *err)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    return (size_t)snprintf(address->sun_path, sizeof address->sun_path, "%s", path) < sizeof address->sun_path ||
           error_set(err, STATUS_INVALID, "the socket path %s is over the limit of %zu bytes", path,
                     sizeof address->sun_path - 1);
}

static bool watch(const struct control *control, int operation, int fd, uint32_t events, struct client *client)
{
    return epoll_ctl(control->epoll_fd, operation, fd, &(struct epoll_event){events, {.ptr = client}}) == 0;
}

/* A sensor that was killed has left its socket behind. Only connecting tells that from one in use. */
static bool clear_place(const struct sockaddr_un *address, struct error *err)
{
    const char *path = address->sun_path;
    struct stat file;
    if (lstat(path, &file) < 0)
        return true;
    if (!S_ISSOCK(file.st_mode))
        return error_set(err, STATUS_FAILED, "cannot listen at %s: something that is no socket is there", path);
    auto_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && (connect(fd, (const struct sockaddr *)address, sizeof *address) == 0 || errno == EAGAIN))
        return error_set(err, STATUS_FAILED, "cannot listen at %s: another sensor or program listens there", path);
    return (errno == ECONNREFUSED && unlink(path) == 0) || errno == ENOENT ||
           error_set_errno(err, STATUS_FAILED, "cannot replace the socket %s", path);
}

static bool start_listening(struct control *control, const char *path, struct error *err)
{
    if (!make_address(&control->address, path, err) || !clear_place(&control->address, err))
        return false;
    int fd = control->listener_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* The file takes its mode from the socket. */
    control->bound = fd >= 0 && fchmod(fd, 0600) == 0 &&
                     bind(fd, (const struct sockaddr *)&control->address, sizeof control->address) == 0 &&
                     lstat(path, &control->file) == 0;
    return (control->bound && listen(fd, SOMAXCONN) == 0 && (control->epoll_fd = epoll_create1(EPOLL_CLOEXEC)) >= 0 &&
            watch(control, EPOLL_CTL_ADD, fd, EPOLLIN | EPOLLET, NULL)) ||
           error_set_errno(err, STATUS_FAILED, "cannot listen at %s", path);
}

struct control *control_open(const char *path, const struct control_request *requests, size_t request_count,
                             void *context, struct error *err)
{
    struct control *control = allocate(sizeof *control, err);
    if (!control)
        return NULL;
    *control = (struct control){
        .listener_fd = -1, .epoll_fd = -1, .requests = requests, .request_count = request_count, .context = context};
    for (size_t i = 0; i < MAX_CLIENTS; i++)
        control->clients[i].fd = -1;
    if (!start_listening(control, path, err))
        control_close(steal(control));
    return control;
}

static void dismiss(struct client *client)
{
    cleanup_close(&client->fd);
    buffer_free(&client->text);
    *client = (struct client){.fd = -1};
}

void control_close(struct control *control)
{
    if (!control)
        return;
    struct stat file;
    if (control->bound && lstat(control->address.sun_path, &file) == 0 && file.st_dev == control->file.st_dev &&
        file.st_ino == control->file.st_ino)
        unlink(control->address.sun_path);
    for (size_t i = 0; i < MAX_CLIENTS; i++)
        dismiss(&control->clients[i]);
    cleanup_close(&control->listener_fd);
    cleanup_close(&control->epoll_fd);
    free(control);
}

int control_fd(const struct control *control)
{
    return control->epoll_fd;
}

/* The file's mode says the same, but its owner can change that. */
static bool is_trusted(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && (peer.uid == 0 || peer.uid == geteuid());
}

static bool dispatch(const struct control *control, struct client *client, json_object *reply, struct error *err)
{
    if (!is_trusted(client->fd))
        return error_set(err, STATUS_FAILED, "only the sensor's own user and root may use its control socket");
    if (client->text.length > MAX_REQUEST_BYTES)
        return error_set(err, STATUS_INVALID, "the request is over the limit of %d bytes", MAX_REQUEST_BYTES);
    auto_json json_object *request = buffer_text(&client->text) ? json_tokener_parse(client->text.data) : NULL;
    const char *name = json_text(request, "request");
    for (size_t i = 0; i < control->request_count; i++)
        if (strcmp(name, control->requests[i].name) == 0)
            return control->requests[i].serve(control->context, request, reply, err);
    return *name ? error_set(err, STATUS_INVALID, "this sensor does not serve the request \"%s\"", name)
                 : error_set(err, STATUS_INVALID, "expected a line of JSON with the member \"request\"");
}

static void add_json_line(struct buffer *out, json_object *json)
{
    const char *text = json_object_to_json_string_ext(json, JSON_C_TO_STRING_PLAIN);
    out->failed |= !text;
    buffer_printf(out, "%s\n", text ? text : "");
}

static void answer(const struct control *control, struct client *client)
{
    auto_json json_object *reply = json_object_new_object();
    struct error err;
    if (!dispatch(control, client, reply, &err))
        json_set_text(reply, "error", err.message);
    buffer_clear(&client->text);
    add_json_line(&client->text, reply);
    client->answered = true;
}

/* Reads to the end of a line, or past `limit`. Returns 1 then, 0 at the end of the stream, and -1 with errno set. */
static int receive_line(int fd, struct buffer *line, size_t limit)
{
    for (;;) {
        char *room = buffer_reserve(line, MAX_REQUEST_BYTES);
        ssize_t got = room ? TEMP_FAILURE_RETRY(recv(fd, room, MAX_REQUEST_BYTES, 0)) : -1;
        if (got <= 0)
            return (int)got;
        line->length += (size_t)got;
        if (memchr(room, '\n', (size_t)got) || line->length > limit)
            return 1;
    }
}

/* False once there is nothing more to do for it. */
static bool serve_client(const struct control *control, struct client *client)
{
    if (!client->answered) {
        int received = receive_line(client->fd, &client->text, MAX_REQUEST_BYTES);
        if (received <= 0)
            return received < 0 && errno == EAGAIN;
        answer(control, client);
    }
    while (!client->text.failed && client->sent < client->text.length) {
        ssize_t sent =
            send(client->fd, client->text.data + client->sent, client->text.length - client->sent, MSG_NOSIGNAL);
        if (sent < 0)
            return errno == EAGAIN && watch(control, EPOLL_CTL_MOD, client->fd, EPOLLOUT, client);
        client->sent += (size_t)sent;
    }
    return false;
}

/* With no place free, the client that has been there longest has stalled, and gives way. */
static struct client *admit(struct control *control)
{
    int fd = accept4(control->listener_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return NULL;
    /* Only a success looks for the next client, so that a lack of descriptors does not make the caller spin. */
    watch(control, EPOLL_CTL_MOD, control->listener_fd, EPOLLIN | EPOLLET, NULL);
    struct client *client = control->clients;
    for (struct client *other = client; other < control->clients + MAX_CLIENTS; other++)
        if (other->arrival < client->arrival)
            client = other;
    dismiss(client);
    *client = (struct client){.fd = fd, .arrival = ++control->arrivals};
    if (watch(control, EPOLL_CTL_ADD, fd, EPOLLIN, client))
        return client;
    dismiss(client);
    return NULL;
}

void control_serve(struct control *control)
{
    struct epoll_event event;
    if (epoll_wait(control->epoll_fd, &event, 1, 0) != 1)
        return;
    struct client *client = event.data.ptr ? event.data.ptr : admit(control);
    if (client && !serve_client(control, client))
        dismiss(client);
}

static bool fail_to_ask(const char *what, struct error *err)
{
    if (errno == EAGAIN)
        return error_set(err, STATUS_FAILED,
                         "the sensor did not answer within %d s; see whether it is stopped or short of CPU",
                         PATIENCE_S);
    error_format_errno(err, STATUS_FAILED, "%s", what);
    if (err->cause == ECONNREFUSED || err->cause == ECONNRESET || err->cause == EPIPE || err->cause == ENOTDIR)
        err->cause = ENOENT;
    return err->cause == EACCES && error_advise(err, "only the sensor's own user and root may use its control socket");
}

int control_connect(const char *path, struct error *err)
{
    struct sockaddr_un address;
    if (!make_address(&address, path, err))
        return -1;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const struct timeval patience = {.tv_sec = PATIENCE_S};
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0 &&
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0 &&
        TEMP_FAILURE_RETRY(connect(fd, (const struct sockaddr *)&address, sizeof address)) == 0)
        return fd;
    fail_to_ask("cannot reach the sensor", err);
    cleanup_close(&fd);
    return -1;
}

static bool exchange(int fd, json_object *request, struct buffer *line, struct error *err)
{
    add_json_line(line, request);
    if (line->failed)
        return error_no_memory(err);
    if (TEMP_FAILURE_RETRY(send(fd, line->data, line->length, MSG_NOSIGNAL)) < 0)
        return fail_to_ask("cannot ask the sensor", err);
    buffer_clear(line);
    int received = receive_line(fd, line, MAX_REPLY_BYTES);
    if (!received)
        errno = ECONNRESET;
    return received > 0 || fail_to_ask("the sensor did not answer", err);
}

json_object *control_ask(int fd, json_object *request, struct error *err)
{
    auto_buffer struct buffer line = {0};
    if (!exchange(fd, request, &line, err))
        return NULL;
    auto_json json_object *reply = buffer_text(&line) ? json_tokener_parse(line.data) : NULL;
    if (!json_object_is_type(reply, json_type_object))
        error_format(err, STATUS_FAILED, "what answered on the control socket is no sensor");
    else if (*json_text(reply, "error"))
        error_format(err, STATUS_FAILED, "%s", json_text(reply, "error"));
    else
        return steal(reply);
    return NULL;
}
