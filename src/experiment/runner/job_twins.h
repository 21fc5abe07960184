/* On a host with cgroup v1, a command's cgroups in the other hierarchies whose files the config names. */
#pragma once

#include "job.h"

#include <sensor/config/config.h>

/* Starts zeroed. Each lies below the sensor's own cgroup, so that the command stays under its caller's limits. */
struct job_twins {
    size_t count;
    struct job *each;
};

/* `path` is that of the command's cgroup. One that cannot be made is logged, and its groups are then left out. */
void job_twins_make(struct job_twins *twins, const struct config *config, const struct hierarchy *hierarchy,
                    const char *path);
/* These do for each what their namesakes do for a job. */
bool job_twins_admit(const struct job_twins *twins, pid_t pid);
void job_twins_empty(struct job_twins *twins);
void job_twins_remove(struct job_twins *twins);
