/* How the figures of cgroup files are shown to people. */
#pragma once

#include <sensor/analysis/table.h>
#include <sensor/data/sum.h>

/* A sum or a level in the column's unit: "12.3 ms", "4.19 MB", "17". */
struct human file_figure(const struct column *column, double value);
/* What a sum of `seconds` has of the column: a level, a time as a percentage, or a rate. "-" if it has none. */
struct human file_rate(const struct sum *sum, const struct schema *schema, struct column_ref column, double seconds);
/* What follows the column's name in the title of that. */
const char *file_rate_suffix(const struct column *column);
/* Adds rows of a value, a name and a note for each event of the group, which reads files. */
void file_add_totals(struct table *table, const struct sum *sum, const struct schema *schema, size_t group,
                     double seconds, const char *whose);
/* Sets a key for each of the group's columns that the sum has, or NAME_mean and NAME_peak for a level. */
void file_describe_totals(json_object *sums, const struct sum *sum, const struct schema *schema, size_t group);
