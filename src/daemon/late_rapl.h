/* When to look for RAPL that appears after the start. The sampling thread glances beside its ticks, at no wake-up. */
#pragma once

#include <sensor/sources/counters.h>

/* Starts zeroed, but for `look_ns`, which is INT64_MAX. */
struct late_rapl {
    /* The sampling thread's. */
    int64_t glance_ns;
    size_t files;
    atomic_bool changed;

    int64_t look_ns; /* monotonic: when to call late_rapl_look() next */
};

/* For the sampling thread, after a tick. True if late_rapl_look() is due now. */
bool late_rapl_glance(struct late_rapl *late, const struct counters *counters, int64_t started_ns);
bool late_rapl_is_due(const struct late_rapl *late);
/* Whether counters opened anew would read more. */
bool late_rapl_look(struct late_rapl *late, struct counters *counters, int64_t started_ns, uint64_t period_ms);
