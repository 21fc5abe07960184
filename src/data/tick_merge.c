/* Merges two ticks' reports by name, and their rows by group, socket and CPU. */
#include <sensor/data/tick_merge.h>

#include <string.h>

/* Past a report's last row it ranks behind any. */
static uint64_t rank_of(const struct report *report, const struct row *row)
{
    if (!report || (const uint64_t *)row == report->words + report->word_count)
        return UINT64_MAX;
    return (uint64_t)row->group << 48U | (uint64_t)row->socket << 32U | row->cpu;
}

/* Either report may be NULL. */
static void merge_reports(struct tick *tick, const struct report *earlier, const struct report *later)
{
    tick_add_report(tick, later ? later->target : earlier->target);
    const struct report *reports[] = {earlier, later};
    const struct row *rows[] = {earlier ? (const struct row *)earlier->words : NULL,
                                later ? (const struct row *)later->words : NULL};
    for (;;) {
        uint64_t ranks[] = {rank_of(reports[0], rows[0]), rank_of(reports[1], rows[1])};
        size_t first = ranks[1] < ranks[0];
        if (ranks[first] == UINT64_MAX)
            return;
        const struct schema_group *group = &tick->schema->groups[rows[first]->group];
        uint64_t *values = tick_add_row(tick, rows[first]->group, rows[first]->socket, rows[first]->cpu);
        memcpy(values, rows[first]->values, group->column_count * sizeof *values);
        rows[first] = row_next(tick->schema, rows[first]);
        if (ranks[0] != ranks[1])
            continue;
        for (size_t c = 0; c < group->column_count; c++)
            values[c] = rows[1]->values[c] + (group->columns[c].adds_over_time ? values[c] : 0);
        rows[1] = row_next(tick->schema, rows[1]);
    }
}

static size_t used_words(const struct tick *tick)
{
    size_t count = 0;
    for (size_t r = 0; r < tick->report_count; r++)
        count += tick->reports[r].word_count;
    return count;
}

struct tick *tick_merge(const struct tick *earlier, const struct tick *later)
{
    struct tick *tick =
        tick_new(later->schema, earlier->report_count + later->report_count, used_words(earlier) + used_words(later));
    if (!tick)
        return NULL;
    tick->timestamp_ms = later->timestamp_ms;
    tick->interval_ns = earlier->interval_ns + later->interval_ns;
    tick->irregular = later->irregular;
    for (size_t e = 0, l = 0; e < earlier->report_count || l < later->report_count;) {
        int order = e == earlier->report_count ? 1
                    : l == later->report_count
                        ? -1
                        : strcmp(earlier->reports[e].target->spec.name, later->reports[l].target->spec.name);
        merge_reports(tick, order <= 0 ? &earlier->reports[e] : NULL, order >= 0 ? &later->reports[l] : NULL);
        e += order <= 0;
        l += order >= 0;
    }
    return tick_repack(tick, tick->schema, 0);
}
