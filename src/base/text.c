/* Escapes and compares text. */
#include <sensor/base/text.h>

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum {
    DISTANCE_MAX_LENGTH = 128
};

char *text_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return length < 0 ? NULL : text;
}

/*
 * The length of the printable character at `s`, or 0. The C library's decoder is of no use here: it depends on a locale
 * that a container may lack, and passes code points that JSON and BSON readers refuse.
 */
static size_t printable_length(const unsigned char *s)
{
    if (s[0] < 0x80)
        return s[0] >= 0x20 && s[0] != 0x7f;
    static const uint32_t lowest[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    size_t length = s[0] >= 0xf0 ? 4 : 2 + (s[0] >= 0xe0);
    if (s[0] < 0xc0 || s[0] > 0xf4)
        return 0;
    uint32_t code = s[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((s[i] & 0xc0U) != 0x80)
            return 0;
        code = code << 6U | (s[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    bool breaks_or_reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code < lowest[length] || code > 0x10ffff || surrogate || breaks_or_reorders ? 0 : length;
}

void text_add_printable(struct buffer *out, const char *bytes)
{
    const unsigned char *s = (const unsigned char *)bytes;
    while (*s) {
        const unsigned char *start = s;
        for (size_t length = 0; (length = printable_length(s));)
            s += length;
        buffer_add(out, start, (size_t)(s - start));
        if (*s)
            buffer_printf(out, "\\x%02x", *s++);
    }
}

char *text_printable(const char *bytes)
{
    struct buffer out = {0};
    text_add_printable(&out, bytes);
    return buffer_take_text(&out);
}

void text_add_json(struct buffer *out, const char *text)
{
    buffer_add_char(out, '"');
    for (; *text; text++) {
        if ((unsigned char)*text < 0x20) {
            buffer_printf(out, "\\u%04x", (unsigned)*text);
            continue;
        }
        if (*text == '"' || *text == '\\')
            buffer_add_char(out, '\\');
        buffer_add_char(out, *text);
    }
    buffer_add_char(out, '"');
}

void text_add_csv(struct buffer *out, const char *text)
{
    /* A spreadsheet set up for semicolons would otherwise start a cell, maybe a formula, inside the text. */
    if (!strpbrk(text, ",;\"\r\n")) {
        buffer_add_text(out, text);
        return;
    }
    buffer_add_char(out, '"');
    for (; *text; text++) {
        if (*text == '"')
            buffer_add_char(out, '"');
        buffer_add_char(out, *text);
    }
    buffer_add_char(out, '"');
}

bool text_is_formula(const char *text)
{
    text += strspn(text, " ");
    return *text && strchr("=+-@\t\r", *text);
}

size_t text_distance(const char *a, const char *b)
{
    size_t a_length = strnlen(a, DISTANCE_MAX_LENGTH);
    size_t b_length = strnlen(b, DISTANCE_MAX_LENGTH);
    size_t row[DISTANCE_MAX_LENGTH + 1];
    for (size_t j = 0; j <= DISTANCE_MAX_LENGTH; j++)
        row[j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t diagonal = row[0];
        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            size_t replaced = diagonal + (tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]));
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[b_length];
}
