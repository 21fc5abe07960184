/* Writes items to a sink in order, backs off while it is down, and stops in a bounded time. */
#include "writer.h"

#include "window.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/log.h>
#include <sensor/base/threads.h>

#include <inttypes.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#define FIRST_BACKOFF_NS (100 * NS_PER_MS)
#define MAX_BACKOFF_NS (5 * NS_PER_S)
#define HURRIED_BACKOFF_NS (200 * NS_PER_MS)
#define HURRIED_RETRIES_NS (2 * NS_PER_S)

enum {
    LINES_PER_MINUTE = 6
};

struct writer {
    char *label;
    const struct sink_ops *ops;
    batch_writer *write_batch;
    struct sink_setup setup;
    void *sink;
    struct window *window; /* NULL without `every` */
    struct backlog *backlog;
    bool has_spool;
    int failure_fd;
    pthread_t thread;
    bool abandoned; /* the thread was stuck in the sink, and all that it can reach is left to it */
    atomic_bool up;
    atomic_bool unsure; /* some of the batch may have been stored */
    atomic_uint_fast64_t withheld_ticks;
    struct log_limit withheld_log; /* the publisher's */

    /* The thread's own. */
    unsigned short jitter[3];
    int64_t down_since_ns;
    struct log_limit outage_log;
    struct log_limit reminder_log;
    struct log_limit refusal_log;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    int64_t give_up_ns; /* 0 until the shutdown; a failure from then on is the last */
    bool quitting;
    bool gave_up;   /* it writes no more ticks */
    bool halted;    /* and has no more to say of them */
    bool finishing; /* the last records are there */
    bool closed;
    bool failed;
    struct error failure;
};

static void announce(struct writer *writer, bool *flag)
{
    lock_scope(&writer->lock);
    *flag = true;
    pthread_cond_broadcast(&writer->changed);
}

static void fail(struct writer *writer, const struct error *err)
{
    atomic_store(&writer->up, false);
    lock_scope(&writer->lock);
    writer->failed = true;
    writer->failure = *err;
    if (!writer->quitting)
        eventfd_write(writer->failure_fd, 1);
}

static void note_down(struct writer *writer, const struct error *err)
{
    int64_t now_ns = clock_monotonic_ns();
    if (atomic_exchange(&writer->up, false)) {
        writer->down_since_ns = now_ns;
        log_limited(&writer->outage_log, LINES_PER_MINUTE, LOG_LEVEL_WARNING, "output %s is down, and is retried: %s",
                    writer->label, err->message);
    } else if (now_ns - writer->down_since_ns >= 60 * NS_PER_S) {
        log_limited(&writer->reminder_log, 1, LOG_LEVEL_WARNING, "output %s is still down: %s", writer->label,
                    err->message);
    }
}

static void note_up(struct writer *writer)
{
    if (!atomic_exchange(&writer->up, true))
        log_limited(&writer->outage_log, LINES_PER_MINUTE, LOG_LEVEL_INFO, "output %s is back after %.1f s",
                    writer->label, (double)(clock_monotonic_ns() - writer->down_since_ns) / (double)NS_PER_S);
}

/* Waits for between half of `ceiling_ns` and all of it, so that nodes do not return at once. False to give up. */
static bool back_off(struct writer *writer, int64_t ceiling_ns)
{
    int64_t now_ns = clock_monotonic_ns();
    lock_scope(&writer->lock);
    int64_t give_up_ns = writer->give_up_ns;
    bool again = !give_up_ns || now_ns < give_up_ns;
    double pause_ns = (double)(give_up_ns ? HURRIED_BACKOFF_NS : ceiling_ns) * (1 + erand48(writer->jitter)) / 2;
    int64_t until_ns = now_ns + (int64_t)pause_ns;
    while (again && !writer->quitting && writer->give_up_ns == give_up_ns && clock_monotonic_ns() < until_ns)
        condition_wait_until(&writer->changed, &writer->lock, until_ns);
    again = again && !writer->quitting;
    return again;
}

static enum sink_result write_items(struct writer *writer, const struct queue_item *item, size_t count,
                                    struct error *err)
{
    const struct sink_ops *ops = writer->ops;
    if (count == 1 && item->tick)
        return ops->write_tick(writer->sink, item->tick, err);
    /* The spool may be one that an output of another type filled. */
    if (count == 1)
        return ops->write_record ? ops->write_record(writer->sink, item->record, err) : SINK_DONE;
    struct sink_batch batch = {0};
    for (; count; count--, item = item->next) {
        if (item->tick)
            batch.ticks[batch.tick_count++] = item->tick;
        else
            batch.records[batch.record_count++] = item->record;
    }
    return writer->write_batch(writer->sink, &batch, err);
}

/* Returns SINK_RETRY only once it has given up. */
static enum sink_result persist(struct writer *writer, const struct queue_item *first, size_t count)
{
    struct error err;
    enum sink_result result = SINK_RETRY;
    for (int64_t ceiling_ns = FIRST_BACKOFF_NS;; ceiling_ns = MIN(2 * ceiling_ns, MAX_BACKOFF_NS)) {
        result = write_items(writer, first, count, &err);
        if (result == SINK_UNSURE || result == SINK_DROP)
            writer->unsure = true;
        if (result != SINK_RETRY && result != SINK_UNSURE)
            break;
        note_down(writer, &err);
        if (!back_off(writer, ceiling_ns))
            return SINK_RETRY;
    }
    if (result == SINK_FATAL)
        fail(writer, &err);
    else if (first->tick || writer->ops->write_record)
        note_up(writer);
    if (result == SINK_DROP && count == 1) {
        log_limited(&writer->refusal_log, LINES_PER_MINUTE, LOG_LEVEL_WARNING, "output %s: %s", writer->label,
                    err.message);
        backlog_refuse(writer->backlog, first);
    }
    return result;
}

/* False when there is no use in going on to the next batch. */
static bool deliver(struct writer *writer, const struct queue_item *first, size_t count)
{
    enum sink_result result = persist(writer, first, count);
    bool singly = result == SINK_DROP && count > 1;
    for (; singly && first && (result == SINK_DONE || result == SINK_DROP); first = first->next)
        result = persist(writer, first, 1);
    if (result == SINK_RETRY || result == SINK_FATAL)
        return false;
    backlog_finish(writer->backlog);
    writer->unsure = false;
    return true;
}

static bool await(struct writer *writer, const bool *flag, int64_t deadline_ns)
{
    lock_scope(&writer->lock);
    while (!*flag && clock_monotonic_ns() < deadline_ns)
        condition_wait_until(&writer->changed, &writer->lock, deadline_ns);
    return *flag;
}

/* A file of records may have room where a file of ticks has none. */
static void write_last_records(struct writer *writer)
{
    for (char *record = NULL; (record = backlog_last_record(writer->backlog));) {
        struct error err;
        enum sink_result result = writer->ops->write_record(writer->sink, record, &err);
        free(record);
        if (result != SINK_DONE && result != SINK_DROP)
            return;
        backlog_finish_record(writer->backlog);
    }
}

static void *run(void *argument)
{
    struct writer *writer = argument;
    for (;;) {
        struct error err;
        const struct queue_item *first = NULL;
        size_t count = 0;
        if (!backlog_next(writer->backlog, &first, &count, &err)) {
            fail(writer, &err);
            break;
        }
        if (!count || !deliver(writer, first, count))
            break;
        pthread_mutex_lock(&writer->lock);
        pthread_cond_broadcast(&writer->changed);
        pthread_mutex_unlock(&writer->lock);
    }
    announce(writer, &writer->gave_up);
    if (writer->ops->write_record) {
        announce(writer, &writer->halted);
        await(writer, &writer->finishing, INT64_MAX);
        write_last_records(writer);
    }
    writer->ops->close(writer->sink);
    announce(writer, &writer->halted);
    announce(writer, &writer->closed);
    return NULL;
}

static void queue_record(void *context, const char *json)
{
    struct writer *writer = context;
    /* What waits in a spool may go to an output of another type in the end. */
    if (writer->ops->write_record || writer->has_spool)
        backlog_add_record(writer->backlog, json);
}

/* `record` tells of the tick, or is NULL. */
static void queue_tick(void *context, struct tick *tick, const char *record)
{
    struct writer *writer = context;
    if (!tick->irregular || !writer->setup.output || !writer->setup.output->withhold_irregular_ticks) {
        if (record)
            queue_record(writer, record);
        backlog_add_tick(writer->backlog, tick);
        return;
    }
    atomic_fetch_add(&writer->withheld_ticks, 1);
    log_limited(&writer->withheld_log, LINES_PER_MINUTE, LOG_LEVEL_INFO,
                "output %s: withheld the irregular tick %" PRId64 ", which covers %.3f s", writer->label,
                tick->timestamp_ms, (double)tick->interval_ns / (double)NS_PER_S);
}

static void lose_tick(void *context, int64_t timestamp_ms)
{
    backlog_lose_tick(((struct writer *)context)->backlog, timestamp_ms);
}

void writer_add_tick(struct writer *writer, struct tick *tick)
{
    if (writer->window)
        window_add_tick(writer->window, tick);
    else
        queue_tick(writer, tick, NULL);
}

void writer_add_record(struct writer *writer, const char *json)
{
    if (writer->window)
        window_add_record(writer->window, json);
    else
        queue_record(writer, json);
}

void writer_stats(struct writer *writer, struct output_stats *stats)
{
    stats->label = writer->label;
    stats->up = atomic_load(&writer->up);
    stats->withheld_ticks = atomic_load(&writer->withheld_ticks);
    backlog_stats(writer->backlog, stats);
}

struct backlog *writer_backlog(struct writer *writer)
{
    return writer->backlog;
}

void writer_hurry(struct writer *writer)
{
    if (writer->window)
        window_close(writer->window);
    lock_scope(&writer->lock);
    writer->give_up_ns = clock_monotonic_ns() + (writer->has_spool ? 0 : HURRIED_RETRIES_NS);
    pthread_cond_broadcast(&writer->changed);
}

void writer_drain(struct writer *writer, int64_t deadline_ns)
{
    lock_scope(&writer->lock);
    while (!backlog_is_empty(writer->backlog) && !writer->gave_up && clock_monotonic_ns() < deadline_ns)
        condition_wait_until(&writer->changed, &writer->lock, deadline_ns);
}

void writer_halt(struct writer *writer)
{
    announce(writer, &writer->quitting);
    backlog_interrupt(writer->backlog);
    if (!backlog_is_empty(writer->backlog))
        eventfd_write(writer->setup.stop_fd, 1);
}

void writer_settle(struct writer *writer, int64_t deadline_ns)
{
    /* A name look-up, a driver's call or a write to a dead mount cannot be cut short. */
    writer->abandoned = !await(writer, &writer->halted, deadline_ns);
    backlog_settle_ticks(writer->backlog, writer->abandoned || writer->unsure ? BATCH_UNSURE : BATCH_UNWRITTEN);
}

void writer_finish(struct writer *writer)
{
    backlog_settle_records(writer->backlog);
    announce(writer, &writer->finishing);
}

void writer_join(struct writer *writer, int64_t deadline_ns)
{
    writer->abandoned = !await(writer, &writer->closed, writer->abandoned ? 0 : deadline_ns);
    if (writer->abandoned) {
        log_warning("output %s does not answer, and is left behind", writer->label);
        config_ref((struct config *)writer->setup.config);
        schema_ref(writer->setup.schema);
        pthread_detach(writer->thread);
    } else {
        pthread_join(writer->thread, NULL);
    }
    backlog_close(writer->backlog);
}

static void release(struct writer *writer)
{
    window_free(writer->window);
    backlog_free(writer->backlog);
    cleanup_close(&writer->setup.stop_fd);
    free(writer->label);
    free(writer);
}

bool writer_free(struct writer *writer, struct error *err)
{
    pthread_mutex_lock(&writer->lock);
    bool failed = writer->failed;
    if (failed) {
        *err = writer->failure;
        error_prefix(err, "output %s", writer->label);
    }
    pthread_mutex_unlock(&writer->lock);
    if (!writer->abandoned)
        release(writer);
    return !failed;
}

static bool start(struct writer *writer, const struct writer_setup *setup, struct error *err)
{
    writer->setup.stop_fd = eventfd(0, EFD_CLOEXEC);
    if (writer->setup.stop_fd < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot make an eventfd");
    if (!(writer->label = strdup(setup->label)))
        return error_no_memory(err);
    struct backlog_setup backlog = {
        .label = writer->label,
        .queue_bytes = setup->queue_bytes,
        .max_batch = setup->write_batch ? BATCH_MAX_ITEMS : 1,
        .period_ms = setup->sink.config->period_ms,
        .spool = writer->has_spool ? &setup->sink.output->spool : NULL,
    };
    if (!(writer->backlog = backlog_new(&backlog, &writer->setup.nonce, err)))
        return false;
    writer->setup.backlog = writer->backlog;
    struct window_setup window = {
        .label = writer->label,
        .every_ms = setup->sink.output ? setup->sink.output->every_ms : 0,
        .period_ms = backlog.period_ms,
        .queue_bytes = setup->queue_bytes,
        .on_tick = queue_tick,
        .on_record = queue_record,
        .on_loss = lose_tick,
        .context = writer,
    };
    if (window.every_ms && !(writer->window = window_new(&window)))
        return error_no_memory(err);
    memcpy(writer->jitter, &writer->setup.nonce, sizeof writer->jitter);
    if (!(writer->sink = writer->ops->open(&writer->setup, err)))
        return false;
    if (thread_start(&writer->thread, "sensor-output", run, writer, err))
        return true;
    writer->ops->close(writer->sink);
    return false;
}

struct writer *writer_new(const struct writer_setup *setup, struct error *err)
{
    struct writer *writer = allocate(sizeof *writer, err);
    if (!writer)
        return NULL;
    *writer = (struct writer){
        .ops = setup->ops,
        .write_batch = setup->write_batch,
        .setup = setup->sink,
        .has_spool = setup->sink.output && setup->sink.output->spool.path,
        .failure_fd = setup->failure_fd,
        .up = true,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    if (start(writer, setup, err))
        return writer;
    release(writer);
    return NULL;
}
