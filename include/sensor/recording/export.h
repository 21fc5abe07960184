/* Reports from MongoDB back into CSV files, a folder for each node. */
#pragma once

#include <sensor/config/config.h>

struct export_progress {
    uint64_t nodes;
    uint64_t ticks;
    uint64_t reports;
    int64_t timestamp_ms; /* of the last tick */
};

struct export_request {
    const struct config *config;
    const struct output_config *source; /* a mongodb output */
    const char *directory;
    int64_t from_ms; /* left out: a tick is stamped with its end */
    int64_t to_ms;   /* included */
    char **nodes;    /* sensor names; none for all of them */
    size_t node_count;
    void (*on_tick)(const struct export_progress *progress); /* or NULL */
};

/*
 * Holds one tick in memory at a time. Fails if nothing matches and, once the others are written, if a node that was
 * asked for has no report in the window. `progress` starts zeroed.
 */
bool export_run(const struct export_request *request, struct export_progress *progress, struct error *err);
