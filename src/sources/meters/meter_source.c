/* The meters that have readers, as a source: each is one entry of its domain's group. */
#include "meter.h"
#include "reader.h"
#include "sources/source.h"

#include <sensor/base/cleanup.h>

#include <sys/param.h>

/* For the first read and the last, and for one under way at the exit. None is on the sampling path. */
#define START_PATIENCE_NS (250 * NS_PER_MS)
#define STOP_PATIENCE_NS (20 * NS_PER_MS)
/* A tick gives a counter that answers at once this long to do so, and at most this part of the period. */
#define TICK_PATIENCE_NS (5 * NS_PER_MS)
#define TICK_PATIENCE_DIVISOR 20

struct entry {
    struct reader *reader;
    const struct place *place;
    bool in_perf_units;
    uint64_t total; /* in its column's unit, as far as readings have had it */
};

struct meters {
    int64_t patience_ns;
    size_t count;
    struct entry entries[];
};

static void run_close(void *source)
{
    struct meters *meters = source;
    int64_t deadline_ns = clock_monotonic_ns() + STOP_PATIENCE_NS;
    for (size_t i = 0; i < meters->count; i++)
        reader_stop(meters->entries[i].reader, deadline_ns);
    free(meters);
}

static void *run_open(const struct plan *plan, UNUSED struct counter_traits *traits, struct error *err)
{
    struct meters *meters = allocate(sizeof *meters + plan->meter_count * sizeof *meters->entries, err);
    if (!meters)
        return NULL;
    int64_t period_ns = (int64_t)plan->config->period_ms * NS_PER_MS;
    meters->patience_ns = MIN(TICK_PATIENCE_NS, period_ns / TICK_PATIENCE_DIVISOR);
    for (const struct group *group = plan->groups; group < plan->groups + plan->group_count; group++) {
        const struct place *place = group->places;
        for (size_t m = 0; group->source == SOURCE_METERS && m < plan->meter_count; m++) {
            if (plan->meters[m].domain != group->events->domain)
                continue;
            struct reader *reader = reader_start(&plan->meters[m], period_ns, err);
            if (!reader) {
                run_close(meters);
                return NULL;
            }
            meters->entries[meters->count++] = (struct entry){reader, place++, group->events->role == ROLE_METER, 0};
        }
    }
    return meters;
}

static void read_now(struct meters *meters, int64_t patience_ns)
{
    int64_t deadline_ns = clock_monotonic_ns() + patience_ns;
    for (size_t i = 0; i < meters->count; i++)
        reader_prompt(meters->entries[i].reader, patience_ns);
    for (size_t i = 0; i < meters->count; i++)
        reader_await(meters->entries[i].reader, deadline_ns);
}

static void begin_tick(void *source, UNUSED bool cpus_changed)
{
    read_now(source, ((struct meters *)source)->patience_ns);
}

static void catch_up(void *source)
{
    read_now(source, START_PATIENCE_NS);
}

static uint64_t in_unit(const struct entry *entry, uint64_t total_uj)
{
    return entry->in_perf_units ? meter_perf_units(total_uj) : total_uj;
}

/* There is one machine, so its set is the run itself. */
static void *set_open(void *source, UNUSED const struct target *target, UNUSED struct error *err)
{
    struct meters *meters = source;
    int64_t deadline_ns = clock_monotonic_ns() + START_PATIENCE_NS;
    for (size_t i = 0; i < meters->count; i++)
        reader_await(meters->entries[i].reader, deadline_ns);
    for (struct entry *entry = meters->entries; entry < meters->entries + meters->count; entry++)
        entry->total = in_unit(entry, reader_begin(entry->reader));
    return meters;
}

static bool set_read(void *set, struct reading *reading, UNUSED struct error *err)
{
    struct meters *meters = set;
    for (struct entry *entry = meters->entries; entry < meters->entries + meters->count; entry++) {
        uint64_t total_uj;
        if (!reader_take(entry->reader, &total_uj))
            continue;
        reading->values[entry->place->offset] += in_unit(entry, total_uj) - entry->total;
        reading->present[entry->place->index] = true;
        entry->total = in_unit(entry, total_uj);
    }
    return true;
}

static void end_tick(void *source, const struct tick_bounds *tick, struct buffer *faults)
{
    struct meters *meters = source;
    for (size_t i = 0; i < meters->count; i++)
        reader_end_tick(meters->entries[i].reader, tick, faults);
}

static bool try_meters(void *source)
{
    struct meters *meters = source;
    bool working = true;
    for (size_t i = 0; i < meters->count; i++)
        working &= reader_try(meters->entries[i].reader);
    return working;
}

const struct source_ops meter_source = {
    .name = "meters",
    .open = run_open,
    .close = run_close,
    .begin_tick = begin_tick,
    .catch_up = catch_up,
    .set_open = set_open,
    .set_read = set_read,
    .end_tick = end_tick,
    .try_meters = try_meters,
};
