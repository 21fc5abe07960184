/* How sampling is doing: written where it happens, read from any thread. */
#pragma once

#include <sensor/base/clock.h>

#include <stdatomic.h>
#include <stdbool.h>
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

/* How long a sensor with this period may take for something before that counts as trouble. */
static inline int64_t health_patience_ns(uint64_t period_ms)
{
    return 3 * (int64_t)period_ms * NS_PER_MS + 5 * NS_PER_S;
}

/* Whether sampling has started, and has made no tick for longer than that. */
static inline bool health_is_stalled(const struct health *health, uint64_t period_ms)
{
    int64_t started_ns = health->started_ns;
    int64_t ticked_ns = health->last_tick_ns;
    int64_t alive_ns = ticked_ns > started_ns ? ticked_ns : started_ns;
    return started_ns && clock_monotonic_ns() - alive_ns > health_patience_ns(period_ms);
}

/* Zeroes the totals that a run's `stop` record gives, before another run of the same process. */
static inline void health_begin_run(struct health *health)
{
    health->ticks = health->overruns = health->missed_periods = 0;
    health->missed_targets = health->multiplexed_rows = 0;
    health->read_total_ns = health->read_max_ns = health->skew_total_ns = health->skew_max_ns = 0;
}
