/* Asks the kernel what fits on the PMU. No table could: watchdogs and other programs hold counters too. */
#include "planner.h"
#include "sources/events/topdown.h"
#include "sources/perf/kernel.h"
#include "sources/perf/perf_group.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>

/* How long a group may wait for its turn while the kernel rotates other programs' groups. */
enum {
    PATIENT_MS = 250,
    HASTY_MS = 12,
};

struct trial {
    const struct host *host;
    unsigned cpu;
    size_t count; /* may exceed MAX_GROUP_EVENTS, and then cannot fit */
    const struct perf_event_attr *attrs[MAX_GROUP_EVENTS];
};

static void trial_add(struct trial *trial, const struct event *event, unsigned core_type)
{
    if (trial->count < MAX_GROUP_EVENTS)
        trial->attrs[trial->count] = &event->attrs[core_type];
    trial->count++;
}

static void trial_add_counters(struct trial *trial, const struct event *events, size_t count, unsigned core_type)
{
    for (size_t e = 0; e < count; e++)
        if (events[e].scope == SCOPE_CORE && (events[e].core_types >> core_type & 1))
            trial_add(trial, &events[e], core_type);
}

/* A trial of several groups is one group, and the top-down metrics in it need their leader as in their own. */
static void trial_lead_with_slots(struct trial *trial, const struct host *host)
{
    for (size_t e = 1; e < trial->count && e < MAX_GROUP_EVENTS; e++) {
        const struct perf_event_attr *attr = trial->attrs[e];
        if (topdown_is_slots(host, attr)) {
            trial->attrs[e] = trial->attrs[0];
            trial->attrs[0] = attr;
        }
    }
}

/* Returns how many joined the group, with errno set if not all. */
static size_t trial_open(const struct trial *trial, size_t count, bool disabled, int *fds)
{
    size_t opened = 0;
    for (; opened < count; opened++) {
        fds[opened] =
            perf_trial_open(trial->host, trial->attrs[opened], disabled && !opened, trial->cpu, opened ? fds[0] : -1);
        if (fds[opened] < 0)
            break;
    }
    return opened;
}

/* The leader is enabled here, because Arm's driver leaves a disabled one out of its sum. */
static size_t count_accepted(const struct trial *trial)
{
    int fds[MAX_GROUP_EVENTS];
    size_t opened = trial_open(trial, trial->count, false, fds);
    int cause = errno;
    perf_group_close(fds, opened);
    errno = cause;
    return opened;
}

/* The kernel accepts any group that would fit on an empty PMU, and then may never run it. */
static bool runs(const struct trial *trial, size_t count, int64_t patience_ms)
{
    /* A trial on this process runs only while that is on the right type of core. */
    if (trial->host->reach != REACH_MACHINE && host_core_type_count(trial->host) > 1)
        return true;
    int fds[MAX_GROUP_EVENTS];
    size_t opened = trial_open(trial, count, true, fds);
    bool ran = false;
    if (opened && opened == count && kernel_event_enable(fds[0])) {
        for (int64_t waited_ms = 0; !ran && waited_ms <= patience_ms; waited_ms++) {
            struct perf_group_counts counts;
            ran = kernel_event_read(fds[0], &counts, sizeof counts) > 0 && counts.time_running > 0;
            if (!ran)
                usleep(NS_PER_MS / NS_PER_US);
        }
    }
    perf_group_close(fds, opened);
    return ran;
}

static bool trial_fits(const struct trial *trial, int64_t patience_ms)
{
    return !trial->count || (trial->count <= MAX_GROUP_EVENTS && count_accepted(trial) == trial->count &&
                             runs(trial, trial->count, patience_ms));
}

static bool refuse(const struct group *group, size_t fitting, bool taken, struct error *err)
{
    error_set(err, STATUS_UNSUPPORTED,
              "only the first %zu of its %zu events fit on the PMU at once, and \"%s\" does not", fitting,
              group->event_count, group->events[fitting].name);
    if (taken)
        error_advise(err, "something else holds a counter, such as the NMI watchdog (sysctl kernel.nmi_watchdog=0 "
                          "frees it)");
    return error_advise(err, "drop events, or split the group, and the kernel will multiplex the parts");
}

static bool fit_on_cpu(const struct host *host, const struct group *group, unsigned cpu, unsigned core_type,
                       struct error *err)
{
    struct trial trial = {host, .cpu = cpu};
    for (size_t e = 0; e < group->event_count; e++)
        trial_add(&trial, &group->events[e], core_type);
    size_t accepted = count_accepted(&trial);
    if (accepted < trial.count && errno != EINVAL && errno != ENOSPC) {
        error_set_errno(err, STATUS_UNSUPPORTED, "cannot count \"%s\" on CPU %u", group->events[accepted].name, cpu);
        return perf_advise(err);
    }
    size_t running = accepted;
    while (running && (group->pmu || group_uses_counters(group)) && !runs(&trial, running, PATIENT_MS))
        running--;
    return running == trial.count || refuse(group, running, running < accepted, err);
}

bool fit_group(const struct plan *plan, const struct group *group, struct error *err)
{
    const struct host *host = plan->host;
    struct cpu_list cpumask = {0};
    if (group->pmu && !host_read_cpus(host, &cpumask, PMU_DIRECTORY "/%s/cpumask", group->pmu->name))
        return error_set_errno(err, STATUS_UNSUPPORTED, "cannot read the cpumask of the PMU \"%s\"", group->pmu->name);
    unsigned untried = group->core_types;
    for (const struct cpu *cpu = host->cpus; cpu < host->cpus + host->cpu_count; cpu++) {
        if (!cpu->online || !(untried >> cpu->core_type & 1) || (group->pmu && !cpu_list_has(&cpumask, cpu->number)))
            continue;
        untried &= ~(1U << cpu->core_type);
        if (!fit_on_cpu(host, group, cpu->number, cpu->core_type, err))
            return false;
    }
    return true;
}

static bool fit_groups(const struct plan *plan, const struct group *groups, size_t group_count, unsigned sensors,
                       unsigned nesting, const struct event *extra, size_t extra_count)
{
    const struct host *host = plan->host;
    for (unsigned type = 0; type < host_core_type_count(host); type++) {
        int cpu = host_first_cpu(host, type);
        struct trial trial = {host, .cpu = (unsigned)cpu};
        for (const struct group *group = groups; group < groups + group_count; group++)
            for (unsigned copy = 0; (group->core_types >> type & 1) && copy < sensors * (group->system ? 1 : nesting);
                 copy++)
                trial_add_counters(&trial, group->events, group->event_count, type);
        trial_add_counters(&trial, extra, extra_count, type);
        trial_lead_with_slots(&trial, host);
        /* A capture's trials take turns with the daemon's groups, and it should choose the same events. */
        if (cpu >= 0 && !trial_fits(&trial, plan->config->is_capture ? PATIENT_MS : HASTY_MS))
            return false;
    }
    return true;
}

bool fit_alone(const struct plan *plan, const struct group *group)
{
    return fit_groups(plan, group, 1, 1, 1, NULL, 0);
}

bool fit_together(const struct plan *plan, unsigned nesting, const struct event *extra, size_t extra_count)
{
    return fit_groups(plan, plan->groups, plan->group_count, 1, nesting, extra, extra_count);
}

bool fit_twice(const struct plan *plan)
{
    return fit_groups(plan, plan->groups, plan->group_count, 2, 1, NULL, 0);
}
