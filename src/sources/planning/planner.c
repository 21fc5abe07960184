/* Turns the config's groups into a plan. */
#include "planner.h"

#include "sources/events/resolve.h"
#include "sources/events/topdown.h"
#include "sources/meters/find.h"
#include "sources/rapl/rapl.h"

#include <sensor/base/cleanup.h>

enum {
    MAX_ADDED_GROUPS = 5 + DOMAIN_COUNT /* one so that `all` has a report, four for attribution, and the meters' */
};

static void group_clear(struct group *group)
{
    free(group->name);
    free(group->events);
    free(group->places);
    free(group->keys);
}

static unsigned domains_named(const struct group_config *config)
{
    unsigned domains = 0;
    for (size_t e = 0; e < config->events.count; e++) {
        enum domain domain = domain_of_event(config->events.items[e]);
        if (domain != DOMAIN_NONE)
            domains |= 1U << domain;
    }
    return domains;
}

static bool add_perf_event(struct plan *plan, struct group *group, const char *name, struct error *err)
{
    struct event event;
    if (!event_resolve(plan->host, name, &event, err))
        return event_suggest(plan->host, name, err);
    if (event.counted_as[0])
        plan_note(plan, LOG_LEVEL_INFO,
                  "libpfm4 has no \"%s\" for this CPU; counting its equivalent, %s, under that name", name,
                  event.counted_as);
    const struct perf_event_attr *attr = &event.attrs[0];
    if (attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK &&
        (attr->exclude_user || attr->exclude_kernel))
        plan_note(plan, LOG_LEVEL_WARNING, "\"%s\" counts both user and kernel time: clocks ignore modifiers", name);
    return group_add_event(group, &event, err);
}

/* A domain that the machine lacks is left out, so that one config serves a fleet; but not all of them. */
static bool fill_named(struct plan *plan, struct group *group, const struct group_config *config, struct error *err)
{
    unsigned wanted = domains_named(config);
    unsigned found = wanted ? rapl_choose(plan->rapl, wanted, &group->source) : 0;
    for (size_t e = 0; e < config->events.count; e++) {
        const char *name = config->events.items[e];
        enum domain domain = domain_of_event(name);
        if (domain == DOMAIN_NONE) {
            if (!add_perf_event(plan, group, name, err))
                return false;
        } else if (found >> domain & 1) {
            struct event event;
            rapl_make_event(plan->rapl, group->source, domain, name, &event);
            if (!group_add_event(group, &event, err))
                return false;
        } else if (!found || (plan->rapl->denied_domains >> domain & 1)) {
            rapl_explain(plan->rapl, plan->host, found ? 1U << domain : wanted, err);
            return error_wrap(err, "cannot count \"%s\"", name);
        } else {
            plan_note(plan, LOG_LEVEL_WARNING, "\"%s\" has no column: this machine's RAPL lacks that domain", name);
        }
    }
    return topdown_arrange(plan->host, group, err);
}

static bool add_group(struct plan *plan, const struct group_config *config, struct buffer *missing,
                      struct buffer *left_out, struct error *err)
{
    struct group *group = plan_add_group(plan, config->name, config->system, err);
    if (!group)
        return false;
    group->one_cpu_per_socket = config->one_cpu_per_socket;
    bool filled = plan->host->reach != REACH_MACHINE ? confined_fill(plan, group, config, missing, left_out, err)
                  : config->automatic                ? automatic_fill(plan, group, missing, err)
                                                     : fill_named(plan, group, config, err);
    if (filled && !group->event_count) {
        group_clear(&plan->groups[--plan->group_count]);
        return true;
    }
    return (filled && group_settle(plan, group, err)) || error_wrap(err, "group \"%s\"", config->name);
}

static bool asks_for_rapl(const struct config *config)
{
    for (size_t g = 0; g < config->group_count; g++)
        if (config->groups[g].automatic || domains_named(&config->groups[g]))
            return true;
    return config->energy != ENERGY_OFF;
}

/* Consumers drop a tick that has no report on `all`. */
static bool ensure_system_group(struct plan *plan, struct error *err)
{
    for (size_t g = 0; g < plan->group_count; g++)
        if (plan->groups[g].system)
            return true;
    struct group *group = plan_add_group(plan, "machine", true, err);
    return group && automatic_fill_software(plan, group, err) && group_settle(plan, group, err);
}

bool plan_groups(struct plan *plan, struct error *err)
{
    const struct config *config = plan->config;
    plan->groups = calloc(config->group_count + MAX_ADDED_GROUPS, sizeof *plan->groups);
    plan->notes = json_object_new_array();
    if (!plan->groups || !plan->notes)
        return error_no_memory(err);
    if (asks_for_rapl(config) && !(plan->rapl = rapl_detect(plan->host, err)))
        return false;
    if (config->energy != ENERGY_OFF && !meters_find(plan, err))
        return false;
    /* Named events first: automatic groups take the counters that are left. */
    auto_buffer struct buffer missing = {0};
    auto_buffer struct buffer left_out = {0};
    for (int automatic = 0; automatic <= 1; automatic++)
        for (size_t g = 0; g < config->group_count; g++)
            if (config->groups[g].automatic == automatic &&
                !add_group(plan, &config->groups[g], &missing, &left_out, err))
                return false;
    if (!buffer_text(&missing))
        return error_no_memory(err);
    if (plan->host->counted_process && !confined_finish(plan, &left_out, err))
        return false;
    if (config->default_groups && !ensure_system_group(plan, err))
        return false;
    if (!plan->group_count && !plan->meter_count && missing.length)
        return error_set(err, STATUS_UNSUPPORTED, "nothing to count: this machine has %s; see `sensor check`",
                         missing.data);
    if (missing.length)
        plan_note(plan, LOG_LEVEL_WARNING, "this machine has %s; see `sensor check`", missing.data);
    return true;
}

void plan_clear(struct plan *plan)
{
    for (size_t g = 0; g < plan->group_count; g++)
        group_clear(&plan->groups[g]);
    free(plan->groups);
    meters_clear(plan);
    free(plan->rapl);
    json_object_put(plan->notes);
}
