/* HTML and SVG in which whatever is filled in stays text. */
#pragma once

#include <sensor/base/buffer.h>

/* As buffer_printf(), but each %s is made printable and escaped. It knows %s, %zu, %d, %g and %.Nf. */
void markup(struct buffer *out, const char *format, ...) PRINTF_LIKE(2);

/* Returned by value, for `markup(out, "%s", shorten(name, 40).text)`. */
struct short_text {
    char text[1024];
};

/* About how many average letters wide the text is drawn. */
double text_letters(const char *text);
/* The text, less its middle if it is wider than that many letters. */
struct short_text shorten(const char *text, double letters);
/* What goes before an item of a list in prose: nothing, a comma or "and". */
const char *list_separator(size_t index, size_t count);

static inline const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}
