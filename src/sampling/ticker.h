/* When ticks are due and how they are stamped: arithmetic on the two clocks, with no waiting. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct instant {
    int64_t monotonic_ns;
    int64_t wall_ns;
};

struct ticker {
    int64_t period_ns;
    int64_t due_ns;     /* monotonic: the next boundary */
    int64_t stamp_ns;   /* wall: the multiple of the period that it stands for */
    int64_t offset_ns;  /* wall less monotonic, as last seen */
    int64_t stamped_ms; /* of the last tick */
    int64_t read_ns;    /* how long the last reads took */
    uint64_t missed;    /* boundaries passed over since the last tick */
    unsigned late_wakes;
};

struct boundary {
    int64_t timestamp_ms;
    int64_t due_ns;
    uint64_t missed_periods;
    int64_t clock_step_ns; /* how far the wall clock was set since the last tick, or 0 */
};

void ticker_start(struct ticker *ticker, uint64_t period_ms, struct instant now);
/*
 * For a wake-up at or after `due_ns`, which it moves on. False when that came too late for a whole tick: the next
 * boundary then covers this one too.
 */
bool ticker_wake(struct ticker *ticker, struct instant now, struct boundary *boundary);
/*
 * For the reads that followed a boundary, by the monotonic clock. False when they were held up: the boundary is then
 * passed over like a late wake-up, unless it already covers another or tells of a clock step.
 */
bool ticker_keep(struct ticker *ticker, const struct boundary *boundary, int64_t begin_ns, int64_t end_ns);
/* Whether that is one period, give or take the lateness that a tick is allowed. */
bool ticker_is_one_period(const struct ticker *ticker, uint64_t interval_ns);
/* The tick that is stamped when the sensor stops. */
struct boundary ticker_finish(const struct ticker *ticker, struct instant now);
