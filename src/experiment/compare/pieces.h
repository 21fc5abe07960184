/* The ticks of a comparison, kept until its one model is known. */
#pragma once

#include <sensor/analysis/comparison.h>
#include <sensor/experiment/runner.h>

/* One call of the runner. */
struct turn {
    size_t command;
    bool measured; /* it is neither a warm-up nor a preparation */
    int exit_status;
};

/* Some slices of one rest, or of one phase of one run. */
struct piece {
    size_t turn; /* a rest has that of the run after it */
    bool is_rest;
    const char *phase; /* the runner's; or NULL */
    int64_t elapsed_ns;
    uint64_t marker_ns;      /* of its CPU time: that of marks, which comes out once its joules are made anew */
    uint64_t room_ns;        /* it takes further slices until it is this long */
    int64_t last_ms;         /* the timestamp of its latest slice */
    unsigned faulty_domains; /* whose readings do not cover it */
    struct tick *tick;       /* with the reports of the machine and of the command */
};

/* Starts zeroed but for the first two. The sampler's thread has the rest until the runner has stopped. */
struct pieces {
    const struct turn *turns;
    size_t turn_count;
    _Atomic(const char *) path; /* of the commands' target; slices that come before it is set are passed over */
    atomic_bool full;
    size_t lost_turn; /* once it is full: the first that lacks a slice */

    size_t count;
    struct piece *items; /* in the order of their turns */
    size_t latest;       /* the one that took the last slice */
    size_t size_bytes;
    uint64_t cpu_time_ns; /* of every turn, measured or not */
};

/* The runner's `on_slice`. */
void pieces_take(void *context, const struct slice *slice);
void pieces_clear(struct pieces *pieces);

/* The one model or baseline by which every piece is divided. */
struct estimator;

/* Chooses the model, or learns it from the pieces, and notes in the comparison what it is. NULL on failure. */
struct estimator *estimator_new(const struct config *config, struct schema *schema, const struct pieces *pieces,
                                struct comparison *comparison, struct error *err);
/* Accepts NULL. */
void estimator_free(struct estimator *estimator);
/* The tick with its joules made anew and its counts scaled, for the caller to own. NULL when memory ran out. */
struct tick *estimator_apply(const struct estimator *estimator, const struct tick *tick);

/* Adds a metric for each figure that ticks of this schema have. False when memory ran out. */
bool metrics_define(struct comparison *comparison, const struct schema *schema);
/* Adds the measured ones among the first `turn_count` turns as runs. False when memory ran out. */
bool metrics_add_runs(struct comparison *comparison, const struct pieces *pieces, size_t turn_count,
                      const struct estimator *estimator);
