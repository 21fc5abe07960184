/* Opens one planned group on one CPU as a perf group. */
#pragma once

#include "sources/plan.h"

#include <errno.h>

/* What a read of the leader gives. The part from `time_enabled` on has the shape of a reading's entry. */
struct perf_group_counts {
    uint64_t count;
    uint64_t time_enabled;
    uint64_t time_running;
    uint64_t values[MAX_GROUP_EVENTS];
};

/*
 * Fills `fds`, one for each event with the leader first, and starts them together. `cgroup_fd` is -1 for the whole CPU.
 * A pinned group is never multiplexed: its reads fail while it finds no room.
 * After a failure nothing is open and every descriptor is -1; the cause ENODEV means that the CPU is offline.
 */
bool perf_group_open(const struct group *group, unsigned cpu, unsigned core_type, int cgroup_fd, bool pinned, int *fds,
                     struct error *err);
/* Closes those that are open and sets them to -1. */
void perf_group_close(int *fds, size_t count);

/* The target's directory, for the caller to close, or -1. The cause is ENOENT when that very cgroup is gone. */
int cgroup_directory_open(const struct hierarchy *hierarchy, const struct target *target, struct error *err);

/* The bytes that a read of a group of `count` events gives. */
static inline size_t perf_group_read_size(size_t count)
{
    return offsetof(struct perf_group_counts, values) + count * sizeof(uint64_t);
}

/* Opens one event so that it reads as a perf_group_counts. As kernel_event_open() otherwise. */
int perf_member_open(const struct perf_event_attr *what, bool disabled, unsigned cpu, int cgroup_fd, int leader_fd);
/* The same on the host's counted process and all that it starts from now on. `cpu` is -1 for any. */
int perf_inherited_open(const struct host *host, const struct perf_event_attr *what, bool disabled, int cpu,
                        int leader_fd);
/* The same to see whether it opens: on the CPU or, where that is beyond the host's reach, on the calling thread. */
int perf_trial_open(const struct host *host, const struct perf_event_attr *what, bool disabled, unsigned cpu,
                    int leader_fd);
/* An event that counts nothing. */
extern const struct perf_event_attr perf_dummy;
/* Adds the remedy for the cause of a failed perf_event_open(), where there is one. Returns false. */
bool perf_advise(struct error *err);

static inline bool perf_denied(const struct error *err)
{
    return err->cause == EACCES || err->cause == EPERM || err->cause == ENOSYS;
}
