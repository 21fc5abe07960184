/* The totals of `sensor -- COMMAND`: of the command, of what started meanwhile, and of the machine. */
#pragma once

#include <sensor/analysis/usage.h>

#include <czmq.h>

struct total {
    struct target *target;
    struct sum sum;
};

/* For one thread at a time. */
struct totals {
    const char *job_path;
    uint64_t last_initial_id; /* targets after it started meanwhile */

    struct schema *schema;
    struct usage_columns columns;
    struct total *job;
    struct total *machine;
    zhashx_t *others;    /* of struct total, by path */
    bool incomplete;     /* there were too many others, or too little memory */
    uint64_t sampled_ns; /* what the ticks cover: a little more than the command's own time */
    struct basis basis;
    unsigned faulty_domains;
    uint64_t unmeasured_ns[DOMAIN_COUNT]; /* in which a meter, on one socket or another, gave no reading */
};

/* It takes a reference to the schema. `job_path` outlives it. Nothing counts as started meanwhile until that id is set.
 */
void totals_open(struct totals *totals, struct schema *schema, const char *job_path);
/* Takes ticks of that schema, in the order of time. */
void totals_add(struct totals *totals, const struct tick *tick);
/* Accepts a zeroed one. */
void totals_clear(struct totals *totals);

/* A part of a command's run, which may have been entered several times. */
struct phase {
    const char *name;
    uint64_t count;
    int64_t elapsed_ns;
    struct totals totals;
};

struct job_result {
    char **command;
    int status;
    int64_t elapsed_ns;
    json_object *counters; /* as the `start` record describes them */
    /* With the last two, they add up to the whole. */
    struct phase *phases;
    size_t phase_count;
    struct phase before_phases;
    struct phase marks;
};

void totals_print(const struct totals *totals, const struct job_result *result, FILE *out);
/* The caller owns it. */
json_object *totals_describe(const struct totals *totals, const struct job_result *result);
/* One item of its `phases`, likewise. */
json_object *totals_describe_phase(const struct phase *phase);
