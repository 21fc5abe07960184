/* Makes log lines, and limits their rate. */
#include <sensor/base/log.h>

#include "log_queue.h"

#include <sensor/base/clock.h>
#include <sensor/base/text.h>
#include <sensor/base/threads.h>

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LIMIT_WINDOW_NS (60 * NS_PER_S)
#define FLUSH_TIME_NS (2 * NS_PER_S)

enum {
    MAX_MESSAGE_BYTES = 4096,
    QUOTED_WORDS = 3,
};

/* Made when a limit first withholds a line, and never freed: the limit may be gone by the exit. */
struct log_withheld {
    struct log_withheld *next;
    unsigned count;
    enum log_level level;
    char start[160]; /* of the last one; the whole would pass for news at the exit */
};

static pthread_mutex_t withheld_lock = PTHREAD_MUTEX_INITIALIZER;
static struct log_withheld *all_withheld;
static log_listener *problem_listener;
static atomic_int most_detailed = LOG_LEVEL_INFO;

static const char *const prefixes[] = {
    [LOG_LEVEL_ERROR] = "sensor: error: ",
    [LOG_LEVEL_WARNING] = "sensor: warning: ",
    [LOG_LEVEL_INFO] = "sensor: ",
    [LOG_LEVEL_DEBUG] = "sensor: debug: ",
};

void log_set_level(enum log_level level)
{
    most_detailed = (int)level;
}

void log_set_listener(log_listener *listener)
{
    problem_listener = listener;
}

static void write_line(enum log_level level, const char *message, unsigned withheld)
{
    auto_buffer struct buffer line = {0};
    buffer_add_text(&line, prefixes[level]);
    text_add_printable(&line, message);
    if (withheld)
        buffer_printf(&line, " (and %u more like it)", withheld);
    buffer_add_char(&line, '\n');
    log_queue_add(line.data, line.failed ? 0 : line.length);
}

int log_failure(const struct error *err)
{
    log_error("%s", err->message);
    return (int)err->status;
}

static void withhold(struct log_limit *limit, enum log_level level, const char *message)
{
    if (!limit->withheld) {
        if (!(limit->withheld = calloc(1, sizeof *limit->withheld)))
            return;
        limit->withheld->next = all_withheld;
        all_withheld = limit->withheld;
    }
    limit->withheld->count++;
    limit->withheld->level = level;
    const char *end = message;
    for (int words = 0; *end && words < QUOTED_WORDS; words++)
        end = strchrnul(end + 1, ' ');
    snprintf(limit->withheld->start, sizeof limit->withheld->start, "%.*s ...", (int)(end - message), message);
}

void log_limited(struct log_limit *limit, unsigned burst, enum log_level level, const char *format, ...)
{
    if ((int)level > most_detailed)
        return;
    char message[MAX_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (problem_listener && level <= LOG_LEVEL_WARNING)
        problem_listener(level, limit, message);
    if (!limit) {
        write_line(level, message, 0);
        return;
    }

    int64_t now_ns = clock_monotonic_ns();
    if (now_ns >= limit->window_end_ns) {
        limit->window_end_ns = now_ns + LIMIT_WINDOW_NS;
        limit->written = 0;
    }
    lock_scope(&withheld_lock);
    if (limit->written >= burst) {
        withhold(limit, level, message);
    } else {
        limit->written++;
        write_line(level, message, limit->withheld ? limit->withheld->count : 0);
        if (limit->withheld)
            limit->withheld->count = 0;
    }
}

static void tell_of_withheld(void)
{
    lock_scope(&withheld_lock);
    for (struct log_withheld *each = all_withheld; each; each = each->next) {
        if (each->count)
            write_line(each->level, each->start, each->count);
        each->count = 0;
    }
}

void log_result(const char *text, size_t size)
{
    tell_of_withheld();
    log_queue_add(text, size);
}

void log_flush(bool patient)
{
    tell_of_withheld();
    log_queue_drain(patient ? INT64_MAX : clock_monotonic_ns() + FLUSH_TIME_NS);
}
