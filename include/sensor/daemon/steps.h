/* The steps that a tick takes from the sampler to the outputs. They are used by one thread at a time. */
#pragma once

#include <sensor/config/config.h>
#include <sensor/data/step.h>
#include <sensor/host/host.h>

struct steps;

/* For ticks of `schema`, which outlives the steps, as the config does. NULL, with the error, if one does not open. */
struct steps *steps_open(const struct config *config, const struct host *host, struct schema *schema,
                         struct error *err);
/* Accepts NULL. */
void steps_close(struct steps *steps);

/* Of the ticks that leave the last step; borrowed. */
struct schema *steps_schema(const struct steps *steps);
/* Takes the only reference to a tick, and returns one; or NULL when memory ran out and the tick is lost. */
struct tick *steps_apply(const struct steps *steps, struct tick *tick);
/* Adds the columns, and each step's description, to the fields of a `start` record. */
void steps_describe(const struct steps *steps, json_object *record);
