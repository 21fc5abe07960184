/*
 * Writes the log from a thread of its own. O_NONBLOCK would not do: it reaches every process that shares standard
 * error, and means nothing to a file on a stalled disk.
 */
#include "log_queue.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/log.h>
#include <sensor/base/threads.h>

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/single_threaded.h>

enum {
    MAX_QUEUED_BYTES = 1024 * 1024
};

struct line {
    STAILQ_ENTRY(line) link;
    size_t size;
    char text[];
};

static pid_t queuing_process; /* a forked child has no writer, and may have a lock that nobody will release */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static STAILQ_HEAD(, line) lines = STAILQ_HEAD_INITIALIZER(lines);
static size_t queued_bytes; /* with the line that is being written */
static size_t dropped_lines;
static pthread_t writer;
static bool has_writer;
static bool ending; /* the writer returns once it has nothing to write */

static bool has_room(int timeout_ms)
{
    return poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, timeout_ms) > 0;
}

/* One write keeps a line apart from those of others. Another process may have made the descriptor non-blocking. */
static bool write_whole(const char *text, size_t size)
{
    while (size) {
        ssize_t written = TEMP_FAILURE_RETRY(write(STDERR_FILENO, text, size));
        if (written >= 0) {
            text += written;
            size -= (size_t)written;
        } else if (errno != EAGAIN || !has_room(-1)) {
            return false;
        }
    }
    return true;
}

static bool tell_of_dropped(size_t count)
{
    char text[128];
    int size = snprintf(
        text, sizeof text,
        "sensor: warning: dropped %zu log lines that standard error did not take; check what reads it\n", count);
    return write_whole(text, (size_t)size);
}

static struct line *take_oldest(void)
{
    struct line *line = STAILQ_FIRST(&lines);
    STAILQ_REMOVE_HEAD(&lines, link);
    return line;
}

static void *write_lines(void *unused)
{
    pthread_mutex_lock(&lock);
    for (;;) {
        while (STAILQ_EMPTY(&lines) && !ending)
            pthread_cond_wait(&changed, &lock);
        if (STAILQ_EMPTY(&lines))
            break;
        auto_free struct line *line = take_oldest();
        size_t untold = dropped_lines;
        dropped_lines = 0;
        pthread_mutex_unlock(&lock);
        if (untold && tell_of_dropped(untold))
            untold = 0;
        untold += !write_whole(line->text, line->size);
        pthread_mutex_lock(&lock);
        dropped_lines += untold;
        queued_bytes -= line->size;
        pthread_cond_broadcast(&changed);
    }
    has_writer = ending = false;
    pthread_mutex_unlock(&lock);
    return unused;
}

/* If the thread cannot start, the lines wait for the next attempt. */
static void wake_writer(void)
{
    struct error ignored;
    has_writer = has_writer || thread_start(&writer, "sensor-log", write_lines, NULL, &ignored);
    pthread_cond_broadcast(&changed);
}

/* The oldest lines give way, as the last ones say why the sensor ended. */
static void enqueue(const char *text, size_t size)
{
    for (; queued_bytes + size > MAX_QUEUED_BYTES && !STAILQ_EMPTY(&lines); dropped_lines++) {
        auto_free struct line *oldest = take_oldest();
        queued_bytes -= oldest->size;
    }
    struct line *line = size ? malloc(sizeof *line + size) : NULL;
    if (!line) {
        dropped_lines++;
        return;
    }
    line->size = size;
    memcpy(line->text, text, size);
    STAILQ_INSERT_TAIL(&lines, line, link);
    queued_bytes += size;
}

void log_never_wait(void)
{
    queuing_process = getpid();
}

void log_queue_add(const char *text, size_t size)
{
    /* The writer is never the first thread to start: it would keep the capabilities that the sensor gives up. */
    bool alone = __libc_single_threaded;
    if (getpid() != queuing_process || (alone && !queued_bytes && size <= PIPE_BUF && has_room(0))) {
        write_whole(text, size);
        return;
    }
    lock_scope(&lock);
    enqueue(text, size);
    if (!alone)
        wake_writer();
}

void log_queue_drain(int64_t deadline_ns)
{
    pthread_mutex_lock(&lock);
    if (queued_bytes)
        wake_writer();
    while (queued_bytes && has_writer && clock_monotonic_ns() < deadline_ns)
        condition_wait_until(&changed, &lock, deadline_ns);
    while (!has_writer && queued_bytes && has_room(0)) {
        auto_free struct line *line = take_oldest();
        write_whole(line->text, line->size);
        queued_bytes -= line->size;
    }
    bool joins = ending = has_writer && !queued_bytes;
    pthread_t ended = writer;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    if (joins)
        pthread_join(ended, NULL);
}
