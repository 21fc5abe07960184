/*
 * Keeps an output's items in one order across memory and disk: those in the batch, then the spool, then the queue. A
 * healthy output never touches the disk. A thread of its own does the spooling, because the writer may be blocked.
 */
#include "backlog.h"

#include "spool.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/log.h>
#include <sensor/base/threads.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#define MAX_PATIENCE_NS (250 * NS_PER_MS)
/* A batch stops growing at this size, or at a small part of a bound, which it is exempt from. */
#define MAX_BATCH_BYTES (UINT64_C(512) << 10U)
#define BATCHES_IN_A_BOUND 8
#define SPOOL_RETRY_NS NS_PER_S
#define LOSS_QUIET_NS NS_PER_S
#define LOSS_MAX_AGE_NS (30 * NS_PER_S)
/* Later records of one long loss come after this part of its age, so that they never fill a queue. */
#define LOSS_AGE_DIVISOR 10

struct pending_loss {
    struct loss loss;
    int64_t since_ns;
    int64_t began_ns;       /* when the writer last got on */
    uint64_t written_ticks; /* at its latest drop */
};

struct backlog {
    const char *label;
    size_t max_batch;
    uint64_t max_batch_bytes;
    int64_t patience_ns; /* how long an item may be in memory alone: under a period, so a crash loses one tick */
    bool spooling;       /* the thread runs */
    pthread_t spooler;

    /* Taken before `lock`, by whoever moves an item on. Those who add items never take it. */
    pthread_mutex_t spool_lock;
    struct spool *spool;
    int64_t restore_ns; /* no attempt to make a removed spool again comes before it */
    struct log_limit spool_log;
    struct log_limit restore_log;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct queue queue;
    struct item_list batch;             /* it and the next change only under both locks */
    const struct queue_item *unspooled; /* the first item of the batch that is in memory alone; or NULL */
    uint64_t refused_of_batch;
    bool moving; /* an item is between the queue and the spool */
    bool interrupted;
    struct spool_count spooled;
    uint64_t written_ticks;
    uint64_t dropped_ticks;
    int64_t dropped_ns;
    uint64_t written_at_drop;
    uint64_t lost_records;
    struct pending_loss losses[LOSS_REASON_COUNT];
    struct log_limit queue_log;
};

/* Under `lock`. */
static void count_loss(struct backlog *backlog, enum loss_reason reason, const struct loss *loss)
{
    if (!loss->count)
        return;
    struct pending_loss *pending = &backlog->losses[reason];
    if (!pending->loss.count)
        pending->since_ns = clock_monotonic_ns();
    if (!pending->began_ns || pending->written_ticks != backlog->written_ticks)
        pending->began_ns = clock_monotonic_ns();
    pending->written_ticks = backlog->written_ticks;
    loss_merge(&pending->loss, loss);
    if (reason == LOSS_CONNECTION)
        return;
    backlog->dropped_ticks += loss->count;
    backlog->dropped_ns = clock_monotonic_ns();
    backlog->written_at_drop = backlog->written_ticks;
}

/* Under `lock`. */
static void count_lost_item(struct backlog *backlog, enum loss_reason reason, const struct queue_item *item)
{
    struct loss loss = {0};
    if (item->tick)
        loss_add(&loss, item->tick->timestamp_ms);
    else
        backlog->lost_records++;
    count_loss(backlog, reason, &loss);
}

void backlog_doubt(struct backlog *backlog, const struct loss *ticks)
{
    lock_scope(&backlog->lock);
    count_loss(backlog, LOSS_CONNECTION, ticks);
}

void backlog_lose_tick(struct backlog *backlog, int64_t timestamp_ms)
{
    lock_scope(&backlog->lock);
    count_loss(backlog, LOSS_MEMORY, &(struct loss){1, timestamp_ms, timestamp_ms});
}

static void add(struct backlog *backlog, struct queue_item *item, const struct tick *tick)
{
    struct loss dropped = {0};
    pthread_mutex_lock(&backlog->lock);
    uint64_t lost_records = item ? queue_push(&backlog->queue, item, &dropped) : !tick;
    if (!item && tick)
        loss_add(&dropped, tick->timestamp_ms);
    backlog->lost_records += lost_records;
    if (lost_records)
        log_limited(&backlog->queue_log, 1, LOG_LEVEL_WARNING, "output %s: no room for a run record", backlog->label);
    bool first_drop = dropped.count && !backlog->dropped_ticks;
    count_loss(backlog, LOSS_QUEUE_FULL, &dropped);
    pthread_mutex_unlock(&backlog->lock);
    pthread_cond_broadcast(&backlog->changed);
    if (first_drop)
        log_warning("output %s: the queue is full, so its oldest ticks go; raise queue_size, or give it a spool",
                    backlog->label);
}

void backlog_add_tick(struct backlog *backlog, struct tick *tick)
{
    add(backlog, queue_item_of_tick(tick), tick);
}

void backlog_add_record(struct backlog *backlog, const char *json)
{
    add(backlog, queue_item_of_record(json), NULL);
}

/* Under `lock`: the oldest item that a crash would lose, or NULL. */
static const struct queue_item *oldest_in_memory(const struct backlog *backlog)
{
    return backlog->unspooled ? backlog->unspooled : queue_peek(&backlog->queue);
}

/* Under `spool_lock`. False while what the spool holds would not outlast the process. */
static bool keep_spool_in_place(struct backlog *backlog)
{
    if (!spool_is_displaced(backlog->spool))
        return true;
    struct error err;
    if (clock_monotonic_ns() < backlog->restore_ns)
        return false;
    if (spool_restore(backlog->spool, &err)) {
        log_warning("output %s: its spool was removed, and has been made again with all that it held", backlog->label);
        return true;
    }
    backlog->restore_ns = clock_monotonic_ns() + SPOOL_RETRY_NS;
    log_limited(&backlog->restore_log, 1, LOG_LEVEL_WARNING,
                "output %s: its spool was removed, and will not outlast this run: %s", backlog->label, err.message);
    return false;
}

/* Under `spool_lock`: spools the oldest item in memory. False if there is none made by then, or the disk failed. */
static bool spool_oldest(struct backlog *backlog, int64_t made_by_ns, bool *failed)
{
    pthread_mutex_lock(&backlog->lock);
    const struct queue_item *item = oldest_in_memory(backlog);
    bool due = item && item->made_ns <= made_by_ns;
    struct queue_item *taken = due && !backlog->unspooled ? queue_pop(&backlog->queue) : NULL;
    backlog->moving = taken;
    pthread_mutex_unlock(&backlog->lock);
    if (!due)
        return false;

    struct error err;
    struct loss evicted = {0};
    keep_spool_in_place(backlog);
    *failed = !spool_append(backlog->spool, item, !taken, &evicted, &err);
    if (*failed)
        log_limited(&backlog->spool_log, 1, LOG_LEVEL_WARNING, "output %s: %s; ticks wait in memory", backlog->label,
                    err.message);
    else if (evicted.count)
        log_limited(&backlog->spool_log, 1, LOG_LEVEL_WARNING,
                    "output %s: the spool is full, so its oldest ticks go; raise its max_size", backlog->label);

    pthread_mutex_lock(&backlog->lock);
    if (!taken)
        backlog->unspooled = *failed ? item : item->next;
    else if (*failed)
        queue_put_back(&backlog->queue, taken);
    else
        queue_item_free(taken);
    backlog->moving = false;
    backlog->spooled = spool_count(backlog->spool);
    count_loss(backlog, LOSS_SPOOL_FULL, &evicted);
    pthread_mutex_unlock(&backlog->lock);
    return !*failed;
}

/* Waits until an item has been in memory for too long. False once interrupted. */
static bool await_overdue(struct backlog *backlog, int64_t not_before_ns)
{
    lock_scope(&backlog->lock);
    while (!backlog->interrupted) {
        const struct queue_item *oldest = oldest_in_memory(backlog);
        int64_t due_ns = oldest ? MAX(oldest->made_ns + backlog->patience_ns, not_before_ns) : INT64_MAX;
        if (due_ns <= clock_monotonic_ns())
            break;
        condition_wait_until(&backlog->changed, &backlog->lock, due_ns);
    }
    return !backlog->interrupted;
}

static void *run_spooler(void *argument)
{
    struct backlog *backlog = argument;
    for (int64_t not_before_ns = 0; await_overdue(backlog, not_before_ns);) {
        bool failed = false;
        pthread_mutex_lock(&backlog->spool_lock);
        while (spool_oldest(backlog, clock_monotonic_ns() - backlog->patience_ns, &failed))
            continue;
        pthread_mutex_unlock(&backlog->spool_lock);
        not_before_ns = failed ? clock_monotonic_ns() + SPOOL_RETRY_NS : 0;
    }
    return NULL;
}

/* Under `lock`. */
static bool has_waiting(const struct backlog *backlog)
{
    return backlog->moving || backlog->spooled.ticks || backlog->spooled.records || queue_peek(&backlog->queue);
}

/* False once interrupted. */
static bool await_item(struct backlog *backlog)
{
    lock_scope(&backlog->lock);
    while (!backlog->interrupted && !has_waiting(backlog))
        pthread_cond_wait(&backlog->changed, &backlog->lock);
    return !backlog->interrupted;
}

static bool batch_has_room(const struct backlog *backlog, const struct item_list *batch)
{
    return !batch->count || (batch->count < backlog->max_batch && batch->bytes < backlog->max_batch_bytes);
}

/* Under `spool_lock`. A batch is all from the spool, or all from the queue. */
static bool take_batch(struct backlog *backlog, struct error *err)
{
    struct item_list batch = {0};
    struct queue_item *item = NULL;
    struct loss damaged = {0};
    bool read = true;
    while (backlog->spool && batch_has_room(backlog, &batch) &&
           (read = spool_take(backlog->spool, &item, &damaged, err)) && item)
        item_list_append(&batch, item);

    lock_scope(&backlog->lock);
    if (read && !batch.count) {
        while (batch_has_room(backlog, &batch) && (item = queue_pop(&backlog->queue)))
            item_list_append(&batch, item);
        backlog->unspooled = batch.first;
    }
    backlog->batch = batch;
    if (backlog->spool)
        backlog->spooled = spool_count(backlog->spool);
    count_loss(backlog, LOSS_SPOOL_DAMAGED, &damaged);
    return read;
}

bool backlog_next(struct backlog *backlog, const struct queue_item **first, size_t *count, struct error *err)
{
    bool read = true;
    for (*count = 0; read && !*count && await_item(backlog);) {
        pthread_mutex_lock(&backlog->spool_lock);
        read = take_batch(backlog, err);
        *first = backlog->batch.first;
        *count = backlog->batch.count;
        pthread_mutex_unlock(&backlog->spool_lock);
    }
    return read;
}

void backlog_refuse(struct backlog *backlog, const struct queue_item *item)
{
    lock_scope(&backlog->lock);
    count_lost_item(backlog, LOSS_REFUSED, item);
    backlog->refused_of_batch += item->tick != NULL;
}

void backlog_finish(struct backlog *backlog)
{
    pthread_mutex_lock(&backlog->spool_lock);
    struct item_list batch = backlog->batch;
    bool in_spool = backlog->spool && backlog->unspooled != batch.first;
    if (in_spool)
        spool_remove_batch(backlog->spool);
    pthread_mutex_lock(&backlog->lock);
    if (in_spool)
        backlog->spooled = spool_count(backlog->spool);
    for (const struct queue_item *item = batch.first; item; item = item->next)
        backlog->written_ticks += item->tick != NULL;
    backlog->written_ticks -= backlog->refused_of_batch;
    backlog->refused_of_batch = 0;
    backlog->batch = (struct item_list){0};
    backlog->unspooled = NULL;
    pthread_mutex_unlock(&backlog->lock);
    pthread_mutex_unlock(&backlog->spool_lock);
    item_list_clear(&batch);
}

void backlog_interrupt(struct backlog *backlog)
{
    pthread_mutex_lock(&backlog->lock);
    backlog->interrupted = true;
    pthread_mutex_unlock(&backlog->lock);
    pthread_cond_broadcast(&backlog->changed);
}

bool backlog_is_empty(struct backlog *backlog)
{
    lock_scope(&backlog->lock);
    return !backlog->batch.count && !has_waiting(backlog);
}

static void stop_spooler(struct backlog *backlog)
{
    backlog_interrupt(backlog);
    if (backlog->spooling)
        pthread_join(backlog->spooler, NULL);
    backlog->spooling = false;
}

/* Under `spool_lock`. */
static void spool_everything(struct backlog *backlog)
{
    for (bool failed = false; backlog->spool && spool_oldest(backlog, INT64_MAX, &failed);)
        continue;
}

/* Under `spool_lock`: a spool that has no file is no better than memory. */
static void abandon_displaced_spool(struct backlog *backlog, enum batch_fate fate)
{
    backlog->restore_ns = 0;
    if (!backlog->spool || keep_spool_in_place(backlog))
        return;
    struct loss held = spool_held_ticks(backlog->spool);
    pthread_mutex_lock(&backlog->lock);
    count_loss(backlog, fate == BATCH_UNWRITTEN ? LOSS_SPOOL_REMOVED : LOSS_SHUTDOWN_UNSURE, &held);
    backlog->lost_records += spool_count(backlog->spool).records;
    backlog->spooled = (struct spool_count){0};
    pthread_mutex_unlock(&backlog->lock);
    spool_close(steal(backlog->spool));
}

/* Under both locks. Only the essential records are still of use once their ticks are gone. */
static void shed_ticks(struct backlog *backlog, enum batch_fate fate)
{
    struct queue kept = {0};
    struct loss none = {0};
    for (const struct queue_item *item = steal(backlog->unspooled); item; item = item->next) {
        struct queue_item *copy = queue_item_is_essential(item) ? queue_item_of_record(item->record) : NULL;
        if (copy)
            queue_push(&kept, copy, &none);
        else
            count_lost_item(backlog, fate == BATCH_UNWRITTEN ? LOSS_SHUTDOWN : LOSS_SHUTDOWN_UNSURE, item);
    }
    for (struct queue_item *item = NULL; (item = queue_pop(&backlog->queue));) {
        if (queue_item_is_essential(item)) {
            queue_push(&kept, item, &none);
        } else {
            count_lost_item(backlog, LOSS_SHUTDOWN, item);
            queue_item_free(item);
        }
    }
    backlog->queue = kept;
}

void backlog_settle_ticks(struct backlog *backlog, enum batch_fate fate)
{
    stop_spooler(backlog);
    lock_scope(&backlog->spool_lock);
    if (!backlog_is_empty(backlog))
        abandon_displaced_spool(backlog, fate);
    spool_everything(backlog);
    if (backlog->spool)
        spool_stop_evicting(backlog->spool);
    pthread_mutex_lock(&backlog->lock);
    shed_ticks(backlog, fate);
    pthread_mutex_unlock(&backlog->lock);
}

void backlog_settle_records(struct backlog *backlog)
{
    lock_scope(&backlog->spool_lock);
    if (backlog->spooled.ticks || backlog->spooled.records)
        spool_everything(backlog);
}

char *backlog_last_record(struct backlog *backlog)
{
    lock_scope(&backlog->lock);
    const struct queue_item *item = queue_peek(&backlog->queue);
    return item ? strdup(item->record) : NULL;
}

void backlog_finish_record(struct backlog *backlog)
{
    lock_scope(&backlog->spool_lock);
    pthread_mutex_lock(&backlog->lock);
    queue_item_free(queue_pop(&backlog->queue));
    pthread_mutex_unlock(&backlog->lock);
}

void backlog_close(struct backlog *backlog)
{
    pthread_mutex_lock(&backlog->spool_lock);
    spool_everything(backlog);
    spool_close(steal(backlog->spool));
    pthread_mutex_lock(&backlog->lock);
    struct spool_count left = backlog->spooled;
    uint64_t lost_records = backlog->lost_records + backlog->queue.essentials.count + backlog->queue.records.count;
    queue_clear(&backlog->queue);
    pthread_mutex_unlock(&backlog->lock);
    pthread_mutex_unlock(&backlog->spool_lock);
    if (left.ticks || left.records)
        log_warning("output %s: spooled %" PRIu64 " ticks and %" PRIu64 " run records for the next start",
                    backlog->label, left.ticks, left.records);
    if (lost_records)
        log_warning("output %s: lost %" PRIu64 " run records", backlog->label, lost_records);
}

void backlog_stats(struct backlog *backlog, struct output_stats *stats)
{
    lock_scope(&backlog->lock);
    stats->queued_ticks = backlog->queue.ticks.count;
    stats->queued_bytes = backlog->queue.ticks.bytes;
    for (const struct queue_item *item = backlog->unspooled; item; item = item->next) {
        stats->queued_ticks += item->tick != NULL;
        stats->queued_bytes += item->tick ? item->tick->size_bytes : 0;
    }
    stats->spooled_ticks = backlog->spooled.ticks;
    stats->written_ticks = backlog->written_ticks;
    stats->dropped_ticks = backlog->dropped_ticks;
    stats->queue_limit_bytes = backlog->queue.limit_bytes;
    stats->spooled_bytes = backlog->spooled.ticks || backlog->spooled.records ? backlog->spooled.bytes : 0;
    stats->spool_limit_bytes = backlog->spooled.limit_bytes;
    stats->waiting_since_ns = backlog->batch.first ? backlog->batch.first->made_ns : 0;
    stats->dropped_ns = backlog->dropped_ns;
    stats->written_since_drop = backlog->written_ticks > backlog->written_at_drop;
}

bool backlog_take_loss(struct backlog *backlog, enum loss_reason reason, bool now, struct loss *loss)
{
    lock_scope(&backlog->lock);
    struct pending_loss *pending = &backlog->losses[reason];
    bool due = pending->loss.count;
    if (due && !now) {
        bool ended = backlog->written_ticks > pending->written_ticks;
        int64_t max_age_ns = MAX(LOSS_MAX_AGE_NS, (pending->since_ns - pending->began_ns) / LOSS_AGE_DIVISOR);
        due = clock_monotonic_ns() - pending->since_ns >= (ended ? LOSS_QUIET_NS : max_age_ns);
    }
    if (due) {
        *loss = pending->loss;
        pending->loss = (struct loss){0};
    }
    return due;
}

static bool start_spooling(struct backlog *backlog, const struct spool_config *config, uint64_t *nonce,
                           struct error *err)
{
    backlog->spool = spool_open(config, nonce, err);
    if (!backlog->spool)
        return false;
    backlog->spooled = spool_count(backlog->spool);
    if (backlog->spooled.ticks)
        log_info("output %s: %" PRIu64 " ticks of an earlier run are in the spool, and go first", backlog->label,
                 backlog->spooled.ticks);
    backlog->spooling = thread_start(&backlog->spooler, "sensor-spool", run_spooler, backlog, err);
    return backlog->spooling;
}

struct backlog *backlog_new(const struct backlog_setup *setup, uint64_t *nonce, struct error *err)
{
    struct backlog *backlog = allocate(sizeof *backlog, err);
    if (!backlog)
        return NULL;
    uint64_t bound_bytes = setup->spool ? MIN(setup->queue_bytes, setup->spool->max_size_bytes) : setup->queue_bytes;
    *backlog = (struct backlog){
        .label = setup->label,
        .max_batch = setup->max_batch,
        .max_batch_bytes = MIN(MAX_BATCH_BYTES, bound_bytes / BATCHES_IN_A_BOUND),
        .patience_ns = MIN((int64_t)setup->period_ms * NS_PER_MS / 4, MAX_PATIENCE_NS),
        .spool_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .queue.limit_bytes = setup->queue_bytes,
    };
    /* Early in a boot there may be no entropy yet, and this must not wait for it. */
    if (getrandom(nonce, sizeof *nonce, GRND_NONBLOCK) != sizeof *nonce)
        *nonce = (uint64_t)clock_wall_ns();
    if (!setup->spool || start_spooling(backlog, setup->spool, nonce, err))
        return backlog;
    backlog_free(backlog);
    return NULL;
}

void backlog_free(struct backlog *backlog)
{
    if (!backlog)
        return;
    stop_spooler(backlog);
    spool_close(backlog->spool);
    item_list_clear(&backlog->batch);
    queue_clear(&backlog->queue);
    free(backlog);
}
