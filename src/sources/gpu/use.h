/* For how long processes kept one GPU busy, by cgroup, and what reads that. */
#pragma once

#include <sensor/base/buffer.h>
#include <sensor/host/process.h>

/* Why the use of a GPU is not known. */
#define USE_MIG "mig"
#define USE_HIDDEN "processes_hidden"
#define USE_DENIED "permission"
#define USE_UNSUPPORTED "unsupported"
#define USE_UNREADABLE "unreadable"

struct use_share {
    char *cgroup; /* as a target's path */
    uint64_t busy_ns;
};

/* Starts zeroed. */
struct gpu_use {
    uint64_t elapsed_ns;
    uint64_t known_ns; /* the part of that time for which the use is known */
    uint64_t busy_ns;  /* of all processes, also of those that have no share */
    size_t share_count;
    struct use_share *shares;
    const char *cause;    /* why the latest look did not tell the use; or NULL */
    struct error problem; /* with no cause, a doubt about that look, if it has a status */
};

/* Frees what it holds, and zeroes it. */
void gpu_use_clear(struct gpu_use *use);
/* With a NULL cgroup, or with no room for one more, the time counts for no target. */
void gpu_use_add(struct gpu_use *use, const char *cgroup, uint64_t busy_ns);
/* Adds a later use, and takes its cause. */
void gpu_use_append(struct gpu_use *use, const struct gpu_use *later);

struct use_reader {
    /*
     * Has a thread of its own, and may take any time. There is an empty use for each of its devices, with the time
     * since the last look. It adds the busy time, or sets the cause and the problem.
     */
    void (*look)(void *state, const struct process_view *view, struct gpu_use *uses);
    void (*close)(void *state);
};
