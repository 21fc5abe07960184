/* Follows a FIFO from writer to writer, and a file that is added to, rewritten or replaced. */
#include "feed_lines.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>

#define FILE_LOOK_NS (50 * NS_PER_MS)
#define FIFO_LOOK_NS (250 * NS_PER_MS) /* for one that is made anew */
#define FLOOD_PAUSE_NS (50 * NS_PER_MS)
#define UNFINISHED_NS NS_PER_S

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static void forget_text(struct feed_lines *lines)
{
    lines->start = lines->end = 0;
    lines->overlong = false;
}

void feed_lines_close(struct feed_lines *lines)
{
    cleanup_close(&lines->fifo);
    cleanup_close(&lines->claim);
}

/* Sets errno, to EWOULDBLOCK if another sensor has it. */
static bool claim_fifo(struct feed_lines *lines)
{
    feed_lines_close(lines);
    lines->claim = open(lines->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (lines->claim < 0 || flock(lines->claim, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return lines->claim >= 0;
    feed_lines_close(lines);
    errno = EWOULDBLOCK;
    return false;
}

/* The new descriptor opens before the old one closes, so that no writer finds the FIFO without a reader. */
static bool open_fifo(struct feed_lines *lines)
{
    int fd = open(lines->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    cleanup_close(&lines->fifo);
    lines->fifo = fd;
    return true;
}

static bool fill_from_fifo(struct feed_lines *lines, const struct stat *status, int64_t now_ns)
{
    if (lines->fifo < 0 || !same_file(status, &lines->seen)) {
        forget_text(lines);
        if (!claim_fifo(lines) || !open_fifo(lines))
            return false;
    }
    lines->seen = *status;
    lines->end -= lines->start;
    memmove(lines->text, lines->text + lines->start, lines->end);
    lines->start = 0;
    if (lines->end == FEED_BUFFER_BYTES) {
        lines->end = 0;
        lines->overlong = true;
    }
    ssize_t size = read(lines->fifo, lines->text + lines->end, FEED_BUFFER_BYTES - lines->end);
    if (size < 0 && errno != EAGAIN)
        return false;
    lines->end += (size_t)MAX(size, 0);
    if (size > FEED_BUFFER_BYTES / 2)
        lines->rest_until_ns = now_ns + FLOOD_PAUSE_NS;
    /* The last writer has gone, which ends its line. Only a new descriptor waits for the next, and a pipe's never does.
     */
    bool spins = !size && now_ns - lines->changed_ns < NS_PER_MS;
    lines->changed_ns = size ? 0 : now_ns;
    if (!size && (lines->end || lines->overlong))
        lines->text[lines->end++] = '\n';
    if (!size && !open_fifo(lines))
        return false;
    lines->wait_fd = spins ? -1 : lines->fifo;
    lines->again_ns = now_ns + (spins ? FILE_LOOK_NS : FIFO_LOOK_NS);
    return true;
}

static void read_tail(int fd, off_t size, char tail[FEED_TAIL_BYTES])
{
    off_t length = MIN(size, FEED_TAIL_BYTES);
    memset(tail, 0, FEED_TAIL_BYTES);
    if (pread(fd, tail, (size_t)length, size - length) < 0)
        *tail = '\0';
}

/* A line without its end may be half written. It counts only as a file's whole content, once that is new or at rest. */
static bool fill_from_file(struct feed_lines *lines, struct stat *status, int64_t now_ns)
{
    feed_lines_close(lines);
    const struct stat *seen = &lines->seen;
    bool changed = !same_file(status, seen) || status->st_size != seen->st_size ||
                   memcmp(&status->st_mtim, &seen->st_mtim, sizeof seen->st_mtim) != 0;
    if (!changed && !(lines->unfinished && now_ns - lines->changed_ns >= UNFINISHED_NS))
        return true;
    auto_close int fd = open(lines->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, status) < 0)
        return false;
    char tail[FEED_TAIL_BYTES];
    read_tail(fd, seen->st_size, tail);
    bool added =
        same_file(status, seen) && status->st_size > seen->st_size && memcmp(tail, lines->tail, sizeof tail) == 0;
    off_t wanted = added ? lines->offset : 0;
    off_t from = MAX(wanted, status->st_size - (FEED_BUFFER_BYTES - 1));
    ssize_t size = pread(fd, lines->text, (size_t)(status->st_size - from), from);
    if (size < 0)
        return false;
    const char *last = memrchr(lines->text, '\n', (size_t)size);
    forget_text(lines);
    lines->end = last ? (size_t)(last + 1 - lines->text) : 0;
    lines->offset = last ? from + (off_t)lines->end : wanted;
    lines->overlong = from > wanted;
    lines->unfinished = !last && !from && size && added;
    if (!last && !from && size && !added) {
        lines->text[size] = '\n';
        lines->end = (size_t)size + 1;
    }
    lines->from_before = !lines->looked;
    if (lines->from_before)
        lines->written_ns = MIN(lines->written_ns, status->st_mtim.tv_sec * NS_PER_S + status->st_mtim.tv_nsec);
    read_tail(fd, status->st_size, lines->tail);
    lines->seen = *status;
    lines->changed_ns = now_ns;
    return true;
}

/* A path that is gone may be about to be replaced. Until then there are no lines. */
static bool fill(struct feed_lines *lines, struct error *err)
{
    int64_t now_ns = clock_monotonic_ns();
    lines->wait_fd = -1;
    lines->again_ns = now_ns + FILE_LOOK_NS;
    if (now_ns < lines->rest_until_ns)
        return true;
    lines->written_ns = clock_wall_ns();
    lines->from_before = false;
    struct stat status;
    bool exists = stat(lines->path, &status) == 0;
    bool is_fifo = exists && S_ISFIFO(status.st_mode);
    if (is_fifo && lines->spares_fifo)
        return error_set(err, STATUS_FAILED,
                         "%s is a FIFO, so it was not tried: that would take a line from the sensor that reads it",
                         lines->path);
    bool filled = is_fifo ? fill_from_fifo(lines, &status, now_ns) : exists && fill_from_file(lines, &status, now_ns);
    lines->looked = true;
    if (!filled && is_fifo && errno == EWOULDBLOCK)
        return error_set(err, STATUS_FAILED,
                         "another sensor reads the FIFO %s, which gives each line only once; to share a feed, make it "
                         "a plain file",
                         lines->path);
    return filled || errno == ENOENT || error_set_errno(err, STATUS_FAILED, "cannot read %s", lines->path);
}

static char *line_end(struct feed_lines *lines)
{
    return memchr(lines->text + lines->start, '\n', lines->end - lines->start);
}

bool feed_lines_peek(struct feed_lines *lines, const char **line, struct error *err)
{
    *line = NULL;
    if (!line_end(lines) && !fill(lines, err))
        return false;
    if (lines->overlong && lines->from_before && line_end(lines)) /* only the end of a long history was read */
        feed_lines_pop(lines);
    if (!line_end(lines))
        return true;
    const char *start = lines->text + lines->start;
    size_t length = (size_t)(line_end(lines) - start);
    *line = "...";
    if (lines->overlong || length >= sizeof lines->line || memchr(start, '\0', length))
        return true;
    *(char *)mempcpy(lines->line, start, length) = '\0';
    *line = lines->line;
    return true;
}

void feed_lines_pop(struct feed_lines *lines)
{
    lines->start = (size_t)(line_end(lines) + 1 - lines->text);
    lines->overlong = false;
}
