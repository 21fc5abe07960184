/* Chooses the events of "auto" groups: what SmartWatts needs, as far as this machine has it and has room. */
#include "planner.h"
#include "sources/events/resolve.h"
#include "sources/meters/find.h"
#include "sources/rapl/rapl.h"

#include <errno.h>
#include <string.h>

enum {
    ESSENTIAL_EVENTS = 2 /* cycles and instructions */
};

/* Each list ends in NULL, and has the most useful event first. */
static const char *const msr_events[] = {"TSC", "APERF", "MPERF", NULL};
static const char *const software_events[] = {"cpu-clock", "context-switches", "page-faults", NULL};
static const char *const core_events[][5] = {
    [VENDOR_INTEL] = {"CPU_CLK_UNHALTED:THREAD_P", "INSTRUCTIONS_RETIRED", "LLC_MISSES", "CPU_CLK_UNHALTED:REF_P"},
    [VENDOR_AMD] = {"CYCLES_NOT_IN_HALT", "RETIRED_INSTRUCTIONS", "RETIRED_OPS", "RETIRED_UOPS"},
    [VENDOR_ARM] = {"CPU_CYCLES", "INST_RETIRED", "LL_CACHE_MISS_RD", "L2D_CACHE_REFILL"},
    [VENDOR_OTHER] = {"cycles", "instructions", "cache-misses"},
};

static void lacks(struct buffer *missing, const char *what)
{
    if (buffer_text(missing) && !strstr(missing->data, what))
        buffer_printf(missing, "%s%s", missing->length ? ", " : "", what);
}

/* Adds the event if every core has it. Fails only for what would stop any event, such as a missing permission. */
static bool offer(const struct plan *plan, struct group *group, const char *name, bool *added, struct error *err)
{
    struct event event;
    *added = false;
    if (!event_resolve(plan->host, name, &event, err))
        return err->cause == 0 || err->cause == ENOENT;
    *added = covers_all_cores(plan, event.core_types);
    return !*added || group_add_event(group, &event, err);
}

bool automatic_fill_software(struct plan *plan, struct group *group, struct error *err)
{
    for (const char *const *name = software_events; *name; name++) {
        struct event event;
        if (!event_resolve(plan->host, *name, &event, err) || !group_add_event(group, &event, err))
            return false;
    }
    return true;
}

static bool fill_rapl(struct plan *plan, struct group *group, struct buffer *missing, struct error *err)
{
    if (meters_domains(plan, false) & DIVIDED_DOMAINS) /* another meter measures the sockets */
        return true;
    unsigned domains = RAPL_ALL_DOMAINS;
    if (host_socket_count(plan->host) > 1)
        domains &= ~(1U << DOMAIN_PSYS);
    /* Sapphire Rapids offers psys through perf even where the firmware has turned it off. */
    if ((domains & plan->rapl->perf_domains & 1U << DOMAIN_PSYS) &&
        !perf_rapl_advances(plan->host, &plan->rapl->perf_events[DOMAIN_PSYS])) {
        domains &= ~(1U << DOMAIN_PSYS);
        plan_note(plan, LOG_LEVEL_INFO, "the group \"%s\" leaves out psys, which does not advance", group->name);
    }
    if (!group_add_rapl(plan, group, domains, err))
        return false;
    if (plan->rapl->denied_domains & domains) {
        if (plan->host->reach == REACH_MACHINE && !counters_permitted(plan->host, err))
            return false;
        plan_note(plan, LOG_LEVEL_WARNING, "%s", plan->rapl->denial.message);
    }
    if (!group->event_count)
        lacks(missing, plan->rapl->denied_domains ? "no RAPL that can be read"
                       : plan->meter_count        ? "no RAPL"
                                                  : "no RAPL (so no energy)");
    return true;
}

static bool fill_msr(const struct plan *plan, struct group *group, struct buffer *missing, struct error *err)
{
    for (const char *const *name = msr_events; *name; name++) {
        bool added;
        if (!offer(plan, group, *name, &added, err))
            return false;
    }
    if (!msr_events[group->event_count])
        return true;
    lacks(missing, group->event_count ? "no APERF and MPERF" : "no TSC, APERF and MPERF");
    return true;
}

static bool fill_core(struct plan *plan, struct group *group, struct buffer *missing, struct error *err)
{
    for (const char *const *name = core_events[plan->host->vendor]; *name; name++) {
        bool added;
        if (!offer(plan, group, *name, &added, err))
            return false;
        if (!added)
            continue;
        struct event reserved[MAX_ENERGY_INPUTS];
        bool fits = group->event_count <= ESSENTIAL_EVENTS
                        ? fit_alone(plan, group)
                        : fit_together(plan, 1, reserved, energy_reserve(plan, reserved));
        if (!fits) {
            group->event_count--;
            plan_note(plan, LOG_LEVEL_INFO, "the group \"%s\" leaves out \"%s\": no counter is free for it",
                      group->name, *name);
        }
    }
    if (group->event_count)
        return true;
    lacks(missing, plan->host->core_pmu_count ? "no usable hardware counter (so software events are counted)"
                                              : "no hardware PMU (so software events are counted)");
    return automatic_fill_software(plan, group, err);
}

bool automatic_fill(struct plan *plan, struct group *group, struct buffer *missing, struct error *err)
{
    if (strcasecmp(group->name, "rapl") == 0)
        return fill_rapl(plan, group, missing, err);
    if (strcasecmp(group->name, "msr") == 0)
        return fill_msr(plan, group, missing, err);
    return fill_core(plan, group, missing, err);
}
