/* The `start` record: what a reader needs to reproduce a run and to trust it. */
#pragma once

#include <sensor/sampling/sampler.h>

struct run_facts {
    const struct config *config;
    const struct host *host;
    const struct hierarchy *hierarchy; /* or NULL */
    const struct counters *counters;
    const struct sampler *sampler;
    char **command; /* or NULL */
};

/* Its fields, which the caller owns. */
json_object *run_record_new(const struct run_facts *facts);
