/* Totals of a recording, whole or in steps of time. */
#pragma once

#include <sensor/data/sum.h>
#include <sensor/formats/intensity.h>
#include <sensor/recording/recording.h>

struct summary_request {
    struct recording_request recording;
    const char *by;    /* comma-separated: target, pod, namespace, node, label:KEY or a key of the metadata */
    uint64_t every_ms; /* 0 for one step */
    bool share_idle;
    double pue;                     /* 0 if none is given */
    const struct intensity *carbon; /* or NULL */
    bool every_tick;                /* a step for each timestamp, in place of `every_ms` */
    unsigned scopes;                /* a bit for each enum summary_scope whose rows are wanted; 0 for all */
    char *const *where; /* each KEY=VALUE or KEY!=VALUE, with a key as in `by` and a value that may be a glob */
    size_t where_count;
    bool pools_failed_runs; /* for a caller that tells of them itself */
};

static inline bool summary_is_series(const struct summary_request *request)
{
    return request->every_ms || request->every_tick;
}

/* Rows of different scopes are never added together: the first three sum to the machine's, where energy is attributed.
 */
enum summary_scope {
    SCOPE_WORKLOAD,
    SCOPE_UNATTRIBUTED,
    SCOPE_IDLE,
    SCOPE_MACHINE,
    SCOPE_OTHER, /* what the node's meter has beyond the domains that add up to a workload's energy */
    SCOPE_COUNT,
};

extern const struct summary_scope_info {
    const char *name;
    enum role part; /* of the energy */
} summary_scopes[SCOPE_COUNT];

enum {
    SUMMARY_MAX_KEYS = 16
};

struct summary_measure {
    const char *title; /* an energy domain, an event, or GROUP/EVENT where two groups count the event */
    enum role role;    /* ROLE_ENERGY for a domain */
    enum domain domain;
    unsigned excluded_modes;
    bool attributed;           /* a domain that is divided among targets */
    const struct column *file; /* of a cgroup file, else NULL; a level has two measures, its mean and its peak */
};

struct summary_value {
    bool present;
    double scale; /* of energy: mean power is the sum times this over the row's time, which its meters may not cover */
    wide_sum sum; /* a count, or microjoules */
};

/* What a row's energy of one domain rests on. NAN stands for a figure that is not known or does not apply. */
struct summary_domain {
    const char *attribution; /* a method's name or "mixed"; NULL for a measurement, or if the recording does not tell */
    double baseline_watts;
    double error_percent;
    double fit_error_percent; /* as the record has it, of a model that was fitted to these very ticks */
    double coverage_percent;  /* like the row's, less the time in which the domain was not measured */
};

struct summary_row {
    enum summary_scope scope;
    char *keys[SUMMARY_MAX_KEYS]; /* printable text; "" where unknown */
    uint64_t covered_ns;          /* the time in which it was reported; 0 if the recording does not tell */
    struct summary_value *values; /* by measure */
    struct summary_domain domains[DOMAIN_COUNT];
    double coverage_percent; /* the part of the window that was recorded, on the nodes that could have added to it */
    bool complete;           /* it lacks no time, no node's energy and no carbon intensity */
    char *notes;             /* what it lacks or mixes, in printable words; may be empty */
    double kwh;              /* or NAN, as is the next */
    double co2e_grams;
};

/* The mean power of a measure of energy, in a row that has its time. */
double summary_watts(const struct summary_row *row, size_t measure);

/* The same keys and measures in every step. It lives until the visitor returns. */
struct summary_step {
    const struct summary_request *request;
    int64_t end_ms;
    int64_t window_ms; /* 0 if the recording does not tell */
    bool explained;    /* the rows' basis and coverage are worth their columns */
    bool fitted;       /* some model was fitted to the recording */
    size_t key_count;
    const char *key_titles[SUMMARY_MAX_KEYS];
    unsigned numeric_keys; /* a bit for each whose cells are whole numbers */
    size_t measure_count;
    const struct summary_measure *measures; /* energy first */
    size_t row_count;
    struct summary_row **rows; /* by scope, then the largest consumer first */
};

typedef bool summary_visitor(void *context, const struct summary_step *step, struct error *err);

/*
 * Hands on each step that has rows, and logs warnings about gaps. If a run's command failed, rows gain the key
 * exit_status. Fails before the first step if a key is unknown, and also if no reading is left to count.
 */
bool summary_run(const struct summary_request *request, summary_visitor *visit, void *context, struct error *err);
/* The same for a recording that is open already, or NULL. The visitor of a single step may play it again. */
bool summary_play(const struct summary_request *request, struct recording *recording, summary_visitor *visit,
                  void *context, struct error *err);
