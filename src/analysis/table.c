/* Lays out tables, and shortens numbers. */
#include <sensor/analysis/table.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/text.h>

#include <locale.h>
#include <pthread.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <wchar.h>

#define ELLIPSIS ".."

enum {
    GAP_WIDTH = 2,
    MIN_TEXT_WIDTH = 16,
};

void table_clear(struct table *table)
{
    for (size_t c = 0; c < table->column_count; c++)
        free(table->columns[c].title);
    free(table->columns);
    buffer_free(&table->cells);
    *table = (struct table){0};
}

void table_add_column(struct table *table, const char *title, bool numeric)
{
    struct table_column *columns = reallocarray(table->columns, table->column_count + 1, sizeof *columns);
    if (columns)
        table->columns = columns;
    char *copy = columns ? text_printable(title) : NULL;
    if (copy)
        columns[table->column_count++] = (struct table_column){copy, numeric};
    else
        table->cells.failed = true;
}

void table_add(struct table *table, const char *text)
{
    text_add_printable(&table->cells, text);
    buffer_add_char(&table->cells, '\0');
}

/* The text is UTF-8 whatever the user's locale is. */
static locale_t utf8;

static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

/* Steps over one character, and returns its width. */
static size_t take_character(const char **text)
{
    if ((unsigned char)**text < 0x80) {
        ++*text;
        return 1;
    }
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8);
    locale_t before = uselocale(utf8);
    wchar_t character = 0;
    mbrtowc(&character, *text, strnlen(*text, 4), &(mbstate_t){0});
    int width = character ? wcwidth(character) : 1;
    uselocale(before);
    do
        ++*text;
    while (((unsigned char)**text & 0xc0U) == 0x80);
    return width < 0 ? 1 : (size_t)width;
}

static size_t display_width(const char *text)
{
    size_t width = 0;
    while (*text)
        width += take_character(&text);
    return width;
}

size_t words_that_fit(const char *text, size_t width)
{
    size_t length = 0;
    size_t used = 0;
    for (const char *rest = text; *rest && (used += take_character(&rest)) <= width;)
        if (!*rest || *rest == ' ')
            length = (size_t)(rest - text);
    return length;
}

static void add_spaces(struct buffer *out, size_t count)
{
    while (count--)
        buffer_add_char(out, ' ');
}

/* Paths differ at both ends, so it is the middle that goes. Returns the width that it took. */
static size_t add_cut(struct buffer *out, const char *text, size_t text_width, size_t width)
{
    size_t room = width - strlen(ELLIPSIS);
    size_t used = 0;
    const char *rest = text;
    while (used < room / 2)
        used += take_character(&rest);
    buffer_add(out, text, (size_t)(rest - text));
    buffer_add_text(out, ELLIPSIS);
    while (text_width > room)
        text_width -= take_character(&rest);
    buffer_add_text(out, rest);
    return text_width + strlen(ELLIPSIS);
}

static void add_cell(const struct table *table, size_t column, const char *text, size_t width, struct buffer *out)
{
    size_t used = display_width(text);
    bool numeric = table->columns[column].numeric;
    add_spaces(out, numeric ? width - used : 0);
    if (used > width)
        used = add_cut(out, text, used, width);
    else
        buffer_add_text(out, text);
    add_spaces(out, (numeric ? 0 : width - used) + GAP_WIDTH);
}

static void end_line(struct buffer *out)
{
    while (out->length && out->data[out->length - 1] == ' ')
        out->length--;
    buffer_add_char(out, '\n');
}

/* The first `keys` columns, and those from `first` up to `end`. */
struct block {
    size_t keys;
    size_t first;
    size_t end;
};

static void add_block(const struct table *table, const size_t *widths, struct block block, struct buffer *out)
{
    for (size_t line = 0, at = 0; !line || at < table->cells.length; line++) {
        for (size_t c = 0; c < table->column_count && (!line || at < table->cells.length); c++) {
            const char *text = line ? table->cells.data + at : table->columns[c].title;
            at += line ? strlen(text) + 1 : 0;
            if (c < block.keys || (c >= block.first && c < block.end))
                add_cell(table, c, text, widths[c], out);
        }
        end_line(out);
    }
}

static size_t width_of(const size_t *widths, size_t first, size_t end)
{
    size_t total = 0;
    for (size_t c = first; c < end; c++)
        total += widths[c] + GAP_WIDTH;
    return total;
}

static void narrow(const struct table *table, size_t *widths, size_t max_width)
{
    for (size_t total = width_of(widths, 0, table->column_count) - GAP_WIDTH; total > max_width; total--) {
        size_t *widest = NULL;
        for (size_t c = 0; c < table->column_count; c++)
            if (!table->columns[c].numeric && widths[c] > (widest ? *widest : MIN_TEXT_WIDTH))
                widest = &widths[c];
        if (!widest)
            return;
        --*widest;
    }
}

void table_render(const struct table *table, size_t max_width, struct buffer *out)
{
    size_t count = table->column_count;
    auto_free size_t *widths = calloc(count + 1, sizeof *widths);
    out->failed |= !widths || table->cells.failed;
    if (!widths || out->failed || !count)
        return;
    const char *cells = table->cells.data;
    for (size_t c = 0; c < count; c++)
        widths[c] = display_width(table->columns[c].title);
    for (size_t at = 0, c = 0; at < table->cells.length; at += strlen(cells + at) + 1, c = (c + 1) % count) {
        size_t width = display_width(cells + at);
        widths[c] = MAX(widths[c], width);
    }
    struct block block = {0};
    while (block.keys + 1 < count && !table->columns[block.keys].numeric)
        block.keys++;
    /* Figures that need a second block anyway leave half of each to the text. */
    size_t figures = width_of(widths, block.keys, count);
    if (max_width)
        narrow(table, widths, table->folds ? MAX(max_width, figures + max_width / 2) : max_width);
    size_t room = table->folds && max_width ? max_width + GAP_WIDTH : SIZE_MAX;
    for (block.first = block.keys; block.first < count; block.first = block.end) {
        block.end = block.first + 1;
        while (block.end < count &&
               width_of(widths, 0, block.keys) + width_of(widths, block.first, block.end + 1) <= room)
            block.end++;
        buffer_add_text(out, block.first > block.keys ? "\n" : "");
        add_block(table, widths, block, out);
    }
}

bool table_print(const struct table *table, FILE *out)
{
    struct winsize window = {0};
    ioctl(fileno(out), TIOCGWINSZ, &window);
    auto_buffer struct buffer text = {0};
    table_render(table, window.ws_col, &text);
    if (!buffer_text(&text))
        return false;
    fputs(text.data, out);
    return true;
}

struct human human_fixed(double value, int decimals)
{
    struct human human;
    snprintf(human.text, sizeof human.text, "%.*f", decimals, value);
    return human;
}

static struct human with_prefix(double value, const char *space, const char *unit)
{
    static const char *const prefixes[] = {"u", "m", "", "k", "M", "G", "T", "P", "E"};
    size_t prefix = 2;
    for (; value > 0 && value < 0.9995 && prefix > 0; prefix--)
        value *= 1000;
    for (; value >= 999.5 && prefix + 1 < COUNT_OF(prefixes); prefix++)
        value /= 1000;
    int decimals = value > 0 ? (value < 9.995) + (value < 99.95) : 0;
    struct human human;
    snprintf(human.text, sizeof human.text, "%.*f%s%s%s", decimals, value, space, prefixes[prefix], unit);
    return human;
}

struct human human_count(double count)
{
    return count < 999.5 ? human_fixed(count, 0) : with_prefix(count, "", "");
}

struct human human_quantity(double value, const char *unit)
{
    return with_prefix(value, " ", unit);
}

struct human human_duration(double seconds)
{
    if (seconds < 99.95)
        return human_quantity(seconds, "s");
    unsigned long long whole = (unsigned long long)MIN(seconds + 0.5, 1e18);
    struct human human;
    if (whole < 3600)
        snprintf(human.text, sizeof human.text, "%llum%02llus", whole / 60, whole % 60);
    else if (whole < 48 * 3600)
        snprintf(human.text, sizeof human.text, "%lluh%02llum", whole / 3600, whole / 60 % 60);
    else
        snprintf(human.text, sizeof human.text, "%llud%02lluh", whole / 86400, whole / 3600 % 24);
    return human;
}
