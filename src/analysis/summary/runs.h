/* The runs of a node, and how their commands ended. A playback tells that only after a run's ticks. */
#pragma once

#include <sensor/base/buffer.h>
#include <sensor/base/json.h>

enum {
    NO_EXIT_STATUS = -1 /* the run had no command, or its end was not recorded */
};

/* Starts zeroed. The owner frees `spans`. */
struct node_runs {
    struct buffer spans;
    size_t present; /* the run of the last tick that was asked about */
    bool any_failed;
};

/* Takes the node's records in the order of time, in one playback. False when memory ran out. */
bool node_runs_note_record(struct node_runs *runs, json_object *record, int64_t timestamp_ms);
/* Of the run that a tick is in. Ticks are asked about in the order of time, after all records were noted. */
int node_runs_exit_status(struct node_runs *runs, int64_t tick_ms);
