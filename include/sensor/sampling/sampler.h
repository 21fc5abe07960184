/* Reads every target's counters at each tick, on threads of its own. */
#pragma once

#include <sensor/data/health.h>
#include <sensor/data/tick.h>
#include <sensor/sampling/budget.h>
#include <sensor/sources/counters.h>

enum reading_cause {
    READING_BOUNDARY,
    READING_LAST,    /* the sampler stops */
    READING_REQUEST, /* sampler_read() */
};

/* What it points to outlives the sampler. The functions are called from its thread, and must not block. */
struct sampler_setup {
    const struct config *config;
    struct counters *counters;
    const struct budget *budget;
    struct health *health;
    const struct schema *final_schema; /* after the steps, for whose rows each report leaves room */
    size_t cpu_count;
    size_t socket_count;     /* or that of the GPUs, if they are more: the rows that a step may add to a group */
    uint64_t duration_ms;    /* from the first tick boundary; 0 for no end */
    uint64_t earlier_cpu_ns; /* the process's CPU time when the sampler that it follows had ended */
    bool resumes;            /* it follows another sampler: its first tick, and its duration, begin at once */
    bool without_cgroups;    /* its one target is a process */
    bool on_request;         /* it begins with the first sampler_read(), and not at a boundary */
    /*
     * Takes the only reference to a tick of raw readings. False if memory ran out and it was lost. After a reading on
     * request, which may be NULL, the tick at the next boundary has its whole interval but only the counts since.
     */
    bool (*on_tick)(void *context, struct tick *tick, enum reading_cause cause);
    void (*on_record)(void *context, const char *type, int64_t timestamp_ms, json_object *fields); /* frees `fields` */
    /*
     * May be NULL. Called once after each tick, before the thread sleeps, for brief chores that would otherwise need a
     * wake-up of their own. True makes sampler_phase_fd() readable.
     */
    bool (*on_rest)(void *context);
    /* May be NULL. Passes the changes so far to sampler_listen(). It may block, but only until the deadline. */
    void (*ask_for_news)(void *context, int64_t deadline_ns);
    void *context;
};

enum sampler_phase {
    SAMPLER_STARTING, /* before the first tick boundary */
    SAMPLER_SAMPLING,
    SAMPLER_ENDED, /* the duration is over, and the last tick is out */
};

struct sampler;

/* Starts the workers and opens the system groups. NULL, with the error, if it cannot. */
struct sampler *sampler_new(const struct sampler_setup *setup, struct error *err);
/* A discovery_listener, for any thread. It takes its own references, and never waits for a tick. */
void sampler_listen(void *sampler, const struct target_change *changes, size_t count);
/* Opens the targets heard of so far, then starts ticking. False, with the error, if its thread does not start. */
bool sampler_start(struct sampler *sampler, struct error *err);

/* Has every counter read now, and returns once they are. For one thread, and a sampler that begins `on_request`. */
void sampler_read(struct sampler *sampler);

/* Readable when the phase has changed, or `on_rest` has asked for it, since sampler_phase() was last called. */
int sampler_phase_fd(const struct sampler *sampler);
/* For the thread that waits on that descriptor, which stays the sampler's. */
enum sampler_phase sampler_phase(struct sampler *sampler);

/* Sends the last tick and the `stop` record, if it was started and has not yet. Accepts NULL. */
void sampler_finish(struct sampler *sampler);
/* The same, and closes every counter, and frees. */
void sampler_stop(struct sampler *sampler);
