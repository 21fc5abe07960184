/* The sinks that a config can name. */
#pragma once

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

struct sink_type {
    const struct sink_ops *ops; /* NULL if this build leaves it out */
    batch_writer *write_batch;  /* or NULL */
    bool (*validate)(const struct output_config *output, struct error *err);
    const char *build_option;
};

extern const struct sink_ops null_sink;
extern const struct sink_ops csv_sink;
extern const struct sink_ops jsonl_sink;
extern const struct sink_ops socket_sink;
extern const struct sink_ops mongodb_sink;
extern const struct sink_ops prometheus_sink;

batch_writer mongodb_write_batch;
/* Refuses a malformed URI. */
bool mongodb_validate(const struct output_config *output, struct error *err);

/* The sink for an output, once all that needs neither a file nor a connection is found right; or NULL. */
const struct sink_type *sinks_choose(const struct output_config *output, struct error *err);
/* The sink behind `http`, or NULL. */
const struct sink_ops *sinks_choose_http(struct error *err);
