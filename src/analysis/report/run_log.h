/* What a recording's run records tell: its runs, how they were made, their phases, and what went wrong. */
#pragma once

#include "markup.h"

#include <sensor/recording/recording.h>

#include <czmq.h>

/* Past each of these, the rest is only counted. */
enum {
    MAX_RUNS = 50,
    MAX_SETUPS = 8,
    MAX_PHASES = 50,
    MAX_INCIDENTS = 50,
};

struct logged_node {
    struct logged_node *next;
    int64_t until_ms; /* its latest tick; 0 before the first */
    int64_t period_ms;
    int64_t started_ms;
    int64_t failed_ms;          /* when its command failed, until its next tick */
    struct logged_run *run;     /* the present one, if it is listed */
    struct logged_phase *phase; /* at `until_ms` */
    struct buffer changes;      /* of the phase, since then */
    char sensor[];
};

struct logged_run {
    const struct logged_node *node;
    struct short_text program;
    int64_t start_ms;
    int64_t end_ms;
    bool stopped;
    bool exited;
    int exit_status;
    double elapsed_ns;
};

/* Runs that the methods paragraph describes in the same words. */
struct logged_setup {
    char *text;
    const struct logged_node *node; /* of the first */
    int64_t start_ms;
    size_t run_count;
};

/* The sum of a phase's `phase` records. A figure that one of them lacks is NAN. */
struct exact_phase {
    size_t count; /* of the marks that they cover */
    double seconds;
    double cpu_seconds;
    double joules[DOMAIN_COUNT];
    double machine_joules[DOMAIN_COUNT];
    const struct logged_node *last_node; /* of the latest record */
    int64_t last_ms;
};

struct logged_phase {
    char *name;
    size_t count;
    double ms;
    double amount; /* of what run_log_charge() is given */
    double period_ms;
    struct exact_phase exact;
};

struct incident {
    const struct logged_node *node;
    int64_t start_ms;
    int64_t end_ms; /* 0 for one that has no length */
    char *text;
};

/* Starts zeroed. */
struct run_log {
    zhashx_t *by_sensor;
    struct logged_node *nodes;
    size_t node_count;
    size_t run_count;
    size_t failed_count;
    size_t turn_count; /* the commands that `sensor compare` ran */
    size_t failed_turn_count;
    size_t overrun_count;
    /* The sensor's own cost, over the runs whose `stop` record gives it. */
    size_t costed_count;
    double costed_ns;
    double own_cpu_ns;
    double own_wakeups;
    struct logged_run runs[MAX_RUNS];
    size_t setup_count;
    size_t undescribed_count;
    struct logged_setup setups[MAX_SETUPS];
    size_t phase_count;
    size_t unlisted_mark_count;
    struct logged_phase phases[MAX_PHASES];
    size_t incident_count;
    struct incident incidents[MAX_INCIDENTS];
};

void run_log_clear(struct run_log *log);
/* Adds it if it is new. NULL when memory ran out. */
struct logged_node *run_log_node(struct run_log *log, const char *sensor);
/* These two return false when memory ran out. */
bool run_log_note_record(struct run_log *log, json_object *record);
bool run_log_note_gap(struct run_log *log, const struct logged_node *node, int64_t start_ms, int64_t end_ms);

typedef void phase_visitor(void *context, size_t phase, int64_t start_ms, int64_t end_ms);
/* Divides a node's tick among its phases by time, at `rate` for each second, and hands on each part. */
void run_log_charge(struct run_log *log, struct logged_node *node, int64_t start_ms, int64_t end_ms, double rate,
                    phase_visitor *visit, void *context);
