/* A bounded queue and a thread for each output. */
#pragma once

#include <sensor/output/sink.h>

struct outputs_setup {
    const struct config *config;
    struct schema *schema;
    const struct health *health;
    uint64_t default_queue_bytes; /* for each output that sets no queue_size */
};

struct output_stats {
    const char *label;
    bool up;
    uint64_t queued_ticks;
    uint64_t queued_bytes;
    uint64_t spooled_ticks; /* in the spool now */
    uint64_t written_ticks;
    uint64_t dropped_ticks;
    uint64_t withheld_ticks;
    uint64_t queue_limit_bytes;
    uint64_t spooled_bytes;
    uint64_t spool_limit_bytes; /* 0 without a spool */
    int64_t waiting_since_ns;   /* monotonic: of the item that is being written; 0 without one */
    int64_t dropped_ns;         /* monotonic: the last drop; 0 before the first */
    bool written_since_drop;
};

/* Judges what needs neither a file nor a connection: a malformed URI, a sink that this build leaves out. */
bool outputs_validate(const struct config *config, struct error *err);

/* With no output yet. It takes a reference to the schema; the rest of `setup` outlives it. NULL on failure. */
struct outputs *outputs_new(const struct outputs_setup *setup, struct error *err);
/* Opens and starts the config's outputs. One that is down is retried, and is no failure. */
bool outputs_add_configured(struct outputs *outputs, struct error *err);
/* Adds a consumer of ticks with the default queue. All outputs are added before the first tick or record. */
bool outputs_add(struct outputs *outputs, const char *label, const struct sink_ops *ops, void *context,
                 struct error *err);

/* Queues a reference to the tick for every output, from one thread at a time. Never waits. */
void outputs_publish(struct outputs *outputs, struct tick *tick);
/*
 * Queues a run record for every output, from any thread: the members of `fields`, which it frees, after "type",
 * "timestamp" and "sensor". Never waits.
 */
void outputs_record(struct outputs *outputs, const char *type, int64_t timestamp_ms, json_object *fields);

/* Becomes readable when an output has failed for good; outputs_stop() tells why, and closes it. */
int outputs_failure_fd(const struct outputs *outputs);
/* From any thread. False when `index` is past the last output. The label is borrowed. */
bool outputs_stats(const struct outputs *outputs, size_t index, struct output_stats *stats);

/*
 * Flushes for a bounded time, spools or logs what is left, and frees. False, with the error, if an output had failed
 * for good. Accepts NULL.
 */
bool outputs_stop(struct outputs *outputs, struct error *err);
