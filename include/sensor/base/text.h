/* Untrusted bytes as text, and that text in JSON and CSV. Those that add to a buffer fail as buffers do. */
#pragma once

#include <sensor/base/buffer.h>

/* A formatted string for the caller to free, or NULL when memory ran out. */
char *text_format(const char *format, ...) PRINTF_LIKE(1);
/* Adds valid UTF-8 with no control character: any other byte is spelled \xNN, as systemd spells it. */
void text_add_printable(struct buffer *out, const char *bytes);
/* The same as a string for the caller to free, or NULL. */
char *text_printable(const char *bytes);
/* Adds a JSON string, quotes included. `text` is valid UTF-8. */
void text_add_json(struct buffer *out, const char *text);
/* Adds an RFC 4180 cell, quoted only if it must be. */
void text_add_csv(struct buffer *out, const char *text);
/* Whether a spreadsheet would run a cell that holds this text. */
bool text_is_formula(const char *text);
/* The edit distance, ignoring letter case, for suggestions. Only the first 128 bytes of each are compared. */
size_t text_distance(const char *a, const char *b);
