/* The thread that carries one output's backlog to its sink, and retries. */
#pragma once

#include "backlog.h"

#include <sensor/output/sinks.h>

struct courier;

struct courier_setup {
    const char *label;
    const struct sink_ops *ops;
    batch_writer *write_batch; /* or NULL */
    struct sink_setup sink;    /* `backlog`, `stop_fd` and `nonce` are the courier's to fill */
    uint64_t queue_bytes;
    int failure_fd; /* an eventfd, raised when the sink fails for good */
};

/* Opens the sink and starts the thread. */
struct courier *courier_new(const struct courier_setup *setup, struct error *err);
/* After courier_join(). Returns false, with the error, if the sink had failed for good. */
bool courier_free(struct courier *courier, struct error *err);

void courier_add_tick(struct courier *courier, struct tick *tick);
void courier_add_record(struct courier *courier, const char *json);
void courier_stats(struct courier *courier, struct output_stats *stats);
struct backlog *courier_backlog(struct courier *courier);

/* Announces the shutdown: retries come quickly from now on, and soon end. */
void courier_hurry(struct courier *courier);
/*
 * The rest of the shutdown, in order. A function that waits comes after one that does not, so that all outputs can
 * share one deadline.
 */

/* Waits until the backlog is empty, the courier gives up, or the deadline passes. */
void courier_drain(struct courier *courier, int64_t deadline_ns);
/* No more ticks are written. */
void courier_halt(struct courier *courier);
/* Waits for the write under way, and spools the ticks that are left or counts them as lost. */
void courier_settle(struct courier *courier, int64_t deadline_ns);
/* Each record that is left gets one try, and then the sink closes. */
void courier_finish(struct courier *courier);
/* Waits for that, and closes the backlog. */
void courier_join(struct courier *courier, int64_t deadline_ns);
