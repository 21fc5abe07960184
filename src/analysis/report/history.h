/* Power and activity over time, in a fixed number of bins that widen as the recording goes on. */
#pragma once

#include "overview.h"
#include "run_log.h"

enum {
    BIN_COUNT = 2048,
    LAYER_COUNT = PAINT_MEASURED + 1, /* a layer is known by its paint; the last is what was not divided */
    MAX_TRACKS = DOMAIN_COUNT + 1,
    MAX_LANES = 8,
};

/* What happened in a bin. */
enum {
    BIN_RECORDED = 1,
    BIN_GAP = 2,         /* some node has no readings */
    BIN_CUT = 4,         /* a long gap is left out here */
    BIN_FAILED = 8,      /* in a run whose command failed */
    BIN_FIRST_LANE = 16, /* and a bit for each of the first phases */
};

struct bin {
    double amounts[LAYER_COUNT]; /* rates, times milliseconds */
    double covered_ms;           /* by any node */
    double until_ms;
    bool faulty;
};

/* A domain's watts, busy CPUs, or events a second. */
struct track {
    size_t measure;
    const struct summary_row *leaders[HUE_COUNT]; /* the workloads with a layer of their own; any may be NULL */
    struct bin bins[BIN_COUNT];
};

/* Starts zeroed. Its milliseconds count from the first reading, without the gaps that are cut out. */
struct history {
    struct run_log log;
    size_t track_count;
    struct track tracks[MAX_TRACKS];
    unsigned flags[BIN_COUNT];
    double bin_ms;
    double length_ms;
    int64_t start_ms; /* since 1970, as is the next */
    int64_t end_ms;
    int64_t shortest_period_ms;
    struct buffer cuts;
};

/* Plays the recording, and completes the overview. Phases are charged with the first track. */
bool history_read(struct history *history, struct overview *view, struct recording *recording, struct error *err);
/* Accepts NULL. */
void history_free(struct history *history);
