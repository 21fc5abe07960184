/* Words the figures of cgroup files by what their columns say of them. */
#include <sensor/analysis/file_figures.h>

#include <sensor/base/json.h>
#include <sensor/data/cgroup_events.h>

#include <inttypes.h>

#define S_PER_US 1e-6

struct human file_figure(const struct column *column, double value)
{
    switch (column_quantity(column)) {
    case CGROUP_MICROSECONDS:
        return human_duration(value * S_PER_US);
    case CGROUP_BYTES:
    case CGROUP_BYTES_IN_USE:
        return human_quantity(value < 1 ? 0 : value, "B");
    default:
        return human_count(value);
    }
}

struct human file_rate(const struct sum *sum, const struct schema *schema, struct column_ref column, double seconds)
{
    if (!sum_has_column(sum, schema, column))
        return (struct human){"-"};
    const struct column *about = schema_column(schema, column);
    double value = (double)sum_of_column(sum, schema, column);
    if (column_quantity(about) == CGROUP_MICROSECONDS)
        return human_fixed(100 * value * S_PER_US / seconds, 1);
    return file_figure(about, about->adds_over_time ? value / seconds : value);
}

const char *file_rate_suffix(const struct column *column)
{
    return column_quantity(column) == CGROUP_MICROSECONDS ? " %" : column->adds_over_time ? "/s" : "";
}

static void add_line(struct table *table, const struct column *column, wide_sum value, const char *suffix,
                     const char *note, const char *whose)
{
    char text[400];
    snprintf(text, sizeof text, "%" PRIu64, (uint64_t)value);
    table_add(table, text);
    snprintf(text, sizeof text, "%s%s", column->name, suffix);
    table_add(table, text);
    bool has_unit = column_quantity(column) != CGROUP_EVENTS && column_quantity(column) != CGROUP_TASKS;
    snprintf(text, sizeof text, "%s%s%s%s", has_unit ? file_figure(column, (double)value).text : "", note,
             has_unit && *whose ? ", " : "", whose);
    table_add(table, text);
}

void file_add_totals(struct table *table, const struct sum *sum, const struct schema *schema, size_t group,
                     double seconds, const char *whose)
{
    for (int c = COLUMN_FIRST_EVENT; c < (int)schema->groups[group].column_count; c++) {
        struct column_ref ref = {(int)group, c};
        const struct column *column = schema_column(schema, ref);
        char share[64] = "";
        if (!sum_has_column(sum, schema, ref)) {
            table_add(table, "-");
            table_add(table, column->name);
            table_add(table, sum_has_group(sum, schema, group) ? "does not add up over its cgroups"
                                                               : "its group was not read; the log says why");
        } else if (column->adds_over_time) {
            if (column_quantity(column) == CGROUP_MICROSECONDS && seconds > 0)
                snprintf(share, sizeof share, ", %s %% of the time", file_rate(sum, schema, ref, seconds).text);
            add_line(table, column, sum_of_column(sum, schema, ref), "", share, whose);
        } else {
            add_line(table, column, sum_of_column(sum, schema, ref), " mean", "", whose);
            add_line(table, column, sum_peak_of_level(sum, schema, ref), " peak", "", whose);
        }
    }
}

void file_describe_totals(json_object *sums, const struct sum *sum, const struct schema *schema, size_t group)
{
    for (int c = 0; c < (int)schema->groups[group].column_count; c++) {
        struct column_ref ref = {(int)group, c};
        const struct column *column = schema_column(schema, ref);
        if (!sum_has_column(sum, schema, ref))
            continue;
        char key[300];
        snprintf(key, sizeof key, "%s%s", column->name, column->adds_over_time ? "" : "_mean");
        json_set_u64(sums, key, (uint64_t)sum_of_column(sum, schema, ref));
        snprintf(key, sizeof key, "%s_peak", column->name);
        if (!column->adds_over_time)
            json_set_u64(sums, key, (uint64_t)sum_peak_of_level(sum, schema, ref));
    }
}
