/* The sinks that a config can name. */
#pragma once

#include <sensor/base/buffer.h>
#include <sensor/output/sink.h>

enum {
    BATCH_MAX_ITEMS = 256
};

/* What has been waiting, each sort in its order. */
struct sink_batch {
    size_t tick_count;
    const struct tick *ticks[BATCH_MAX_ITEMS];
    size_t record_count;
    const char *records[BATCH_MAX_ITEMS];
};

/*
 * For a sink that waits for each write to be acknowledged, and so could not catch up an item at a time. After SINK_DROP
 * the items come again one by one, and none may be stored twice.
 */
typedef enum sink_result batch_writer(void *state, const struct sink_batch *batch, struct error *err);

/*
 * Adds what a sink would write of a tick, for estimates. There is a buffer for each group, and a sink that keeps the
 * groups together uses the first.
 */
typedef void tick_encoder(const struct tick *tick, struct buffer *by_group);
/* That of lines of JSON. */
tick_encoder jsonl_encode;

/* What a row of OUTPUT_TYPES stands for. */
struct sink_type {
    const struct sink_ops *ops;
    batch_writer *write_batch; /* or NULL */
    /* Refuses what it can without a file or a connection; or NULL. */
    bool (*validate)(const struct output_config *output, struct error *err);
    tick_encoder *encode; /* NULL if what it writes does not pile up */
};

#define DECLARE_SINK_TYPE(id, name, ...) extern const struct sink_type name##_sink_type;
OUTPUT_TYPES(DECLARE_SINK_TYPE)

const struct sink_type *sink_type_of(const struct output_config *output);

/* For those who write a CSV recording with no queue in between. */
extern const struct sink_ops csv_sink;
/* Serves the config's `http`, which is not among its outputs. */
extern const struct sink_ops prometheus_sink;

/* What outputs_add_configured() builds on. The config is borrowed, and `output` is one of its outputs. */
const struct config *outputs_config(const struct outputs *outputs);
bool outputs_add_sink(struct outputs *outputs, const struct output_config *output, const struct sink_type *type,
                      struct error *err);
