/* Items on disk, in order and within a size, for one thread at a time. */
#pragma once

#include "queue.h"

#include <sensor/config/config.h>

struct spool;

struct spool_count {
    uint64_t ticks;
    uint64_t records;
    uint64_t bytes;
    uint64_t limit_bytes; /* past it, the oldest ticks go */
};

/* False in a build without the spool, where the functions below are never reached. */
bool spool_is_built(struct error *err);

/* The path outlives it. Refuses a file that another sensor has open. An empty spool keeps `nonce`; any other replaces
 * it with its own. */
struct spool *spool_open(const struct spool_config *config, uint64_t *nonce, struct error *err);
/* Accepts NULL. */
void spool_close(struct spool *spool);
struct spool_count spool_count(const struct spool *spool);

/* Whether its file has been removed or replaced, so that what it holds would end with this process. */
bool spool_is_displaced(struct spool *spool);
/* Makes the file again, with all that the spool holds. After a failure the spool goes on as it was. */
bool spool_restore(struct spool *spool, struct error *err);
struct loss spool_held_ticks(struct spool *spool);
/* For the last records, which must not cause a loss that no record could then tell of. */
void spool_stop_evicting(struct spool *spool);

/*
 * Stores a copy, which a kill of the process no longer loses. The oldest ticks make room for it and are added to
 * `evicted`. `in_batch` adds it to the batch, which then has to hold all the others too.
 */
bool spool_append(struct spool *spool, const struct queue_item *item, bool in_batch, struct loss *evicted,
                  struct error *err);
/*
 * A copy of the oldest item that is not in the batch, or NULL. It joins the batch, of which nothing is evicted. Ticks
 * that make no sense are passed over and added to `damaged`.
 */
bool spool_take(struct spool *spool, struct queue_item **item, struct loss *damaged, struct error *err);
void spool_remove_batch(struct spool *spool);
