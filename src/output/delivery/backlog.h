/* What one output has yet to write: a queue in memory and, where an item waits too long, a spool on disk. */
#pragma once

#include "queue.h"

#include <sensor/output/outputs.h>

enum loss_reason {
    LOSS_QUEUE_FULL,
    LOSS_SPOOL_FULL,
    LOSS_SPOOL_DAMAGED,
    LOSS_REFUSED,
    LOSS_SPOOL_REMOVED,
    LOSS_SHUTDOWN,
    LOSS_SHUTDOWN_UNSURE,
    LOSS_CONNECTION,
    LOSS_MEMORY,
    LOSS_REASON_COUNT,
};

/* Any thread may add to a backlog and ask about it. One thread, the writer, takes from it. */
struct backlog;

struct backlog_setup {
    const char *label; /* outlives the backlog */
    uint64_t queue_bytes;
    size_t max_batch; /* how many items the writer takes at once */
    uint64_t period_ms;
    const struct spool_config *spool; /* or NULL */
};

/* Sets `nonce`, as sink_setup describes it. */
struct backlog *backlog_new(const struct backlog_setup *setup, uint64_t *nonce, struct error *err);
/* Accepts NULL. */
void backlog_free(struct backlog *backlog);

/* These two wait neither for the writer nor for the disk. */
void backlog_add_tick(struct backlog *backlog, struct tick *tick);
void backlog_add_record(struct backlog *backlog, const char *json);

/* Counts a tick that could not be added to its sum, or a sum that could not be made. */
void backlog_lose_tick(struct backlog *backlog, int64_t timestamp_ms);

/*
 * Waits for an item, and gives the writer the oldest ones as a batch, until backlog_finish(). No bound drops them,
 * since a part may be written already. There are none after backlog_interrupt(). False if the spool cannot be read.
 */
bool backlog_next(struct backlog *backlog, const struct queue_item **first, size_t *count, struct error *err);
/* Counts an item of the batch as refused. */
void backlog_refuse(struct backlog *backlog, const struct queue_item *item);
/* Ends the batch. The ticks that were not refused count as written. */
void backlog_finish(struct backlog *backlog);
void backlog_interrupt(struct backlog *backlog);
/* Whether every item is finished. */
bool backlog_is_empty(struct backlog *backlog);
/* Counts ticks that were written, but that may not have arrived because their connection broke. */
void backlog_doubt(struct backlog *backlog, const struct loss *ticks);

/* What became of the writer's batch at shutdown. */
enum batch_fate {
    BATCH_UNWRITTEN,
    BATCH_UNSURE, /* some of it may have been stored */
};

/* The shutdown, in order. First every tick is spooled, or counted as lost. From then on only records are added. */
void backlog_settle_ticks(struct backlog *backlog, enum batch_fate fate);
/* Puts the last records behind whatever waits in the spool. */
void backlog_settle_records(struct backlog *backlog);
/* For the writer: a copy, to free, of the oldest record that is still in memory, or NULL; and that it was written. */
char *backlog_last_record(struct backlog *backlog);
void backlog_finish_record(struct backlog *backlog);
/* Spools the records that are left, or counts them as lost, and says what waits for the next start. */
void backlog_close(struct backlog *backlog);

/* Fills all but `label`, `up` and `withheld_ticks`. */
void backlog_stats(struct backlog *backlog, struct output_stats *stats);
/*
 * Hands over the ticks lost for one reason since it last did, or returns false. Unless `now`, it waits for the loss to
 * end or to grow old, so that an outage makes few records.
 */
bool backlog_take_loss(struct backlog *backlog, enum loss_reason reason, bool now, struct loss *loss);
