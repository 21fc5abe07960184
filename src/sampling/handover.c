/* Reads outer and inner members, between ticks, in the order that each change of the nesting needs. */
#include "handover.h"

#include "reading.h"

#include <sensor/base/clock.h>

/* Less work than this by a new target is not worth up to a tick of its outer target's own. */
#define MAX_HEAD_START_NS NS_PER_MS

static bool is_rest_of_machine(const struct member *member)
{
    return strcmp(member->actor.target->spec.path, "/") == 0;
}

/* Reads the first `count` actors of the roster's scratch. A tick that is under way reads them again, in its order. */
static bool read_aside(struct supervisor *supervisor, size_t count)
{
    struct actor **actors = supervisor->roster.scratch;
    workers_send(supervisor->workers, (struct mailing){MESSAGE_TICK, actors, count, NULL});
    bool whole = true;
    for (size_t i = 0; i < count; i++) {
        actors[i]->due = true;
        whole &= !supervisor_log_failure(supervisor, actors[i]);
    }
    return whole;
}

static bool read_one(struct supervisor *supervisor, struct member *member)
{
    supervisor->roster.scratch[0] = &member->actor;
    return read_aside(supervisor, 1);
}

/* Lists in the roster's scratch the members inside `around` that `outer`, which may be NULL, is charged for. */
static size_t list_inner(const struct roster *roster, const struct member *around, const struct member *outer)
{
    size_t count = 0;
    for (size_t i = 0; i < roster->count; i++) {
        struct member *inner = roster->members[i];
        if (inner->placed && inner->outer == outer && nesting_is_inside(inner, around))
            roster->scratch[count++] = &inner->actor;
    }
    return count;
}

static void move_inner(struct supervisor *supervisor, const struct member *around, const struct member *from,
                       struct member *to)
{
    size_t count = list_inner(&supervisor->roster, around, from);
    read_aside(supervisor, count);
    for (size_t i = 0; i < count; i++)
        nesting_move(&supervisor->nesting, member_of(supervisor->roster.scratch[i]), to);
}

static void suspend(struct supervisor *supervisor, struct member *outer)
{
    if (outer->suspended)
        return;
    read_one(supervisor, outer);
    size_t count = list_inner(&supervisor->roster, outer, outer);
    if (read_aside(supervisor, count))
        nesting_suspend(&supervisor->nesting, outer, supervisor->roster.scratch, count);
    else
        nesting_forfeit(outer);
}

static void resume(struct supervisor *supervisor, struct member *outer)
{
    if (read_aside(supervisor, list_inner(&supervisor->roster, outer, outer)) && read_one(supervisor, outer))
        nesting_resume(&supervisor->nesting, outer, supervisor->roster.scratch,
                       list_inner(&supervisor->roster, outer, outer));
}

/* The innermost member that counts around a new one. One that has given way to it is an outer member, or stopping. */
static struct member *find_giving_way(const struct supervisor *supervisor, const struct member *member)
{
    struct member *found = nesting_find_outer(&supervisor->nesting, member);
    for (size_t rank = 0; rank < RANK_COUNT; rank++) {
        struct member *each = NULL;
        TAILQ_FOREACH (each, &supervisor->roster.queues[MEMBER_STOPPING][rank], in_state)
            if (!each->gone && nesting_is_inside(member, each) && (!found || nesting_is_inside(each, found)))
                found = each;
    }
    return found;
}

void handover_after_arrival(struct supervisor *supervisor, const struct member *member)
{
    const struct target *target = member->actor.target;
    if (!supervisor->traits->includes_inner_targets || target->spec.existed || target->spec.encloses)
        return;
    struct member *outer = find_giving_way(supervisor, member);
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

bool handover_after_start(struct supervisor *supervisor, struct member *member)
{
    if (!supervisor->traits->includes_inner_targets)
        return true;
    bool opened = !member->placed;
    if (opened)
        nesting_move(&supervisor->nesting, member, nesting_find_outer(&supervisor->nesting, member));
    member->placed = true;
    if (!member->actor.target->spec.encloses || member->is_outer)
        return true;
    if (!nesting_add_outer(&supervisor->nesting, member))
        return false;
    /* One that was whole until now has nothing inside it yet. */
    if (opened) {
        nesting_forfeit(member);
        move_inner(supervisor, member, member->outer, member);
    }
    return true;
}

bool handover_is_pending(const struct roster *roster, const struct member *member)
{
    for (size_t rank = 0; rank < RANK_COUNT; rank++) {
        const struct member *next = TAILQ_LAST(&roster->queues[MEMBER_WAITING][rank], member_queue);
        for (; next && !next->refused; next = TAILQ_PREV(next, member_queue, in_state))
            if (!member || nesting_is_inside(next, member) || nesting_is_inside(member, next) ||
                next->actor.target->spec.cgroup_id == member->actor.target->spec.cgroup_id)
                return true;
    }
    return false;
}

/* As most directories are on the way to another, which must not wait for an outer member's reads. */
static bool has_never_run(struct supervisor *supervisor, struct member *member)
{
    return member->actor.target->spec.fallback && !member->reported && !member->is_outer &&
           read_one(supervisor, member) && reading_is_zero(&member->actor.reading, supervisor->nesting.layout);
}

/* Whether its outer member would, once it has stopped, count work that is meant for another target or for none. */
static bool leaves_gap(struct supervisor *supervisor, struct member *member)
{
    if (!member->outer || member->outer->suspended || member->gone)
        return false;
    if (member->outer->state == MEMBER_STOPPING || (!member->removed && !is_rest_of_machine(member->outer)))
        return true;
    return handover_is_pending(&supervisor->roster, member) && !has_never_run(supervisor, member);
}

void handover_before_stop(struct supervisor *supervisor, struct member *member)
{
    if (leaves_gap(supervisor, member))
        suspend(supervisor, member->outer);
    if (!member->is_outer)
        return;
    if (member->inner_count) {
        suspend(supervisor, member);
        move_inner(supervisor, member, member, member->outer);
    }
    nesting_remove_outer(member);
}

void handover_after_stop(struct supervisor *supervisor, struct member *member)
{
    if (member->suspended)
        nesting_resume(&supervisor->nesting, member, NULL, 0);
    nesting_move(&supervisor->nesting, member, NULL);
    member->placed = false;
}

void handover_after_failure(struct supervisor *supervisor, const struct member *member)
{
    struct member *outer = member->placed ? member->outer : nesting_find_outer(&supervisor->nesting, member);
    /* The rest of the machine is there for the work of a target that is not counted. */
    if (!outer || outer->suspended || (!member->placed && is_rest_of_machine(outer)))
        return;
    nesting_forfeit(outer);
    log_limited(&supervisor->failure_log, SUPERVISOR_LOG_BURST, LOG_LEVEL_WARNING,
                "%s is not reported while %s, inside it, is not counted: their work cannot be told apart",
                outer->actor.target->spec.name, member->actor.target->spec.name);
}

static bool has_uncounted_inside(const struct supervisor *supervisor, const struct member *outer)
{
    for (size_t i = 0; i < supervisor->roster.count; i++) {
        const struct member *inner = supervisor->roster.members[i];
        if (inner->placed ? inner->failures && inner->outer == outer
                          : !inner->removed && !is_rest_of_machine(outer) &&
                                nesting_find_outer(&supervisor->nesting, inner) == outer)
            return true;
    }
    return false;
}

void handover_finish(struct supervisor *supervisor)
{
    struct member *outer = NULL;
    LIST_FOREACH(outer, &supervisor->nesting.outers, among_outers)
    if (outer->suspended && !has_uncounted_inside(supervisor, outer))
        resume(supervisor, outer);
}
