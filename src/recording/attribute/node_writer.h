/* One node's part of a result: CSV files from which a reader gets the same ticks, with the same intervals. */
#pragma once

#include "../timeline.h"

#include <sensor/config/config.h>

/* Starts zeroed, and must not move once it is open. */
struct node_writer {
    struct output_config output;
    void *sink;
    struct timeline timeline; /* as a reader of the files will have it */
    int64_t records_ms;
    struct buffer records; /* the lines that were written with that timestamp */
};

/* Takes `directory`, which may be NULL for lack of memory. Closed by the caller, also after a failure. */
bool node_writer_open(struct node_writer *writer, const struct config *config, char *directory, struct error *err);
/* Accepts a zeroed one. */
void node_writer_close(struct node_writer *writer);
/* Leaves out a repeat: each part of a recording has the records that still hold. */
bool node_writer_add_record(struct node_writer *writer, json_object *record, struct error *err);
bool node_writer_add_tick(struct node_writer *writer, const struct tick *tick, struct error *err);

/* A run record with only the fields that all have, for the caller to own; NULL when memory ran out. */
json_object *record_new(const char *type, int64_t timestamp_ms, const char *sensor);
