/* Builds one group of a plan, and judges whether its events can be counted together. */
#include "planner.h"
#include "sources/rapl/rapl.h"

#include <sensor/base/json.h>

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void plan_note(struct plan *plan, enum log_level level, const char *format, ...)
{
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < json_object_array_length(plan->notes); i++)
        if (strcmp(json_object_get_string(json_object_array_get_idx(plan->notes, i)), line) == 0)
            return;
    log_line(level, "%s", line);
    json_append(plan->notes, json_new_text(line));
}

struct group *plan_add_group(struct plan *plan, const char *name, bool system, struct error *err)
{
    struct group *group = &plan->groups[plan->group_count];
    *group = (struct group){.name = strdup(name), .system = system, .source = SOURCE_PERF, .core_types = ~0U};
    if (!group->name) {
        error_no_memory(err);
        return NULL;
    }
    plan->group_count++;
    return group;
}

bool group_add_event(struct group *group, const struct event *event, struct error *err)
{
    if (group->event_count == MAX_GROUP_EVENTS)
        return error_set(err, STATUS_UNSUPPORTED, "it has more than the limit of %d events; split it",
                         MAX_GROUP_EVENTS);
    struct event *events = reallocarray(group->events, group->event_count + 1, sizeof *events);
    if (!events)
        return error_no_memory(err);
    group->events = events;
    events[group->event_count++] = *event;
    return true;
}

bool group_add_rapl(struct plan *plan, struct group *group, unsigned domains, struct error *err)
{
    unsigned found = rapl_choose(plan->rapl, domains, &group->source);
    for (unsigned d = 0; d < DOMAIN_COUNT; d++) {
        if (!(found >> d & 1))
            continue;
        struct event event;
        rapl_make_event(plan->rapl, group->source, d, energy_domains[d].event, &event);
        if (!group_add_event(group, &event, err))
            return false;
    }
    return true;
}

bool covers_all_cores(const struct plan *plan, unsigned core_types)
{
    for (unsigned type = 0; type < host_core_type_count(plan->host); type++)
        if (!(core_types >> type & 1) && host_first_cpu(plan->host, type) >= 0)
            return false;
    return true;
}

static bool is_psys(const struct event *event)
{
    return event->domain == DOMAIN_PSYS;
}

/* A group with an uncore or RAPL event is counted where that event's PMU says, and only there. */
static bool settle_shared(const struct plan *plan, struct group *group, const struct event *shared, struct error *err)
{
    if (!group->system)
        return error_set(err, STATUS_UNSUPPORTED,
                         "\"%s\" counts for a whole socket, and the kernel cannot split it by cgroup; move it to a "
                         "\"system\" group%s",
                         shared->name,
                         shared->role == ROLE_METER ? ", and set \"energy\": true for joules by target" : "");
    for (const struct event *event = group->events; event < group->events + group->event_count; event++) {
        bool same_pmu = event->scope == SCOPE_SHARED && event->pmu == shared->pmu;
        bool rides_along = event->scope == SCOPE_SOFTWARE && group->one_cpu_per_socket && shared->pmu;
        if (!same_pmu && !rides_along)
            return error_set(err, STATUS_UNSUPPORTED,
                             "\"%s\" and \"%s\" belong to different PMUs, which cannot be read as one; give each a "
                             "group of its own",
                             shared->name, event->name);
        if (is_psys(event) != is_psys(shared) && host_socket_count(plan->host) > 1)
            return error_set(err, STATUS_UNSUPPORTED,
                             "\"%s\" has one value for the machine, and \"%s\" one for each socket; give each a group "
                             "of its own",
                             (is_psys(event) ? event : shared)->name, (is_psys(event) ? shared : event)->name);
    }
    group->pmu = shared->pmu;
    group->whole_machine = is_psys(shared);
    group->one_cpu_per_socket = false;
    return true;
}

static bool settle_core_types(struct plan *plan, struct group *group, struct error *err)
{
    for (const struct event *event = group->events; event < group->events + group->event_count; event++) {
        if (!(group->core_types & event->core_types))
            return error_set(err, STATUS_UNSUPPORTED,
                             "\"%s\" is of another type of core than the events before it; give each type a group of "
                             "its own, or name events without a PMU",
                             event->name);
        for (unsigned type = 0; type < plan->host->core_pmu_count; type++)
            if ((group->core_types & ~event->core_types) >> type & 1)
                plan_note(plan, LOG_LEVEL_WARNING,
                          "the group \"%s\" is not counted on the CPUs of %s, which lack \"%s\"", group->name,
                          plan->host->core_pmus[type]->name, event->name);
        group->core_types &= event->core_types;
    }
    return true;
}

static bool settle_files(struct plan *plan, struct group *group, const struct event *file, struct error *err)
{
    for (const struct event *event = group->events; event < group->events + group->event_count; event++)
        if (event->scope != SCOPE_FILE)
            return error_set(err, STATUS_UNSUPPORTED,
                             "\"%s\" is read from a cgroup file, and \"%s\" is not; give each a group of its own",
                             file->name, event->name);
    if (group->one_cpu_per_socket)
        plan_note(plan, LOG_LEVEL_WARNING, "the group \"%s\" has no use for monitoring_type: a file covers all CPUs",
                  group->name);
    group->source = SOURCE_CGROUP;
    group->whole_machine = true;
    return true;
}

bool group_settle(struct plan *plan, struct group *group, struct error *err)
{
    const struct event *file = group_first_of_scope(group, SCOPE_FILE);
    if (file)
        return settle_files(plan, group, file, err);
    const struct event *shared = group_first_of_scope(group, SCOPE_SHARED);
    if (shared && !settle_shared(plan, group, shared, err))
        return false;
    return !group_opens_events(group) || (settle_core_types(plan, group, err) && fit_group(plan, group, err));
}
