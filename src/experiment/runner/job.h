/* The cgroup in which commands are measured. */
#pragma once

#include <sensor/host/hierarchy.h>

#include <sys/types.h>

/* Starts zeroed. */
struct job {
    char directory[PATH_MAX];
    const char *path; /* the end of `directory`: its place below the base path; NULL while there is no cgroup */
};

bool job_make(struct job *job, const struct hierarchy *hierarchy, struct error *err);
/* Moves a process in, which waits some milliseconds for the kernel. False with errno set. */
bool job_admit(const struct job *job, pid_t pid);
/* Moves out the processes that are left, which go on, and removes the cgroups inside it. Returns how many there were.
 */
size_t job_empty(struct job *job);
/* The same, and removes the cgroup if there is one. */
size_t job_remove(struct job *job);
