/*
 * One node's runs: the spans in which it counted the same groups. A recording's schema has the groups of every node and
 * run, among which attribution would choose inputs that a tick does not have.
 */
#pragma once

#include <sensor/formats/stored_file.h>

struct run {
    struct run *next;
    int64_t first_ms;                        /* its first tick */
    uint64_t first_interval_ns;              /* what that covers */
    int64_t start_ms;                        /* its start record; -1 if it has none */
    char machine[256];                       /* as a model names it; "" if unknown */
    uint8_t sockets[MAX_STORED_SOCKETS / 8]; /* a bit for each id */
    size_t device_count;
    struct buffer groups;  /* of uint16_t, for each group of the recording: its index here plus one, or 0 */
    struct schema *source; /* the recording's, as of its last tick */
    struct schema *schema; /* of its own groups; set by runs_finish() */
};

/* Starts zeroed. */
struct runs {
    struct run *first;
    struct run *last;
    json_object *start; /* a record that no tick has followed yet */
};

/* A first pass gives these every record and tick of the node. */
void runs_note_record(struct runs *runs, json_object *record);
bool runs_note_tick(struct runs *runs, const struct tick *tick, struct error *err);
/* False when memory ran out. */
bool runs_finish(struct runs *runs);
void runs_clear(struct runs *runs);

/* A copy of one of the run's ticks, in the run's schema. Returns one reference, or NULL when memory ran out. */
struct tick *run_copy_tick(const struct run *run, const struct tick *tick);
/* The activity that its targets count: a bit for each enum term. */
unsigned run_terms(const struct run *run);
