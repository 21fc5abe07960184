/* Aligned columns and short numbers, for people. */
#pragma once

#include <sensor/base/buffer.h>

#include <stdio.h>

struct table_column {
    char *title;
    bool numeric; /* aligned right, and never cut */
};

/* Starts zeroed. All columns are added before the first cell. When memory runs out, rendering fails. */
struct table {
    struct table_column *columns;
    size_t column_count;
    struct buffer cells; /* row by row, each ending in a NUL */
    bool folds;          /* figures that do not fit go into further blocks, which repeat the leading text columns */
};

#define auto_table __attribute__((cleanup(table_clear)))

void table_clear(struct table *table);
/* Titles and cells may be any bytes: they are made printable. */
void table_add_column(struct table *table, const char *title, bool numeric);
/* Fills the next cell; a row ends with its last column. */
void table_add(struct table *table, const char *text);
/*
 * Adds a line of titles and one for each row. To fit `max_width` (0 for any), the widest text columns lose their
 * middle, down to a width that can still be read; so lines may yet be longer.
 */
void table_render(const struct table *table, size_t max_width, struct buffer *out);
/* Renders it to fit `out` if that is a terminal, and whole otherwise. False when memory ran out. */
bool table_print(const struct table *table, FILE *out);

/* How many bytes of printable text fit in `width` columns as whole words, since a part of a number is another number.
 */
size_t words_that_fit(const char *text, size_t width);

/* Returned by value, for `table_add(&table, human_count(n).text)`. */
struct human {
    char text[32];
};

/* "999", "1.23k", "45.6M", "789G". */
struct human human_count(double count);
/* Three digits and a prefix from "u" up: "0 J", "850 mW", "1.23 kJ". */
struct human human_quantity(double value, const char *unit);
/* "850 us", "12.3 ms", "45.6 s", "12m05s", "3h07m", "2d04h". */
struct human human_duration(double seconds);
/* "1.25" with two decimals. */
struct human human_fixed(double value, int decimals);
