/* The perf source: one perf group for each target, event group and CPU, read with one call. */
#include "kernel.h"
#include "perf_group.h"
#include "sources/source.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>

#include <fcntl.h>
#include <string.h>

enum {
    KERNEL_BYTES_PER_EVENT = 1700
};

struct perf_run {
    const struct plan *plan;
    int keeper_fd;
    atomic_bool opened_a_child; /* the kernel is known to count cgroups below the base */
};

/* One group on one CPU. What a read needs comes first. */
struct counting {
    int leader_fd; /* -1 while closed */
    uint32_t columns;
    uint32_t index;
    uint32_t offset;
    uint64_t *previous; /* the kernel's totals at the last read */
    int *fds;
    unsigned stamp; /* the place's, when this was last made to agree with it */
    const struct group *group;
    const struct place *place;
};

struct perf_set {
    const struct plan *plan;
    struct target *cgroup; /* NULL for the machine */
    unsigned generation;
    bool unsettled;                /* a place is still to be opened */
    struct suspend_watch suspends; /* of the machine's set */
    size_t count;
    struct counting countings[]; /* then their totals, then their descriptors */
};

struct set_size {
    size_t countings;
    size_t columns;
    size_t events;
};

static bool serves(const struct group *group, bool system)
{
    return group->source == SOURCE_PERF && group->system == system;
}

static struct set_size measure(const struct plan *plan, bool system)
{
    struct set_size size = {0};
    for (size_t g = 0; g < plan->group_count; g++) {
        const struct group *group = &plan->groups[g];
        if (!serves(group, system))
            continue;
        size.countings += group->place_count;
        size.columns += group->place_count * group_column_count(group);
        size.events += group->place_count * group->event_count;
    }
    return size;
}

static size_t set_bytes(struct set_size size)
{
    return sizeof(struct perf_set) + size.countings * sizeof(struct counting) + size.columns * sizeof(uint64_t) +
           size.events * sizeof(int);
}

static struct perf_set *set_new(const struct plan *plan, bool system, struct error *err)
{
    struct set_size size = measure(plan, system);
    struct perf_set *set = allocate(set_bytes(size), err);
    if (!set)
        return NULL;
    set->plan = plan;
    uint64_t *totals = (uint64_t *)(set->countings + size.countings);
    int *fds = (int *)(totals + size.columns);
    uint32_t offset = 0;
    for (size_t g = 0; g < plan->group_count; g++) {
        const struct group *group = &plan->groups[g];
        for (size_t p = 0; serves(group, system) && p < group->place_count; p++) {
            const struct place *place = &group->places[p];
            set->countings[set->count] = (struct counting){
                .leader_fd = -1,
                .columns = (uint32_t)group_column_count(group),
                .index = place->index,
                .offset = place->offset,
                .previous = totals + offset,
                .fds = fds,
                .group = group,
                .place = place,
            };
            offset += set->countings[set->count++].columns;
            fds += group->event_count;
        }
    }
    return set;
}

static void counting_close(struct counting *counting)
{
    if (counting->leader_fd >= 0)
        perf_group_close(counting->fds, counting->group->event_count);
    counting->leader_fd = -1;
}

static void set_close(void *context)
{
    struct perf_set *set = context;
    for (size_t i = 0; i < set->count; i++)
        counting_close(&set->countings[i]);
    target_unref(set->cgroup);
    free(set);
}

static bool counting_open(struct counting *counting, unsigned stamp, int cgroup_fd, struct error *err)
{
    if (perf_group_open(counting->group, counting->place->cpu, stamp_core_type(stamp), cgroup_fd, false, counting->fds,
                        err)) {
        memset(counting->previous, 0, counting->columns * sizeof *counting->previous);
        counting->leader_fd = counting->fds[0];
    } else if (err->cause != ENODEV) { /* a CPU that has just gone offline gets a new stamp on its return */
        return false;
    }
    counting->stamp = stamp;
    return true;
}

/* Closes and opens what the stamps call for. */
static bool follow_stamps(struct perf_set *set, struct error *err)
{
    auto_close int cgroup_fd = -1;
    for (size_t i = 0; i < set->count; i++) {
        struct counting *counting = &set->countings[i];
        if (counting->stamp != atomic_load(&counting->place->stamp)) {
            counting_close(counting);
            counting->stamp = 0;
        }
    }
    for (size_t i = 0; i < set->count; i++) {
        struct counting *counting = &set->countings[i];
        unsigned stamp = atomic_load(&counting->place->stamp);
        if (!stamp || counting->stamp)
            continue;
        if (set->cgroup && cgroup_fd < 0 &&
            (cgroup_fd = cgroup_directory_open(set->plan->hierarchy, set->cgroup, err)) < 0)
            return false;
        if (!counting_open(counting, stamp, cgroup_fd, err))
            return false;
    }
    return true;
}

static void *set_start(struct perf_set *set, const struct target *cgroup, struct error *err)
{
    if (!set)
        return NULL;
    set->cgroup = cgroup ? target_ref((struct target *)cgroup) : NULL;
    set->generation = atomic_load(&set->plan->generation);
    if (!cgroup)
        suspend_watch_start(&set->suspends);
    if (follow_stamps(set, err))
        return set;
    set_close(set);
    return NULL;
}

/* ENOENT is also the answer for a cgroup that exists, if the kernel has not attached perf_event to it. */
static void explain_missing_controller(const struct plan *plan, const struct target *target, struct error *err)
{
    struct error gone;
    auto_close int fd = cgroup_directory_open(plan->hierarchy, target, &gone);
    if (fd >= 0)
        error_set(err, STATUS_UNSUPPORTED,
                  "the kernel has not attached perf_event to this cgroup; enable any controller at the root of the "
                  "hierarchy, as with `echo +pids > cgroup.subtree_control`");
}

static void *set_open(void *source, const struct target *target, struct error *err)
{
    struct perf_run *run = source;
    bool system = target->spec.kind == TARGET_MACHINE;
    void *set = set_start(set_new(run->plan, system, err), system ? NULL : target, err);
    if (system || strcmp(target->spec.path, "/") == 0)
        return set;
    if (set)
        atomic_store_explicit(&run->opened_a_child, true, memory_order_relaxed);
    else if (err->cause == ENOENT && run->plan->hierarchy->version == 2 && !atomic_load(&run->opened_a_child))
        explain_missing_controller(run->plan, target, err);
    return set;
}

/* A CPU that goes offline breaks its groups up. Each member then reads as a group of one, with its last count. */
static bool gather_members(const struct counting *counting, struct perf_group_counts *counts)
{
    for (size_t e = 1; e < counting->group->event_count; e++) {
        struct perf_group_counts member;
        if (kernel_event_read(counting->fds[e], &member, sizeof member) != (ssize_t)perf_group_read_size(1))
            return false;
        counts->values[e] = member.values[0];
    }
    return true;
}

static bool read_failed(const struct counting *counting, int cause, struct error *err)
{
    errno = cause;
    return error_set_errno(err, STATUS_FAILED, "cannot read the group \"%s\" on CPU %u", counting->group->name,
                           counting->place->cpu);
}

/* Some kernels let a cgroup's times step back a little. They catch up, so the total stays true. */
static inline uint64_t advance(uint64_t *previous, uint64_t now)
{
    uint64_t delta = now > *previous ? now - *previous : 0;
    *previous += delta;
    return delta;
}

static inline bool counting_read(struct counting *counting, bool suspended, struct reading *reading, struct error *err)
{
    struct perf_group_counts counts;
    size_t events = counting->columns - COLUMN_FIRST_EVENT;
    ssize_t got = kernel_event_read(counting->leader_fd, &counts, perf_group_read_size(events));
    if (got != (ssize_t)perf_group_read_size(events)) {
        if (got <= 0)
            return read_failed(counting, got < 0 ? errno : ENODATA, err);
        if (got != (ssize_t)perf_group_read_size(1) || !gather_members(counting, &counts))
            return read_failed(counting, EAGAIN, err);
    }
    uint64_t *totals = counting->previous + COLUMN_FIRST_EVENT;
    /* The kernel adds a register's steps with their sign, so a reset shows as a step back, even to below zero. */
    bool was_reset = false;
    for (size_t e = 0; e < events; e++)
        was_reset |= (int64_t)(counts.values[e] - totals[e]) < 0;
    if (was_reset || suspended) {
        memcpy(totals, counts.values, events * sizeof *totals);
        counting->previous[COLUMN_TIME_ENABLED] = counts.time_enabled;
        counting->previous[COLUMN_TIME_RUNNING] = counts.time_running;
        return suspended || error_set(err, STATUS_FAILED,
                                      "a counter of the group \"%s\" on CPU %u was reset, and this entry is left out",
                                      counting->group->name, counting->place->cpu);
    }
    uint64_t *entry = reading->values + counting->offset;
    entry[COLUMN_TIME_ENABLED] += advance(&counting->previous[COLUMN_TIME_ENABLED], counts.time_enabled);
    entry[COLUMN_TIME_RUNNING] += advance(&counting->previous[COLUMN_TIME_RUNNING], counts.time_running);
    for (size_t e = 0; e < events; e++) {
        entry[COLUMN_FIRST_EVENT + e] += counts.values[e] - totals[e];
        totals[e] = counts.values[e];
    }
    reading->present[counting->index] = true;
    return true;
}

static bool set_read(void *context, struct reading *reading, struct error *err)
{
    struct perf_set *set = context;
    unsigned generation = atomic_load_explicit(&set->plan->generation, memory_order_acquire);
    /* The TSC, for one, runs on through a suspend. A cgroup's counters rest with its tasks. */
    bool suspended = !set->cgroup && suspend_watch_look(&set->suspends);
    bool whole = true;
    for (size_t i = 0; i < set->count; i++)
        if (set->countings[i].leader_fd >= 0 && !counting_read(&set->countings[i], suspended, reading, err))
            whole = false;
    if (generation == set->generation && !set->unsettled)
        return whole;

    /* The read above took the last counts of whatever closes now. A cgroup that is gone has nothing more to count. */
    struct error failure;
    set->generation = generation;
    set->unsettled = !follow_stamps(set, &failure) && !(set->cgroup && failure.cause == ENOENT);
    if (set->unsettled)
        *err = failure;
    return whole && !set->unsettled;
}

/* The machine's first cgroup event patches the scheduler, which takes many milliseconds. This one bears that. */
static bool open_keeper(struct perf_run *run, struct error *err)
{
    const struct host *host = run->plan->host;
    const char *base = run->plan->hierarchy->base;
    auto_close int cgroup_fd = open(base, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (cgroup_fd < 0)
        return error_set_errno(err, STATUS_UNSUPPORTED, "cannot open the cgroup %s", base);
    for (size_t i = 0; i < host->cpu_count && run->keeper_fd < 0; i++)
        if (host->cpus[i].online)
            run->keeper_fd = perf_member_open(&perf_dummy, true, host->cpus[i].number, cgroup_fd, -1);
    if (run->keeper_fd >= 0)
        return true;
    error_set_errno(err, STATUS_UNSUPPORTED, "cannot count the cgroup %s", base);
    if (err->cause == ENOENT || err->cause == EBADF || err->cause == EINVAL)
        return error_advise(err, "the kernel needs CONFIG_CGROUP_PERF, and on cgroup v2 some controller enabled in "
                                 "the root's cgroup.subtree_control");
    return perf_advise(err);
}

static void *run_open(const struct plan *plan, struct counter_traits *traits, struct error *err)
{
    auto_free struct perf_run *run = allocate(sizeof *run, err);
    if (!run)
        return NULL;
    run->plan = plan;
    run->keeper_fd = -1;
    struct set_size size = measure(plan, false);
    if (!size.countings)
        return steal(run);
    traits->bytes_per_target = set_bytes(size) + traits->descriptors_per_target * KERNEL_BYTES_PER_EVENT;
    return open_keeper(run, err) ? steal(run) : NULL;
}

static void run_close(void *source)
{
    struct perf_run *run = source;
    cleanup_close(&run->keeper_fd);
    free(run);
}

const struct source_ops perf_source = {
    .name = "perf",
    .open = run_open,
    .close = run_close,
    .set_open = set_open,
    .set_read = set_read,
    .set_close = set_close,
};
