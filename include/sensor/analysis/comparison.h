/* The runs of `sensor compare` as plain data, and what is concluded from them. All of it is for one thread. */
#pragma once

#include <sensor/base/error.h>
#include <sensor/config/fields.h>
#include <sensor/data/basis.h>

#include <stdio.h>

#define NO_INDEX SIZE_MAX

enum {
    COMPARISON_FORMAT = 1,
    COMPARISON_MAX_PHASES = 100,
    WHOLE_RUN = 0, /* the part of a run before those of its phases */
};

enum metric_kind {
    METRIC_ELAPSED,
    METRIC_CPU_TIME,
    METRIC_COUNTER,
    METRIC_MICROSECONDS, /* this and the next are of cgroup files */
    METRIC_BYTES,
    METRIC_MEASURED_ENERGY,
    METRIC_ESTIMATED_ENERGY,
};

struct metric {
    char *name;  /* in JSON, in CSV and for a gate */
    char *title; /* in sentences */
    enum metric_kind kind;
    enum domain domain;
};

static inline bool metric_is_event(const struct metric *metric)
{
    return metric->kind >= METRIC_COUNTER && metric->kind <= METRIC_BYTES;
}

struct compared_run {
    size_t order;    /* among the runs of all commands, from 1 */
    int exit_status; /* a run that failed is in no statistic */
    size_t part_count;
    double *values; /* by part and metric; NAN where nothing is known. Part P + 1 is phase P. */
};

struct compared_command {
    char *text;
    char *label;             /* the text, and any parameter that does not show in it */
    json_object *parameters; /* their values by name; or NULL */
    size_t run_count;
    struct compared_run *runs;
    size_t counterpart; /* its index in the baseline */
};

struct comparison_settings {
    uint64_t runs;
    uint64_t warmup;
    uint64_t rest_ms;
    uint64_t seed;
    const char *prepare; /* or NULL */
};

struct gate {
    char metric[128]; /* as it was typed */
    double limit_percent;
};

/* Where the one model or baseline of all runs comes from. */
enum basis_origin {
    ORIGIN_COMPARISON,
    ORIGIN_FILE,
    ORIGIN_BASELINE,
    ORIGIN_CONFIG,
};

/* Starts zeroed. It owns all but the settings' text and the gates. */
struct comparison {
    struct comparison_settings settings;
    size_t metric_count;
    struct metric *metrics; /* all are added before the first run, and the first is the elapsed time */
    size_t command_count;
    struct compared_command *commands;
    struct strings parameters; /* their names */
    struct strings phases;
    size_t run_count;
    bool complete;

    struct comparison *baseline; /* or NULL */
    const struct gate *gates;
    size_t gate_count;

    struct basis basis; /* of the runs that count */
    enum basis_origin origin;
    bool work_is_free;     /* the meter did not follow the load, so the estimates are noise */
    json_object *model;    /* as a model's file has it; or NULL */
    json_object *start;    /* the sensor's record; or NULL */
    double other_cpus;     /* how many CPUs other processes kept busy, on average */
    json_object *warnings; /* a list, or NULL */
};

/* Frees what it owns, and zeroes it. */
void comparison_clear(struct comparison *comparison);

/* These copy their text, and return false or NULL when memory ran out. */
bool comparison_add_metric(struct comparison *comparison, const char *name, const char *title, enum metric_kind kind,
                           enum domain domain);
/* Takes over `parameters`. */
bool comparison_add_command(struct comparison *comparison, const char *text, const char *label,
                            json_object *parameters);
/* The result lives until the command's next run is added. */
struct compared_run *comparison_add_run(struct comparison *comparison, size_t command, int exit_status);
/* The run's values of a part, for the caller to fill. They start as NAN, and live until another part's are asked for.
 */
double *comparison_values(const struct comparison *comparison, struct compared_run *run, size_t part);
/* The part that holds a phase, which is added if it is new. NO_INDEX past the limit, and when memory ran out. */
size_t comparison_add_phase(struct comparison *comparison, const char *name);
/* Adds a whole sentence to the warnings. */
void comparison_warn(struct comparison *comparison, const char *kind, const char *format, ...) PRINTF_LIKE(3);
/* Adds the warnings that the runs call for. Call it once, after the last run. */
void comparison_review(struct comparison *comparison);

/* Loads an earlier comparison's JSON as the baseline, and finds each command's counterpart in it. */
bool comparison_load_baseline(struct comparison *comparison, const char *path, struct error *err);
/* Whether each gate names a metric that is measured, and that the baseline has enough runs of. */
bool comparison_check_gates(const struct comparison *comparison, struct error *err);
/* STATUS_OK; STATUS_ABOVE_LIMIT; or STATUS_FAILED if a gate has too few values to judge. */
enum status comparison_gate_status(const struct comparison *comparison);

/* The results, as docs/comparing.md describes them. The caller owns them; NULL when memory ran out. */
json_object *comparison_describe(const struct comparison *comparison);
/* These two return false when memory ran out. The caller checks the stream. */
bool comparison_print(const struct comparison *comparison, FILE *out);
bool comparison_write_csv(const struct comparison *comparison, FILE *out);
