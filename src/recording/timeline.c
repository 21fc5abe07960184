/* Works out intervals and gaps from run records where there are any, and else from the steps between timestamps. */
#include "timeline.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/json.h>

#include <math.h>
#include <string.h>
#include <sys/param.h>

/* What is known of one domain's meter on one socket. */
struct meter_state {
    struct energy_gap gap; /* of the tick `gap_ms` */
    int64_t gap_ms;
    bool down;       /* the ticks after that have no reading */
    int64_t read_ms; /* the last tick with a reading, and the one before that */
    int64_t earlier_ms;
};

static size_t meter_count(const struct timeline *timeline)
{
    return timeline->meters.length / sizeof(struct meter_state);
}

/* Adds it if it is new. NULL when memory ran out. */
static struct meter_state *meter_of(struct timeline *timeline, enum domain domain, unsigned socket)
{
    for (size_t i = 0; !timeline->meters.failed; i++) {
        if (i == meter_count(timeline))
            buffer_add(&timeline->meters, &(struct meter_state){.gap = {.domain = domain, .socket = socket}},
                       sizeof(struct meter_state));
        struct meter_state *meter = (struct meter_state *)timeline->meters.data + i;
        if (!timeline->meters.failed && meter->gap.domain == domain && meter->gap.socket == socket)
            return meter;
    }
    return NULL;
}

static int64_t number_of(const struct stored_item *item, const char *key)
{
    return json_object_get_int64(json_object_object_get(item->record, key));
}

static bool is_summed(const struct timeline *timeline, int64_t tick_ms)
{
    return timeline->summed_ms && timeline->summed_ms == tick_ms;
}

static bool note_fault(struct timeline *timeline, const struct stored_item *item)
{
    enum domain domain = domain_named(json_text(item->record, "domain"));
    struct meter_state *meter =
        domain == DOMAIN_NONE ? NULL : meter_of(timeline, domain, (unsigned)number_of(item, "socket"));
    if (!meter)
        return domain == DOMAIN_NONE;
    bool ongoing = json_object_get_boolean(json_object_object_get(item->record, "ongoing"));
    if (ongoing && !meter->down && strcmp(json_text(item->record, "cause"), "frozen") == 0)
        meter->gap.frozen_since_ms = number_of(item, "from");
    /* MongoDB does not keep the order of records that have one timestamp. */
    if (!is_summed(timeline, item->timestamp_ms)) {
        meter->gap.covered_ns = (uint64_t)number_of(item, "covered_ns");
        meter->gap_ms = item->timestamp_ms;
    }
    meter->down = ongoing;
    return true;
}

/* A `meter_fault` tells of one of the ticks that were summed, so only this record says what the sum covers. */
static bool note_sum(struct timeline *timeline, const struct stored_item *item)
{
    auto_buffer struct buffer gaps = {0};
    timeline->summed = summed_read(item->record, &gaps);
    timeline->summed_ms = timeline->stated_ms = item->timestamp_ms;
    timeline->stated_ns = item->interval_ns;
    for (size_t i = 0; i < meter_count(timeline); i++)
        ((struct meter_state *)timeline->meters.data)[i].gap_ms = 0;
    for (size_t i = 0; i < gaps.length / sizeof(struct energy_gap); i++) {
        struct energy_gap gap = ((const struct energy_gap *)gaps.data)[i];
        struct meter_state *meter = meter_of(timeline, gap.domain, gap.socket);
        if (!meter)
            return false;
        gap.frozen_since_ms = meter->gap.frozen_since_ms;
        meter->gap = gap;
        meter->gap_ms = item->timestamp_ms;
    }
    return !gaps.failed;
}

bool timeline_note(struct timeline *timeline, const struct stored_item *record)
{
    const char *type = json_text(record->record, "type");
    if (strcmp(type, "start") == 0) {
        timeline->period_ms = (uint64_t)number_of(record, number_of(record, "every_ms") ? "every_ms" : "period_ms");
        timeline->restarted = true;
        buffer_clear(&timeline->meters);
    } else if (strcmp(type, "overrun") == 0 || strcmp(type, "stop") == 0) {
        timeline->announced_ms = record->timestamp_ms;
        timeline->announced_ns = record->interval_ns;
    } else if (strcmp(type, RECORD_SUMMED) == 0) {
        return note_sum(timeline, record);
    } else if (strcmp(type, "interval") == 0 && !is_summed(timeline, record->timestamp_ms)) {
        timeline->stated_ms = record->timestamp_ms;
        timeline->stated_ns = record->interval_ns;
    }
    return strcmp(type, "meter_fault") != 0 || note_fault(timeline, record);
}

uint64_t timeline_period_ms(const struct timeline *timeline)
{
    return timeline->period_ms ? timeline->period_ms : timeline->usual_step_ms;
}

static uint64_t infer_interval_ns(const struct timeline *timeline, int64_t tick_ms)
{
    if (timeline->stated_ns && timeline->stated_ms == tick_ms)
        return timeline->stated_ns;
    if (timeline->announced_ns && timeline->announced_ms == tick_ms)
        return timeline->announced_ns;
    uint64_t step_ms = (uint64_t)(tick_ms - timeline->tick_ms);
    bool follows = timeline->has_tick && !timeline->restarted && 2 * step_ms <= 3 * timeline_period_ms(timeline);
    return (follows ? step_ms : timeline_period_ms(timeline)) * NS_PER_MS;
}

struct time_span timeline_advance(struct timeline *timeline, int64_t tick_ms, uint64_t interval_ns, uint64_t step_ms)
{
    struct time_span gap = {0};
    if (step_ms)
        timeline->usual_step_ms = step_ms;
    timeline->interval_ns = interval_ns ? interval_ns : infer_interval_ns(timeline, tick_ms);
    int64_t interval_ms = (int64_t)(timeline->interval_ns / NS_PER_MS);
    int64_t early_ms = is_summed(timeline, tick_ms) ? tick_ms - timeline->summed.until_ms : 0;
    int64_t start_ms = tick_ms - early_ms - interval_ms;
    /* Less than half a period is jitter. */
    int64_t tolerance_ms = (timeline_period_ms(timeline) ? (int64_t)timeline_period_ms(timeline) : interval_ms) / 2 + 1;
    int64_t covered_ms = timeline->tick_ms + timeline->late_ms;
    if (timeline->has_tick && start_ms - covered_ms > (timeline->restarted ? 0 : tolerance_ms))
        gap = (struct time_span){covered_ms, start_ms};
    int64_t late_ms = timeline->has_tick && !timeline->restarted ? MIN(timeline->tick_ms, covered_ms) - start_ms : 0;
    timeline->late_ms = (late_ms > 0 ? late_ms : 0) - early_ms;
    timeline->tick_ms = tick_ms;
    timeline->has_tick = true;
    timeline->restarted = false;
    return gap;
}

/* Without a record, a late reading shows by its own time. hwpc-sensor's may be a running total, which does not fit. */
static void note_reading(const struct timeline *timeline, struct meter_state *meter, uint64_t enabled_ns)
{
    if (meter->read_ms != timeline->tick_ms)
        meter->earlier_ms = meter->read_ms;
    meter->read_ms = timeline->tick_ms;
    double since_ns = (double)(timeline->tick_ms - meter->earlier_ms) * NS_PER_MS;
    if (meter->earlier_ms && !meter->down && enabled_ns > timeline->interval_ns + timeline->interval_ns / 2 &&
        fabs((double)enabled_ns - since_ns) < (double)timeline->interval_ns / 2) {
        meter->gap_ms = timeline->tick_ms;
        meter->gap.covered_ns = enabled_ns;
    }
}

static void note_readings(struct timeline *timeline, const struct schema *schema, const struct report *machine)
{
    report_for_each_row (schema, machine, row) {
        const struct schema_group *group = &schema->groups[row->group];
        uint64_t enabled_ns = group->columns[0].role == ROLE_TIME_ENABLED ? row->values[0] : 0;
        for (const struct column *column = group->columns; column < group->columns + group->column_count; column++) {
            struct meter_state *meter =
                column->domain == DOMAIN_NONE ? NULL : meter_of(timeline, column->domain, row->socket);
            if (meter)
                note_reading(timeline, meter, enabled_ns);
        }
    }
}

size_t timeline_spare_words(const struct timeline *timeline)
{
    return gap_words(meter_count(timeline)) +
           (is_summed(timeline, timeline->tick_ms) ? sizeof(struct basis) / sizeof(uint64_t) : 0);
}

bool timeline_complete(struct timeline *timeline, struct tick *tick)
{
    tick->interval_ns = timeline->interval_ns;
    bool summed = is_summed(timeline, timeline->tick_ms);
    tick->irregular = summed ? timeline->summed.irregular : timeline->announced_ms == timeline->tick_ms;
    for (const struct report *report = tick->reports; !summed && report < tick->reports + tick->report_count; report++)
        if (report->target->spec.kind == TARGET_MACHINE)
            note_readings(timeline, tick->schema, report);
    auto_buffer struct buffer gaps = {0};
    for (size_t i = 0; i < meter_count(timeline); i++) {
        struct meter_state *meter = (struct meter_state *)timeline->meters.data + i;
        if (meter->gap_ms != timeline->tick_ms)
            meter->gap.covered_ns = 0;
        if (meter->gap_ms == timeline->tick_ms || (meter->down && !summed))
            buffer_add(&gaps, &meter->gap, sizeof meter->gap);
        meter->gap.frozen_since_ms = 0;
        meter->gap.unshared_ns = 0;
    }
    tick_set_gaps(tick, (const struct energy_gap *)gaps.data, gaps.length / sizeof(struct energy_gap));
    if (summed && timeline->summed.has_basis)
        tick->basis = memcpy(tick->words + tick->word_count + gap_words(tick->gap_count), &timeline->summed.basis,
                             sizeof(struct basis));
    return !gaps.failed && !timeline->meters.failed;
}

struct time_span timeline_finish(const struct timeline *timeline)
{
    bool lost =
        timeline->has_tick && timeline->announced_ms - timeline->tick_ms > (int64_t)timeline_period_ms(timeline);
    return lost ? (struct time_span){timeline->tick_ms, timeline->announced_ms} : (struct time_span){0};
}
