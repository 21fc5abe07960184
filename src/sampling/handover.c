/* Reads outer and inner monitors, between ticks, in the order that each change of the nesting needs. */
#include "handover.h"

#include "reading.h"

#include <sensor/base/clock.h>

/* Less work than this by a new target is not worth up to a tick of its outer target's own. */
#define MAX_HEAD_START_NS NS_PER_MS

bool supervisor_log_failure(struct supervisor *supervisor, struct actor *actor)
{
    struct error err;
    if (!actor_take_failure(actor, &err))
        return false;
    log_limited(&supervisor->failure_log, SUPERVISOR_LOG_BURST, LOG_LEVEL_WARNING, "%s: %s", actor->target->spec.name,
                err.message);
    return true;
}

static bool is_rest_of_machine(const struct monitor *monitor)
{
    return strcmp(monitor->actor.target->spec.path, "/") == 0;
}

/* Reads the first `count` actors of the table's scratch. A tick that is under way reads them again, in its order. */
static bool read_aside(struct supervisor *supervisor, size_t count)
{
    struct actor **actors = supervisor->table.scratch;
    workers_send(supervisor->workers, (struct actor_batch){MESSAGE_TICK, actors, count, NULL});
    bool whole = true;
    for (size_t i = 0; i < count; i++) {
        actors[i]->due = true;
        whole &= !supervisor_log_failure(supervisor, actors[i]);
    }
    return whole;
}

static bool read_one(struct supervisor *supervisor, struct monitor *monitor)
{
    supervisor->table.scratch[0] = &monitor->actor;
    return read_aside(supervisor, 1);
}

/* Lists in the table's scratch the monitors inside `around` that `outer`, which may be NULL, is charged for. */
static size_t list_inner(const struct monitor_table *table, const struct monitor *around, const struct monitor *outer)
{
    size_t count = 0;
    for (size_t i = 0; i < table->count; i++) {
        struct monitor *inner = table->monitors[i];
        if (inner->placed && inner->outer == outer && nesting_is_inside(inner, around))
            table->scratch[count++] = &inner->actor;
    }
    return count;
}

static void move_inner(struct supervisor *supervisor, const struct monitor *around, const struct monitor *from,
                       struct monitor *to)
{
    size_t count = list_inner(&supervisor->table, around, from);
    read_aside(supervisor, count);
    for (size_t i = 0; i < count; i++)
        nesting_move(&supervisor->nesting, monitor_of(supervisor->table.scratch[i]), to);
}

static void suspend(struct supervisor *supervisor, struct monitor *outer)
{
    if (outer->suspended)
        return;
    read_one(supervisor, outer);
    size_t count = list_inner(&supervisor->table, outer, outer);
    if (read_aside(supervisor, count))
        nesting_suspend(&supervisor->nesting, outer, supervisor->table.scratch, count);
    else
        nesting_forfeit(outer);
}

static void resume(struct supervisor *supervisor, struct monitor *outer)
{
    if (read_aside(supervisor, list_inner(&supervisor->table, outer, outer)) && read_one(supervisor, outer))
        nesting_resume(&supervisor->nesting, outer, supervisor->table.scratch,
                       list_inner(&supervisor->table, outer, outer));
}

/* The innermost monitor that counts around a new one. One that has given way to it is an outer monitor, or stopping. */
static struct monitor *find_giving_way(const struct supervisor *supervisor, const struct monitor *monitor)
{
    struct monitor *found = nesting_find_outer(&supervisor->nesting, monitor);
    for (size_t rank = 0; rank < RANK_COUNT; rank++) {
        struct monitor *each = NULL;
        TAILQ_FOREACH (each, &supervisor->table.queues[MONITOR_STOPPING][rank], in_state)
            if (!each->gone && nesting_is_inside(monitor, each) && (!found || nesting_is_inside(each, found)))
                found = each;
    }
    return found;
}

void handover_after_arrival(struct supervisor *supervisor, const struct monitor *monitor)
{
    const struct target *target = monitor->actor.target;
    if (!supervisor->traits->includes_inner_targets || target->spec.existed || target->spec.encloses)
        return;
    struct monitor *outer = find_giving_way(supervisor, monitor);
    if (!outer || outer->suspended || is_rest_of_machine(outer) ||
        !counters_has_run(supervisor->setup->counters, target, MAX_HEAD_START_NS) ||
        !(outer->is_outer || nesting_add_outer(&supervisor->nesting, outer)))
        return;
    nesting_forfeit(outer);
    log_limited(&supervisor->missed_log, SUPERVISOR_LOG_BURST, LOG_LEVEL_WARNING,
                "%s ran before its counters could open, so the work of %s around it since the last tick is left out; "
                "\"backend\": \"bpf\" counts a cgroup from its first instruction",
                target->spec.name, outer->actor.target->spec.name);
}

bool handover_after_start(struct supervisor *supervisor, struct monitor *monitor)
{
    if (!supervisor->traits->includes_inner_targets)
        return true;
    bool opened = !monitor->placed;
    if (opened)
        nesting_move(&supervisor->nesting, monitor, nesting_find_outer(&supervisor->nesting, monitor));
    monitor->placed = true;
    if (!monitor->actor.target->spec.encloses || monitor->is_outer)
        return true;
    if (!nesting_add_outer(&supervisor->nesting, monitor))
        return false;
    /* One that was whole until now has nothing inside it yet. */
    if (opened) {
        nesting_forfeit(monitor);
        move_inner(supervisor, monitor, monitor->outer, monitor);
    }
    return true;
}

bool handover_is_pending(const struct monitor_table *table, const struct monitor *monitor)
{
    for (size_t rank = 0; rank < RANK_COUNT; rank++) {
        const struct monitor *next = TAILQ_LAST(&table->queues[MONITOR_WAITING][rank], monitor_queue);
        for (; next && !next->refused; next = TAILQ_PREV(next, monitor_queue, in_state))
            if (!monitor || nesting_is_inside(next, monitor) || nesting_is_inside(monitor, next) ||
                next->actor.target->spec.cgroup_id == monitor->actor.target->spec.cgroup_id)
                return true;
    }
    return false;
}

/* As most directories are on the way to another, which must not wait for an outer monitor's reads. */
static bool has_never_run(struct supervisor *supervisor, struct monitor *monitor)
{
    return monitor->actor.target->spec.fallback && !monitor->reported && !monitor->is_outer &&
           read_one(supervisor, monitor) && reading_is_zero(&monitor->actor.reading, supervisor->nesting.layout);
}

/* Whether its outer monitor would, once it has stopped, count work that is meant for another target or for none. */
static bool leaves_gap(struct supervisor *supervisor, struct monitor *monitor)
{
    if (!monitor->outer || monitor->outer->suspended || monitor->gone)
        return false;
    if (monitor->outer->state == MONITOR_STOPPING || (!monitor->removed && !is_rest_of_machine(monitor->outer)))
        return true;
    return handover_is_pending(&supervisor->table, monitor) && !has_never_run(supervisor, monitor);
}

void handover_before_stop(struct supervisor *supervisor, struct monitor *monitor)
{
    if (leaves_gap(supervisor, monitor))
        suspend(supervisor, monitor->outer);
    if (!monitor->is_outer)
        return;
    if (monitor->inner_count) {
        suspend(supervisor, monitor);
        move_inner(supervisor, monitor, monitor, monitor->outer);
    }
    nesting_remove_outer(monitor);
}

void handover_after_stop(struct supervisor *supervisor, struct monitor *monitor)
{
    if (monitor->suspended)
        nesting_resume(&supervisor->nesting, monitor, NULL, 0);
    nesting_move(&supervisor->nesting, monitor, NULL);
    monitor->placed = false;
}

void handover_after_failure(struct supervisor *supervisor, const struct monitor *monitor)
{
    struct monitor *outer = monitor->placed ? monitor->outer : nesting_find_outer(&supervisor->nesting, monitor);
    /* The rest of the machine is there for the work of a target that is not counted. */
    if (!outer || (!monitor->placed && is_rest_of_machine(outer)))
        return;
    outer->blind |= !monitor->placed;
    if (outer->suspended)
        return;
    nesting_forfeit(outer);
    log_limited(&supervisor->failure_log, SUPERVISOR_LOG_BURST, LOG_LEVEL_WARNING,
                "%s is not reported while %s, inside it, is not counted: their work cannot be told apart",
                outer->actor.target->spec.name, monitor->actor.target->spec.name);
}

static bool has_uncounted_inside(const struct supervisor *supervisor, const struct monitor *outer)
{
    for (size_t i = 0; i < supervisor->table.count; i++) {
        const struct monitor *inner = supervisor->table.monitors[i];
        if (inner->placed ? inner->failures && inner->outer == outer
                          : !inner->removed && !is_rest_of_machine(outer) &&
                                nesting_find_outer(&supervisor->nesting, inner) == outer)
            return true;
    }
    return false;
}

void handover_finish(struct supervisor *supervisor)
{
    struct monitor *outer = NULL;
    LIST_FOREACH(outer, &supervisor->nesting.outers, among_outers)
    if (outer->suspended && !has_uncounted_inside(supervisor, outer))
        resume(supervisor, outer);
}
