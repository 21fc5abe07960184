/* Plans for a command that has no cgroup: keeps what this user may count, and says what that leaves out. */
#include "planner.h"
#include "sources/events/resolve.h"
#include "sources/events/topdown.h"
#include "sources/perf/perf_group.h"
#include "sources/rapl/rapl.h"

#include <sensor/base/cleanup.h>
#include <sensor/host/privileges.h>

#include <string.h>

/* What the kernel accounts for without being asked. The first two make up an automatic group. */
static const struct event accounted[] = {
    {.name = "cpu-clock", .role = ROLE_CPU_TIME, .unit = "ns"},
    {.name = "page-faults"},
    {.name = "task-clock", .role = ROLE_CPU_TIME, .unit = "ns"},
    {.name = "faults"},
};

static void leave_out(struct buffer *left_out, const char *name)
{
    buffer_printf(left_out, ", %s", name);
}

static bool add_accounted(struct group *group, struct event event, struct error *err)
{
    event.domain = DOMAIN_NONE;
    event.core_types = ~0U;
    event.resolver = "rusage";
    event.scale = 1;
    group->source = SOURCE_RUSAGE;
    return group_add_event(group, &event, err);
}

static bool add_named_rapl(struct plan *plan, struct group *group, const char *name, struct buffer *left_out,
                           struct error *err)
{
    enum domain domain = domain_of_event(name);
    if (domain == DOMAIN_NONE || !(plan->rapl->powercap_domains >> domain & 1)) {
        if (domain != DOMAIN_NONE && (plan->rapl->denied_domains >> domain & 1))
            plan_note(plan, LOG_LEVEL_WARNING, "%s", plan->rapl->denial.message);
        leave_out(left_out, name);
        return true;
    }
    struct event event;
    rapl_make_event(plan->rapl, group->source = SOURCE_POWERCAP, domain, name, &event);
    return group_add_event(group, &event, err);
}

/* A name that is wrong is still an error. */
static bool add_named(struct plan *plan, struct group *group, const char *name, struct buffer *left_out,
                      struct error *err)
{
    if (group->system || domain_of_event(name) != DOMAIN_NONE)
        return add_named_rapl(plan, group, name, left_out, err);
    for (size_t i = 0; plan->host->reach == REACH_NOTHING && i < COUNT_OF(accounted); i++)
        if (strcmp(name, accounted[i].name) == 0)
            return add_accounted(group, accounted[i], err);
    struct event event;
    bool resolved = event_resolve(plan->host, name, &event, err);
    if (resolved && event.scope != SCOPE_FILE)
        return group_add_event(group, &event, err);
    if (!resolved && !perf_denied(err))
        return event_suggest(plan->host, name, err);
    leave_out(left_out, name);
    return true;
}

/* Such an event opens without the kernel's mode, and would then always read 0. */
static bool happens_only_in_kernel(const struct event *event)
{
    const struct perf_event_attr *attr = &event->attrs[__builtin_ctz(event->core_types)];
    return (event->excluded_modes & MODE_USER) || attr->type == PERF_TYPE_TRACEPOINT ||
           (attr->type == PERF_TYPE_SOFTWARE &&
            (attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES || attr->config == PERF_COUNT_SW_CPU_MIGRATIONS ||
             attr->config > PERF_COUNT_SW_DUMMY));
}

/* A count of user code alone gets another name, as in perf, so that it is never pooled with a whole one. */
static void keep_user_code(struct group *group, struct buffer *left_out)
{
    size_t kept = 0;
    for (size_t e = 0; e < group->event_count; e++) {
        struct event event = group->events[e];
        size_t length = strlen(event.name);
        bool says_so = length > 2 && event.name[length - 1] == 'u' && strchr(":/", event.name[length - 2]);
        if (happens_only_in_kernel(&event)) {
            leave_out(left_out, event.name);
            continue;
        }
        if (event.role != ROLE_CPU_TIME && !says_so)
            snprintf(event.name + length, sizeof event.name - length, ":u");
        group->events[kept++] = event;
    }
    group->event_count = kept;
}

bool confined_fill(struct plan *plan, struct group *group, const struct group_config *config, struct buffer *missing,
                   struct buffer *left_out, struct error *err)
{
    bool filled = true;
    if (!config->automatic)
        for (size_t e = 0; filled && e < config->events.count; e++)
            filled = add_named(plan, group, config->events.items[e], left_out, err);
    else if (group->system && strcasecmp(group->name, "rapl") != 0)
        buffer_printf(left_out, ", the group \"%s\"", group->name);
    else if (!group->system && plan->host->reach == REACH_NOTHING)
        filled = add_accounted(group, accounted[0], err) && add_accounted(group, accounted[1], err);
    else
        filled = automatic_fill(plan, group, missing, err);
    if (!filled || group->source != SOURCE_PERF || !group->event_count)
        return filled;
    if (!config->automatic && !topdown_arrange(plan->host, group, err))
        return false;
    if (plan->host->reach == REACH_USER_CODE)
        keep_user_code(group, left_out);
    return true;
}

/* The command always gets its CPU time, which is also all that its share of energy can go by. */
static bool ensure_cpu_time(struct plan *plan, struct error *err)
{
    bool accounts = plan->host->reach == REACH_NOTHING;
    struct group *first = NULL;
    for (struct group *group = plan->groups; group < plan->groups + plan->group_count; group++) {
        for (size_t e = 0; !group->system && e < group->event_count; e++)
            if (!accounts || group->events[e].role == ROLE_CPU_TIME)
                return true;
        first = first || group->system ? first : group;
    }
    struct event clock;
    if (!first && !(first = plan_add_group(plan, "core", false, err)))
        return false;
    return accounts ? add_accounted(first, accounted[0], err)
                    : event_resolve(plan->host, accounted[0].name, &clock, err) && group_add_event(first, &clock, err);
}

bool confined_finish(struct plan *plan, struct buffer *left_out, struct error *err)
{
    static const struct {
        const char *method;
        const char *lacks;
        const char *remedy;
    } reaches[] = {
        [REACH_MACHINE] = {"inherited counters", "", "run as root, or in a cgroup that is delegated to you"},
        [REACH_PROCESS] = {"inherited counters", ", the machine's counters", "run as root to count those"},
        [REACH_USER_CODE] = {"inherited counters",
                             ", the machine's counters, the kernel's part of each event with \":u\"",
                             "run as root to count those"},
        [REACH_NOTHING] = {"the kernel's accounting, which may show CPU time up to 20 ms late until the command ends",
                           ", all hardware counters", "an administrator can allow those by setting that sysctl to 2"},
    };
    const struct host *host = plan->host;
    if (host->reach != REACH_MACHINE && (!ensure_cpu_time(plan, err) || !energy_add_busy_time(plan, err)))
        return false;
    int level = 0;
    bool filtered = !host_perf_paranoia(&level) || (host->reach == REACH_NOTHING && level <= 2);
    auto_buffer struct buffer why = {0};
    if (host->reach == REACH_MACHINE)
        buffer_add_text(&why, "no cgroup is to be had");
    else if (filtered)
        buffer_add_text(&why, "perf_event_open is denied, as by a container's seccomp filter");
    else
        buffer_printf(&why, "kernel.perf_event_paranoid is %d", level);
    if (!buffer_text(&why) || !buffer_text(left_out))
        return error_no_memory(err);
    plan_note(plan, LOG_LEVEL_WARNING, "%s, so the command is measured by %s; left out: other workloads%s%s; %s",
              why.data, reaches[host->reach].method, reaches[host->reach].lacks, left_out->data,
              filtered && host->reach ? "allow that call to count those"
                                      : privileges_remedy(reaches[host->reach].remedy));
    if (plan->config->backend == BACKEND_BPF)
        plan_note(plan, LOG_LEVEL_WARNING, "\"backend\": \"bpf\" is not used, as the command has no cgroup");
    if (host->reach == REACH_NOTHING && host_socket_count(host) > 1)
        plan_note(plan, LOG_LEVEL_INFO,
                  "the kernel's accounting does not say on which socket the command ran, so its "
                  "counts are spread over the CPUs by how busy each was");
    return true;
}
