/* Every monitor: by id, by state and rank, and by name. */
#pragma once

#include "actor.h"

#include <czmq.h>
#include <sys/queue.h>

enum monitor_state {
    MONITOR_WAITING, /* to be started, as soon as the budget has room */
    MONITOR_COUNTING,
    MONITOR_STOPPING, /* still counting, and next to be stopped */
    MONITOR_RESTING,  /* it failed, and waits for `retry_ns` */
    MONITOR_ENDED,    /* its last reading waits for the next tick */
    MONITOR_STATE_COUNT,
};

/* The supervisor's record of one target and its actor. */
struct monitor {
    struct actor actor; /* first, so that an actor leads back to its monitor */
    uint64_t id;
    TAILQ_ENTRY(monitor) in_state;
    enum monitor_state state;
    unsigned rank;     /* lower is admitted sooner */
    bool removed;      /* discovery has let go of it */
    bool gone;         /* because its cgroup was removed */
    bool excluded;     /* its reading is not wanted */
    bool in_last_tick; /* where counts are collected: it ends with the tick under way */
    bool overdue;      /* likewise: it has stayed past a tick, for a monitor that takes over from it */
    bool counted;      /* it has been started at least once */
    bool refused;      /* the log has said that there is no room for it */
    bool reported;     /* it, or a predecessor of the same name, has been in a tick */

    /* Kept by nesting.c. */
    bool placed; /* `outer` has been looked for */
    bool is_outer;
    bool suspended; /* what it counts now cannot be told from the work of the targets inside it */
    bool blind;     /* that is because one of them has failed, so it holds for its cgroup files too */
    struct monitor *outer;
    LIST_ENTRY(monitor) among_outers;
    size_t inner_count;
    int64_t *overlap; /* what its reading holds, or will, of the targets inside it */
    int64_t *own;     /* while it is suspended: its own part of what it had counted before; freed with `overlap` */

    unsigned failures; /* in a row */
    int64_t retry_ns;
};

/* For a walk over all monitors, which have left the caches since the last tick. */
enum {
    MONITORS_AHEAD = 12,
    MONITOR_HOT_BYTES = offsetof(struct monitor, outer),
};

static inline struct monitor *monitor_of(struct actor *actor)
{
    return (struct monitor *)actor;
}

/* Whether its reading waits for selection to make up its mind. */
static inline bool monitor_is_held(const struct monitor *monitor)
{
    return monitor->actor.target->spec.provisional && monitor->state != MONITOR_ENDED;
}

/* One for each kind of target, and then for the targets that enclose others, one for each depth, deepest first. */
enum {
    FIRST_OUTER_RANK = TARGET_CGROUP + 1,
    RANK_COUNT = FIRST_OUTER_RANK + TARGET_MAX_DEPTH,
};

TAILQ_HEAD(monitor_queue, monitor);

struct monitor_table {
    zhashx_t *by_id;                                              /* the monitors that discovery still knows */
    struct monitor_queue queues[MONITOR_STATE_COUNT][RANK_COUNT]; /* oldest first */
    size_t in_state[MONITOR_STATE_COUNT];
    struct monitor **monitors; /* all of them; in the order of reports after monitor_table_sort() */
    struct actor **scratch;    /* room for a pointer to each, and one more */
    size_t count;
    size_t capacity;
    size_t removed_count;
    bool sorted;
};

/* False when memory ran out. */
bool monitor_table_init(struct monitor_table *table);
/* Closes what is still open. Accepts a zeroed one. */
void monitor_table_clear(struct monitor_table *table);

/* A waiting monitor, or NULL when memory ran out. */
struct monitor *monitor_table_add(struct monitor_table *table, struct target *target);
struct monitor *monitor_table_find(const struct monitor_table *table, uint64_t id);
void monitor_table_update(struct monitor_table *table, struct monitor *monitor, struct target *target);
/* Marks it removed. It stays a monitor until it has ended and been swept. */
void monitor_table_forget(struct monitor_table *table, struct monitor *monitor);
void monitor_table_move(struct monitor_table *table, struct monitor *monitor, enum monitor_state state);

/* The oldest of the best rank from `from_rank` on, and the newest of the worst; or NULL. */
struct monitor *monitor_table_first(const struct monitor_table *table, enum monitor_state state, size_t from_rank);
struct monitor *monitor_table_last(const struct monitor_table *table, enum monitor_state state);

/* By name; among namesakes, removed monitors come before their successor. */
void monitor_table_sort(struct monitor_table *table);
/* Frees the ended monitors. */
void monitor_table_sweep(struct monitor_table *table);
