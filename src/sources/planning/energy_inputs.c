/* Finds what energy attribution reads among the configured groups, and adds internal groups for the rest. */
#include "planner.h"
#include "sources/events/resolve.h"
#include "sources/rapl/rapl.h"

#include <sensor/base/cleanup.h>

#include <stdio.h>
#include <string.h>

static const struct basis {
    const char *name;
    enum role role;
    const char *event;
    unsigned domains;
} hardware_bases[] = {
    {"cycles", ROLE_CYCLES, "cycles", 1U << DOMAIN_PKG | 1U << DOMAIN_CORES},
    {"cache_misses", ROLE_CACHE_MISSES, "cache-misses", 1U << DOMAIN_DRAM},
};

static const struct column_ref no_column = {-1, -1};

static unsigned domains_here(const struct plan *plan)
{
    enum source_id source;
    return plan->config->energy == ENERGY_OFF ? 0 : rapl_choose(plan->rapl, RAPL_ATTRIBUTED_DOMAINS, &source);
}

static struct column_ref column_of(const struct plan *plan, const struct group *group, size_t event)
{
    return (struct column_ref){(int)(group - plan->groups), (int)(COLUMN_FIRST_EVENT + event)};
}

static const struct event *event_at(const struct plan *plan, struct column_ref ref)
{
    return &plan->groups[ref.group].events[ref.column - COLUMN_FIRST_EVENT];
}

static struct column_ref find_domain(const struct plan *plan, enum domain domain)
{
    for (const struct group *group = plan->groups; group < plan->groups + plan->group_count; group++)
        for (size_t e = 0; group->internal && e < group->event_count; e++)
            if (group->events[e].domain == domain)
                return column_of(plan, group, e);
    return no_column;
}

/* Only a group that is counted on every CPU, all the time, will do. */
static struct column_ref find_activity(const struct plan *plan, bool system, enum role role, bool multiplexed)
{
    for (const struct group *group = plan->groups; group < plan->groups + plan->group_count; group++) {
        if (group->system != system || group->one_cpu_per_socket || group->pmu ||
            !covers_all_cores(plan, group->core_types) || (multiplexed && group_uses_counters(group)))
            continue;
        for (size_t e = 0; e < group->event_count; e++)
            if (group->events[e].role == role && !group->events[e].excluded_modes)
                return column_of(plan, group, e);
    }
    return no_column;
}

static bool resolve_basis(const struct plan *plan, const struct basis *basis, struct event *event)
{
    struct error err;
    return event_resolve(plan->host, basis->event, event, &err) && covers_all_cores(plan, event->core_types);
}

size_t energy_reserve(const struct plan *plan, struct event events[MAX_ENERGY_INPUTS])
{
    size_t count = 0;
    for (const struct basis *basis = hardware_bases; basis < hardware_bases + COUNT_OF(hardware_bases); basis++)
        if ((domains_here(plan) & basis->domains) && find_activity(plan, true, basis->role, false).group < 0 &&
            resolve_basis(plan, basis, &events[count]))
            count++;
    return count;
}

static struct group *internal_group(struct plan *plan, const char *name, bool system, struct error *err)
{
    for (struct group *group = plan->groups; group < plan->groups + plan->group_count; group++)
        if (group->internal && group->system == system && strcmp(group->name, name) == 0)
            return group;
    struct group *group = plan_add_group(plan, name, system, err);
    if (group)
        group->internal = true;
    return group;
}

/* Leaves a column that is already there as it is. */
static bool ensure_column(struct plan *plan, bool system, const struct event *event, struct column_ref *ref,
                          struct error *err)
{
    if (ref->group >= 0)
        return true;
    struct group *group = internal_group(plan, "energy_activity", system, err);
    if (!group || !group_add_event(group, event, err))
        return false;
    *ref = column_of(plan, group, group->event_count - 1);
    return true;
}

/* Leaves `input->basis` NULL where the PMU lacks the event or the room. */
static bool plan_hardware(struct plan *plan, const struct basis *basis, struct energy_input *input, struct error *err)
{
    input->machine = find_activity(plan, true, basis->role, false);
    input->target = find_activity(plan, false, basis->role, false);
    /* Both sides must count the very same thing. */
    struct event added[2];
    if (input->target.group >= 0 || input->machine.group >= 0)
        added[0] = *event_at(plan, input->target.group >= 0 ? input->target : input->machine);
    else if (!resolve_basis(plan, basis, &added[0]))
        return true;
    added[1] = added[0];
    if (!fit_together(plan, 1, added, (size_t)(input->machine.group < 0) + (size_t)(input->target.group < 0))) {
        plan_note(plan, LOG_LEVEL_INFO, "energy is attributed by CPU time, not by %s: no counter is free for it",
                  basis->event);
        return true;
    }
    input->basis = basis->name;
    return ensure_column(plan, true, added, &input->machine, err) &&
           ensure_column(plan, false, added, &input->target, err);
}

static bool plan_cpu_time(struct plan *plan, struct energy_input *input, struct error *err)
{
    static const struct event busy_time = {.name = "busy_time",
                                           .domain = DOMAIN_NONE,
                                           .core_types = ~0U,
                                           .resolver = "/proc/stat",
                                           .unit = "ns",
                                           .scale = 1};
    struct group *machine = internal_group(plan, "energy_busy_time", true, err);
    if (!machine || (!machine->event_count && !group_add_event(machine, &busy_time, err)))
        return false;
    machine->source = SOURCE_BUSY_TIME;
    input->basis = "cpu_time";
    input->machine = column_of(plan, machine, 0);
    input->target = find_activity(plan, false, ROLE_CPU_TIME, !fit_together(plan, 1, NULL, 0));
    struct event clock;
    return event_resolve(plan->host, "cpu-clock", &clock, err) &&
           ensure_column(plan, false, &clock, &input->target, err);
}

/* A reported group will not do: it has no entry while one of its domains fails, and the others would be lost. */
static bool add_domains(struct plan *plan, unsigned domains, struct error *err)
{
    if (!domains)
        return true;
    struct group *group = internal_group(plan, "energy_rapl", true, err);
    return group && group_add_rapl(plan, group, domains, err) && group_settle(plan, group, err);
}

static void note_unused_idle_power(struct plan *plan, unsigned domains)
{
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        if (plan->config->idle[d].count && !(domains >> d & 1))
            plan_note(plan, LOG_LEVEL_WARNING, "idle_watts.%s is not used: this machine attributes no such domain",
                      energy_domains[d].name);
}

bool energy_plan(struct plan *plan, struct energy_input inputs[MAX_ENERGY_INPUTS], size_t *count, struct error *err)
{
    unsigned domains = domains_here(plan);
    if (!domains && plan->config->energy == ENERGY_ON) {
        rapl_explain(plan->rapl, plan->host, RAPL_ATTRIBUTED_DOMAINS, err);
        error_advise(err, "or set \"energy\": \"auto\" to run without it");
        return error_wrap(err, "cannot attribute energy");
    }
    if (plan->config->energy != ENERGY_OFF && (plan->rapl->denied_domains & RAPL_ATTRIBUTED_DOMAINS))
        plan_note(plan, LOG_LEVEL_WARNING, "%s", plan->rapl->denial.message);
    if (!add_domains(plan, domains, err))
        return false;
    note_unused_idle_power(plan, domains);
    for (unsigned d = 0; d < DOMAIN_COUNT; d++) {
        if (!(domains >> d & 1))
            continue;
        struct energy_input *input = &inputs[(*count)++];
        *input = (struct energy_input){d, NULL, find_domain(plan, d), no_column, no_column};
        if (!plan->hierarchy) {
            input->basis = "none";
            continue;
        }
        for (size_t b = 0; b < COUNT_OF(hardware_bases); b++)
            if ((hardware_bases[b].domains >> d & 1) && !plan_hardware(plan, &hardware_bases[b], input, err))
                return false;
        if (!input->basis && !plan_cpu_time(plan, input, err))
            return false;
    }
    return true;
}
