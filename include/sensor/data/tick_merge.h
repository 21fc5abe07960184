/* Sums ticks that follow one another into one that covers them all. */
#pragma once

#include <sensor/base/buffer.h>
#include <sensor/data/tick.h>

/* Ticks of one schema, on their way to becoming one. Starts zeroed. For one thread at a time. */
struct tick_sum {
    struct tick *tick; /* NULL while it is empty; only its sizes, time and schema mean anything to others */
    struct buffer gaps;
};

/*
 * Adds a tick, which stays as it is. Unless that brings a new target or row, nothing is allocated or copied. False,
 * with nothing added, when memory ran out.
 */
bool tick_sum_add(struct tick_sum *sum, const struct tick *tick);
/*
 * Leaves it zeroed, and returns a tick with the last timestamp and all the intervals; NULL if it was empty, or memory
 * ran out. A column that does not add up over time has its mean over time. A target has its latest metadata, and a
 * `part` if some ticks lacked it. A meter has a gap if it had one in any tick.
 */
struct tick *tick_sum_take(struct tick_sum *sum);

/* The sum of two ticks, with no gaps and no parts, as for the pieces of one period. NULL when memory ran out. */
struct tick *tick_merge(const struct tick *earlier, const struct tick *later);
