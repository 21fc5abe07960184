/* Writes lines to a descriptor that may block, without ever waiting past the time for shutdown. */
#include "jsonl_stream.h"

#include "output/delivery/backlog.h"

#include <sensor/base/cleanup.h>
#include <sensor/output/file_lines.h>

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

struct jsonl_stream {
    const char *path; /* NULL for standard output */
    int fd;
    int stop_fd;
    bool may_block;
    struct buffer pending;
    size_t sent_bytes;    /* of `pending` */
    bool unfinished;      /* the tick below was cut short */
    int64_t timestamp_ms; /* of the tick under way */
    size_t next_report;
    bool begun; /* some of it has been written */
    struct backlog *backlog;
    struct loss unread; /* the ticks written since the pipe was last seen empty */
};

static bool is_standard_output(const char *path)
{
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

bool jsonl_is_stream(const char *path)
{
    struct stat status;
    if (is_standard_output(path) || strcmp(path, "/dev/stderr") == 0 || strncmp(path, "/dev/fd/", 8) == 0 ||
        strncmp(path, "/proc/", 6) == 0)
        return true;
    return stat(path, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode));
}

static const char *name_of(const struct jsonl_stream *stream)
{
    return stream->path ? stream->path : "standard output";
}

static bool connect_stream(struct jsonl_stream *stream, struct error *err)
{
    /* O_NONBLOCK on standard output would reach every process that shares it, so a terminal is opened anew. */
    char terminal[PATH_MAX];
    const char *path = stream->path;
    if (!path && ttyname_r(STDOUT_FILENO, terminal, sizeof terminal) == 0)
        path = terminal;
    if (path)
        stream->fd = open(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    bool shared = stream->fd < 0 && !stream->path;
    if (shared)
        stream->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    struct stat status;
    if (stream->fd < 0 || fstat(stream->fd, &status) < 0) {
        error_format_errno(err, STATUS_FAILED, "cannot open %s", name_of(stream));
        return err->cause == ENXIO && error_advise(err, "the pipe has no reader yet");
    }
    stream->may_block = !S_ISREG(status.st_mode);
    return true;
}

struct jsonl_stream *jsonl_stream_open(const struct sink_setup *setup, struct error *err)
{
    const char *path = setup->output->path;
    auto_free struct jsonl_stream *stream = allocate(sizeof *stream, err);
    if (!stream)
        return NULL;
    *stream = (struct jsonl_stream){
        .path = is_standard_output(path) ? NULL : path, .fd = -1, .stop_fd = setup->stop_fd, .backlog = setup->backlog};
    return connect_stream(stream, err) || err->cause == ENXIO ? steal(stream) : NULL;
}

static bool holds_unread(const struct jsonl_stream *stream)
{
    int bytes = 0;
    return stream->may_block && ioctl(stream->fd, FIONREAD, &bytes) == 0 && bytes;
}

/* What a reader leaves in a pipe goes with it. */
static void doubt_if_deserted(struct jsonl_stream *stream)
{
    struct pollfd pipe = {.fd = stream->fd};
    if (poll(&pipe, 1, 0) > 0 && holds_unread(stream))
        backlog_doubt(stream->backlog, &stream->unread);
    stream->unread = (struct loss){0};
}

void jsonl_stream_close(struct jsonl_stream *stream)
{
    if (!stream)
        return;
    doubt_if_deserted(stream);
    cleanup_close(&stream->fd);
    buffer_free(&stream->pending);
    free(stream);
}

static bool wait_for_room(const struct jsonl_stream *stream, struct error *err)
{
    struct pollfd watched[] = {{.fd = stream->fd, .events = POLLOUT}, {.fd = stream->stop_fd, .events = POLLIN}};
    if (TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), -1)) < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot wait for %s", name_of(stream));
    return watched[0].revents || error_set(err, STATUS_FAILED, "the reader of %s has stalled", name_of(stream));
}

/* A pipe with room takes PIPE_BUF bytes at once and without blocking. Ending on a newline keeps lines whole. */
static size_t safe_size(const char *bytes, size_t size)
{
    if (size <= PIPE_BUF)
        return size;
    const char *newline = memrchr(bytes, '\n', PIPE_BUF);
    return newline ? (size_t)(newline - bytes) + 1 : PIPE_BUF;
}

static bool send_pending(struct jsonl_stream *stream, struct error *err)
{
    while (stream->sent_bytes < stream->pending.length) {
        const char *bytes = stream->pending.data + stream->sent_bytes;
        size_t size = stream->pending.length - stream->sent_bytes;
        if (stream->may_block && !wait_for_room(stream, err))
            return false;
        ssize_t written = write(stream->fd, bytes, stream->may_block ? safe_size(bytes, size) : size);
        stream->begun |= written > 0;
        if (written >= 0)
            stream->sent_bytes += (size_t)written;
        else if (errno != EINTR && errno != EAGAIN)
            return error_set_errno(err, STATUS_FAILED, "cannot write to %s", name_of(stream));
    }
    buffer_clear(&stream->pending);
    stream->sent_bytes = 0;
    return true;
}

static bool send_tick(struct jsonl_stream *stream, struct json_encoder *encoder, const struct tick *tick,
                      struct error *err)
{
    for (; stream->next_report < tick->report_count; stream->next_report++) {
        if (stream->pending.length >= WRITE_CHUNK_BYTES && !send_pending(stream, err))
            return false;
        size_t length = stream->pending.length;
        json_encoder_add(encoder, tick, &tick->reports[stream->next_report], &stream->pending);
        if (stream->pending.failed) {
            stream->pending.failed = false;
            stream->pending.length = length;
            return error_no_memory(err);
        }
    }
    return send_pending(stream, err);
}

enum sink_result jsonl_stream_write(struct jsonl_stream *stream, struct json_encoder *encoder, const struct tick *tick,
                                    struct error *err)
{
    if (stream->fd < 0 && !connect_stream(stream, err))
        return SINK_RETRY;
    if (!stream->unfinished || stream->timestamp_ms != tick->timestamp_ms) {
        stream->next_report = 0;
        stream->begun = false;
    }
    if (!holds_unread(stream))
        stream->unread = (struct loss){0};
    stream->timestamp_ms = tick->timestamp_ms;
    stream->unfinished = !send_tick(stream, encoder, tick, err);
    if (!stream->unfinished) {
        loss_add(&stream->unread, tick->timestamp_ms);
        return SINK_DONE;
    }
    if (err->cause != EPIPE && err->cause != EBADF)
        return stream->begun ? SINK_UNSURE : SINK_RETRY;
    doubt_if_deserted(stream);
    if (!stream->path)
        return SINK_FATAL;
    /* A named pipe can get a new reader, who must not start in the middle of a tick. */
    cleanup_close(&stream->fd);
    stream->unfinished = false;
    stream->sent_bytes = 0;
    buffer_clear(&stream->pending);
    return stream->begun ? SINK_UNSURE : SINK_RETRY;
}
