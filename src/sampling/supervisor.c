/* Moves monitors through their states. */
#include "supervisor.h"

#include "handover.h"

#include <sensor/base/prefetch.h>
#include <sensor/host/descriptors.h>

#include <inttypes.h>
#include <sys/param.h>

enum {
    /* Opens and closes in a batch, for each worker: a third of a millisecond of them. */
    DESCRIPTORS_PER_STEP = 64,
    /* The least that the rest of a run opens: the watches and passing reads, and an output beside its groups' files. */
    DESCRIPTORS_BESIDE_OUTPUTS = 12,
    DESCRIPTORS_PER_OUTPUT = 5,
    MAX_FAILED_READS = 3,
};

#define FIRST_RETRY_NS (50 * NS_PER_MS)
#define LAST_RETRY_NS (30 * NS_PER_S)

static const char *name_of(const struct monitor *monitor)
{
    return monitor->actor.target->spec.name;
}

static size_t descriptors_to_come(const struct sampler_setup *setup, size_t worker_count)
{
    size_t per_output = DESCRIPTORS_PER_OUTPUT + setup->final_schema->group_count;
    return workers_descriptors(worker_count) + counters_own_descriptors(setup->counters) + DESCRIPTORS_BESIDE_OUTPUTS +
           setup->config->output_count * per_output;
}

bool supervisor_init(struct supervisor *supervisor, struct records *records, struct target *machine, struct error *err)
{
    const struct sampler_setup *setup = supervisor->setup = records->setup;
    supervisor->records = records;
    supervisor->traits = counters_traits(setup->counters);
    supervisor->layout = *counters_layout(setup->counters, false);
    supervisor->nesting.layout = &supervisor->layout;
    supervisor->retry_ns = INT64_MAX;
    supervisor->multiplexing_logs = calloc(setup->final_schema->group_count + 1, sizeof(struct log_limit));
    if (!supervisor->multiplexing_logs || !monitor_table_init(&supervisor->table) ||
        !layout_find_kinds(&supervisor->layout, counters_schema(setup->counters)) ||
        !supervisor_init_packing(supervisor, counters_schema(setup->counters), counters_layout(setup->counters, true)))
        return error_no_memory(err);

    size_t count = workers_wanted(setup->config, supervisor->traits, setup->cpu_count);
    supervisor->batch_size =
        MAX(1, count) * MAX(1, DESCRIPTORS_PER_STEP / MAX(1, supervisor->traits->descriptors_per_target));
    if (!descriptors_require(descriptors_to_come(setup, count), err))
        return false;
    supervisor->workers = workers_start(count, setup->counters, err);
    if (!supervisor->workers)
        return false;

    actor_update(&supervisor->machine, machine);
    if (!counters_layout(setup->counters, true)->slot_count)
        return true;
    workers_send(supervisor->workers,
                 (struct actor_batch){MESSAGE_START, &(struct actor *){&supervisor->machine}, 1, NULL});
    return !actor_take_failure(&supervisor->machine, err);
}

void supervisor_clear(struct supervisor *supervisor)
{
    workers_stop(supervisor->workers);
    monitor_table_clear(&supervisor->table);
    actor_clear(&supervisor->machine);
    reading_free(&supervisor->quiet);
    row_writer_clear(&supervisor->writers[false]);
    row_writer_clear(&supervisor->writers[true]);
    reading_pool_clear(&supervisor->pool);
    free(supervisor->multiplexing_logs);
    free(supervisor->layout.kinds);
}

/* For a monitor that has started, or has come to enclose others. */
static void place(struct supervisor *supervisor, struct monitor *monitor)
{
    if (handover_after_start(supervisor, monitor))
        return;
    log_error("%s: out of memory", name_of(monitor));
    monitor->failures++;
    monitor_table_move(&supervisor->table, monitor, MONITOR_STOPPING);
}

static void end(struct supervisor *supervisor, struct monitor *monitor)
{
    monitor_table_move(&supervisor->table, monitor, MONITOR_ENDED);
    if (monitor->counted || monitor->refused || monitor->excluded)
        return;
    /* Most directories that no rule knows and that go this fast were only on the way to another, as in `mkdir -p`. */
    if (monitor->actor.target->spec.fallback) {
        log_debug("%s was no target for long enough to be counted", name_of(monitor));
        return;
    }
    supervisor->setup->health->missed_targets++;
    records_add_uncounted(supervisor->records, monitor->actor.target, "gone");
    log_limited(
        &supervisor->missed_log, SUPERVISOR_LOG_BURST, LOG_LEVEL_WARNING,
        "%s was gone before its counters could open, and is not reported, unless as part of a target around it; "
        "\"backend\": \"bpf\" counts a cgroup from its first instruction",
        name_of(monitor));
}

static void rest(struct supervisor *supervisor, struct monitor *monitor)
{
    int64_t delay_ns = MIN(LAST_RETRY_NS, FIRST_RETRY_NS << MIN(monitor->failures - 1, 16U));
    monitor->retry_ns = clock_monotonic_ns() + delay_ns;
    supervisor->retry_ns = MIN(supervisor->retry_ns, monitor->retry_ns);
    monitor_table_move(&supervisor->table, monitor, MONITOR_RESTING);
}

static bool is_inside_dismissed(const struct monitor_table *table, const struct monitor *monitor)
{
    for (size_t i = 0; i < table->count; i++)
        if (table->monitors[i]->removed && table->monitors[i]->actor.set &&
            nesting_is_inside(monitor, table->monitors[i]))
            return true;
    return false;
}

static void remove_monitor(struct supervisor *supervisor, struct monitor *monitor, enum target_change_kind why)
{
    monitor_table_forget(&supervisor->table, monitor);
    monitor->gone = why == TARGET_REMOVED;
    monitor->excluded = why == TARGET_EXCLUDED;
    /*
     * Where counts arrive only at a tick, it lives until the next one, and even starts if it has not yet. An excluded
     * one does so only to keep its counts from an outer monitor that gave way to it.
     */
    if (supervisor->traits->collects_at_tick && monitor->state != MONITOR_RESTING &&
        (!monitor->excluded || is_inside_dismissed(&supervisor->table, monitor)))
        return;
    if (monitor->actor.set)
        monitor_table_move(&supervisor->table, monitor, MONITOR_STOPPING);
    else
        end(supervisor, monitor);
}

void supervisor_apply(struct supervisor *supervisor, const struct target_change *change)
{
    counters_note(supervisor->setup->counters, change);
    if (change->kind == TARGET_ADDED) {
        log_debug("found %s", change->target->spec.name);
        struct monitor *added = monitor_table_add(&supervisor->table, change->target);
        if (added)
            handover_after_arrival(supervisor, added);
        else
            log_error("%s is not counted: out of memory", change->target->spec.name);
        return;
    }
    struct monitor *monitor = monitor_table_find(&supervisor->table, change->target->spec.id);
    if (!monitor)
        return;
    if (change->kind == TARGET_UPDATED) {
        monitor_table_update(&supervisor->table, monitor, change->target);
        if (monitor->state == MONITOR_COUNTING)
            place(supervisor, monitor);
        return;
    }
    log_debug("done with %s", name_of(monitor));
    remove_monitor(supervisor, monitor, change->kind);
}

/* A batch is a monitor and those behind it in its queue, so none of those that start together is inside another. */
static size_t size_batch(const struct supervisor *supervisor, const struct monitor *first, size_t most)
{
    size_t count = 0;
    for (; first && count < MIN(most, supervisor->batch_size); first = TAILQ_NEXT(first, in_state))
        count++;
    return count;
}

/* Moves a batch to another state, and sends it a message. It is then in the table's scratch. */
static void send_batch(struct supervisor *supervisor, struct monitor *next, size_t count, enum monitor_state to,
                       enum message message)
{
    struct monitor_table *table = &supervisor->table;
    for (size_t i = 0; i < count; i++) {
        struct monitor *monitor = next;
        next = TAILQ_NEXT(monitor, in_state);
        monitor_table_move(table, monitor, to);
        table->scratch[i] = &monitor->actor;
    }
    workers_send(supervisor->workers, (struct actor_batch){message, table->scratch, count, NULL});
}

/* With `collected`, a tick has just taken their counts. */
static void stop_some(struct supervisor *supervisor, bool collected)
{
    struct monitor *first = monitor_table_first(&supervisor->table, MONITOR_STOPPING, 0);
    size_t count = size_batch(supervisor, first, SIZE_MAX);
    struct monitor *next = first;
    bool reported = false;
    for (size_t i = 0; i < count; i++, next = TAILQ_NEXT(next, in_state)) {
        handover_before_stop(supervisor, next);
        reported |= !next->excluded;
    }
    if (reported && !collected)
        counters_collect(supervisor->setup->counters);
    send_batch(supervisor, first, count, MONITOR_WAITING, MESSAGE_STOP);
    for (size_t i = 0; i < count; i++) {
        struct monitor *monitor = monitor_of(supervisor->table.scratch[i]);
        if (supervisor_log_failure(supervisor, &monitor->actor))
            handover_after_failure(supervisor, monitor);
        handover_after_stop(supervisor, monitor);
        if (monitor->removed)
            end(supervisor, monitor);
        else if (monitor->failures)
            rest(supervisor, monitor);
        if (monitor->state == MONITOR_RESTING)
            records_add_uncounted(supervisor->records, monitor->actor.target, "failed");
    }
}

static void start_some(struct supervisor *supervisor, size_t room)
{
    /* The rest of the machine has the first place but starts last, or it would get the others' work meanwhile. */
    struct monitor *next = monitor_table_first(&supervisor->table, MONITOR_WAITING, 0);
    struct monitor *other = monitor_table_first(&supervisor->table, MONITOR_WAITING, TARGET_MACHINE + 1);
    if (other && other != next && room > 1) {
        next = other;
        room--;
    }
    size_t count = size_batch(supervisor, next, room);
    send_batch(supervisor, next, count, MONITOR_COUNTING, MESSAGE_START);
    /* They follow one another in their new queue. Placing one overwrites the scratch. */
    while (next) {
        struct monitor *monitor = next;
        next = TAILQ_NEXT(monitor, in_state);
        struct error err;
        if (actor_take_failure(&monitor->actor, &err)) {
            /* A cgroup that is gone is about to be removed, which is when that is logged. */
            if (err.cause != ENOENT || monitor->failures == MAX_FAILED_READS)
                log_limited(&supervisor->failure_log, SUPERVISOR_LOG_BURST, LOG_LEVEL_WARNING,
                            "%s is not counted, and will be tried again: %s", name_of(monitor), err.message);
            if (err.cause != ENOENT)
                handover_after_failure(supervisor, monitor);
            if (monitor->failures == (err.cause == ENOENT ? MAX_FAILED_READS : 0))
                records_add_uncounted(supervisor->records, monitor->actor.target, "failed");
            monitor->failures++;
            if (monitor->removed)
                end(supervisor, monitor);
            else
                rest(supervisor, monitor);
            continue;
        }
        if (monitor->refused || monitor->failures)
            log_limited(&supervisor->admission_log, SUPERVISOR_LOG_BURST, LOG_LEVEL_INFO, "now counting %s",
                        name_of(monitor));
        monitor->counted = true;
        monitor->refused = false;
        monitor->failures = 0;
        place(supervisor, monitor);
    }
}

static void wake_resting(struct supervisor *supervisor)
{
    int64_t now_ns = clock_monotonic_ns();
    if (now_ns < supervisor->retry_ns)
        return;
    supervisor->retry_ns = INT64_MAX;
    for (size_t i = 0; i < supervisor->table.count; i++) {
        struct monitor *monitor = supervisor->table.monitors[i];
        if (monitor->state == MONITOR_RESTING && monitor->retry_ns <= now_ns)
            monitor_table_move(&supervisor->table, monitor, MONITOR_WAITING);
        else if (monitor->state == MONITOR_RESTING)
            supervisor->retry_ns = MIN(supervisor->retry_ns, monitor->retry_ns);
    }
}

/* Monitors join the end of their queue, so those that the log has not named yet are there. */
static void log_refusals(struct supervisor *supervisor, uint64_t capacity, const char *bound)
{
    for (size_t rank = 0; rank < RANK_COUNT; rank++) {
        struct monitor *monitor = TAILQ_LAST(&supervisor->table.queues[MONITOR_WAITING][rank], monitor_queue);
        for (; monitor && !monitor->refused; monitor = TAILQ_PREV(monitor, monitor_queue, in_state)) {
            monitor->refused = monitor->actor.late = true;
            records_add_uncounted(supervisor->records, monitor->actor.target, "refused");
            log_limited(&supervisor->refusal_log, SUPERVISOR_LOG_BURST, LOG_LEVEL_WARNING,
                        "refusing the %s %s until there is room: %" PRIu64 " targets fit %s",
                        target_kind_name(monitor->actor.target->spec.kind), name_of(monitor), capacity, bound);
            log_debug("refused %s", name_of(monitor));
        }
    }
}

bool supervisor_step(struct supervisor *supervisor)
{
    struct monitor_table *table = &supervisor->table;
    /* Stops go first: an outer target that gave way must be closed before its children open. */
    if (table->in_state[MONITOR_STOPPING]) {
        stop_some(supervisor, false);
        return true;
    }
    wake_resting(supervisor);

    const char *bound = NULL;
    uint64_t capacity = budget_capacity(supervisor->setup->budget, table->count, &bound);
    size_t counting = table->in_state[MONITOR_COUNTING];
    struct monitor *best = monitor_table_first(table, MONITOR_WAITING, 0);
    struct monitor *worst = monitor_table_last(table, MONITOR_COUNTING);
    if (best && counting < capacity) {
        start_some(supervisor, capacity - counting);
        return true;
    }
    if (worst && (counting > capacity || (best && best->rank < worst->rank))) {
        monitor_table_move(table, worst, MONITOR_STOPPING);
        return true;
    }

    log_refusals(supervisor, capacity, bound);
    handover_finish(supervisor);
    struct health *health = supervisor->setup->health;
    health->targets = counting;
    health->refused_targets = table->in_state[MONITOR_WAITING];
    health->failing_targets = table->in_state[MONITOR_RESTING];
    return false;
}

/* Where counts are collected, a removed monitor stays while one that takes over from it is yet to start. */
void supervisor_begin_tick(struct supervisor *supervisor, bool last)
{
    struct monitor_table *table = &supervisor->table;
    if (!supervisor->traits->collects_at_tick || !(last || table->removed_count))
        return;
    for (size_t i = 0; i < table->count; i++) {
        struct monitor *monitor = table->monitors[i];
        monitor->in_last_tick = monitor->removed && !handover_is_pending(table, monitor->gone ? monitor : NULL);
        /* What waits inside a dismissed monitor may be the very work that it gives way to, unless it takes any. */
        if (monitor->actor.set &&
            (last || (monitor->in_last_tick && (monitor->gone || monitor->rank == TARGET_MACHINE))))
            counter_set_end(monitor->actor.set);
    }
}

/* Makes due all counting monitors, or else those inside one that is due. Returns the depth of the deepest. */
static unsigned mark_due(struct monitor_table *table, bool all)
{
    unsigned deepest = 0;
    for (size_t i = 0; i < table->count; i++) {
        if (i + MONITORS_AHEAD < table->count)
            prefetch(table->monitors[i + MONITORS_AHEAD], offsetof(struct monitor, among_outers));
        struct monitor *monitor = table->monitors[i];
        monitor->actor.due |= all;
        for (const struct monitor *outer = monitor->outer; outer; outer = outer->outer)
            monitor->actor.due |= outer->actor.due;
        deepest = MAX(deepest, nesting_depth(monitor));
    }
    return deepest;
}

/* Appends to the table's scratch the counting monitors of one depth that are due. Outer ones rank last. */
static size_t list_due(struct monitor_table *table, size_t count, unsigned depth)
{
    /* In the order in which they were opened, which is the order of their events in the kernel's memory. */
    for (enum monitor_state state = MONITOR_COUNTING; state <= MONITOR_STOPPING; state++) {
        for (size_t rank = 0; rank < RANK_COUNT; rank++) {
            struct monitor *each = NULL;
            TAILQ_FOREACH (each, &table->queues[state][rank], in_state)
                if (each->actor.due && nesting_depth(each) == depth)
                    table->scratch[count++] = &each->actor;
        }
    }
    return count;
}

/* The same for all that are not quiet, where the sources tell of counts and so no monitor is inside another. */
static size_t list_with_counts(struct supervisor *supervisor, size_t count)
{
    struct monitor_table *table = &supervisor->table;
    for (size_t i = 0; i < table->count; i++) {
        if (i + MONITORS_AHEAD < table->count)
            prefetch(table->monitors[i + MONITORS_AHEAD], MONITOR_HOT_BYTES);
        struct actor *actor = &table->monitors[i]->actor;
        if (!actor->set || actor_is_quiet(actor))
            continue;
        reading_pool_take(&supervisor->pool, &actor->reading);
        actor->due = true;
        table->scratch[count++] = actor;
    }
    return count;
}

static bool read_depth(struct supervisor *supervisor, unsigned depth, bool with_machine, const atomic_bool *pause)
{
    struct monitor_table *table = &supervisor->table;
    size_t first_monitor = 0;
    if (with_machine)
        table->scratch[first_monitor++] = &supervisor->machine;
    size_t count = supervisor->traits->tells_of_counts ? list_with_counts(supervisor, first_monitor)
                                                       : list_due(table, first_monitor, depth);
    workers_send(supervisor->workers, (struct actor_batch){MESSAGE_TICK, table->scratch, count, pause});

    supervisor_log_failure(supervisor, &supervisor->machine);
    bool whole = true;
    for (size_t i = first_monitor; i < count; i++) {
        if (i + MONITORS_AHEAD < count)
            prefetch(table->scratch[i + MONITORS_AHEAD], offsetof(struct monitor, among_outers));
        struct monitor *monitor = monitor_of(table->scratch[i]);
        if (monitor->actor.due) {
            whole = false;
        } else if (!monitor->actor.failed || !supervisor_log_failure(supervisor, &monitor->actor)) {
            monitor->failures = 0;
        } else {
            handover_after_failure(supervisor, monitor);
            if (++monitor->failures >= MAX_FAILED_READS)
                monitor_table_move(table, monitor, MONITOR_STOPPING);
        }
    }
    return whole;
}

static void record_omission(void *records, const struct target *target, const char *cause)
{
    records_add_uncounted(records, target, cause);
}

/* Each monitor is read after those around it, whichever worker reads it: what is subtracted is then never too little.
 */
bool supervisor_read(struct supervisor *supervisor, bool resume, const atomic_bool *pause)
{
    unsigned deepest = 0;
    if (supervisor->traits->tells_of_counts)
        counters_read_quiet(supervisor->setup->counters, &supervisor->quiet);
    else
        deepest = mark_due(&supervisor->table, !resume);
    for (unsigned depth = 0; depth <= deepest; depth++)
        if (!read_depth(supervisor, depth, supervisor->machine.set && !resume && !depth, pause))
            return false;
    counters_take_omissions(supervisor->setup->counters, record_omission, supervisor->records);
    return true;
}

void supervisor_end_tick(struct supervisor *supervisor)
{
    struct monitor_table *table = &supervisor->table;
    for (size_t i = 0; supervisor->traits->collects_at_tick && table->removed_count && i < table->count; i++) {
        struct monitor *monitor = table->monitors[i];
        if (!monitor->removed || monitor->state == MONITOR_ENDED)
            continue;
        monitor->overdue = monitor->actor.set != NULL;
        /* Its last reading has just gone out, so there is nothing left for it to report. */
        if (monitor->actor.set && monitor->in_last_tick) {
            monitor->excluded = true;
            monitor_table_move(table, monitor, MONITOR_STOPPING);
        } else if (!monitor->actor.set && monitor->refused) {
            end(supervisor, monitor);
        }
    }
    monitor_table_sweep(table);
    /* Before the next collection, which would give them counts that are now another monitor's. */
    while (supervisor->traits->collects_at_tick && table->in_state[MONITOR_STOPPING])
        stop_some(supervisor, true);
}
