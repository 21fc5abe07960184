/* Totals of a recording, whole or in steps of time. */
#pragma once

#include <sensor/base/error.h>
#include <sensor/data/schema.h>

#include <stdint.h>

struct summary_moment {
    enum {
        MOMENT_UNSET,
        MOMENT_ABSOLUTE,    /* since 1970 */
        MOMENT_AFTER_START, /* since the start of the first tick */
    } kind;
    int64_t ms;
};

struct summary_request {
    char *const *paths; /* files and directories */
    size_t path_count;
    const char *by; /* comma-separated: target, pod, namespace, node, label:KEY or a key of the metadata */
    /* A tick counts if it ends after `from` and no later than `to`. */
    struct summary_moment from;
    struct summary_moment to;
    uint64_t every_ms; /* 0 for one step */
};

/* Rows of different scopes are never added together: the first three sum to the last, where energy is attributed. */
enum summary_scope {
    SCOPE_WORKLOAD,
    SCOPE_UNATTRIBUTED,
    SCOPE_IDLE,
    SCOPE_MACHINE,
    SCOPE_COUNT,
};

enum {
    SUMMARY_MAX_KEYS = 16
};

struct summary_measure {
    const char *title; /* an energy domain, an event, or GROUP/EVENT where two groups count the event */
    enum role role;    /* ROLE_ENERGY for a domain */
};

struct summary_value {
    bool present;
    double scale; /* of energy: mean power is the sum times this over the row's time, which its meters may not cover */
    unsigned __int128 sum; /* a count, or microjoules */
};

struct summary_row {
    enum summary_scope scope;
    char *keys[SUMMARY_MAX_KEYS]; /* printable text; "" where unknown */
    uint64_t covered_ns;          /* the time in which it was reported; 0 if the recording does not tell */
    struct summary_value *values; /* by measure */
};

/* The same keys and measures in every step. It lives until the visitor returns. */
struct summary_step {
    int64_t end_ms;
    size_t key_count;
    const char *key_titles[SUMMARY_MAX_KEYS];
    size_t measure_count;
    const struct summary_measure *measures; /* energy first */
    size_t row_count;
    struct summary_row **rows; /* by scope, then the largest consumer first */
};

typedef bool summary_visitor(void *context, const struct summary_step *step, struct error *err);

/* Hands on each step that has rows, and logs warnings about gaps. Fails if no reading lies in the window. */
bool summary_run(const struct summary_request *request, summary_visitor *visit, void *context, struct error *err);
const char *summary_scope_name(enum summary_scope scope);
