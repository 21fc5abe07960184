/* The step that splits each GPU's measured energy into idle energy, the targets' shares and the rest. */
#pragma once

#include <sensor/data/step.h>

/*
 * Adds energy_accel and energy_accel_total, by the use that the ticks hold. Such groups that the schema already has
 * become internal. It does not open if idle_watts.accel lists another number of devices than there are.
 */
extern const struct step_ops accel_step;
