/* Keeps ticks on wall-clock multiples of the period, paced by the monotonic clock. */
#include "ticker.h"

#include <sensor/base/clock.h>

#include <stdlib.h>
#include <sys/param.h>

/* Scheduling delays that short periods have to put up with. */
#define JITTER_NS (20 * NS_PER_MS)
/* Less than this between the two clocks is the time between reading them. */
#define CLOCK_STEP_NS (5 * NS_PER_MS)
/* A machine that never wakes on time still gets ticks. */
#define MAX_LATE_WAKES 3
/* After the wall clock is set, ticks stretch or shrink by one part in this until they are on its multiples again. */
#define SLEW_DIVISOR 200

static int64_t tolerance_ns(const struct ticker *ticker)
{
    return MAX(ticker->period_ns / 10, MIN(ticker->period_ns / 2, JITTER_NS));
}

static void advance(struct ticker *ticker, int64_t periods)
{
    ticker->due_ns += periods * ticker->period_ns;
    ticker->stamp_ns += periods * ticker->period_ns;
}

void ticker_start(struct ticker *ticker, uint64_t period_ms, struct instant now)
{
    *ticker = (struct ticker){.period_ns = (int64_t)period_ms * NS_PER_MS, .offset_ns = now.wall_ns - now.monotonic_ns};
    ticker->stamp_ns = (now.wall_ns / ticker->period_ns + 1) * ticker->period_ns;
    ticker->due_ns = ticker->stamp_ns - ticker->offset_ns;
}

/* Stamps jump forward with the wall clock, but never back: after it is set back, they stay ahead of it. */
static int64_t follow_wall_clock(struct ticker *ticker, struct instant now)
{
    int64_t step_ns = now.wall_ns - now.monotonic_ns - ticker->offset_ns;
    if (llabs(step_ns) < CLOCK_STEP_NS)
        return 0;
    ticker->offset_ns += step_ns;
    int64_t nearest_ns = (ticker->due_ns + ticker->offset_ns + ticker->period_ns / 2) / ticker->period_ns;
    ticker->stamp_ns = MAX(ticker->stamp_ns, nearest_ns * ticker->period_ns);
    return step_ns;
}

static void slew(struct ticker *ticker)
{
    int64_t half_ns = ticker->period_ns / 2;
    int64_t past_multiple_ns = (ticker->due_ns + ticker->offset_ns + half_ns) % ticker->period_ns - half_ns;
    int64_t most_ns = ticker->period_ns / SLEW_DIVISOR;
    ticker->due_ns -= MAX(-most_ns, MIN(most_ns, past_multiple_ns));
}

bool ticker_wake(struct ticker *ticker, struct instant now, struct boundary *boundary)
{
    int64_t passed = (now.monotonic_ns - ticker->due_ns) / ticker->period_ns;
    advance(ticker, passed);
    ticker->missed += (uint64_t)passed;
    if (now.monotonic_ns - ticker->due_ns > tolerance_ns(ticker) && ticker->late_wakes < MAX_LATE_WAKES) {
        ticker->late_wakes++;
        ticker->missed++;
        advance(ticker, 1);
        return false;
    }

    boundary->clock_step_ns = follow_wall_clock(ticker, now);
    boundary->timestamp_ms = ticker->stamped_ms = ticker->stamp_ns / NS_PER_MS;
    boundary->due_ns = ticker->due_ns;
    boundary->missed_periods = ticker->missed;
    ticker->missed = 0;
    ticker->late_wakes = 0;
    advance(ticker, 1);
    slew(ticker);
    return true;
}

bool ticker_keep(struct ticker *ticker, const struct boundary *boundary, int64_t begin_ns, int64_t end_ns)
{
    /* Reads that always take long still leave one period between a target's readings. */
    bool held_up = end_ns - boundary->due_ns > ticker->read_ns + tolerance_ns(ticker);
    ticker->read_ns = end_ns - begin_ns;
    if (!held_up || boundary->missed_periods || boundary->clock_step_ns)
        return true;
    ticker->missed++;
    return false;
}

bool ticker_is_one_period(const struct ticker *ticker, uint64_t interval_ns)
{
    return llabs((int64_t)interval_ns - ticker->period_ns) <= tolerance_ns(ticker);
}

struct boundary ticker_finish(const struct ticker *ticker, struct instant now)
{
    int64_t by_pace_ns = ticker->stamp_ns + now.monotonic_ns - ticker->due_ns;
    return (struct boundary){
        .timestamp_ms = MAX(ticker->stamped_ms + 1, MAX(now.wall_ns, by_pace_ns) / NS_PER_MS),
        .due_ns = now.monotonic_ns,
        .missed_periods = ticker->missed + (uint64_t)MAX(0, (now.monotonic_ns - ticker->due_ns) / ticker->period_ns),
    };
}
