/* Writes parcels to a sink in order, backs off while it is down, and stops in a bounded time. */
#include "courier.h"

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

struct courier {
    char *label;
    const struct sink_ops *ops;
    batch_writer *write_batch;
    struct sink_setup setup;
    void *sink;
    struct backlog *backlog;
    bool has_spool;
    int failure_fd;
    pthread_t thread;
    bool abandoned; /* the thread was stuck in the sink, and all that it can reach is left to it */
    atomic_bool up;
    atomic_bool unsure; /* some of the loan may have been stored */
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

static void announce(struct courier *courier, bool *flag)
{
    pthread_mutex_lock(&courier->lock);
    *flag = true;
    pthread_cond_broadcast(&courier->changed);
    pthread_mutex_unlock(&courier->lock);
}

static void fail(struct courier *courier, const struct error *err)
{
    atomic_store(&courier->up, false);
    pthread_mutex_lock(&courier->lock);
    courier->failed = true;
    courier->failure = *err;
    if (!courier->quitting)
        eventfd_write(courier->failure_fd, 1);
    pthread_mutex_unlock(&courier->lock);
}

static void note_down(struct courier *courier, const struct error *err)
{
    int64_t now_ns = clock_monotonic_ns();
    if (atomic_exchange(&courier->up, false)) {
        courier->down_since_ns = now_ns;
        log_limited(&courier->outage_log, LINES_PER_MINUTE, LOG_LEVEL_WARNING, "output %s is down, and is retried: %s",
                    courier->label, err->message);
    } else if (now_ns - courier->down_since_ns >= 60 * NS_PER_S) {
        log_limited(&courier->reminder_log, 1, LOG_LEVEL_WARNING, "output %s is still down: %s", courier->label,
                    err->message);
    }
}

static void note_up(struct courier *courier)
{
    if (!atomic_exchange(&courier->up, true))
        log_limited(&courier->outage_log, LINES_PER_MINUTE, LOG_LEVEL_INFO, "output %s is back after %.1f s",
                    courier->label, (double)(clock_monotonic_ns() - courier->down_since_ns) / (double)NS_PER_S);
}

/* Waits for between half of `ceiling_ns` and all of it, so that nodes do not return at once. False to give up. */
static bool back_off(struct courier *courier, int64_t ceiling_ns)
{
    int64_t now_ns = clock_monotonic_ns();
    pthread_mutex_lock(&courier->lock);
    int64_t give_up_ns = courier->give_up_ns;
    bool again = !give_up_ns || now_ns < give_up_ns;
    double pause_ns = (double)(give_up_ns ? HURRIED_BACKOFF_NS : ceiling_ns) * (1 + erand48(courier->jitter)) / 2;
    int64_t until_ns = now_ns + (int64_t)pause_ns;
    while (again && !courier->quitting && courier->give_up_ns == give_up_ns && clock_monotonic_ns() < until_ns)
        condition_wait_until(&courier->changed, &courier->lock, until_ns);
    again = again && !courier->quitting;
    pthread_mutex_unlock(&courier->lock);
    return again;
}

static enum sink_result write_parcels(struct courier *courier, const struct parcel *parcel, size_t count,
                                      struct error *err)
{
    const struct sink_ops *ops = courier->ops;
    if (count == 1 && parcel->tick)
        return ops->write_tick(courier->sink, parcel->tick, err);
    /* The spool may be one that an output of another type filled. */
    if (count == 1)
        return ops->write_record ? ops->write_record(courier->sink, parcel->record, err) : SINK_DONE;
    struct sink_batch batch = {0};
    for (; count; count--, parcel = parcel->next) {
        if (parcel->tick)
            batch.ticks[batch.tick_count++] = parcel->tick;
        else
            batch.records[batch.record_count++] = parcel->record;
    }
    return courier->write_batch(courier->sink, &batch, err);
}

/* Returns SINK_RETRY only once it has given up. */
static enum sink_result persist(struct courier *courier, const struct parcel *first, size_t count)
{
    struct error err;
    enum sink_result result = SINK_RETRY;
    for (int64_t ceiling_ns = FIRST_BACKOFF_NS;; ceiling_ns = MIN(2 * ceiling_ns, MAX_BACKOFF_NS)) {
        result = write_parcels(courier, first, count, &err);
        if (result == SINK_UNSURE || result == SINK_DROP)
            courier->unsure = true;
        if (result != SINK_RETRY && result != SINK_UNSURE)
            break;
        note_down(courier, &err);
        if (!back_off(courier, ceiling_ns))
            return SINK_RETRY;
    }
    if (result == SINK_FATAL)
        fail(courier, &err);
    else if (first->tick || courier->ops->write_record)
        note_up(courier);
    if (result == SINK_DROP && count == 1) {
        log_limited(&courier->refusal_log, LINES_PER_MINUTE, LOG_LEVEL_WARNING, "output %s: %s", courier->label,
                    err.message);
        backlog_refuse(courier->backlog, first);
    }
    return result;
}

/* False when there is no use in going on to the next loan. */
static bool deliver(struct courier *courier, const struct parcel *first, size_t count)
{
    enum sink_result result = persist(courier, first, count);
    bool singly = result == SINK_DROP && count > 1;
    for (; singly && first && (result == SINK_DONE || result == SINK_DROP); first = first->next)
        result = persist(courier, first, 1);
    if (result == SINK_RETRY || result == SINK_FATAL)
        return false;
    backlog_finish(courier->backlog);
    courier->unsure = false;
    return true;
}

static bool await(struct courier *courier, const bool *flag, int64_t deadline_ns)
{
    pthread_mutex_lock(&courier->lock);
    while (!*flag && clock_monotonic_ns() < deadline_ns)
        condition_wait_until(&courier->changed, &courier->lock, deadline_ns);
    bool set = *flag;
    pthread_mutex_unlock(&courier->lock);
    return set;
}

/* A file of records may have room where a file of ticks has none. */
static void write_last_records(struct courier *courier)
{
    for (char *record = NULL; (record = backlog_last_record(courier->backlog));) {
        struct error err;
        enum sink_result result = courier->ops->write_record(courier->sink, record, &err);
        free(record);
        if (result != SINK_DONE && result != SINK_DROP)
            return;
        backlog_finish_record(courier->backlog);
    }
}

static void *run(void *argument)
{
    struct courier *courier = argument;
    for (;;) {
        struct error err;
        const struct parcel *first = NULL;
        size_t count = 0;
        if (!backlog_next(courier->backlog, &first, &count, &err)) {
            fail(courier, &err);
            break;
        }
        if (!count || !deliver(courier, first, count))
            break;
        pthread_mutex_lock(&courier->lock);
        pthread_cond_broadcast(&courier->changed);
        pthread_mutex_unlock(&courier->lock);
    }
    announce(courier, &courier->gave_up);
    if (courier->ops->write_record) {
        announce(courier, &courier->halted);
        await(courier, &courier->finishing, INT64_MAX);
        write_last_records(courier);
    }
    courier->ops->close(courier->sink);
    announce(courier, &courier->halted);
    announce(courier, &courier->closed);
    return NULL;
}

void courier_add_tick(struct courier *courier, struct tick *tick)
{
    if (!tick->irregular || !courier->setup.output || !courier->setup.output->withhold_irregular_ticks) {
        backlog_add_tick(courier->backlog, tick);
        return;
    }
    atomic_fetch_add(&courier->withheld_ticks, 1);
    log_limited(&courier->withheld_log, LINES_PER_MINUTE, LOG_LEVEL_INFO,
                "output %s: withheld the irregular tick %" PRId64 ", which covers %.3f s", courier->label,
                tick->timestamp_ms, (double)tick->interval_ns / (double)NS_PER_S);
}

void courier_add_record(struct courier *courier, const char *json)
{
    /* What waits in a spool may go to an output of another type in the end. */
    if (courier->ops->write_record || courier->has_spool)
        backlog_add_record(courier->backlog, json);
}

void courier_stats(struct courier *courier, struct output_stats *stats)
{
    stats->label = courier->label;
    stats->up = atomic_load(&courier->up);
    stats->withheld_ticks = atomic_load(&courier->withheld_ticks);
    backlog_stats(courier->backlog, stats);
}

struct backlog *courier_backlog(struct courier *courier)
{
    return courier->backlog;
}

void courier_hurry(struct courier *courier)
{
    pthread_mutex_lock(&courier->lock);
    courier->give_up_ns = clock_monotonic_ns() + (courier->has_spool ? 0 : HURRIED_RETRIES_NS);
    pthread_cond_broadcast(&courier->changed);
    pthread_mutex_unlock(&courier->lock);
}

void courier_drain(struct courier *courier, int64_t deadline_ns)
{
    pthread_mutex_lock(&courier->lock);
    while (!backlog_is_empty(courier->backlog) && !courier->gave_up && clock_monotonic_ns() < deadline_ns)
        condition_wait_until(&courier->changed, &courier->lock, deadline_ns);
    pthread_mutex_unlock(&courier->lock);
}

void courier_halt(struct courier *courier)
{
    announce(courier, &courier->quitting);
    backlog_interrupt(courier->backlog);
    if (!backlog_is_empty(courier->backlog))
        eventfd_write(courier->setup.stop_fd, 1);
}

void courier_settle(struct courier *courier, int64_t deadline_ns)
{
    /* A name look-up, a driver's call or a write to a dead mount cannot be cut short. */
    courier->abandoned = !await(courier, &courier->halted, deadline_ns);
    backlog_settle_ticks(courier->backlog, courier->abandoned || courier->unsure ? LOAN_UNSURE : LOAN_UNWRITTEN);
}

void courier_finish(struct courier *courier)
{
    backlog_settle_records(courier->backlog);
    announce(courier, &courier->finishing);
}

void courier_join(struct courier *courier, int64_t deadline_ns)
{
    courier->abandoned = !await(courier, &courier->closed, courier->abandoned ? 0 : deadline_ns);
    if (courier->abandoned) {
        log_warning("output %s does not answer, and is left behind", courier->label);
        config_ref((struct config *)courier->setup.config);
        schema_ref(courier->setup.schema);
        pthread_detach(courier->thread);
    } else {
        pthread_join(courier->thread, NULL);
    }
    backlog_close(courier->backlog);
}

static void release(struct courier *courier)
{
    backlog_free(courier->backlog);
    cleanup_close(&courier->setup.stop_fd);
    free(courier->label);
    free(courier);
}

bool courier_free(struct courier *courier, struct error *err)
{
    pthread_mutex_lock(&courier->lock);
    bool failed = courier->failed;
    if (failed) {
        *err = courier->failure;
        error_prefix(err, "output %s", courier->label);
    }
    pthread_mutex_unlock(&courier->lock);
    if (!courier->abandoned)
        release(courier);
    return !failed;
}

static bool start(struct courier *courier, const struct courier_setup *setup, struct error *err)
{
    courier->setup.stop_fd = eventfd(0, EFD_CLOEXEC);
    if (courier->setup.stop_fd < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot make an eventfd");
    if (!(courier->label = strdup(setup->label)))
        return error_no_memory(err);
    struct backlog_setup backlog = {
        .label = courier->label,
        .queue_bytes = setup->queue_bytes,
        .max_loan = setup->write_batch ? BATCH_MAX_ITEMS : 1,
        .period_ms = setup->sink.config->period_ms,
        .spool = courier->has_spool ? &setup->sink.output->spool : NULL,
    };
    if (!(courier->backlog = backlog_new(&backlog, err)))
        return false;
    courier->setup.backlog = courier->backlog;
    courier->setup.nonce = backlog_nonce(courier->backlog);
    memcpy(courier->jitter, &courier->setup.nonce, sizeof courier->jitter);
    if (!(courier->sink = courier->ops->open(&courier->setup, err)))
        return false;
    if (thread_start(&courier->thread, "sensor-output", run, courier, err))
        return true;
    courier->ops->close(courier->sink);
    return false;
}

struct courier *courier_new(const struct courier_setup *setup, struct error *err)
{
    struct courier *courier = malloc(sizeof *courier);
    if (!courier) {
        (void)error_no_memory(err);
        return NULL;
    }
    *courier = (struct courier){
        .ops = setup->ops,
        .write_batch = setup->write_batch,
        .setup = setup->sink,
        .has_spool = setup->sink.output && setup->sink.output->spool.path,
        .failure_fd = setup->failure_fd,
        .up = true,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    if (start(courier, setup, err))
        return courier;
    release(courier);
    return NULL;
}
