/* One HTML file with numbered figures and tables, which needs no script and no other file. */
#pragma once

#include "canvas.h"

#include <sensor/analysis/table.h>

/* Starts zeroed but for `figures` and `err`. After a failure it may still be added to, and page_save() fails. */
struct page {
    const char *figures; /* the directory in which each chart is saved too; or NULL */
    struct error *err;
    bool failed;
    struct buffer html;
    struct buffer words; /* plain text, which the next caption, paragraph or item takes */
    size_t figure_count;
    size_t table_count;
};

void page_clear(struct page *page);
void page_begin(struct page *page, const char *title);
void page_add_heading(struct page *page, const char *text);
#define page_say(page, ...) buffer_printf(&(page)->words, __VA_ARGS__)
/* Puts what was said into an element, such as "p". `style` is a class of the style sheet, or "". */
void page_add_words(struct page *page, const char *tag, const char *style);
/* Both take what was said as their caption. `name` is unique in the page, and names the chart's file. */
void page_add_figure(struct page *page, const char *name, chart_painter *painter, const void *chart);
void page_add_table(struct page *page, const struct table *table);
bool page_save(struct page *page, const char *path);

/* Fills a table's next cell. */
void table_addf(struct table *table, const char *format, ...) PRINTF_LIKE(2);
/* A figure in its unit, which is as for axis_fit(); a dash for NAN. */
struct human human_in(double value, const char *unit);
/* "12.3 %"; a dash for NAN. */
struct human human_percent(double percent);
/* "2026-03-01 14:30:00", in UTC. */
struct human human_moment(int64_t time_ms);
