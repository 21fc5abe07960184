/* On a host with cgroup v1, a command's cgroups in the other hierarchies whose files the config names. */
#pragma once

#include <sensor/base/buffer.h>
#include <sensor/config/config.h>
#include <sensor/host/hierarchy.h>

#include <sys/types.h>

/* Starts zeroed. Each lies below the sensor's own cgroup, so that the command stays under its caller's limits. */
struct job_twins {
    struct buffer directories; /* each with its NUL */
};

/* `path` is that of the command's cgroup. One that cannot be made is logged, and its groups are then left out. */
void job_twins_make(struct job_twins *twins, const struct config *config, const struct hierarchy *hierarchy,
                    const char *path);
/* Moves a process into each. False with errno set. */
bool job_twins_admit(const struct job_twins *twins, pid_t pid);
/* Processes that are left move out, and go on. */
void job_twins_remove(struct job_twins *twins);
