/* Follows counters through their wraps, integrates powers, and refuses what no hardware could have drawn. */
#include "guard.h"

#include <sys/param.h>

/* A counter is updated, and read, a little before or after the clock is. */
#define SLACK_NS NS_PER_S
#define MIN_READ_PERIOD_NS (10 * NS_PER_MS)

static double units_in(const struct guard *guard, int64_t time_ns)
{
    return guard->limit_w * guard->units_per_j * (double)time_ns / NS_PER_S;
}

static bool wraps(const struct guard *guard, const struct meter_sample *sample, size_t i)
{
    return sample->values[i] < guard->last.values[i] && sample->ranges[i] && guard->last.values[i] <= sample->ranges[i];
}

/* A step back that is no wrap comes out as nearly 2^64. */
static uint64_t step_of(const struct guard *guard, const struct meter_sample *sample, size_t i)
{
    return sample->values[i] - guard->last.values[i] + (wraps(guard, sample, i) ? sample->ranges[i] : 0);
}

static enum guard_verdict judge(struct guard *guard, const struct meter_sample *sample, int64_t elapsed_ns,
                                uint64_t *step)
{
    size_t leader = guard->leader;
    for (size_t i = 0; guard->alternatives && !leader && i < sample->count; i++)
        if (step_of(guard, sample, i))
            leader = i + 1;

    double units = 0;
    bool wrapped = false;
    for (size_t i = 0; i < sample->count; i++) {
        if (leader && leader != i + 1)
            continue;
        if (elapsed_ns > GUARD_WATCH_NS && sample->ranges[i] &&
            units_in(guard, elapsed_ns) >= (double)sample->ranges[i])
            return GUARD_UNWATCHED;
        wrapped |= wraps(guard, sample, i);
        *step += step_of(guard, sample, i);
        units += (double)step_of(guard, sample, i);
    }
    int64_t span_ns = elapsed_ns + MIN(guard->still_ns, guard->coarse_ns) + SLACK_NS;
    if (units > (guard->limit_w > 0 ? units_in(guard, span_ns) : (double)INT64_MAX))
        return GUARD_IMPOSSIBLE;
    if (wrapped && units > units_in(guard, GUARD_WATCH_NS + SLACK_NS))
        return GUARD_UNWATCHED;
    guard->leader = leader;
    return GUARD_COUNTED;
}

enum guard_verdict guard_take(struct guard *guard, const struct meter_sample *sample, int64_t now_ns)
{
    int64_t elapsed_ns = now_ns - guard->last_ns;
    uint64_t step = 0;
    enum guard_verdict verdict = GUARD_STARTED;
    if (guard->last.count == sample->count)
        verdict = judge(guard, sample, elapsed_ns, &step);
    else
        guard->leader = 0;
    guard->last = *sample;
    guard->last_ns = now_ns;
    if (verdict != GUARD_COUNTED)
        return verdict;
    guard->total += step;
    guard->covered_ns += (uint64_t)elapsed_ns;
    guard->still_ns = step ? 0 : guard->still_ns + elapsed_ns;
    guard->advanced |= step != 0;
    return verdict;
}

void guard_forget(struct guard *guard)
{
    guard->last.count = 0;
}

void guard_integrate(struct guard *guard, int64_t now_ns)
{
    int64_t valid_ns = MIN(now_ns, guard->held_until_ns) - guard->last_ns;
    guard->last_ns = MAX(guard->last_ns, now_ns);
    if (valid_ns <= 0)
        return;
    __uint128_t exact = (__uint128_t)guard->power_uw * (uint64_t)valid_ns + guard->fraction;
    guard->total += (uint64_t)(exact / NS_PER_S);
    guard->fraction = (uint64_t)(exact % NS_PER_S);
    guard->covered_ns += (uint64_t)valid_ns;
}

bool guard_hold(struct guard *guard, uint64_t power_uw, int64_t until_ns)
{
    bool possible = (double)power_uw <= guard->limit_w * MICRO_PER_UNIT;
    guard->power_uw = power_uw;
    guard->held_until_ns = possible ? until_ns : 0;
    return possible;
}

int64_t guard_read_period_ns(const struct guard *guard, const struct meter_sample *sample)
{
    double period_ns = (double)GUARD_WATCH_NS / 2;
    for (size_t i = 0; i < sample->count; i++)
        if (sample->ranges[i])
            period_ns = MIN(period_ns, (double)sample->ranges[i] / units_in(guard, 1));
    return MAX(MIN_READ_PERIOD_NS, (int64_t)period_ns);
}
