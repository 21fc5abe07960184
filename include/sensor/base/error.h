/* The one error convention of the tree. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Also the exit status of the process. */
enum status {
    STATUS_OK = 0,
    STATUS_FAILED = 1,      /* failure while running */
    STATUS_INVALID = 2,     /* invalid usage or config */
    STATUS_UNSUPPORTED = 3, /* valid config that this machine cannot serve */
    STATUS_ABOVE_LIMIT = 4, /* a gate of `sensor compare` has failed */
};

/*
 * A function that can fail returns false or NULL and fills the caller's error, its last argument. Callers add context
 * as it rises, and whoever handles it logs it, once. A message says what failed, on what, why, and what to do:
 *
 *     cannot count "cycles" on CPU 3: permission denied; grant CAP_PERFMON
 */
struct error {
    enum status status;
    int cause; /* an errno value, or 0 */
    char message[1024];
};

#define UNUSED __attribute__((unused))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, (format_index), (format_index) + 1)))

/* What the macros below call. A message that is too long is cut, and the old one may be among the arguments. */
void error_format(struct error *err, enum status status, const char *format, ...) PRINTF_LIKE(3);
void error_format_errno(struct error *err, enum status status, const char *format, ...) PRINTF_LIKE(3);
void error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2);
void error_suffix(struct error *err, const char *format, ...) PRINTF_LIKE(2);

/* Lets the compiler and the analyser see that the macros below yield false, for `return error_set(...)`. */
static inline bool error_raised(void)
{
    return false;
}

#define error_set(err, status, ...) (error_format((err), (status), __VA_ARGS__), error_raised())
/* Keeps errno as the cause, and appends ": " and its description. */
#define error_set_errno(err, status, ...) (error_format_errno((err), (status), __VA_ARGS__), error_raised())
#define error_no_memory(err) error_set((err), STATUS_FAILED, "out of memory")
/* Puts "CONTEXT: " in front. */
#define error_wrap(err, ...) (error_prefix((err), __VA_ARGS__), error_raised())
/* Appends "; REMEDY". */
#define error_advise(err, ...) (error_suffix((err), __VA_ARGS__), error_raised())

/* Zeroed memory for the caller to free, or NULL with the cause ENOMEM. */
void *allocate(size_t size, struct error *err) __attribute__((malloc, alloc_size(1)));
