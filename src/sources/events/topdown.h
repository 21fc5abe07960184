/* Intel's top-down metrics, which the kernel opens only in a group that the event "slots" leads. */
#pragma once

#include "sources/plan.h"

bool topdown_is_slots(const struct host *host, const struct perf_event_attr *attr);
bool topdown_is_metric(const struct host *host, const struct perf_event_attr *attr);
/* The leader that a metric needs. */
struct perf_event_attr topdown_slots_for(const struct perf_event_attr *metric);
/* Moves "slots" to the front of a group that has metrics. Without it, they are left to cores that need no leader. */
bool topdown_arrange(const struct host *host, struct group *group, struct error *err);
