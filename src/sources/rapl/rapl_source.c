/* RAPL's meters as a source: the entries made of them, and a thread that reads them between long ticks. */
#include "linked_meter.h"
#include "sources/meters/find.h"
#include "sources/source.h"

#include <sensor/base/threads.h>

#include <stdlib.h>
#include <sys/param.h>

/* The meters of one entry may have stopped this far apart, and still count as covering the same time. */
#define SAME_TIME_NS (5 * NS_PER_MS)

/* One meter as a column of one entry, with its totals as far as the entry has had them. */
struct meter_column {
    struct linked_meter *meter;
    uint64_t total;
    uint64_t covered_ns;
};

struct entry {
    const struct group *group;
    const struct place *place;
    struct meter_column *columns;
};

struct meters {
    pthread_mutex_t lock; /* over everything below */
    pthread_cond_t wake;
    pthread_t poller;
    bool polling;
    bool stopping;
    int64_t period_ns;
    struct suspend_watch suspends;
    size_t count;
    struct linked_meter *each;
    size_t entry_count;
    struct entry *entries;
    size_t column_count;
    struct meter_column *columns;
};

/* Only a tick's read may make links: the poller could meet a host that is being refreshed. */
static int64_t look(struct meters *meters, bool for_tick)
{
    struct linked_meter *end = meters->each + meters->count;
    for (struct linked_meter *meter = meters->each; meter < end; meter++) {
        linked_meter_read(meter);
        if (for_tick && !meter->sample.count && !(meter->link.count && meter->driver->counts_from_zero)) {
            linked_meter_connect(meter);
            linked_meter_read(meter);
        }
    }
    int64_t now_ns = clock_monotonic_ns();
    int64_t suspended_ns = suspend_watch_look(&meters->suspends);
    for (struct linked_meter *meter = meters->each; meter < end; meter++) {
        linked_meter_judge(meter, now_ns, suspended_ns);
        if (for_tick && meter->cpus_changed && meter->driver->counts_from_zero)
            linked_meter_connect(meter);
    }
    return now_ns;
}

static int64_t read_period_ns(const struct meters *meters)
{
    int64_t period_ns = INT64_MAX;
    for (const struct linked_meter *meter = meters->each; meter < meters->each + meters->count; meter++)
        period_ns = MIN(period_ns, guard_read_period_ns(&meter->account.guard, &meter->account.guard.last));
    return period_ns;
}

static void *poll_meters(void *context)
{
    struct meters *meters = context;
    lock_scope(&meters->lock);
    while (!meters->stopping) {
        condition_wait_until(&meters->wake, &meters->lock, clock_monotonic_ns() + read_period_ns(meters));
        look(meters, false);
    }
    return NULL;
}

/* A zone that was unreadable at the start shows its range only later. */
static bool poll_if_needed(struct meters *meters, struct error *err)
{
    if (meters->polling || read_period_ns(meters) >= meters->period_ns)
        return true;
    meters->polling = thread_start(&meters->poller, "sensor-meters", poll_meters, meters, err);
    return meters->polling;
}

static void run_close(void *source)
{
    struct meters *meters = source;
    if (meters->polling) {
        pthread_mutex_lock(&meters->lock);
        meters->stopping = true;
        pthread_cond_signal(&meters->wake);
        pthread_mutex_unlock(&meters->lock);
        pthread_join(meters->poller, NULL);
    }
    for (size_t i = 0; i < meters->count; i++)
        linked_meter_disconnect(&meters->each[i]);
    free(meters->each);
    free(meters->entries);
    free(meters->columns);
    free(meters);
}

/* Groups that name one domain share its meter, so that they agree, and a fault is told once. */
static struct linked_meter *meter_for(struct meters *meters, const struct rapl_driver *driver, const struct host *host,
                                      const struct event *event, unsigned socket)
{
    struct linked_meter *meter = meters->each;
    for (; meter < meters->each + meters->count; meter++)
        if (event->role == ROLE_METER && meter->event->domain == event->domain && meter->socket == socket)
            return meter;
    meters->count++;
    linked_meter_init(meter, driver, host, event, socket);
    return meter;
}

static void add_entries(struct meters *meters, const struct rapl_driver *driver, const struct host *host,
                        const struct group *group)
{
    for (size_t p = 0; p < group->place_count; p++) {
        if (!host_leads_socket(host, &host->cpus[p]))
            continue;
        meters->entries[meters->entry_count++] =
            (struct entry){group, &group->places[p], meters->columns + meters->column_count};
        for (size_t e = 0; e < group->event_count; e++) {
            struct linked_meter *meter = meter_for(meters, driver, host, &group->events[e], host->cpus[p].socket);
            meter->account.attributed |= group->internal;
            meters->columns[meters->column_count++].meter = meter;
        }
        if (group->whole_machine)
            return;
    }
}

void *rapl_source_open(const struct plan *plan, enum source_id source, const struct rapl_driver *driver,
                       struct error *err)
{
    struct meters *meters = allocate(sizeof *meters, err);
    if (!meters)
        return NULL;
    size_t most = 1;
    for (size_t g = 0; g < plan->group_count; g++)
        if (plan->groups[g].source == source)
            most += plan->groups[g].event_count * host_socket_count(plan->host);
    *meters = (struct meters){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wake = PTHREAD_COND_INITIALIZER,
        .period_ns = (int64_t)plan->config->period_ms * NS_PER_MS,
        .each = calloc(most, sizeof *meters->each),
        .entries = calloc(most, sizeof *meters->entries),
        .columns = calloc(most, sizeof *meters->columns),
    };
    if (!meters->each || !meters->entries || !meters->columns) {
        run_close(meters);
        error_no_memory(err);
        return NULL;
    }
    for (size_t g = 0; g < plan->group_count; g++)
        if (plan->groups[g].source == source)
            add_entries(meters, driver, plan->host, &plan->groups[g]);
    /* Where another meter has the domain, readers must not take these faults for that one's. */
    for (struct linked_meter *meter = meters->each; meter < meters->each + meters->count; meter++)
        if (meters_domains(plan, false) >> meter->account.domain & 1)
            meter->account.name = meter->event->name;
    suspend_watch_start(&meters->suspends);
    for (size_t i = 0; i < meters->count; i++)
        linked_meter_connect(&meters->each[i]);
    return meters;
}

static void begin_tick(void *source, bool cpus_changed)
{
    struct meters *meters = source;
    lock_scope(&meters->lock);
    for (size_t i = 0; i < meters->count; i++)
        meters->each[i].cpus_changed |= cpus_changed;
}

static void read_for_tick(struct meters *meters)
{
    int64_t now_ns = look(meters, true);
    for (struct linked_meter *meter = meters->each; meter < meters->each + meters->count; meter++)
        meter_take_account(&meter->account, now_ns);
}

/* There is one machine, so its set is the run itself. A meter that fails now is tried again at each tick. */
static void *set_open(void *source, UNUSED const struct target *target, struct error *err)
{
    struct meters *meters = source;
    pthread_mutex_lock(&meters->lock);
    for (size_t i = 0; i < meters->count; i++)
        guard_forget(&meters->each[i].account.guard);
    read_for_tick(meters);
    for (struct linked_meter *meter = meters->each; meter < meters->each + meters->count; meter++)
        meter->account.settled = meter->account.read;
    for (struct meter_column *column = meters->columns; column < meters->columns + meters->column_count; column++)
        *column = (struct meter_column){column->meter, column->meter->account.read.total,
                                        column->meter->account.read.covered_ns};
    bool started = poll_if_needed(meters, err);
    pthread_mutex_unlock(&meters->lock);
    return started ? meters : NULL;
}

static uint64_t in_perf_units(const struct linked_meter *meter, uint64_t total)
{
    return meter->driver->to_perf_units ? meter->driver->to_perf_units(total) : total;
}

/*
 * A reported entry has one time for all its columns. So it waits while a meter fails, and is left out if they then
 * cover different times. Attribution takes each column alone, with the time that the tick's faults give it.
 */
static void fill_entry(const struct entry *entry, struct reading *reading)
{
    struct meter_column *end = entry->columns + entry->group->event_count;
    uint64_t least_ns = UINT64_MAX;
    uint64_t most_ns = 0;
    for (const struct meter_column *column = entry->columns; column < end; column++) {
        if (column->meter->account.failing && !entry->group->internal)
            return;
        least_ns = MIN(least_ns, column->meter->account.read.covered_ns - column->covered_ns);
        most_ns = MAX(most_ns, column->meter->account.read.covered_ns - column->covered_ns);
    }
    bool sound = entry->group->internal ? most_ns > 0 : least_ns > 0 && most_ns - least_ns <= SAME_TIME_NS;
    uint64_t *values = reading->values + entry->place->offset;
    for (struct meter_column *column = entry->columns; column < end; column++) {
        const struct linked_meter *meter = column->meter;
        if (sound)
            values[COLUMN_FIRST_EVENT + (column - entry->columns)] +=
                in_perf_units(meter, meter->account.read.total) - in_perf_units(meter, column->total);
        column->total = meter->account.read.total;
        column->covered_ns = meter->account.read.covered_ns;
    }
    if (!sound)
        return;
    values[COLUMN_TIME_ENABLED] += most_ns;
    values[COLUMN_TIME_RUNNING] += most_ns;
    reading->present[entry->place->index] = true;
}

static bool set_read(void *set, struct reading *reading, struct error *err)
{
    struct meters *meters = set;
    lock_scope(&meters->lock);
    read_for_tick(meters);
    for (size_t i = 0; i < meters->entry_count; i++)
        fill_entry(&meters->entries[i], reading);
    return poll_if_needed(meters, err);
}

static void end_tick(void *source, const struct tick_bounds *tick, struct buffer *faults)
{
    struct meters *meters = source;
    lock_scope(&meters->lock);
    for (size_t i = 0; i < meters->count; i++) {
        struct meter_fault fault;
        if (meter_end_tick(&meters->each[i].account, tick, &fault))
            buffer_add(faults, &fault, sizeof fault);
    }
}

static bool try_meters(void *source)
{
    struct meters *meters = source;
    lock_scope(&meters->lock);
    read_for_tick(meters);
    bool advanced = true;
    for (size_t i = 0; i < meters->count; i++)
        advanced &= meters->each[i].account.guard.advanced;
    return advanced;
}

const struct source_ops rapl_source = {
    .close = run_close,
    .begin_tick = begin_tick,
    .set_open = set_open,
    .set_read = set_read,
    .end_tick = end_tick,
    .try_meters = try_meters,
};
