/* Whether counters had to share the PMU, and so ran for only part of their time. */
#pragma once

#include <sensor/data/sum.h>

/* Of a group's two times. A lack so small that the kernel's bookkeeping alone explains it does not count. */
bool times_show_multiplexing(uint64_t enabled_ns, uint64_t running_ns);
/* The same for a group of a sum. False for one that has no times. */
bool sum_was_multiplexed(const struct sum *sum, const struct schema *schema, size_t group);
