/* Remembers what happened between two readings on request, until the slices of that stretch have come. */
#pragma once

#include <sensor/experiment/runner.h>

#include <sensor/base/buffer.h>

#include <pthread.h>

struct stretch {
    enum slice_kind kind;
    size_t run;
    const char *phase;
    /* Known once it is over. */
    int64_t elapsed_ns; /* without the marker */
    bool marked;        /* a mark ended it */
    int64_t marker_elapsed_ns;
    uint64_t marker_cpu_ns;
};

/* Starts zeroed, but for the first three members. */
struct stretches {
    pthread_mutex_t lock;
    const struct runner_options *options;
    const char *job_path;
    struct buffer queue; /* of struct stretch */
    uint64_t first;      /* the number of the first in the queue */
    bool lost;           /* a slice, for lack of memory */
};

/* Before a reading: completes the stretch that it ends, if any, and adds the one that it begins, if any. */
void stretches_turn(struct stretches *stretches, const struct stretch *ended, const struct stretch *next);
/* A slice_listener, which passes the slices on to the options' `on_slice`. */
void stretches_listen(void *context, struct tick *tick, uint64_t number, bool ends);
