/* The step that splits each socket's measured energy into a baseline, the targets' shares and the rest. */
#pragma once

#include <sensor/data/step.h>
#include <sensor/power/model.h>

/*
 * Adds the energy groups, by the config's method: with a model from a file, with one that it learns, or in proportion.
 * It does not open if the model lacks an input, or if idle_watts lists another number of sockets than there are.
 */
extern const struct step_ops attribution_step;

/* For ticks that are not live. What it points to outlives the step. */
struct attribution_options {
    const struct power_model *model; /* NULL to divide in proportion */
    struct power_model *learn_into;  /* or NULL; each good tick is added at once to its meter's learner there */
};

/*
 * Opens attribution_step with no thread and no records. Energy groups that the schema already has become internal. It
 * leaves the step's schema NULL if there is no meter.
 */
bool attribution_open(struct step *step, const struct step_setup *setup, const struct attribution_options *options,
                      struct error *err);

/* What a model calls a machine, from the `host` of a start record; "" for NULL. */
void power_model_name_machine(char machine[256], json_object *host);
/* As power_model_load(), and warns if the model is of another machine, where both are known. */
bool attribution_load_model(struct power_model *model, const char *path, const char *machine, struct error *err);
