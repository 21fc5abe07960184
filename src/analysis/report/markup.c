/* Escapes and shortens untrusted text. */
#include "markup.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/text.h>

#include <stdarg.h>
#include <string.h>

static void add_escaped(struct buffer *out, const char *bytes)
{
    auto_free char *text = text_printable(bytes);
    out->failed |= !text;
    for (const char *c = text; c && *c; c++) {
        /* XML forbids U+FFFE and U+FFFF, even as references. */
        if (strncmp(c, "\xef\xbf\xbe", 3) == 0 || strncmp(c, "\xef\xbf\xbf", 3) == 0) {
            buffer_add_text(out, "&#65533;");
            c += 2;
        } else if (strchr("<>&\"'", *c)) {
            buffer_printf(out, "&#%d;", *c);
        } else {
            buffer_add_char(out, *c);
        }
    }
}

void markup(struct buffer *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    for (const char *mark = NULL; (mark = strchr(format, '%'));) {
        buffer_add(out, format, (size_t)(mark - format));
        const char *type = mark + 1 + strcspn(mark + 1, "sudgf");
        char conversion[8];
        snprintf(conversion, sizeof conversion, "%.*s", (int)(type + 1 - mark), mark);
        if (*type == 's')
            add_escaped(out, va_arg(arguments, const char *));
        else if (*type == 'u')
            buffer_printf(out, "%zu", va_arg(arguments, size_t));
        else if (*type == 'd')
            buffer_printf(out, "%d", va_arg(arguments, int));
        else
            buffer_printf(out, conversion, va_arg(arguments, double));
        format = type + 1;
    }
    va_end(arguments);
    buffer_add_text(out, format);
}

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xc0U) == 0x80;
}

/* Of the character that starts with this byte. */
static double letters_of(char byte)
{
    if (continues_character(byte))
        return 0;
    if ((unsigned char)byte >= 0xe0 || strchr("MWmw@%", byte))
        return 1.8;
    if (byte >= 'A' && byte <= 'Z')
        return 1.3;
    return strchr(" ijlft.,:;/'()-", byte) ? 0.6 : 1.05;
}

double text_letters(const char *text)
{
    double letters = 0;
    for (; *text; text++)
        letters += letters_of(*text);
    return letters;
}

struct short_text shorten(const char *text, double letters)
{
    struct short_text result;
    size_t length = strlen(text);
    if (length < sizeof result.text && text_letters(text) <= letters) {
        memcpy(result.text, text, length + 1);
        return result;
    }
    size_t most = length / 2 < sizeof result.text / 3 ? length / 2 : sizeof result.text / 3;
    size_t head = 0;
    size_t tail = length;
    for (double room = letters / 2 - 2; head < most && room > 0;)
        room -= letters_of(text[head++]);
    for (double room = letters / 2 - 2; length - tail < most && room > 0;)
        room -= letters_of(text[--tail]);
    while (head && continues_character(text[head]))
        head--;
    while (continues_character(text[tail]))
        tail++;
    snprintf(result.text, sizeof result.text, "%.*s…%s", (int)head, text, text + tail);
    return result;
}

const char *list_separator(size_t index, size_t count)
{
    if (!index)
        return "";
    return index + 1 < count ? ", " : " and ";
}
