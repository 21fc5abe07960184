/* Reads every target's counters at each tick, on threads of its own. */
#pragma once

#include <sensor/data/health.h>
#include <sensor/data/tick.h>
#include <sensor/sampling/budget.h>
#include <sensor/sources/counters.h>

/* What it points to outlives the sampler. The two functions are called from its thread, and must not block. */
struct sampler_setup {
    const struct config *config;
    struct counters *counters;
    const struct budget *budget;
    struct health *health;
    size_t cpu_count;
    uint64_t duration_ms; /* from the first tick boundary; 0 for no end */
    bool resumes;         /* it follows another sampler: its first tick, and its duration, begin at once */
    void (*on_tick)(void *context, struct tick *tick);
    void (*on_record)(void *context, const char *type, int64_t timestamp_ms, json_object *fields); /* frees `fields` */
    void *context;
};

enum sampler_phase {
    SAMPLER_STARTING, /* before the first tick boundary */
    SAMPLER_SAMPLING,
    SAMPLER_ENDED, /* the duration is over, and the last tick is out */
};

struct sampler;

/* Completes the schema, which may be shared from then on, and opens the system groups. */
struct sampler *sampler_new(const struct sampler_setup *setup, struct error *err);
/* A discovery_listener, for any thread. */
void sampler_listen(void *sampler, const struct target_change *changes, size_t count);
/* Opens the targets heard of so far, then starts ticking. */
bool sampler_start(struct sampler *sampler, struct error *err);

/* Readable when the phase has changed since sampler_phase() was last called. */
int sampler_phase_fd(const struct sampler *sampler);
enum sampler_phase sampler_phase(struct sampler *sampler);

/* The method of energy attribution, for runs.jsonl; NULL when there is none. The caller owns it. */
json_object *sampler_describe_energy(const struct sampler *sampler);

/* Sends the last tick and the `stop` record if it was started, closes every counter, and frees. Accepts NULL. */
void sampler_stop(struct sampler *sampler);
