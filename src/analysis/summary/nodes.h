/* A summary's window, what each node lacks of it, and what the node's run records say of its attribution. */
#pragma once

#include "runs.h"

#include <sensor/analysis/summary.h>

#include <czmq.h>

/* Of one domain, in the node's present run. */
struct recorded_basis {
    unsigned activity; /* one bit, for what the proportional method divides by; 0 if unknown */
    uint64_t idle_uw;
    double error_percent; /* of the latest model; or NAN */
};

struct summary_node {
    struct summary_node *next;
    struct recorded_basis recorded[DOMAIN_COUNT];
    bool fitted; /* the model of its present run was fitted to these very ticks */
    int64_t period_ms;
    int64_t gap_start_ms; /* before its latest tick */
    int64_t gap_end_ms;
    int64_t until_ms; /* its latest tick in the window; 0 before the first */
    int64_t stopped_ms;

    /* Of the present step. */
    int64_t lacking_ms;
    int64_t frozen_ms[DOMAIN_COUNT]; /* in which a meter stood still, as is found only after the step */
    uint64_t bare_ns[SCOPE_COUNT];   /* the time of its ticks that had nothing for a scope */
    const struct node_sum *member;   /* its part of the row that is being closed; or NULL */
    bool excluded;                   /* by --where */

    /* What outlasts a playback. */
    struct node_runs runs;
    char sensor[];
};

/* Starts zeroed but for the first two. */
struct summary_nodes {
    int64_t every_ms;
    bool every_tick;
    bool rewound;    /* so the runs are known */
    int64_t tick_ms; /* the length of the longest tick in the present step */
    zhashx_t *by_sensor;
    struct summary_node *first; /* in the order of their names */
    struct buffer freezes;
    bool any_fitted;
    int64_t from_ms; /* as in struct recording_place */
    int64_t to_ms;
    int64_t began_ms; /* what the recording spans, with ticks that only its run records tell of; 0 before the first */
    int64_t ended_ms;
    int64_t first_read_ms; /* what its ticks in the window span */
    int64_t last_read_ms;
    int64_t window_ms; /* of the step that was last closed */
};

void nodes_clear(struct summary_nodes *nodes);
/* Adds it if it is new. NULL when memory ran out. */
struct summary_node *nodes_find(struct summary_nodes *nodes, const char *sensor);
/* These two follow a playback, and return false when memory ran out. */
bool nodes_note_record(struct summary_nodes *nodes, json_object *record);
bool nodes_note_place(struct summary_nodes *nodes, const struct recording_place *place);
/* Before another playback: keeps only which nodes there are, their runs, and when their meters stood still. */
void nodes_rewind(struct summary_nodes *nodes);
/* Whether the command of any run failed. */
bool nodes_any_failed(const struct summary_nodes *nodes);

/* Notes a tick of the node in the step that ends at `end_ms`. */
void nodes_note_tick(struct summary_nodes *nodes, struct summary_node *node, const struct tick *tick, int64_t end_ms);
/* Settles `window_ms`, and what each node lacks of it. */
void nodes_close_step(struct summary_nodes *nodes, int64_t end_ms);
void nodes_begin_step(struct summary_nodes *nodes);
/* Warns of time and of nodes that may have no row to say so. */
void nodes_warn(const struct summary_nodes *nodes);
