/* The use of GPUs by target, which threads read and a step puts into the ticks. */
#pragma once

#include <sensor/config/config.h>
#include <sensor/data/step.h>
#include <sensor/host/host.h>

/*
 * Adds the groups of use from the setup's `gpu_uses`: on each target the time for which its processes kept a device
 * busy, and on `all` that of all processes. A device whose use is not known has no entry, and a `gpu_use` record says
 * why.
 */
extern const struct step_ops gpu_use_step;

/* Whether a run would look into the descriptors of other users' processes, which takes CAP_SYS_PTRACE. */
bool gpu_use_needs_ptrace(const struct config *config, const struct host *host);
