/* Builds and frees ticks. */
#include <sensor/data/tick.h>

#include <sensor/base/prefetch.h>

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct tick *tick_new(struct schema *schema, size_t max_reports, size_t max_words)
{
    size_t size_bytes = sizeof(struct tick) + max_reports * sizeof(struct report) + max_words * sizeof(uint64_t);
    struct tick *tick = malloc(size_bytes);
    if (!tick)
        return NULL;
    *tick = (struct tick){.references = 1, .schema = schema_ref(schema), .size_bytes = size_bytes};
    tick->reports = (struct report *)(tick + 1);
    tick->words = (uint64_t *)(tick->reports + max_reports);
    return tick;
}

void tick_add_report(struct tick *tick, struct target *target)
{
    tick->reports[tick->report_count++] = (struct report){target_ref(target), .words = tick->words + tick->word_count};
}

uint64_t *report_add_row(const struct schema *schema, struct report *report, size_t group, unsigned socket,
                         unsigned cpu)
{
    struct row *row = (struct row *)(report->words + report->word_count);
    *row = (struct row){.group = (uint16_t)group, .socket = (uint16_t)socket, .cpu = cpu};
    report->word_count += row_words(schema, group);
    return row->values;
}

uint64_t *tick_add_row(struct tick *tick, size_t group, unsigned socket, unsigned cpu)
{
    tick->word_count += row_words(tick->schema, group);
    return report_add_row(tick->schema, &tick->reports[tick->report_count - 1], group, socket, cpu);
}

void tick_drop_empty_report(struct tick *tick)
{
    if (!tick->reports[tick->report_count - 1].word_count)
        target_unref(tick->reports[--tick->report_count].target);
}

void tick_set_gaps(struct tick *tick, const struct energy_gap *gaps, size_t count)
{
    tick->gap_count = count;
    if (count)
        tick->gaps = memcpy(tick->words + tick->word_count, gaps, count * sizeof *gaps);
}

size_t report_room(const struct schema *from, const struct schema *to, bool system, size_t rows)
{
    size_t words = 0;
    for (size_t g = from->group_count; g < to->group_count; g++)
        words += to->groups[g].system == system ? rows * row_words(to, g) : 0;
    return words;
}

static size_t extended_words(const struct tick *tick, const struct report *report, const struct schema *to, size_t rows)
{
    return report->word_count + report_room(tick->schema, to, report->target->spec.kind == TARGET_MACHINE, rows);
}

struct tick *tick_repack(struct tick *tick, struct schema *schema, size_t rows)
{
    const struct report *end = tick->reports + tick->report_count;
    size_t word_count = gap_words(tick->gap_count);
    for (const struct report *report = tick->reports; report < end; report++)
        word_count += extended_words(tick, report, schema, rows);
    struct tick *copy = tick_new(schema, tick->report_count, word_count);
    if (copy) {
        copy->timestamp_ms = tick->timestamp_ms;
        copy->interval_ns = tick->interval_ns;
        copy->irregular = tick->irregular;
        /* The references to the targets move. */
        for (const struct report *report = tick->reports; report < end; report++, tick->report_count--) {
            void *words = memcpy(copy->words + copy->word_count, report->words, report->word_count * sizeof(uint64_t));
            copy->reports[copy->report_count++] =
                (struct report){report->target, words, report->word_count, report->part};
            copy->word_count += extended_words(tick, report, schema, rows);
        }
        tick_set_gaps(copy, tick->gaps, tick->gap_count);
    }
    tick_unref(tick);
    return copy;
}

struct tick *tick_copy(const struct tick *tick, struct schema *schema, const uint16_t *places, size_t place_count)
{
    struct tick *copy = tick_new(schema, tick->report_count, tick->word_count + gap_words(tick->gap_count));
    if (!copy)
        return NULL;
    copy->timestamp_ms = tick->timestamp_ms;
    copy->interval_ns = tick->interval_ns;
    copy->irregular = tick->irregular;
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++) {
        tick_add_report(copy, report->target);
        copy->reports[copy->report_count - 1].part = report->part;
        report_for_each_row (tick->schema, report, row)
            if (!places || (row->group < place_count && places[row->group]))
                memcpy(tick_add_row(copy, places ? places[row->group] - 1U : row->group, row->socket, row->cpu),
                       row->values, tick->schema->groups[row->group].column_count * sizeof(uint64_t));
        tick_drop_empty_report(copy);
    }
    tick_set_gaps(copy, tick->gaps, tick->gap_count);
    return copy;
}

struct tick *tick_extend(struct tick *tick, struct schema *schema, size_t rows)
{
    const uint64_t *end = tick->words + tick->word_count;
    for (size_t i = tick->report_count; rows && i-- > 0; end = tick->reports[i].words)
        if (extended_words(tick, &tick->reports[i], schema, rows) > (size_t)(end - tick->reports[i].words))
            return tick_repack(tick, schema, rows);
    schema_ref(schema);
    schema_unref(tick->schema);
    tick->schema = schema;
    return tick;
}

const struct energy_gap *energy_gap_find(const struct energy_gap *gaps, size_t count, enum domain domain,
                                         unsigned socket)
{
    for (size_t i = 0; i < count; i++)
        if (gaps[i].socket == socket && gaps[i].domain == domain)
            return &gaps[i];
    return NULL;
}

uint64_t energy_gap_unshared_ns(const struct tick *tick, const struct energy_gap *gap, struct tick_part part)
{
    if (!gap)
        return 0;
    /* Of a reading that comes late, a target gets only its own tick's part. */
    uint64_t unshared_ns =
        gap->unshared_ns ? gap->unshared_ns : tick->interval_ns - MIN(gap->covered_ns, tick->interval_ns);
    struct tick_part in = gap->unshared_ns ? gap->unshared_in : (struct tick_part){0, tick->interval_ns};
    uint64_t start_ns = MAX(in.offset_ns, part.offset_ns);
    uint64_t end_ns = MIN(in.offset_ns + in.length_ns, part.offset_ns + part.length_ns);
    return end_ns > start_ns ? (uint64_t)((__uint128_t)unshared_ns * (end_ns - start_ns) / in.length_ns) : 0;
}

void tick_prefetch_names(const struct tick *tick, const struct report *report, bool json)
{
    enum {
        AHEAD = 6,
        TEXT_BYTES = 128,
    };
    ptrdiff_t left = tick->reports + tick->report_count - report;
    if (left > AHEAD + AHEAD)
        prefetch(report[AHEAD + AHEAD].target, sizeof(struct target));
    if (left <= AHEAD)
        return;
    const struct target *target = report[AHEAD].target;
    prefetch(json ? target->name_json : target->name_csv, TEXT_BYTES);
    if (json)
        prefetch(target->metadata_json, TEXT_BYTES + TEXT_BYTES);
}

struct tick *tick_ref(struct tick *tick)
{
    atomic_fetch_add_explicit(&tick->references, 1, memory_order_relaxed);
    return tick;
}

void tick_unref(struct tick *tick)
{
    if (!tick || atomic_fetch_sub(&tick->references, 1) != 1)
        return;
    for (size_t i = 0; i < tick->report_count; i++)
        target_unref(tick->reports[i].target);
    schema_unref(tick->schema);
    free(tick);
}
