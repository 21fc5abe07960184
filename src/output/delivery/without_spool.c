/* Refuses the spool in a build without SQLite. */
#include "spool.h"

#ifndef SENSOR_WITH_SPOOL

bool spool_is_built(struct error *err)
{
    return error_set(err, STATUS_UNSUPPORTED, "this build leaves the spool out; build with -DSENSOR_WITH_SPOOL=ON");
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

struct spool *spool_open(const struct spool_config *config, uint64_t *nonce, struct error *err)
{
    spool_is_built(err);
    return NULL;
}

void spool_close(struct spool *spool)
{
}

struct spool_count spool_count(const struct spool *spool)
{
    return (struct spool_count){0};
}

bool spool_is_displaced(struct spool *spool)
{
    return false;
}

bool spool_restore(struct spool *spool, struct error *err)
{
    return spool_is_built(err);
}

struct loss spool_held_ticks(struct spool *spool)
{
    return (struct loss){0};
}

void spool_stop_evicting(struct spool *spool)
{
}

bool spool_append(struct spool *spool, const struct queue_item *item, bool in_batch, struct loss *evicted,
                  struct error *err)
{
    return spool_is_built(err);
}

bool spool_take(struct spool *spool, struct queue_item **item, struct loss *damaged, struct error *err)
{
    return spool_is_built(err);
}

void spool_remove_batch(struct spool *spool)
{
}

#endif
