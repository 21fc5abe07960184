/* Lines on standard error, from any thread. Control characters and bytes that are not UTF-8 are escaped. */
#pragma once

#include <sensor/base/error.h>

#include <stddef.h>
#include <stdint.h>

enum log_level {
    LOG_LEVEL_ERROR,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_INFO,
    LOG_LEVEL_DEBUG,
};

/* The most detailed level that is written; LOG_LEVEL_INFO until set. */
void log_set_level(enum log_level level);

#define log_line(level, ...) log_limited(NULL, 0, (level), __VA_ARGS__)
#define log_error(...) log_line(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_line(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_line(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_line(LOG_LEVEL_DEBUG, __VA_ARGS__)

/* Logs the error and returns its status, for `return log_failure(&err)` in a command. */
int log_failure(const struct error *err);

/*
 * For a command that samples, before its first thread. From then on lines wait in a queue of 1 MiB, whose oldest are
 * dropped and counted. A forked child writes directly, and may call log_line() alone.
 */
void log_never_wait(void);
/* Writes a command's closing text as it is, behind all that has been logged or withheld. */
void log_result(const char *text, size_t size);
/* Before the exit: says what limits have withheld, and waits for the queue; for 2 s at most, unless `patient`. */
void log_flush(bool patient);

/* Starts zeroed, and belongs to one thread. */
struct log_limit {
    int64_t window_end_ns;
    unsigned written;
    struct log_withheld *withheld; /* the log's own */
};

/* Gets each warning and error, withheld or not, on the thread that logs it. It must neither block nor log. */
typedef void log_listener(enum log_level level, const struct log_limit *limit, const char *message);
/* Before the first thread, in a process that does not fork. */
void log_set_listener(log_listener *listener);

/* At most `burst` lines a minute pass a limit, which may be NULL. Its next line or log_flush() counts the others. */
void log_limited(struct log_limit *limit, unsigned burst, enum log_level level, const char *format, ...) PRINTF_LIKE(4);
