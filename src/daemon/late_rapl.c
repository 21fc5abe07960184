/* Paces the looks for late RAPL. */
#include "late_rapl.h"

#include <sensor/base/clock.h>

#include <sys/param.h>

/* RAPL's drivers mostly load during the boot, so the looks for them grow rarer: from each second to each minute. */
enum {
    AGE_DIVISOR = 10,
    MAX_PAUSE_S = 60,
};

static int64_t pause_ns(int64_t age_ns)
{
    return MAX(NS_PER_S, MIN(age_ns / AGE_DIVISOR, MAX_PAUSE_S * NS_PER_S));
}

bool late_rapl_glance(struct late_rapl *late, const struct counters *counters, int64_t started_ns)
{
    int64_t now_ns = clock_monotonic_ns();
    if (now_ns < late->glance_ns)
        return false;
    /* A little short, or ticks a second apart would miss every other turn. */
    late->glance_ns = now_ns + pause_ns(now_ns - started_ns) - NS_PER_S / 20;
    size_t before = late->files;
    if (!counters_count_rapl_files(counters, &late->files) || late->files == before)
        return false;
    late->changed = true;
    return true;
}

bool late_rapl_is_due(const struct late_rapl *late)
{
    return late->changed || clock_monotonic_ns() >= late->look_ns;
}

bool late_rapl_look(struct late_rapl *late, struct counters *counters, int64_t started_ns, uint64_t period_ms)
{
    int64_t now_ns = clock_monotonic_ns();
    int64_t wait_ns = pause_ns(now_ns - started_ns);
    size_t files = 0;
    bool ticks_are_rarer = (int64_t)period_ms * NS_PER_MS > wait_ns && counters_count_rapl_files(counters, &files);
    /* It takes a second look to see that the files have come to rest. */
    if (atomic_exchange(&late->changed, false))
        late->look_ns = now_ns + NS_PER_S;
    else
        late->look_ns = ticks_are_rarer ? now_ns + wait_ns : INT64_MAX;
    return counters_rapl_appeared(counters);
}
