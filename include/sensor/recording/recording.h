/* Recordings on disk, of any number of nodes and parts, played back as one stream of ticks and run records. */
#pragma once

#include <sensor/base/error.h>
#include <sensor/data/tick.h>

struct moment {
    enum {
        MOMENT_UNSET,
        MOMENT_ABSOLUTE,    /* since 1970 */
        MOMENT_AFTER_START, /* since the start of the first tick */
    } kind;
    int64_t ms;
};

struct recording_request {
    char *const *paths; /* files and directories */
    size_t path_count;
    /* A tick is played if it ends after `from` and no later than `to`. */
    struct moment from;
    struct moment to;
};

/* Where a tick lies in its node's time, and in the window. */
struct recording_place {
    const char *sensor; /* as in the tick's schema */
    int64_t timestamp_ms;
    int64_t period_ms; /* 0 if the recording does not tell */
    /* The time without readings just before it, which may be empty. Before a node's first tick it starts at INT64_MIN.
     */
    int64_t gap_start_ms;
    int64_t gap_end_ms;
    int64_t from_ms; /* INT64_MIN if the request has none */
    int64_t to_ms;   /* INT64_MAX likewise */
    const struct tick *tick;
};

/* Each function borrows what it is given, and ends the playback by failing. */
struct recording_listener {
    /*
     * Ticks come in the order of time, and their schema names their node. A group has the same index in all of their
     * schemas. Targets are numbered from 1, apart for each node. `interval_ns` is 0 if the recording does not tell.
     */
    bool (*on_tick)(void *context, struct tick *tick, struct error *err);
    /* Every record, whatever the window, before the tick of its timestamp. May be NULL. */
    bool (*on_record)(void *context, json_object *record, struct error *err);
    void *context;
    /* Every tick's place, whatever the window, just before the tick. May be NULL. */
    bool (*on_place)(void *context, const struct recording_place *place, struct error *err);
};

struct recording;

/* Finds the files. What is added to them later is not read. The request outlives the recording. */
struct recording *recording_open(const struct recording_request *request, struct error *err);
/* Accepts NULL. */
void recording_close(struct recording *recording);
/*
 * Gives each reading once, however many files have it, and warns of gaps. Fails if no tick lies in the window. It may
 * be repeated; only the first pass logs warnings. Memory does not grow with the number of ticks.
 */
bool recording_play(struct recording *recording, const struct recording_listener *listener, struct error *err);
