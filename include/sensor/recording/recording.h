/* Recordings on disk, of any number of nodes and parts, played back as one stream in the order of time. */
#pragma once

#include <sensor/base/error.h>
#include <sensor/data/metadata.h>

#include <stdint.h>

/* The end of the year 9999. */
#define MAX_TIMESTAMP_MS INT64_C(253402300799999)

/* Wide enough that no sum of 64-bit readings overflows. */
typedef unsigned __int128 wide_sum;

struct recorded_column {
    char *name;   /* printable text */
    size_t index; /* among the columns of all groups of the recording */
    const struct recorded_group *group;
};

struct recorded_group {
    char *name; /* printable text */
    size_t index;
};

struct recorded_value {
    const struct recorded_column *column;
    wide_sum value;
};

/* Items of one timestamp come in this order. */
enum item_kind {
    ITEM_RECORD,
    ITEM_METADATA,
    ITEM_READING,
};

enum record_type {
    RECORD_START,
    RECORD_INTERVAL, /* an overrun: it gives the time that a tick covers */
    RECORD_STOP,
    RECORD_METER_FAULT,
};

struct item {
    enum item_kind kind;
    int64_t timestamp_ms;
    const char *path;     /* of the file; the same pointer for all of its items */
    const char *sensor;   /* printable text, as is `target` */
    const char *target;   /* "" for a record */
    const char *key;      /* the two together, to look a target up by */
    uint64_t interval_ns; /* the time that the tick covers; 0 if the item does not say */
    uint64_t period_ms;   /* a start record's, or for a reading the usual step in its file; 0 if unknown */

    enum record_type record;
    struct {
        char domain[16];
        int64_t from_ms;
        uint64_t covered_ns;
        bool ongoing;
        bool frozen;
    } fault;                  /* of the meter on `socket` */
    struct metadata metadata; /* the visitor may take it */

    /* A reading is the sum of adjacent rows of one target and group. Rows with energy come one by one, by CPU. */
    const struct recorded_group *group;
    bool attributed; /* it has energy in microjoules, and comes before the raw RAPL of its tick */
    bool raw_energy;
    unsigned socket;
    unsigned cpu;
    size_t value_count;
    struct recorded_value values[];
};

typedef bool item_visitor(void *context, struct item *item, struct error *err);

struct recording;

/* Finds the files in these files and directories. What is added to them later is not read. */
struct recording *recording_open(char *const *paths, size_t path_count, struct error *err);
/* Accepts NULL. */
void recording_close(struct recording *recording);
/* May be repeated; only the first pass logs warnings. Memory does not grow with the number of rows. */
bool recording_play(struct recording *recording, item_visitor *visit, void *context, struct error *err);
