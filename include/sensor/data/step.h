/* A step on a tick's way to the outputs: tick in, tick out. It is used by one thread at a time. */
#pragma once

#include <sensor/base/error.h>
#include <sensor/data/tick.h>

struct config;
struct gpu_uses;

struct reshape_options {
    bool scale_multiplexed;
    bool sum_per_socket;
    bool omit_idle_cpus;
};

struct step_setup {
    const struct config *config; /* outlives the step */
    const struct schema *schema; /* of the ticks that come in */
    const uint16_t *sockets;     /* the ids of the machine's */
    size_t socket_count;
    struct reshape_options shape; /* from the config, which data/ cannot read */
    json_object *host;            /* as the `start` record has it; or NULL */
    /* Takes a run record, and frees `fields`. A step calls it only while it is applied. */
    void (*on_record)(void *context, const char *type, int64_t timestamp_ms, json_object *fields);
    void *context;
    size_t device_count;       /* of the domain accel */
    struct gpu_uses *gpu_uses; /* outlives the step; NULL unless the ticks are live and have GPUs and targets */
};

/* Starts zeroed. Whoever opens it frees both, also after a failure. */
struct step {
    struct schema *schema; /* of the ticks that go out: the same groups and columns, then any new groups */
    void *state;
};

struct step_ops {
    const char *key; /* of its description in the `start` record */
    /* Leaves the schema NULL if this run has nothing for the step to do. */
    bool (*open)(struct step *step, const struct step_setup *setup, struct error *err);
    /* Takes the only reference to the tick, which it may change in place. NULL, with the tick freed, without memory. */
    struct tick *(*apply)(const struct step *step, struct tick *tick);
    /* May be NULL. The caller owns the result. */
    json_object *(*describe)(const struct step *step);
    /* Gets a state that is not NULL. */
    void (*close)(void *state);
};

/* Frees both of its members, and zeroes it. */
static inline void step_close(const struct step_ops *ops, struct step *step)
{
    if (step->state)
        ops->close(step->state);
    schema_unref(step->schema);
    *step = (struct step){0};
}

/* Gives rows the shape that outputs get, and drops those of internal groups. It is the last step. */
extern const struct step_ops reshape_step;
