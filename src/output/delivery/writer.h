/* The thread that carries one output's backlog to its sink, and retries. */
#pragma once

#include "backlog.h"

#include <sensor/output/sinks.h>

struct writer;

struct writer_setup {
    const char *label;
    const struct sink_ops *ops;
    batch_writer *write_batch; /* or NULL */
    struct sink_setup sink;    /* `backlog`, `stop_fd` and `nonce` are the writer's to fill */
    uint64_t queue_bytes;
    int failure_fd; /* an eventfd, raised when the sink fails for good */
};

/* Opens the sink and starts the thread. */
struct writer *writer_new(const struct writer_setup *setup, struct error *err);
/* After writer_join(). Returns false, with the error, if the sink had failed for good. */
bool writer_free(struct writer *writer, struct error *err);

void writer_add_tick(struct writer *writer, struct tick *tick);
void writer_add_record(struct writer *writer, const char *json);
void writer_stats(struct writer *writer, struct output_stats *stats);
struct backlog *writer_backlog(struct writer *writer);

/* Announces the shutdown, after the last tick: an open sum is queued, and retries come quickly from now on, and soon
 * end. */
void writer_hurry(struct writer *writer);
/*
 * The rest of the shutdown, in order. A function that waits comes after one that does not, so that all outputs can
 * share one deadline.
 */

/* Waits until the backlog is empty, the writer gives up, or the deadline passes. */
void writer_drain(struct writer *writer, int64_t deadline_ns);
/* No more ticks are written. */
void writer_halt(struct writer *writer);
/* Waits for the write under way, and spools the ticks that are left or counts them as lost. */
void writer_settle(struct writer *writer, int64_t deadline_ns);
/* Each record that is left gets one try, and then the sink closes. */
void writer_finish(struct writer *writer);
/* Waits for that, and closes the backlog. */
void writer_join(struct writer *writer, int64_t deadline_ns);
