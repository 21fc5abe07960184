/* The supervisor's record of one actor. */
#pragma once

#include "actor.h"

#include <sys/queue.h>

enum member_state {
    MEMBER_WAITING, /* to be started, as soon as the budget has room */
    MEMBER_COUNTING,
    MEMBER_STOPPING, /* still counting, and next to be stopped */
    MEMBER_RESTING,  /* it failed, and waits for `retry_ns` */
    MEMBER_ENDED,    /* its last reading waits for the next tick */
    MEMBER_STATE_COUNT,
};

struct member {
    struct actor actor; /* first, so that an actor leads back to its member */
    uint64_t id;
    TAILQ_ENTRY(member) in_state;
    enum member_state state;
    unsigned rank;     /* lower is admitted sooner */
    bool removed;      /* discovery has let go of it */
    bool gone;         /* because its cgroup was removed */
    bool excluded;     /* its reading is not wanted */
    bool in_last_tick; /* where counts are collected: it ends with the tick under way */
    bool overdue;      /* likewise: it has stayed past a tick, for a member that takes over from it */
    bool counted;      /* it has been started at least once */
    bool refused;      /* the log has said that there is no room for it */
    bool reported;     /* it, or a predecessor of the same name, has been in a tick */
    unsigned failures; /* in a row */
    int64_t retry_ns;

    /* Kept by nesting.c. */
    struct member *outer;
    LIST_ENTRY(member) among_outers;
    bool placed; /* `outer` has been looked for */
    bool is_outer;
    bool suspended; /* what it counts now cannot be told from the work of the targets inside it */
    size_t inner_count;
    int64_t *debt; /* what its reading holds, or will, of the targets inside it */
    int64_t *own;  /* while it is suspended: its own part of what it had counted before; freed with `debt` */
};

static inline struct member *member_of(struct actor *actor)
{
    return (struct member *)actor;
}

/* Whether its reading waits for selection to make up its mind. */
static inline bool member_is_held(const struct member *member)
{
    return member->actor.target->spec.provisional && member->state != MEMBER_ENDED;
}
