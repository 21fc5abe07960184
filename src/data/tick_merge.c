/* Matches ticks' reports by name, and their rows by group, socket and CPU, and adds them in place. */
#include <sensor/data/tick_merge.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>

#include <string.h>
#include <sys/param.h>

/* Until the sum is taken, the word of a level holds its mean as a double: a rounded mean would stop moving. */
union level {
    uint64_t word;
    double mean;
};

static const struct row *first_row(const struct report *report)
{
    return report ? (const struct row *)report->words : NULL;
}

/* Past a report's last row it ranks behind any. */
static uint64_t rank_of(const struct report *report, const struct row *row)
{
    if (!report || (const uint64_t *)row == report->words + report->word_count)
        return UINT64_MAX;
    return (uint64_t)row->group << 48U | (uint64_t)row->socket << 32U | row->cpu;
}

static int compare_reports(const struct report *a, const struct report *b)
{
    return a->target == b->target ? 0 : strcmp(a->target->spec.name, b->target->spec.name);
}

/* The words of the rows that `from` has and `into`, which may be NULL, lacks. */
static size_t new_words(const struct schema *schema, const struct report *into, const struct report *from)
{
    size_t count = 0;
    const struct row *known = first_row(into);
    report_for_each_row (schema, from, row) {
        uint64_t rank = rank_of(from, row);
        while (rank_of(into, known) < rank)
            known = row_next(schema, known);
        count += rank_of(into, known) == rank ? 0 : row_words(schema, row->group);
    }
    return count;
}

/* Moves `cursor` on to where the sum has the report's target, or would have it. NULL if it has not. */
static struct report *find_report(const struct tick *sum, size_t *cursor, const struct report *report)
{
    for (; sum && *cursor < sum->report_count; ++*cursor) {
        int order = compare_reports(&sum->reports[*cursor], report);
        if (order >= 0)
            return order ? NULL : &sum->reports[(*cursor)++];
    }
    return NULL;
}

/* Copies `kept`, with a row of zeros for each that only `added` has. Either may be NULL. */
static void widen_report(struct tick *tick, const struct report *kept, const struct report *added)
{
    tick_add_report(tick, kept ? kept->target : added->target);
    tick->reports[tick->report_count - 1].part = kept ? kept->part : (struct tick_part){tick->interval_ns, 0};
    for (const struct row *old = first_row(kept), *new = first_row(added);;) {
        uint64_t old_rank = rank_of(kept, old);
        uint64_t new_rank = rank_of(added, new);
        if (MIN(old_rank, new_rank) == UINT64_MAX)
            return;
        const struct row *row = old_rank <= new_rank ? old : new;
        uint64_t *values = tick_add_row(tick, row->group, row->socket, row->cpu);
        size_t size = tick->schema->groups[row->group].column_count * sizeof *values;
        if (old_rank <= new_rank) {
            memcpy(values, old->values, size);
            old = row_next(tick->schema, old);
        } else {
            memset(values, 0, size);
        }
        if (new_rank <= old_rank)
            new = row_next(tick->schema, new);
    }
}

/* Gives the sum a row for each of the tick's. False when memory ran out. */
static bool widen(struct tick_sum *sum, const struct tick *tick)
{
    const struct tick *old = sum->tick;
    size_t old_count = old ? old->report_count : 0;
    size_t report_count = old_count;
    size_t added_words = 0;
    for (size_t r = 0, cursor = 0; r < tick->report_count; r++) {
        const struct report *known = find_report(old, &cursor, &tick->reports[r]);
        report_count += !known;
        added_words += new_words(tick->schema, known, &tick->reports[r]);
    }
    if (old && !added_words && report_count == old_count)
        return true;
    struct tick *wide = tick_new(tick->schema, report_count, (old ? old->word_count : 0) + added_words);
    if (!wide)
        return false;
    wide->timestamp_ms = old ? old->timestamp_ms : 0;
    wide->interval_ns = old ? old->interval_ns : 0;
    for (size_t o = 0, r = 0; o < old_count || r < tick->report_count;) {
        int order = o == old_count            ? 1
                    : r == tick->report_count ? -1
                                              : compare_reports(&old->reports[o], &tick->reports[r]);
        widen_report(wide, order <= 0 ? &old->reports[o] : NULL, order >= 0 ? &tick->reports[r] : NULL);
        o += order <= 0;
        r += order >= 0;
    }
    tick_unref(sum->tick);
    sum->tick = wide;
    return true;
}

/* A level counts by its row's own time where that has one, as the row may be missing from some ticks. */
static void add_row(const struct schema_group *group, uint64_t *into, const uint64_t *from, uint64_t had_ns,
                    uint64_t added_ns)
{
    if (group->roles >> ROLE_TIME_ENABLED & 1) {
        had_ns = into[COLUMN_TIME_ENABLED];
        added_ns = from[COLUMN_TIME_ENABLED];
    }
    for (size_t c = 0; c < group->column_count; c++) {
        if (group->columns[c].adds_over_time) {
            into[c] += from[c];
            continue;
        }
        union level level = {into[c]};
        level.mean += ((double)from[c] - level.mean) * (had_ns ? (double)added_ns / (double)(had_ns + added_ns) : 1);
        into[c] = level.word;
    }
}

static void add_report(const struct tick *tick, struct report *into, const struct report *from)
{
    if (into->target != from->target) {
        target_unref(into->target);
        into->target = target_ref(from->target);
    }
    uint64_t added_ns = report_interval_ns(tick, from);
    const struct row *sum = first_row(into);
    report_for_each_row (tick->schema, from, row) {
        while (rank_of(into, sum) < rank_of(from, row))
            sum = row_next(tick->schema, sum);
        add_row(&tick->schema->groups[row->group], (uint64_t *)sum->values, row->values, into->part.length_ns,
                added_ns);
    }
    into->part.length_ns += added_ns;
}

static void add_unshared(struct energy_gap *gap, uint64_t unshared_ns, uint64_t start_ns, uint64_t end_ns)
{
    if (!unshared_ns)
        return;
    if (gap->unshared_ns) {
        start_ns = MIN(start_ns, gap->unshared_in.offset_ns);
        end_ns = MAX(end_ns, gap->unshared_in.offset_ns + gap->unshared_in.length_ns);
    }
    gap->unshared_in = (struct tick_part){start_ns, end_ns - start_ns};
    gap->unshared_ns = MIN(gap->unshared_ns + unshared_ns, end_ns - start_ns);
}

/* `added` is the tick's gap of the same meter, or NULL. */
static void add_gap(struct energy_gap *gap, const struct tick *sum, const struct tick *tick,
                    const struct energy_gap *added)
{
    if (added && added->frozen_since_ms) {
        uint64_t still_ns = (uint64_t)MAX(0, sum->timestamp_ms - added->frozen_since_ms) * NS_PER_MS;
        /* Timestamps and intervals differ by a little, which must not be left over as time at 0 W. */
        if (still_ns + tick->interval_ns / 2 > sum->interval_ns)
            still_ns = sum->interval_ns;
        gap->covered_ns -= MIN(gap->covered_ns, still_ns);
        add_unshared(gap, still_ns, sum->interval_ns - still_ns, sum->interval_ns);
        gap->frozen_since_ms = gap->frozen_since_ms ? gap->frozen_since_ms : added->frozen_since_ms;
    }
    gap->covered_ns += added ? added->covered_ns : tick->interval_ns;
    add_unshared(gap, energy_gap_unshared_ns(tick, added, (struct tick_part){0, tick->interval_ns}), sum->interval_ns,
                 sum->interval_ns + tick->interval_ns);
}

/* The room for them is there. */
static void add_gaps(struct tick_sum *sum, const struct tick *tick)
{
    struct energy_gap *gaps = (struct energy_gap *)sum->gaps.data;
    size_t count = sum->gaps.length / sizeof *gaps;
    for (const struct energy_gap *gap = tick->gaps; gap != tick->gaps + tick->gap_count; gap++)
        if (!energy_gap_find(gaps, count, gap->domain, gap->socket))
            gaps[count++] = (struct energy_gap){gap->domain, gap->socket, .covered_ns = sum->tick->interval_ns};
    sum->gaps.length = count * sizeof *gaps;
    for (size_t i = 0; i < count; i++)
        add_gap(&gaps[i], sum->tick, tick,
                energy_gap_find(tick->gaps, tick->gap_count, gaps[i].domain, gaps[i].socket));
}

bool tick_sum_add(struct tick_sum *sum, const struct tick *tick)
{
    sum->gaps.failed = false;
    if ((tick->gap_count && !buffer_reserve(&sum->gaps, tick->gap_count * sizeof *tick->gaps)) || !widen(sum, tick))
        return false;
    for (size_t r = 0, cursor = 0; r < tick->report_count; r++)
        add_report(tick, find_report(sum->tick, &cursor, &tick->reports[r]), &tick->reports[r]);
    if (tick->gap_count || sum->gaps.length)
        add_gaps(sum, tick);
    sum->tick->timestamp_ms = tick->timestamp_ms;
    sum->tick->interval_ns += tick->interval_ns;
    sum->tick->irregular = tick->irregular;
    return true;
}

static void round_levels(const struct schema *schema, const struct report *report)
{
    report_for_each_row (schema, report, row) {
        const struct schema_group *group = &schema->groups[row->group];
        uint64_t *values = (uint64_t *)row->values;
        for (size_t c = 0; c < group->column_count; c++) {
            if (group->columns[c].adds_over_time)
                continue;
            double mean = (union level){values[c]}.mean + 0.5;
            values[c] = mean >= 0x1p64 ? UINT64_MAX : (uint64_t)mean;
        }
    }
}

struct tick *tick_sum_take(struct tick_sum *sum)
{
    struct tick *tick = steal(sum->tick);
    for (size_t r = 0; tick && r < tick->report_count; r++) {
        struct report *report = &tick->reports[r];
        round_levels(tick->schema, report);
        if (report->part.length_ns == tick->interval_ns)
            report->part = (struct tick_part){0};
    }
    if (tick && sum->gaps.length) {
        tick->gaps = (const struct energy_gap *)sum->gaps.data;
        tick->gap_count = sum->gaps.length / sizeof *tick->gaps;
        tick = tick_repack(tick, tick->schema, 0);
    }
    buffer_free(&sum->gaps);
    return tick;
}

struct tick *tick_merge(const struct tick *earlier, const struct tick *later)
{
    struct tick_sum sum = {0};
    bool added = tick_sum_add(&sum, earlier) && tick_sum_add(&sum, later);
    buffer_clear(&sum.gaps);
    struct tick *tick = tick_sum_take(&sum);
    if (!added)
        tick_unref(steal(tick));
    for (size_t r = 0; tick && r < tick->report_count; r++)
        tick->reports[r].part = (struct tick_part){0};
    return tick;
}
