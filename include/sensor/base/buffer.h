/* A growing run of bytes, for one thread at a time. What is added is copied. */
#pragma once

#include <sensor/base/error.h>

#include <stddef.h>
#include <stdint.h>

/*
 * Starts zeroed. When memory runs out `failed` is set and later additions do nothing, so one check at the end serves a
 * whole run of them.
 */
struct buffer {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
};

#define auto_buffer __attribute__((cleanup(buffer_free)))

/* Leaves it zeroed, and so ready for use. */
void buffer_free(struct buffer *buffer);
/* Empties it and forgets a failure, but keeps its memory. */
void buffer_clear(struct buffer *buffer);
/* Returns room for `size` more bytes, or NULL. The caller adds what it wrote to `length`. */
char *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_add(struct buffer *buffer, const void *bytes, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_add_char(struct buffer *buffer, char c);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
/* The contents as a C string that lives until the next change, or NULL after a failure. */
const char *buffer_text(struct buffer *buffer);
/* The same for the caller to free; the buffer is left zeroed. */
char *buffer_take_text(struct buffer *buffer);
