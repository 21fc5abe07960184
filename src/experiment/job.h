/* A command in a cgroup of its own, held back until its counters are running. */
#pragma once

#include <sensor/host/hierarchy.h>

#include <signal.h>
#include <sys/types.h>

struct job {
    char directory[PATH_MAX]; /* empty until it is made */
    const char *path;         /* the end of `directory`: its place below the base path */
    pid_t pid;                /* 0 once it has been waited for */
    int gate_fd;
    bool released;
    bool signalled;   /* it was passed a signal */
    bool interrupted; /* SIGINT ended it */
};

/*
 * Call it before any thread starts and any limit or capability changes: the command gets the process as it is now,
 * with `mask` as its blocked signals. Cleared by the caller, also after a failure.
 */
bool job_prepare(struct job *job, char **command, const struct hierarchy *hierarchy, const sigset_t *mask,
                 struct error *err);
void job_release(struct job *job);
/* Sends it a signal that this process got, unless it got it too. */
void job_pass_signal(struct job *job, int number, bool from_terminal);
/* Whether it has ended; `status` is then what a shell would give. */
bool job_reap(struct job *job, int *status);
/* Ends a command that was never released, and removes the cgroup. Processes left in it move out, and go on. */
void job_clear(struct job *job);
