/* Counters on one process, which all that it starts inherit: the way to count a command that has no cgroup. */
#include "sources/perf/kernel.h"
#include "sources/perf/perf_group.h"
#include "sources/source.h"

#include <sensor/base/cleanup.h>

#include <sys/param.h>

/* One group, on one CPU or on any. */
struct counting {
    const struct group *group;
    const struct place *place;
    int fds[MAX_GROUP_EVENTS];
    /* Bound to a CPU, a group is "enabled" wherever its tasks run. This event, which always gets to run, tells the
     * part. */
    int clock_fd;
    uint64_t previous[COLUMN_FIRST_EVENT + MAX_GROUP_EVENTS];
};

struct inherited_set {
    size_t count;
    struct counting countings[];
};

static void set_close(void *context)
{
    struct inherited_set *set = context;
    for (size_t i = 0; i < set->count; i++) {
        perf_group_close(set->countings[i].fds, set->countings[i].group->event_count);
        cleanup_close(&set->countings[i].clock_fd);
    }
    free(set);
}

static bool counting_open(struct counting *counting, const struct host *host, int cpu, struct error *err)
{
    const struct group *group = counting->group;
    unsigned core_type = stamp_core_type(atomic_load(&counting->place->stamp));
    for (size_t e = 0; e < group->event_count; e++)
        counting->fds[e] = -1;
    bool opened = cpu < 0 || (counting->clock_fd = perf_inherited_open(host, &perf_dummy, false, cpu, -1)) >= 0;
    for (size_t e = 0; opened && e < group->event_count; e++) {
        counting->fds[e] = perf_inherited_open(host, &group->events[e].attrs[core_type], !e, cpu, counting->fds[0]);
        opened = counting->fds[e] >= 0;
    }
    if (opened && kernel_event_enable(counting->fds[0]))
        return true;
    error_set_errno(err, STATUS_UNSUPPORTED, "cannot count the group \"%s\" for the command", group->name);
    return perf_advise(err);
}

/* Each fork copies every event, so there is one for each CPU only where it matters on which the work was done. */
static void *set_open(void *source, UNUSED const struct target *target, struct error *err)
{
    const struct plan *plan = source;
    bool by_cpu = host_socket_count(plan->host) > 1 || host_core_type_count(plan->host) > 1;
    size_t most = plan->group_count * (by_cpu ? plan->host->cpu_count : 1);
    struct inherited_set *set = allocate(sizeof *set + most * sizeof *set->countings, err);
    for (const struct group *group = plan->groups; set && group < plan->groups + plan->group_count; group++) {
        for (size_t p = 0; group->source == SOURCE_INHERITED && p < group->place_count; p++) {
            if (!atomic_load(&group->places[p].stamp))
                continue;
            struct counting *counting = &set->countings[set->count++];
            *counting = (struct counting){group, &group->places[p], .clock_fd = -1};
            if (!counting_open(counting, plan->host, by_cpu ? (int)group->places[p].cpu : -1, err)) {
                set_close(set);
                return NULL;
            }
            if (!by_cpu)
                break;
        }
    }
    return set;
}

/* The kernel refuses with ECHILD while a process is half-way through taking on or giving up its copy of the group. */
static bool read_group(int fd, size_t event_count, struct perf_group_counts *counts)
{
    enum {
        ATTEMPTS = 200,
        PAUSE_US = 100,
    };
    ssize_t size = (ssize_t)perf_group_read_size(event_count);
    ssize_t got = 0;
    for (int attempt = 1; (got = kernel_event_read(fd, counts, (size_t)size)) < 0; attempt++)
        if (errno != ECHILD || attempt == ATTEMPTS || usleep(PAUSE_US) < 0)
            return false;
    errno = ENODATA;
    return got == size;
}

static bool counting_read(struct counting *counting, struct reading *reading, struct error *err)
{
    struct perf_group_counts clock;
    struct perf_group_counts counts;
    if ((counting->clock_fd >= 0 && !read_group(counting->clock_fd, 1, &clock)) ||
        !read_group(counting->fds[0], counting->group->event_count, &counts))
        return error_set_errno(err, STATUS_FAILED, "cannot read the group \"%s\"", counting->group->name);
    if (counting->clock_fd >= 0)
        counts.time_enabled = group_uses_counters(counting->group) ? clock.time_running : counts.time_running;
    uint64_t *entry = reading->values + counting->place->offset;
    for (size_t c = 0; c < group_column_count(counting->group); c++) {
        uint64_t total = c == COLUMN_TIME_ENABLED   ? counts.time_enabled
                         : c == COLUMN_TIME_RUNNING ? counts.time_running
                                                    : counts.values[c - COLUMN_FIRST_EVENT];
        uint64_t delta = total - MIN(total, counting->previous[c]);
        counting->previous[c] += delta;
        entry[c] += delta;
    }
    /* The clock was read first, so the group can be ahead of it. That time is then not the next reading's. */
    uint64_t ahead_ns = entry[COLUMN_TIME_RUNNING] - MIN(entry[COLUMN_TIME_RUNNING], entry[COLUMN_TIME_ENABLED]);
    entry[COLUMN_TIME_ENABLED] += ahead_ns;
    counting->previous[COLUMN_TIME_ENABLED] += ahead_ns;
    reading->present[counting->place->index] = true;
    return true;
}

static bool set_read(void *context, struct reading *reading, struct error *err)
{
    struct inherited_set *set = context;
    bool whole = true;
    for (size_t i = 0; i < set->count; i++)
        whole &= counting_read(&set->countings[i], reading, err);
    return whole;
}

const struct source_ops inherited_source = {
    .name = "inherited",
    .set_open = set_open,
    .set_read = set_read,
    .set_close = set_close,
};
