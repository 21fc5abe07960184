/* Divides a report between a command and its marks, by their CPU time. */
#include "marker_cost.h"

#include <string.h>
#include <sys/param.h>

/* What a marker has added to a counter of events is not known. Its part of these follows from its CPU time. */
static bool goes_by_cpu_time(const struct column *column)
{
    return column->role == ROLE_CPU_TIME || column_is_time(column) ||
           (column->role == ROLE_ENERGY && (DIVIDED_DOMAINS >> column->domain & 1));
}

uint64_t report_cpu_time_ns(const struct schema *schema, const struct report *report)
{
    struct column_ref clock = schema_find_cpu_time(schema);
    uint64_t ns = 0;
    report_for_each_row (schema, report, row)
        ns += row->group == clock.group ? row->values[clock.column] : 0;
    return ns;
}

void marker_cost_take(struct tick *tick, const char *path, uint64_t marker_ns, struct tick *marker)
{
    const struct report *report = tick->reports;
    while (report < tick->reports + tick->report_count && strcmp(report->target->spec.path, path) != 0)
        report++;
    if (report == tick->reports + tick->report_count)
        return;
    if (marker)
        tick_add_report(marker, report->target);
    uint64_t whole_ns = report_cpu_time_ns(tick->schema, report);
    report_for_each_row (tick->schema, report, row) {
        const struct schema_group *group = &tick->schema->groups[row->group];
        /* Its times are the clock's, and a marker has no reading of its levels. */
        if (group_reads_files(group))
            continue;
        uint64_t *moved = marker ? tick_add_row(marker, row->group, row->socket, row->cpu) : NULL;
        for (size_t c = 0; c < group->column_count; c++) {
            uint64_t part_ns = goes_by_cpu_time(&group->columns[c]) ? MIN(marker_ns, whole_ns) : 0;
            uint64_t part = (uint64_t)((__uint128_t)row->values[c] * part_ns / MAX(1, whole_ns));
            ((struct row *)row)->values[c] -= part;
            if (moved)
                moved[c] = part;
        }
    }
}
