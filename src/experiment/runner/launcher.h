/* A copy of the sensor as it was started, which starts commands as the sensor's own children. */
#pragma once

#include "job.h"

#include <sensor/experiment/runner.h>

#include <signal.h>

struct launcher {
    pid_t pid; /* 0 without one */
    int request_fd;
    int gate_fd;
    uint64_t launched;
};

struct launcher_setup {
    const struct runner_command *commands;
    const struct job *job;
    const sigset_t *mask;     /* the signals that commands have blocked */
    const char *control_path; /* or NULL */
};

/* Before any thread starts and any limit or capability changes. Stopped by the caller, also after a failure. */
bool launcher_start(struct launcher *launcher, const struct launcher_setup *setup, struct error *err);
/* Makes the command's process, in the job's cgroup if there is one, and holds it back. Returns its id, or 0. */
pid_t launcher_prepare(struct launcher *launcher, size_t command, struct error *err);
/* Lets it run. */
void launcher_release(const struct launcher *launcher);
/* Lets the launcher end, and does not wait for that. */
void launcher_dismiss(struct launcher *launcher);
/* Accepts a zeroed one. */
void launcher_stop(struct launcher *launcher);
