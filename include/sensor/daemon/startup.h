/* The one start-up of counting, which a run goes on from and `sensor check` takes apart again. For one thread. */
#pragma once

#include <sensor/daemon/steps.h>
#include <sensor/sampling/sampler.h>

/* What is being opened, in order. */
enum startup_stage {
    STARTUP_HIERARCHY,
    STARTUP_HOST,
    STARTUP_PRIVILEGES,
    STARTUP_COUNTERS,
    STARTUP_BUDGET,
    STARTUP_SAMPLER,
};

struct startup {
    enum startup_stage stage; /* the last that was begun */
    struct hierarchy found;
    const struct hierarchy *hierarchy; /* NULL if the config counts no cgroups */
    struct host *host;
    struct counters *counters;
    struct budget budget;
    struct steps steps;
    struct sampler *sampler; /* not yet started */
};

struct startup_options {
    bool runs_command;
    bool machine_only;     /* it counts no cgroup */
    pid_t counted_process; /* or 0; it counts that, with all that it starts, in place of cgroups */
};

/*
 * Drops privileges, opens the counters and the steps, and makes a sampler of `setup`, in which it fills in what it
 * opened. `startup` must not move. It is closed by the caller, also after a
 * failure.
 */
bool startup_open(struct startup *startup, struct sampler_setup setup, struct startup_options options,
                  struct error *err);
/* {"version", "base"}, for the caller to own; NULL without a hierarchy. */
json_object *startup_describe_cgroups(const struct startup *startup);
/* Stops the sampler, closes the rest, and leaves it zeroed. Accepts a zeroed one. */
void startup_close(struct startup *startup);
