/* One target's counters and readings, reached only by messages. */
#pragma once

#include <sensor/sources/counters.h>

enum message {
    MESSAGE_START, /* open the counters */
    MESSAGE_TICK,  /* add what they counted to the reading */
    MESSAGE_STOP,  /* read them a last time, and close them */
};

/* A worker has it while it handles a message, and the supervisor, which reads the reply off it, in between. */
struct actor {
    struct target *target;
    struct counter_set *set; /* NULL while it is not counting */
    struct reading reading;  /* what has been counted and not yet reported; a quiet actor has none */
    struct error *failure;   /* of the last message, until the supervisor takes it */
    bool failed;             /* set even if there was no memory for `failure` */
    bool late;               /* it was refused, or has been started before: its cgroup's past is not its own */
    bool due;                /* the tick that is being read still needs it */
    bool news;               /* where the sources tell of counts: its set has some that are not read yet */
    int64_t read_ns;         /* when the last read ended; kept for `all` only */
};

/* Whether it counts, and is known to have nothing to report but zeros. It is then not read. */
static inline bool actor_is_quiet(const struct actor *actor)
{
    return actor->set && !actor->reading.values && !actor->news;
}

/* One message for several actors. */
struct actor_batch {
    enum message message;
    struct actor *const *actors;
    size_t count;
    const atomic_bool *pause; /* may be NULL; once it is set, the remaining actors are left out, but never the first */
};

/* Hands the message to each actor in turn. */
void actors_receive(const struct actor_batch *batch, struct counters *counters);
/* The update message. It touches no counter, so it needs no worker. */
void actor_update(struct actor *actor, struct target *target);
/* If the last message failed, moves its error to `err` and returns true. */
bool actor_take_failure(struct actor *actor, struct error *err);
void actor_clear(struct actor *actor);
