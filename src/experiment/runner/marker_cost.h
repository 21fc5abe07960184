/* What a `sensor mark` has itself added to a command's report. */
#pragma once

#include <sensor/data/tick.h>

/*
 * Takes `marker_ns` of CPU time, and that share of the estimated joules, out of the report at `path`, if the tick has
 * one. The tick is the caller's to change. What is taken is added to `marker` as a report, unless that is NULL.
 */
void marker_cost_take(struct tick *tick, const char *path, uint64_t marker_ns, struct tick *marker);
/* The CPU time in a report. */
uint64_t report_cpu_time_ns(const struct schema *schema, const struct report *report);
