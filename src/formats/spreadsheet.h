/* All that is tolerated because a spreadsheet may have saved the file again. */
#pragma once

#include <sensor/base/error.h>

#include <stddef.h>
#include <stdint.h>

/* Skips a byte-order mark. */
char *spreadsheet_first_line(char *line);
/* The delimiter with which the line has all these titles, in any letter case; or 0. */
char spreadsheet_delimiter(const char *line, const char *const *titles, size_t count);
/* The index of a title among these, in any letter case; or `count`. */
size_t spreadsheet_find_title(const char *title, const char *const *titles, size_t count);
/* Unquotes and trims the next cell in place. `rest` becomes NULL after the last. */
char *spreadsheet_take_cell(char **rest, char delimiter);
/* The mark at `text` if exactly three digits follow it, or NULL. */
const char *spreadsheet_thousands_mark(const char *text);
/* A count in any of its spellings. Refuses one that lost digits or can be read in two ways. */
bool spreadsheet_number(const char *text, char delimiter, uint64_t *value, struct error *err);
