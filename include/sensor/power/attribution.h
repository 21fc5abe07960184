/* The step that splits each socket's measured energy into idle, the targets' shares and the rest. */
#pragma once

#include <sensor/data/step.h>

/* Adds the two energy groups. It does not open if idle_watts lists another number of sockets than there are. */
extern const struct step_ops attribution_step;
