/* How sampling is doing: written where it happens, read from any thread. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* Starts zeroed. */
struct health {
    atomic_int_fast64_t last_tick_ns; /* monotonic; 0 before the first tick */
    atomic_int_fast64_t started_ns;   /* monotonic; 0 until the first targets are counting */
    atomic_uint_fast64_t ticks;
    atomic_uint_fast64_t targets;          /* counting now */
    atomic_uint_fast64_t refused_targets;  /* waiting for room in a budget now */
    atomic_uint_fast64_t failing_targets;  /* waiting for a retry now */
    atomic_uint_fast64_t excluded_targets; /* left out by `select` now */
    atomic_uint_fast64_t missed_targets;   /* gone before they could be counted, ever */
    atomic_uint_fast64_t overruns;
    atomic_uint_fast64_t missed_periods;
    atomic_uint_fast64_t multiplexed_rows; /* rows that ran for less time than they were enabled, ever */
    atomic_uint_fast64_t failed_reloads;
    /* The time to read a tick, and the greatest distance between its system reading and a cgroup's. */
    atomic_uint_fast64_t read_total_ns;
    atomic_uint_fast64_t read_max_ns;
    atomic_uint_fast64_t skew_total_ns;
    atomic_uint_fast64_t skew_max_ns;
};

/* Zeroes the totals that a run's `stop` record gives, before another run of the same process. */
static inline void health_begin_run(struct health *health)
{
    health->ticks = health->overruns = health->missed_periods = 0;
    health->missed_targets = health->multiplexed_rows = 0;
    health->read_total_ns = health->read_max_ns = health->skew_total_ns = health->skew_max_ns = 0;
}
