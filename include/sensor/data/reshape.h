/* The step that gives rows the shape that outputs get. */
#pragma once

#include <sensor/data/step.h>

/* The rows of internal groups are dropped under any options. */
struct reshape_options {
    bool scale_multiplexed;
    bool sum_per_socket;
    bool omit_idle_cpus;
};

/* As in struct step_ops. The state is closed by free(). */
bool reshape_open(struct step *step, const struct schema *schema, struct reshape_options options, struct error *err);
struct tick *reshape_apply(const struct step *step, struct tick *tick);
