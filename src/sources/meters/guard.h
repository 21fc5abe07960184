/* The guard that every meter passes through: from raw counters and powers to energy that is possible. It does no I/O.
 */
#pragma once

#include <sensor/base/clock.h>

#include <stdbool.h>
#include <stddef.h>

enum {
    MAX_METER_COUNTERS = 32,
    MICRO_PER_UNIT = 1000000,
    SOCKET_LIMIT_W = 4000,
    NODE_LIMIT_W = 100000,
};

/* The longest time between two reads over which the bound can still tell a wrap from a reset. */
#define GUARD_WATCH_NS (10 * NS_PER_S)

/* One read of a meter's counters, such as those of a socket's dies. */
struct meter_sample {
    size_t count;
    uint64_t values[MAX_METER_COUNTERS];
    uint64_t ranges[MAX_METER_COUNTERS]; /* where each wraps to 0; 0 if at 2^64, or if that is not known */
};

/* Starts zeroed but for its first members. It takes either counters or powers, and counts the latter in microjoules. */
struct guard {
    double limit_w; /* 0 for a counter of something other than energy */
    double units_per_j;
    bool alternatives; /* the counters do not add up: the first that advances is the meter */
    int64_t coarse_ns; /* a counter may stand still for this long, and then step by all that it has missed */

    struct meter_sample last; /* empty while there is nothing to count from */
    int64_t last_ns;
    size_t leader; /* among alternatives: 1 + its index, or 0 */

    uint64_t power_uw;
    int64_t held_until_ns; /* from then on the power is stale */
    uint64_t fraction;     /* of a microjoule, in billionths */

    uint64_t total;      /* of the steps that were counted, modulo 2^64 */
    uint64_t covered_ns; /* the time that they cover */
    int64_t still_ns;    /* how much of that has passed since a step above zero */
    bool advanced;       /* there has been such a step */
};

enum guard_verdict {
    GUARD_COUNTED,
    GUARD_STARTED,    /* there was nothing to count from */
    GUARD_IMPOSSIBLE, /* over the bound, or backwards */
    GUARD_UNWATCHED,  /* so long after the last sample that a wrap or a reset could hide in it */
};

/* Judges the step from the last sample, and adds it to the totals if it counts. Counting goes on from this one. */
enum guard_verdict guard_take(struct guard *guard, const struct meter_sample *sample, int64_t now_ns);
/* The next sample starts anew: what the counters gain until then is left out. */
void guard_forget(struct guard *guard);
/* Adds the power that holds to the totals, for as much of the time up to `now_ns` as it is valid. */
void guard_integrate(struct guard *guard, int64_t now_ns);
/* From where it has integrated to, this power holds. False, and none holds, if it is over the bound. */
bool guard_hold(struct guard *guard, uint64_t power_uw, int64_t until_ns);
/* How often the counters of this sample must be read, so that no wrap is missed and the bound stays tight. */
int64_t guard_read_period_ns(const struct guard *guard, const struct meter_sample *sample);
