/* Which cgroup a process of this machine is in. */
#pragma once

#include <sensor/host/hierarchy.h>

#include <stdint.h>

/* How to read the paths in /proc/PID/cgroup, which start from the reader's own cgroup namespace. Any thread may use it.
 */
struct process_view {
    struct hierarchy hierarchy;
    char namespace_root[PATH_MAX]; /* the path of that namespace's root, from `hierarchy.levels_up` above it; or "" */
};

struct process {
    int64_t started_ns; /* by the boot clock; with the PID, it names one process */
    char *cgroup;       /* as a target's path; NULL outside the base path */
};

/* Whether PIDs here are the machine's, as drivers report them. The error has the remedy. */
bool process_pids_are_hosts(struct error *err);
/* Fails, with the remedy, if other users' processes are hidden, or their cgroups cannot be found in the hierarchy. */
bool process_view_open(struct process_view *view, const struct hierarchy *hierarchy, struct error *err);
/* From the text of /proc/PID/cgroup, the cgroup below the base path, for the caller to free. NULL if it is outside. */
char *process_view_cgroup(const struct process_view *view, const char *membership);

/* A descriptor of /proc/PID, which never leads to a later process with that PID; or -1. */
int process_open(uint32_t pid);
/* False if it has ended or is ending. Otherwise the caller frees `cgroup`. */
bool process_read(const struct process_view *view, int directory, struct process *process);
