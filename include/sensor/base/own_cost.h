/* What this process has cost the machine, by the kernel's account. */
#pragma once

#include <stdint.h>

/* Of all its threads, ended ones included, and none of its children. */
struct own_cost {
    int64_t at_ns; /* monotonic */
    uint64_t cpu_time_ns;
    uint64_t wakeups; /* how often a thread went to sleep, and so had to be woken */
};

/* Since the process began. Any thread may call it, and it cannot fail. */
struct own_cost own_cost_now(void);
