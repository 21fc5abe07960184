/* Builds error messages. */
#include <sensor/base/error.h>

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((format(printf, 2, 0))) static void append_list(struct error *err, const char *format, va_list arguments)
{
    size_t used = strlen(err->message);
    vsnprintf(err->message + used, sizeof err->message - used, format, arguments);
}

static void append(struct error *err, const char *text)
{
    size_t used = strlen(err->message);
    snprintf(err->message + used, sizeof err->message - used, "%s", text);
}

/* Each builds its result aside, so that the old message may be among the arguments. */

void error_format(struct error *err, enum status status, const char *format, ...)
{
    struct error result = {.status = status};
    va_list arguments;
    va_start(arguments, format);
    append_list(&result, format, arguments);
    va_end(arguments);
    *err = result;
}

void error_format_errno(struct error *err, enum status status, const char *format, ...)
{
    struct error result = {.status = status, .cause = errno};
    va_list arguments;
    va_start(arguments, format);
    append_list(&result, format, arguments);
    va_end(arguments);

    char room[128];
    const char *reason = strerror_r(result.cause, room, sizeof room);
    append(&result, (char[]){':', ' ', (char)tolower((unsigned char)reason[0]), '\0'});
    append(&result, reason + 1);
    *err = result;
}

void error_prefix(struct error *err, const char *format, ...)
{
    struct error result = {.status = err->status, .cause = err->cause};
    va_list arguments;
    va_start(arguments, format);
    append_list(&result, format, arguments);
    va_end(arguments);
    append(&result, ": ");
    append(&result, err->message);
    *err = result;
}

void error_suffix(struct error *err, const char *format, ...)
{
    struct error result = *err;
    append(&result, "; ");
    va_list arguments;
    va_start(arguments, format);
    append_list(&result, format, arguments);
    va_end(arguments);
    *err = result;
}

void *allocate(size_t size, struct error *err)
{
    void *memory = calloc(1, size);
    if (!memory)
        *err = (struct error){STATUS_FAILED, ENOMEM, "out of memory"};
    return memory;
}
