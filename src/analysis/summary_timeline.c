/* Works out intervals and gaps from run records where there are any, and else from the steps between timestamps. */
#include "summary_timeline.h"

#include <sensor/base/clock.h>

#include <stdlib.h>
#include <string.h>

struct meter_state *timeline_meter(struct timeline *timeline, unsigned socket, size_t domain)
{
    if (socket >= timeline->socket_count) {
        struct meter_state(*meters)[DOMAIN_COUNT] = reallocarray(timeline->meters, socket + 1, sizeof *meters);
        if (!meters)
            return NULL;
        memset(meters + timeline->socket_count, 0, (socket + 1 - timeline->socket_count) * sizeof *meters);
        timeline->meters = meters;
        timeline->socket_count = socket + 1;
    }
    return &timeline->meters[socket][domain];
}

uint64_t timeline_meter_covers(const struct timeline *timeline, const struct meter_state *meter)
{
    if (meter->fault_ms == timeline->tick_ms)
        return meter->covered_ns;
    return meter->down ? 0 : timeline->interval_ns;
}

uint64_t timeline_meter_read(const struct timeline *timeline, struct meter_state *meter, uint64_t enabled_ns)
{
    if (meter->read_ms != timeline->tick_ms)
        meter->earlier_ms = meter->read_ms;
    meter->read_ms = timeline->tick_ms;
    /* Without a record, a late reading shows by its own time. hwpc-sensor's may be a running total, which does not fit.
     */
    double since_ns = (double)(timeline->tick_ms - meter->earlier_ms) * NS_PER_MS;
    double half_tick_ns = (double)timeline->interval_ns / 2;
    bool late = meter->earlier_ms && enabled_ns > timeline->interval_ns + timeline->interval_ns / 2 &&
                (double)enabled_ns < since_ns + half_tick_ns && (double)enabled_ns > since_ns - half_tick_ns;
    return late && !meter->down ? enabled_ns : timeline_meter_covers(timeline, meter);
}

void timeline_note(struct timeline *timeline, const struct item *record)
{
    if (record->record == RECORD_START) {
        timeline->period_ms = record->period_ms;
        timeline->restarted = true;
        timeline->socket_count = 0;
    } else {
        timeline->announced_ms = record->timestamp_ms;
        timeline->announced_ns = record->interval_ns;
    }
}

uint64_t timeline_period_ms(const struct timeline *timeline)
{
    return timeline->period_ms ? timeline->period_ms : timeline->usual_step_ms;
}

static uint64_t interval_ns(const struct timeline *timeline, const struct item *reading)
{
    if (reading->interval_ns)
        return reading->interval_ns;
    if (timeline->announced_ns && timeline->announced_ms == reading->timestamp_ms)
        return timeline->announced_ns;
    uint64_t step_ms = (uint64_t)(reading->timestamp_ms - timeline->tick_ms);
    bool follows = timeline->has_tick && !timeline->restarted && 2 * step_ms <= 3 * timeline_period_ms(timeline);
    return (follows ? step_ms : timeline_period_ms(timeline)) * NS_PER_MS;
}

struct gap timeline_advance(struct timeline *timeline, const struct item *reading)
{
    struct gap gap = {0};
    if (timeline->has_tick && timeline->tick_ms == reading->timestamp_ms)
        return gap;
    if (reading->period_ms)
        timeline->usual_step_ms = reading->period_ms;
    timeline->interval_ns = interval_ns(timeline, reading);
    int64_t interval_ms = (int64_t)(timeline->interval_ns / NS_PER_MS);
    int64_t start_ms = reading->timestamp_ms - interval_ms;
    /* Less than half a period is jitter. */
    int64_t tolerance_ms = (timeline_period_ms(timeline) ? (int64_t)timeline_period_ms(timeline) : interval_ms) / 2 + 1;
    int64_t covered_ms = timeline->tick_ms + timeline->late_ms;
    if (timeline->has_tick && start_ms - covered_ms > (timeline->restarted ? 0 : tolerance_ms))
        gap = (struct gap){covered_ms, start_ms};
    int64_t late_ms = timeline->has_tick && !timeline->restarted ? timeline->tick_ms - start_ms : 0;
    timeline->late_ms = late_ms > 0 ? late_ms : 0;
    timeline->tick_ms = reading->timestamp_ms;
    timeline->has_tick = true;
    timeline->restarted = false;
    return gap;
}

struct gap timeline_finish(const struct timeline *timeline)
{
    bool lost =
        timeline->has_tick && timeline->announced_ms - timeline->tick_ms > (int64_t)timeline_period_ms(timeline);
    return lost ? (struct gap){timeline->tick_ms, timeline->announced_ms} : (struct gap){0};
}
