/* Recognises the top-down events by their codes, whichever encoder gave them, and puts their leader first. */
#include "topdown.h"

#include <string.h>

/* The kernel's pseudo-events: an event number of 0, with a unit mask. */
enum {
    CODE_MASK = 0xffff,
    SLOTS_CODE = 0x0400,
    FIRST_METRIC_CODE = 0x8000,
    METRIC_NUMBER_MASK = 0x0700,
};

static bool is_of_intel_core(const struct host *host, const struct perf_event_attr *attr)
{
    const struct pmu *pmu = host_pmu_of_type(host, attr->type);
    return host->vendor == VENDOR_INTEL && pmu && pmu->core;
}

bool topdown_is_slots(const struct host *host, const struct perf_event_attr *attr)
{
    return is_of_intel_core(host, attr) && (attr->config & CODE_MASK) == SLOTS_CODE;
}

bool topdown_is_metric(const struct host *host, const struct perf_event_attr *attr)
{
    return is_of_intel_core(host, attr) && (attr->config & (CODE_MASK ^ METRIC_NUMBER_MASK)) == FIRST_METRIC_CODE;
}

struct perf_event_attr topdown_slots_for(const struct perf_event_attr *metric)
{
    struct perf_event_attr slots = *metric;
    slots.config = SLOTS_CODE;
    return slots;
}

/* A bit for each core type on which the event is of this sort. */
static unsigned types_where(const struct host *host, const struct event *event,
                            bool (*is_of_sort)(const struct host *, const struct perf_event_attr *))
{
    unsigned types = 0;
    for (unsigned type = 0; type < MAX_CORE_TYPES; type++)
        if ((event->core_types >> type & 1) && is_of_sort(host, &event->attrs[type]))
            types |= 1U << type;
    return types;
}

bool topdown_arrange(const struct host *host, struct group *group, struct error *err)
{
    size_t slots = 0;
    while (slots < group->event_count && !types_where(host, &group->events[slots], topdown_is_slots))
        slots++;
    for (struct event *event = group->events; event < group->events + group->event_count; event++) {
        unsigned metric_types = types_where(host, event, topdown_is_metric);
        if (metric_types && slots < group->event_count) {
            struct event leader = group->events[slots];
            memmove(group->events + 1, group->events, slots * sizeof leader);
            group->events[0] = leader;
            return true;
        }
        event->core_types &= ~metric_types;
        if (!event->core_types)
            return error_set(err, STATUS_UNSUPPORTED,
                             "\"%s\" is a top-down metric, which counts only beside \"slots\"; add that to the group",
                             event->name);
    }
    return true;
}
