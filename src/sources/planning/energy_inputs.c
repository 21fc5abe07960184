/* Finds what energy attribution reads among the configured groups, and adds internal groups for the rest. */
#include "planner.h"
#include "sources/events/resolve.h"
#include "sources/meters/find.h"
#include "sources/rapl/rapl.h"

#include <sensor/base/cleanup.h>

#include <stdio.h>
#include <string.h>

enum {
    FINE_PERIOD_STEPS = 10 /* of /proc/stat's clock */
};

static const struct basis {
    enum role role;
    const char *event;
    unsigned domains;
} hardware_bases[] = {
    {ROLE_CYCLES, "cycles", 1U << DOMAIN_PKG | 1U << DOMAIN_CORES},
    {ROLE_CACHE_MISSES, "cache-misses", 1U << DOMAIN_DRAM},
};

static unsigned domains_here(const struct plan *plan)
{
    return (meters_domains(plan, true) | meters_domains(plan, false)) & DIVIDED_DOMAINS;
}

/* Only a group that is counted on every CPU, all the time, will do. */
static struct event *find_activity(const struct plan *plan, bool system, enum role role, bool multiplexed)
{
    for (const struct group *group = plan->groups; group < plan->groups + plan->group_count; group++) {
        if (group->system != system || group->one_cpu_per_socket || group->pmu ||
            !covers_all_cores(plan, group->core_types) || (multiplexed && group_uses_counters(group)))
            continue;
        for (size_t e = 0; e < group->event_count; e++)
            if (group->events[e].role == role && !group->events[e].excluded_modes)
                return &group->events[e];
    }
    return NULL;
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
        if (plan->host->reach == REACH_MACHINE && (domains_here(plan) & basis->domains) &&
            !find_activity(plan, true, basis->role, false) && resolve_basis(plan, basis, &events[count]))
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

/* Marks `found` as an input; or, without one, adds `event` as that. */
static bool use_activity(struct plan *plan, bool system, struct event *found, struct event event, struct error *err)
{
    if (found) {
        found->is_input = true;
        return true;
    }
    event.is_input = true;
    struct group *group = internal_group(plan, GROUP_ENERGY_ACTIVITY, system, err);
    return group && group_add_event(group, &event, err);
}

/* Leaves `planned` as it is where the PMU lacks the event or the room. It is NULL for a term that only a model reads.
 */
static bool plan_hardware(struct plan *plan, const struct basis *basis, bool *planned, struct error *err)
{
    if (plan->host->reach != REACH_MACHINE)
        return true;
    struct event *machine = find_activity(plan, true, basis->role, false);
    struct event *target = find_activity(plan, false, basis->role, false);
    /* Both sides must count the very same thing. */
    struct event added[2];
    if (target || machine)
        added[0] = target ? *target : *machine;
    else if (!resolve_basis(plan, basis, &added[0]))
        return true;
    added[1] = added[0];
    if (!fit_together(plan, 1, added, (size_t)!machine + (size_t)!target)) {
        if (!planned) /* a model can do with the targets' count alone */
            return !target || use_activity(plan, false, target, added[0], err);
        plan_note(plan, LOG_LEVEL_INFO, "energy is attributed by CPU time, not by %s: no counter is free for it",
                  basis->event);
        return true;
    }
    if (planned)
        *planned = true;
    return use_activity(plan, true, machine, added[0], err) && use_activity(plan, false, target, added[0], err);
}

struct group *energy_add_busy_time(struct plan *plan, struct error *err)
{
    static const struct event busy_time = {.name = "busy_time",
                                           .role = ROLE_BUSY_TIME,
                                           .domain = DOMAIN_NONE,
                                           .core_types = ~0U,
                                           .resolver = "/proc/stat",
                                           .unit = "ns",
                                           .scale = 1};
    struct group *machine = internal_group(plan, GROUP_ENERGY_BUSY_TIME, true, err);
    if (!machine || (!machine->event_count && !group_add_event(machine, &busy_time, err)))
        return NULL;
    machine->source = SOURCE_BUSY_TIME;
    return machine;
}

static bool plan_cpu_time(struct plan *plan, struct error *err)
{
    struct group *machine = energy_add_busy_time(plan, err);
    if (!machine)
        return false;
    machine->events[0].is_input = true;
    struct event *target = find_activity(plan, false, ROLE_CPU_TIME, !fit_together(plan, 1, NULL, 0));
    struct event clock = {0};
    return (target || event_resolve(plan->host, "cpu-clock", &clock, err)) &&
           use_activity(plan, false, target, clock, err);
}

/* Beside cycles, a model weighs what else there is a free counter for. A saved one may go by CPU time instead. */
static bool plan_model(struct plan *plan, unsigned domains, struct error *err)
{
    static const struct basis terms[] = {{ROLE_INSTRUCTIONS, "instructions", 0},
                                         {ROLE_CACHE_MISSES, "cache-misses", 1U << DOMAIN_DRAM}};
    const struct event *cycles = find_activity(plan, false, ROLE_CYCLES, false);
    bool by_cycles = cycles && cycles->is_input;
    for (size_t i = 0; by_cycles && i < COUNT_OF(terms); i++)
        if (!(terms[i].domains & domains) /* or it has had its turn */ && !plan_hardware(plan, &terms[i], NULL, err))
            return false;
    return !plan->config->model_path || plan_cpu_time(plan, err);
}

/* A reported group will not do: it has no entry while one of its domains fails, and the others would be lost. */
static bool add_domains(struct plan *plan, unsigned domains, struct error *err)
{
    if (!domains)
        return true;
    struct group *group = internal_group(plan, "energy_rapl", true, err);
    if (!group || !group_add_rapl(plan, group, domains, err))
        return false;
    for (size_t e = 0; e < group->event_count; e++)
        group->events[e].is_input = true;
    return group_settle(plan, group, err);
}

/* What a step divides is internal, and a socket's energy has RAPL's unit there. The node's is reported as it is. */
static bool add_meters(struct plan *plan, enum domain domain, struct error *err)
{
    enum extent extent = energy_domains[domain].extent;
    char name[64];
    snprintf(name, sizeof name, "meter_%s", energy_domains[domain].name);
    struct group *group = plan_add_group(plan, extent == EXTENT_NODE ? GROUP_ENERGY_NODE : name, true, err);
    if (!group || !(group->keys = allocate(plan->meter_count * sizeof *group->keys, err)))
        return false;
    group->source = SOURCE_METERS;
    group->internal = extent != EXTENT_NODE;
    group->bare = true;
    struct event event = {.role = ROLE_ENERGY, .domain = domain, .scope = SCOPE_SHARED, .scale = J_PER_UJ};
    snprintf(event.name, sizeof event.name, "%s", column_of_energy(name, ROLE_ENERGY, domain).name);
    if (extent == EXTENT_SOCKET) {
        snprintf(event.name, sizeof event.name, "%s", energy_domains[domain].event);
        event.role = ROLE_METER;
        event.scale = J_PER_RAPL_UNIT;
        event.is_input = true;
    }
    for (const struct found_meter *meter = plan->meters; meter < plan->meters + plan->meter_count; meter++) {
        if (meter->domain != domain)
            continue;
        struct entry_key *key = &group->keys[group->key_count++];
        key->socket = (uint16_t)meter->index;
        for (const struct cpu *cpu = plan->host->cpus; cpu < plan->host->cpus + plan->host->cpu_count; cpu++)
            if (extent == EXTENT_SOCKET && cpu->socket == meter->index && host_leads_socket(plan->host, cpu))
                key->cpu = cpu->number;
        event.relayed = meter->relayed;
    }
    return group_add_event(group, &event, err);
}

static void note_unused_idle_power(struct plan *plan, unsigned domains)
{
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        if (plan->config->idle[d].count && !(domains >> d & 1))
            plan_note(plan, LOG_LEVEL_WARNING, "idle_watts.%s is not used: this machine attributes no such domain",
                      energy_domains[d].name);
}

static void note_coarse_shares(struct plan *plan)
{
    long step_ms = 1000 / sysconf(_SC_CLK_TCK);
    if (plan->config->period_ms < (uint64_t)step_ms * FINE_PERIOD_STEPS)
        plan_note(plan, LOG_LEVEL_WARNING,
                  "the targets' shares of energy are coarse: they go by CPU time, and the machine's advances in steps "
                  "of %ld ms; use a period of %ld ms or more for them. Counts and measured joules are not affected",
                  step_ms, step_ms * FINE_PERIOD_STEPS);
}

bool energy_plan(struct plan *plan, struct error *err)
{
    unsigned domains = domains_here(plan);
    bool left_out_a_meter = plan->config->is_capture && plan->config->meters.count;
    if (!plan->meter_count && plan->config->energy == ENERGY_ON && !left_out_a_meter) {
        rapl_explain(plan->rapl, plan->host, DIVIDED_DOMAINS, err);
        error_advise(err, "or name another meter under \"meters\", or set \"energy\": \"auto\" to run without it");
        return error_wrap(err, "cannot attribute energy");
    }
    if (plan->config->energy != ENERGY_OFF && (plan->rapl->denied_domains & DIVIDED_DOMAINS))
        plan_note(plan, LOG_LEVEL_WARNING, "%s", plan->rapl->denial.message);
    if (!add_domains(plan, meters_domains(plan, true), err))
        return false;
    unsigned others = meters_domains(plan, false);
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        if ((others >> d & 1) && !add_meters(plan, d, err))
            return false;
    note_unused_idle_power(plan, domains | (others & ~(1U << DOMAIN_NODE)));
    if (domains && plan->hierarchy && plan->config->energy != ENERGY_ON && !counters_need_perf(plan->config) &&
        !counters_permitted(plan->host, err)) {
        plan_note(plan, LOG_LEVEL_WARNING, "energy is not divided among targets: %s", err->message);
        return true;
    }
    bool has_targets = plan->hierarchy || plan->host->counted_process;
    for (enum domain d = 0; has_targets && d < DOMAIN_COUNT; d++) {
        if (!(domains >> d & 1))
            continue;
        bool planned = false;
        for (size_t b = 0; b < COUNT_OF(hardware_bases); b++)
            if ((hardware_bases[b].domains >> d & 1) && !plan_hardware(plan, &hardware_bases[b], &planned, err))
                return false;
        if (!planned && !plan_cpu_time(plan, err))
            return false;
        if (!planned)
            note_coarse_shares(plan);
    }
    return !domains || !has_targets || plan->config->attribution != ATTRIBUTION_LEARNED ||
           plan_model(plan, domains, err);
}
