/* Moves members through their states. */
#include "supervisor.h"

#include "handover.h"

#include <sensor/host/descriptors.h>

#include <inttypes.h>
#include <sys/param.h>

enum {
    CPUS_PER_WORKER = 16,
    MAX_WORKERS = 8,
    /* Opens and closes in a batch, for each worker: a third of a millisecond of them. */
    DESCRIPTORS_PER_STEP = 64,
    /* The least that the rest of a run opens: discovery and passing reads, and an output beside its groups' files. */
    DESCRIPTORS_BESIDE_OUTPUTS = 10,
    DESCRIPTORS_PER_OUTPUT = 5,
    MAX_FAILED_READS = 3,
};

#define FIRST_RETRY_NS (50 * NS_PER_MS)
#define LAST_RETRY_NS (30 * NS_PER_S)

static const char *name_of(const struct member *member)
{
    return member->actor.target->spec.name;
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
    supervisor->nesting.layout = counters_layout(setup->counters, false);
    supervisor->retry_ns = INT64_MAX;
    supervisor->multiplexing_logs = calloc(setup->final_schema->group_count + 1, sizeof(struct log_limit));
    if (!supervisor->multiplexing_logs || !roster_init(&supervisor->roster))
        return error_no_memory(err);

    size_t count = setup->config->workers;
    if (!count)
        count = MIN(MAX_WORKERS, howmany(setup->cpu_count, CPUS_PER_WORKER));
    supervisor->batch_size = count * MAX(1, DESCRIPTORS_PER_STEP / MAX(1, supervisor->traits->descriptors_per_target));
    if (!descriptors_require(descriptors_to_come(setup, count), err))
        return false;
    supervisor->workers = workers_start(count, setup->counters, err);
    if (!supervisor->workers)
        return false;

    actor_update(&supervisor->machine, machine);
    if (!counters_layout(setup->counters, true)->slot_count)
        return true;
    workers_send(supervisor->workers,
                 (struct mailing){MESSAGE_START, &(struct actor *){&supervisor->machine}, 1, NULL});
    return !actor_take_failure(&supervisor->machine, err);
}

void supervisor_clear(struct supervisor *supervisor)
{
    workers_stop(supervisor->workers);
    roster_clear(&supervisor->roster);
    actor_clear(&supervisor->machine);
    free(supervisor->multiplexing_logs);
}

bool supervisor_log_failure(struct supervisor *supervisor, struct actor *actor)
{
    struct error err;
    if (!actor_take_failure(actor, &err))
        return false;
    log_limited(&supervisor->failure_log, SUPERVISOR_LOG_BURST, LOG_LEVEL_WARNING, "%s: %s", actor->target->spec.name,
                err.message);
    return true;
}

/* For a member that has started, or has come to enclose others. */
static void place(struct supervisor *supervisor, struct member *member)
{
    if (handover_after_start(supervisor, member))
        return;
    log_error("%s: out of memory", name_of(member));
    member->failures++;
    roster_move(&supervisor->roster, member, MEMBER_STOPPING);
}

static void end(struct supervisor *supervisor, struct member *member)
{
    roster_move(&supervisor->roster, member, MEMBER_ENDED);
    if (member->counted || member->refused || member->excluded)
        return;
    /* Most directories that no rule knows and that go this fast were only on the way to another, as in `mkdir -p`. */
    if (member->actor.target->spec.fallback) {
        log_debug("%s was no target for long enough to be counted", name_of(member));
        return;
    }
    supervisor->setup->health->missed_targets++;
    records_add_uncounted(supervisor->records, member->actor.target, "gone");
    log_limited(
        &supervisor->missed_log, SUPERVISOR_LOG_BURST, LOG_LEVEL_WARNING,
        "%s was gone before its counters could open, and is not reported, unless as part of a target around it; "
        "\"backend\": \"bpf\" counts a cgroup from its first instruction",
        name_of(member));
}

static void rest(struct supervisor *supervisor, struct member *member)
{
    int64_t delay_ns = MIN(LAST_RETRY_NS, FIRST_RETRY_NS << MIN(member->failures - 1, 16U));
    member->retry_ns = clock_monotonic_ns() + delay_ns;
    supervisor->retry_ns = MIN(supervisor->retry_ns, member->retry_ns);
    roster_move(&supervisor->roster, member, MEMBER_RESTING);
}

static bool is_inside_dismissed(const struct roster *roster, const struct member *member)
{
    for (size_t i = 0; i < roster->count; i++)
        if (roster->members[i]->removed && roster->members[i]->actor.set &&
            nesting_is_inside(member, roster->members[i]))
            return true;
    return false;
}

static void remove_member(struct supervisor *supervisor, struct member *member, enum target_change_kind why)
{
    roster_forget(&supervisor->roster, member);
    member->gone = why == TARGET_REMOVED;
    member->excluded = why == TARGET_EXCLUDED;
    /*
     * Where counts arrive only at a tick, it lives until the next one, and even starts if it has not yet. An excluded
     * one does so only to keep its counts from an outer member that gave way to it.
     */
    if (supervisor->traits->collects_at_tick && member->state != MEMBER_RESTING &&
        (!member->excluded || is_inside_dismissed(&supervisor->roster, member)))
        return;
    if (member->actor.set)
        roster_move(&supervisor->roster, member, MEMBER_STOPPING);
    else
        end(supervisor, member);
}

void supervisor_apply(struct supervisor *supervisor, const struct target_change *change)
{
    if (change->kind == TARGET_ADDED) {
        log_debug("found %s", change->target->spec.name);
        struct member *added = roster_add(&supervisor->roster, change->target);
        if (added)
            handover_after_arrival(supervisor, added);
        else
            log_error("%s is not counted: out of memory", change->target->spec.name);
        return;
    }
    if (!change->target->spec.id) {
        counters_note(supervisor->setup->counters, change);
        return;
    }
    struct member *member = roster_find(&supervisor->roster, change->target->spec.id);
    if (!member)
        return;
    if (change->kind == TARGET_UPDATED) {
        roster_update(&supervisor->roster, member, change->target);
        if (member->state == MEMBER_COUNTING)
            place(supervisor, member);
        return;
    }
    log_debug("done with %s", name_of(member));
    remove_member(supervisor, member, change->kind);
}

/* A batch is a member and those behind it in its queue, so none of those that start together is inside another. */
static size_t size_batch(const struct supervisor *supervisor, const struct member *first, size_t most)
{
    size_t count = 0;
    for (; first && count < MIN(most, supervisor->batch_size); first = TAILQ_NEXT(first, in_state))
        count++;
    return count;
}

/* Moves a batch to another state, and sends it a message. It is then in the roster's scratch. */
static void send_batch(struct supervisor *supervisor, struct member *next, size_t count, enum member_state to,
                       enum message message)
{
    struct roster *roster = &supervisor->roster;
    for (size_t i = 0; i < count; i++) {
        struct member *member = next;
        next = TAILQ_NEXT(member, in_state);
        roster_move(roster, member, to);
        roster->scratch[i] = &member->actor;
    }
    workers_send(supervisor->workers, (struct mailing){message, roster->scratch, count, NULL});
}

static void stop_some(struct supervisor *supervisor)
{
    struct member *first = roster_first(&supervisor->roster, MEMBER_STOPPING, 0);
    size_t count = size_batch(supervisor, first, SIZE_MAX);
    struct member *next = first;
    bool reported = false;
    for (size_t i = 0; i < count; i++, next = TAILQ_NEXT(next, in_state)) {
        handover_before_stop(supervisor, next);
        reported |= !next->excluded;
    }
    if (reported)
        counters_collect(supervisor->setup->counters);
    send_batch(supervisor, first, count, MEMBER_WAITING, MESSAGE_STOP);
    for (size_t i = 0; i < count; i++) {
        struct member *member = member_of(supervisor->roster.scratch[i]);
        if (supervisor_log_failure(supervisor, &member->actor))
            handover_after_failure(supervisor, member);
        handover_after_stop(supervisor, member);
        if (member->removed)
            end(supervisor, member);
        else if (member->failures)
            rest(supervisor, member);
        if (member->state == MEMBER_RESTING)
            records_add_uncounted(supervisor->records, member->actor.target, "failed");
    }
}

static void start_some(struct supervisor *supervisor, size_t room)
{
    /* The rest of the machine has the first place but starts last, or it would get the others' work meanwhile. */
    struct member *next = roster_first(&supervisor->roster, MEMBER_WAITING, 0);
    struct member *other = roster_first(&supervisor->roster, MEMBER_WAITING, TARGET_MACHINE + 1);
    if (other && other != next && room > 1) {
        next = other;
        room--;
    }
    size_t count = size_batch(supervisor, next, room);
    send_batch(supervisor, next, count, MEMBER_COUNTING, MESSAGE_START);
    /* They follow one another in their new queue. Placing one overwrites the scratch. */
    while (next) {
        struct member *member = next;
        next = TAILQ_NEXT(member, in_state);
        struct error err;
        if (actor_take_failure(&member->actor, &err)) {
            /* A cgroup that is gone is about to be removed, which is when that is logged. */
            if (err.cause != ENOENT || member->failures == MAX_FAILED_READS)
                log_limited(&supervisor->failure_log, SUPERVISOR_LOG_BURST, LOG_LEVEL_WARNING,
                            "%s is not counted, and will be tried again: %s", name_of(member), err.message);
            if (err.cause != ENOENT)
                handover_after_failure(supervisor, member);
            if (member->failures == (err.cause == ENOENT ? MAX_FAILED_READS : 0))
                records_add_uncounted(supervisor->records, member->actor.target, "failed");
            member->failures++;
            if (member->removed)
                end(supervisor, member);
            else
                rest(supervisor, member);
            continue;
        }
        if (member->refused || member->failures)
            log_limited(&supervisor->admission_log, SUPERVISOR_LOG_BURST, LOG_LEVEL_INFO, "now counting %s",
                        name_of(member));
        member->counted = true;
        member->refused = false;
        member->failures = 0;
        place(supervisor, member);
    }
}

static void wake_resting(struct supervisor *supervisor)
{
    int64_t now_ns = clock_monotonic_ns();
    if (now_ns < supervisor->retry_ns)
        return;
    supervisor->retry_ns = INT64_MAX;
    for (size_t i = 0; i < supervisor->roster.count; i++) {
        struct member *member = supervisor->roster.members[i];
        if (member->state == MEMBER_RESTING && member->retry_ns <= now_ns)
            roster_move(&supervisor->roster, member, MEMBER_WAITING);
        else if (member->state == MEMBER_RESTING)
            supervisor->retry_ns = MIN(supervisor->retry_ns, member->retry_ns);
    }
}

/* Members join the end of their queue, so those that the log has not named yet are there. */
static void log_refusals(struct supervisor *supervisor, uint64_t capacity, const char *bound)
{
    for (size_t rank = 0; rank < RANK_COUNT; rank++) {
        struct member *member = TAILQ_LAST(&supervisor->roster.queues[MEMBER_WAITING][rank], member_queue);
        for (; member && !member->refused; member = TAILQ_PREV(member, member_queue, in_state)) {
            member->refused = member->actor.late = true;
            records_add_uncounted(supervisor->records, member->actor.target, "refused");
            log_limited(&supervisor->refusal_log, SUPERVISOR_LOG_BURST, LOG_LEVEL_WARNING,
                        "refusing the %s %s until there is room: %" PRIu64 " targets fit %s",
                        target_kind_name(member->actor.target->spec.kind), name_of(member), capacity, bound);
            log_debug("refused %s", name_of(member));
        }
    }
}

bool supervisor_step(struct supervisor *supervisor)
{
    struct roster *roster = &supervisor->roster;
    /* Stops go first: an outer target that gave way must be closed before its children open. */
    if (roster->in_state[MEMBER_STOPPING]) {
        stop_some(supervisor);
        return true;
    }
    wake_resting(supervisor);

    const char *bound = NULL;
    uint64_t capacity = budget_capacity(supervisor->setup->budget, roster->count, &bound);
    size_t counting = roster->in_state[MEMBER_COUNTING];
    struct member *best = roster_first(roster, MEMBER_WAITING, 0);
    struct member *worst = roster_last(roster, MEMBER_COUNTING);
    if (best && counting < capacity) {
        start_some(supervisor, capacity - counting);
        return true;
    }
    if (worst && (counting > capacity || (best && best->rank < worst->rank))) {
        roster_move(roster, worst, MEMBER_STOPPING);
        return true;
    }

    log_refusals(supervisor, capacity, bound);
    handover_finish(supervisor);
    struct health *health = supervisor->setup->health;
    health->targets = counting;
    health->refused_targets = roster->in_state[MEMBER_WAITING];
    health->failing_targets = roster->in_state[MEMBER_RESTING];
    return false;
}

/* Where counts are collected, a removed member stays while one that takes over from it is yet to start. */
void supervisor_begin_tick(struct supervisor *supervisor, bool last)
{
    struct roster *roster = &supervisor->roster;
    for (size_t i = 0; supervisor->traits->collects_at_tick && i < roster->count; i++) {
        struct member *member = roster->members[i];
        member->in_last_tick = member->removed && !handover_is_pending(roster, member->gone ? member : NULL);
        /* What waits inside a dismissed member may be the very work that it gives way to, unless it takes any. */
        if (member->actor.set && (last || (member->in_last_tick && (member->gone || member->rank == TARGET_MACHINE))))
            counter_set_end(member->actor.set);
    }
}

/* Makes due all counting members, or else those inside one that is due. Returns the depth of the deepest. */
static unsigned mark_due(struct roster *roster, bool all)
{
    unsigned deepest = 0;
    for (size_t i = 0; i < roster->count; i++) {
        struct member *member = roster->members[i];
        member->actor.due |= all;
        for (const struct member *outer = member->outer; outer; outer = outer->outer)
            member->actor.due |= outer->actor.due;
        deepest = MAX(deepest, nesting_depth(member));
    }
    return deepest;
}

/* Appends to the roster's scratch the counting members of one depth that are due. Outer ones rank last. */
static size_t list_due(struct roster *roster, size_t count, unsigned depth)
{
    /* In the order in which they were opened, which is the order of their events in the kernel's memory. */
    for (enum member_state state = MEMBER_COUNTING; state <= MEMBER_STOPPING; state++) {
        for (size_t rank = 0; rank < RANK_COUNT; rank++) {
            struct member *each = NULL;
            TAILQ_FOREACH (each, &roster->queues[state][rank], in_state)
                if (each->actor.due && nesting_depth(each) == depth)
                    roster->scratch[count++] = &each->actor;
        }
    }
    return count;
}

static bool read_depth(struct supervisor *supervisor, unsigned depth, bool with_machine, const atomic_bool *pause)
{
    struct roster *roster = &supervisor->roster;
    size_t first_member = 0;
    if (with_machine)
        roster->scratch[first_member++] = &supervisor->machine;
    size_t count = list_due(roster, first_member, depth);
    workers_send(supervisor->workers, (struct mailing){MESSAGE_TICK, roster->scratch, count, pause});

    supervisor_log_failure(supervisor, &supervisor->machine);
    bool whole = true;
    for (size_t i = first_member; i < count; i++) {
        struct member *member = member_of(roster->scratch[i]);
        if (member->actor.due) {
            whole = false;
        } else if (!member->actor.failed || !supervisor_log_failure(supervisor, &member->actor)) {
            member->failures = 0;
        } else {
            handover_after_failure(supervisor, member);
            if (++member->failures >= MAX_FAILED_READS)
                roster_move(roster, member, MEMBER_STOPPING);
        }
    }
    return whole;
}

/* Each member is read after those around it, whichever worker reads it: what is subtracted is then never too little. */
bool supervisor_read(struct supervisor *supervisor, bool resume, const atomic_bool *pause)
{
    unsigned deepest = mark_due(&supervisor->roster, !resume);
    for (unsigned depth = 0; depth <= deepest; depth++)
        if (!read_depth(supervisor, depth, supervisor->machine.set && !resume && !depth, pause))
            return false;
    return true;
}

void supervisor_end_tick(struct supervisor *supervisor)
{
    struct roster *roster = &supervisor->roster;
    for (size_t i = 0; supervisor->traits->collects_at_tick && i < roster->count; i++) {
        struct member *member = roster->members[i];
        if (!member->removed || member->state == MEMBER_ENDED)
            continue;
        member->overdue = member->actor.set != NULL;
        /* Its last reading has just gone out, so there is nothing left for it to report. */
        if (member->actor.set && member->in_last_tick) {
            member->excluded = true;
            roster_move(roster, member, MEMBER_STOPPING);
        } else if (!member->actor.set && member->refused) {
            end(supervisor, member);
        }
    }
    roster_sweep(roster);
}
