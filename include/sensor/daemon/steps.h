/* The steps that a tick takes from the sampler to the outputs. They are used by one thread at a time. */
#pragma once

#include <sensor/config/config.h>
#include <sensor/data/step.h>
#include <sensor/sampling/sampler.h>

/* Starts zeroed, but for the schema of the ticks that come in, which outlives it. */
struct steps {
    struct schema *schema; /* borrowed: once they are open, of the ticks that leave the last step */
    struct step each[8];
};

/* They share the config and `on_record` of the sampling. False, with the error, if one does not open; the caller closes
 * them either way. */
bool steps_open(struct steps *steps, const struct sampler_setup *sampling, const struct host *host, struct error *err);
void steps_close(struct steps *steps);
/* Takes the only reference to a tick, and returns one; or NULL when memory ran out and the tick is lost. */
struct tick *steps_apply(const struct steps *steps, struct tick *tick);
/* Adds the columns, and each step's description, to the fields of a `start` record. */
void steps_describe(const struct steps *steps, json_object *record);
