/* One destination of ticks. Each has a queue and a thread, from which all of its functions but `open` are called. */
#pragma once

#include <sensor/config/config.h>
#include <sensor/data/health.h>
#include <sensor/data/tick.h>

struct backlog;
struct outputs;

enum sink_result {
    SINK_DONE,
    SINK_RETRY,  /* with an error: the same item comes again after a back-off, and must not be stored twice */
    SINK_UNSURE, /* the same, but some of it may have been stored, so giving it up is an uncertain loss */
    SINK_DROP,   /* with an error: this item can never be stored; it is counted and logged */
    SINK_FATAL,  /* with an error: the sensor stops with its status */
};

/* All of it outlives the sink. */
struct sink_setup {
    const struct config *config;
    const struct output_config *output; /* NULL for a sink that is not among the config's outputs */
    struct schema *schema;              /* of this run; a tick from the spool may have another */
    const struct health *health;
    const struct outputs *outputs; /* for outputs_stats() */
    struct backlog *backlog;       /* for backlog_doubt() */
    int stop_fd;                   /* becomes readable when the time for shutdown is up: any wait must end then */
    void *context;                 /* what outputs_add() was given */
    uint64_t nonce;                /* random; the same as in the last run if the spool holds items from it */
};

struct sink_ops {
    /* Returns the sink's state. It fails only for what retrying cannot cure, and does not wait for the network. */
    void *(*open)(const struct sink_setup *setup, struct error *err);
    /* On SINK_DONE the whole tick has left the process. */
    enum sink_result (*write_tick)(void *sink, const struct tick *tick, struct error *err);
    /*
     * A run record: one JSON object with "type", "timestamp" and "sensor", and no newline. NULL to ignore them. At
     * shutdown the last records still come, even if the item before them was given up.
     */
    enum sink_result (*write_record)(void *sink, const char *json, struct error *err);
    void (*close)(void *sink);
};
