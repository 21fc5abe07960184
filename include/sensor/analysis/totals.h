/* The totals of `sensor -- COMMAND`: of the command, of what started meanwhile, and of the machine. */
#pragma once

#include <sensor/analysis/usage.h>
#include <sensor/output/sink.h>

#include <czmq.h>

struct total {
    struct target *target;
    struct sum sum;
};

/* Starts zeroed but for `job_path`. */
struct totals {
    const char *job_path;
    atomic_uint_fast64_t last_initial_id; /* targets after it started meanwhile */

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

/* Its context is the totals, which may be read once the outputs have stopped. */
extern const struct sink_ops totals_sink;

void totals_clear(struct totals *totals);

struct job_result {
    char **command;
    int status;
    int64_t elapsed_ns;
};

void totals_print(const struct totals *totals, const struct job_result *result, FILE *out);
/* The caller owns it. */
json_object *totals_describe(const struct totals *totals, const struct job_result *result);
