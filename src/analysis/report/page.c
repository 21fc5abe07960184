/* Lays out a report, and writes its files. */
#include "page.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/text.h>
#include <sensor/base/timestamp.h>

#include <ctype.h>
#include <fcntl.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

enum {
    /* Each chart is drawn twice, since one that is merely scaled down cannot be read on a phone. */
    WIDE = 720,
    NARROW = 352,
    MAX_CELL_LETTERS = 240,
};

static const char style[] =
    ":root{color-scheme:light;--paper:#fff;--ink:#1b1f24;--muted:#59616b;--rule:#d5d9de;--tint:#f4f5f7;--alert:#b3261e}"
    "\n"
    "body{margin:0 auto;max-width:54rem;padding:2rem 1rem 4rem;background:var(--paper);color:var(--ink);"
    "font:16px/1.5 Helvetica,Arial,sans-serif;overflow-wrap:anywhere}\n"
    "h1{font-size:1.75rem;line-height:1.2;margin:0 0 .3rem}h2{font-size:1.2rem;margin:2.4rem 0 "
    ".6rem}h2::first-letter,dt::first-letter{text-transform:uppercase}\n"
    ".sub{color:var(--muted);margin:0}.verdict{font-size:1.2rem;margin:1.4rem 0}\n"
    ".tiles{display:flex;flex-wrap:wrap;gap:1rem 2.5rem;margin:1.5rem 0}"
    ".tiles dt{color:var(--muted);font-size:.85rem}.tiles dd{margin:0;font-size:1.5rem;font-weight:600}\n"
    ".alert{margin:.5rem 0;padding:.5rem .8rem;border-left:3px solid var(--alert);background:var(--tint)}\n"
    "figure{margin:1.2rem 0 2rem}figcaption,.note{font-size:.875rem;color:var(--muted);margin:.4rem 0}"
    "figcaption b{color:var(--ink)}\n"
    "svg{display:block;width:100%;height:auto}svg+svg{display:none}\n"
    ".scroll{overflow-x:auto}table{border-collapse:collapse;width:100%;font-size:.85rem;"
    "border-top:1.5px solid var(--ink);border-bottom:1.5px solid var(--ink)}\n"
    "th,td{padding:.25rem .5rem;text-align:left;vertical-align:top}"
    "th{vertical-align:bottom;border-bottom:1px solid var(--ink);overflow-wrap:normal;line-height:1.25}"
    "td{border-top:1px solid var(--rule);overflow-wrap:normal}.long{overflow-wrap:anywhere;min-width:11rem}\n"
    ".n{text-align:right;font-variant-numeric:tabular-nums}td.n{white-space:nowrap}\n"
    "@media screen and (max-width:600px){svg{display:none}svg+svg{display:block}}\n"
    "@page{margin:18mm}@media print{body{font-size:10pt;max-width:none;padding:0}h2{break-after:avoid}"
    "figure,tr{break-inside:avoid}.scroll{overflow:visible}table{font-size:7.5pt}th,td{padding:1pt 3pt}"
    ".tiles{gap:.5rem 1.5rem}.tiles dd{font-size:14pt}.long{min-width:5rem}figcaption,.note{font-size:8.5pt}}\n"
    "@media screen and (prefers-color-scheme:dark){"
    ":root{color-scheme:dark;--paper:#15181c;--ink:#e6e9ed;--muted:#a4acb6;--rule:#333941;--tint:#20242a;--alert:#"
    "ff8a80}";

void page_clear(struct page *page)
{
    buffer_free(&page->html);
    buffer_free(&page->words);
}

void page_begin(struct page *page, const char *title)
{
    markup(&page->html,
           "<!DOCTYPE html>\n<html lang='en'>\n<head>\n<meta charset='utf-8'>\n"
           "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
           "<meta http-equiv='Content-Security-Policy' "
           "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">\n"
           "<link rel='icon' href='data:,'>\n<title>%s</title>\n<style>\n",
           title);
    buffer_add_text(&page->html, style);
    canvas_add_dark_rules(&page->html);
    markup(&page->html, "}\n</style>\n</head>\n<body>\n<h1>%s</h1>\n", title);
}

void page_add_heading(struct page *page, const char *text)
{
    markup(&page->html, "<h2>%s</h2>\n", text);
}

/* It lives until more is said. */
static const char *take_words(struct page *page)
{
    const char *words = buffer_text(&page->words);
    page->html.failed |= !words;
    buffer_clear(&page->words);
    return words ? words : "";
}

void page_add_words(struct page *page, const char *tag, const char *style_name)
{
    if (page->words.length)
        markup(&page->html, "<%s class='%s'>%s</%s>\n", tag, style_name, take_words(page), tag);
}

static bool save(const char *path, const struct buffer *contents, struct error *err)
{
    if (contents->failed || !path)
        return error_no_memory(err);
    auto_close int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return (fd >= 0 && file_write_all(fd, contents->data, contents->length)) ||
           error_set_errno(err, STATUS_FAILED, "cannot write %s", path);
}

void page_add_figure(struct page *page, const char *name, chart_painter *painter, const void *chart)
{
    const char *caption = take_words(page);
    /* A name may hold that of an event. */
    char id[96];
    snprintf(id, sizeof id - sizeof "-narrow", "%s", name);
    for (char *c = id; *c; c++)
        *c = isalnum((unsigned char)*c) || *c == '_' ? *c : '-';
    markup(&page->html, "<figure>\n");
    size_t start = page->html.length;
    canvas_draw(&page->html, id, caption, WIDE, painter, chart);
    if (page->figures && !page->failed) {
        auto_free char *path = text_format("%s/%s.svg", page->figures, id);
        struct buffer svg = {page->html.data + start, page->html.length - start, 0, page->html.failed};
        page->failed = !directory_make(page->figures, page->err) || !save(path, &svg, page->err);
    }
    memcpy(strchr(id, '\0'), "-narrow", sizeof "-narrow");
    canvas_draw(&page->html, id, caption, NARROW, painter, chart);
    markup(&page->html, "<figcaption><b>Figure %zu.</b> %s</figcaption>\n</figure>\n", ++page->figure_count, caption);
}

void page_add_table(struct page *page, const struct table *table)
{
    struct buffer *out = &page->html;
    out->failed |= table->cells.failed;
    markup(out, "<figure>\n<figcaption><b>Table %zu.</b> %s</figcaption>\n<div class='scroll'><table>\n<thead><tr>",
           ++page->table_count, take_words(page));
    for (const struct table_column *column = table->columns; column < table->columns + table->column_count; column++)
        markup(out, "<th class='%s'>%s</th>", column->numeric ? "n" : "", shorten(column->title, 60).text);
    markup(out, "</tr></thead>\n<tbody>\n");
    size_t index = 0;
    for (size_t at = 0; !out->failed && at < table->cells.length; at += strlen(table->cells.data + at) + 1) {
        const char *cell = table->cells.data + at;
        size_t column = index++ % table->column_count;
        const char *kind = strlen(cell) > 24 ? "long" : "";
        markup(out, column ? "" : "<tr>");
        markup(out, "<td class='%s'>%s</td>", table->columns[column].numeric ? "n" : kind,
               shorten(cell, MAX_CELL_LETTERS).text);
        markup(out, column + 1 < table->column_count ? "" : "</tr>\n");
    }
    markup(out, "</tbody></table></div>\n</figure>\n");
}

bool page_save(struct page *page, const char *path)
{
    markup(&page->html, "</body>\n</html>\n");
    return !page->failed && save(path, &page->html, page->err);
}

void table_addf(struct table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0) {
        table->cells.failed = true;
    } else {
        table_add(table, text);
        free(text);
    }
    va_end(arguments);
}

struct human human_in(double value, const char *unit)
{
    if (isnan(value))
        return (struct human){"–"};
    if (!unit || !*unit)
        return value < 100 && value != floor(value) ? human_fixed(value, 2) : human_count(value);
    return strcmp(unit, "s") == 0 ? human_duration(value) : human_quantity(value, unit);
}

struct human human_percent(double percent)
{
    struct human human = {"–"};
    if (!isnan(percent))
        snprintf(human.text, sizeof human.text, "%.1f %%", percent);
    return human;
}

struct human human_moment(int64_t time_ms)
{
    struct timestamp_text moment = timestamp_text(time_ms);
    struct human human;
    snprintf(human.text, sizeof human.text, "%.10s %.8s", moment.text, moment.text + 11);
    return human;
}
