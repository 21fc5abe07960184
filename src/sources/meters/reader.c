/* Reads one meter in its own thread, and keeps its account for the ticks. */
#include "reader.h"

#include "meter.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/threads.h>

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#define USUAL_INTERVAL_NS (100 * NS_PER_MS)
/* A counter is read this long before a tick, and twice the time of a read. */
#define LEAD_NS (5 * NS_PER_MS)
/* Its reading counts as the tick's if their times differ by no more than this, or a tenth of the period. */
#define JITTER_NS (25 * NS_PER_MS)

struct reader {
    struct found_meter found;
    int64_t period_ns;
    pthread_t thread;
    int wake_fd;
    struct suspend_watch suspends;

    pthread_mutex_t lock; /* over everything below; never held during a read */
    pthread_cond_t changed;
    bool stopping;
    bool abandoned;        /* the thread frees it */
    bool prompted;         /* a read is awaited */
    int64_t began_ns;      /* of the read under way, or 0 */
    int64_t took_ns;       /* the last read; INT64_MAX before the first */
    int64_t value_ns;      /* when its last value was measured */
    bool broken;           /* it has no valid value, and the meter says why */
    bool troubled;         /* it was broken, or a step was refused, in this tick */
    bool troubled_at_read; /* by the tick's last read; later trouble belongs to the next tick */
    uint64_t taken_ns;     /* the covered time, as far as it has been taken */
    uint64_t skipped;      /* in this tick */
    struct error first_skipped;
    struct meter meter;
};

static void reader_free(struct reader *reader)
{
    if (reader->found.taken)
        reader->found.type->close(reader->found.state);
    cleanup_close(&reader->wake_fd);
    free(reader);
}

/* Brings the account up to this time, in which the last value may have gone stale. */
static void advance(struct reader *reader, int64_t now_ns)
{
    if (reader->found.kind == METER_POWER)
        guard_integrate(&reader->meter.guard, now_ns);
    if (reader->broken || now_ns - reader->value_ns <= reader->found.timeout_ns)
        return;
    reader->broken = reader->troubled = true;
    meter_note_fault(&reader->meter, FAULT_STALE, "%s has given no value for %g s", reader->found.name,
                     (double)reader->found.timeout_ns / NS_PER_S);
}

static void take_power(struct reader *reader, const struct meter_value *value, int64_t now_ns)
{
    int64_t at_ns = value->at_ns ? MIN(value->at_ns, now_ns) : now_ns;
    advance(reader, at_ns);
    reader->value_ns = at_ns;
    reader->broken = !guard_hold(&reader->meter.guard, value->value, at_ns + reader->found.timeout_ns);
    if (reader->broken)
        meter_note_fault(&reader->meter, FAULT_IMPOSSIBLE, "%s read %.0f W, which is not possible", reader->found.name,
                         (double)value->value / MICRO_PER_UNIT);
}

static void take_counter(struct reader *reader, const struct meter_value *value, int64_t now_ns)
{
    struct meter_sample sample = {1, {value->value}, {value->range}};
    reader->troubled |= !meter_judge(&reader->meter, &sample, now_ns, 0, suspend_watch_look(&reader->suspends));
    if (value->renewed)
        reader->meter.guard.still_ns = 0;
    reader->value_ns = now_ns;
    reader->broken = false;
}

static void take_failure(struct reader *reader, const struct error *err, int64_t now_ns)
{
    advance(reader, now_ns);
    guard_hold(&reader->meter.guard, 0, 0);
    reader->broken = reader->troubled = true;
    meter_note_fault(&reader->meter, FAULT_UNREADABLE, "%s", err->message);
}

/* A counter that works loses nothing by a pause, as long as it neither wraps twice nor goes stale. */
static int64_t interval_ns(const struct reader *reader)
{
    const struct guard *guard = &reader->meter.guard;
    if (reader->found.interval_ns)
        return reader->found.interval_ns;
    if (reader->found.kind == METER_POWER || reader->broken)
        return USUAL_INTERVAL_NS;
    return MAX(USUAL_INTERVAL_NS, MIN(reader->found.timeout_ns / 4, guard_read_period_ns(guard, &guard->last)));
}

static int64_t next_read_ns(const struct reader *reader, int64_t now_ns)
{
    int64_t period_ns = reader->period_ns;
    int64_t wait_ns = MIN(period_ns, interval_ns(reader));
    if (reader->found.kind == METER_COUNTER)
        wait_ns = MIN(wait_ns, period_ns - (clock_wall_ns() + 2 * reader->took_ns + LEAD_NS) % period_ns);
    /* Others may want a word with a slow controller too. */
    return now_ns + MAX(wait_ns, MIN(reader->took_ns, NS_PER_S));
}

/* Called with the lock, which it gives up during the read and the pause after it. */
static void read_and_pause(struct reader *reader)
{
    struct error err;
    struct error skipped = {0};
    struct meter_value value = {.wait_fd = -1, .skipped = &skipped};
    reader->began_ns = clock_monotonic_ns();
    pthread_mutex_unlock(&reader->lock);
    bool read = reader->found.type->read(reader->found.state, &value, &err);
    pthread_mutex_lock(&reader->lock);
    int64_t now_ns = clock_monotonic_ns();
    reader->took_ns = now_ns - reader->began_ns;
    reader->began_ns = 0;
    reader->prompted &= value.again_ns && value.again_ns <= now_ns; /* more is waiting */
    if (skipped.status && !reader->skipped++)
        reader->first_skipped = skipped;
    if (!read)
        take_failure(reader, &err, now_ns);
    else if (!value.none)
        (reader->found.kind == METER_POWER ? take_power : take_counter)(reader, &value, now_ns);
    pthread_cond_broadcast(&reader->changed);
    int64_t due_ns = value.again_ns ? value.again_ns : next_read_ns(reader, now_ns);

    pthread_mutex_unlock(&reader->lock);
    struct pollfd fds[] = {{reader->wake_fd, POLLIN, 0}, {value.wait_fd, POLLIN, 0}};
    eventfd_t count;
    if (due_ns > now_ns && poll(fds, COUNT_OF(fds), clock_poll_timeout_ms(due_ns)) > 0 && fds[0].revents)
        eventfd_read(reader->wake_fd, &count);
    pthread_mutex_lock(&reader->lock);
}

static void *run(void *context)
{
    struct reader *reader = context;
    pthread_mutex_lock(&reader->lock);
    while (!reader->stopping)
        read_and_pause(reader);
    bool abandoned = reader->abandoned;
    pthread_mutex_unlock(&reader->lock);
    if (abandoned)
        reader_free(reader);
    return NULL;
}

struct reader *reader_start(struct found_meter *found, int64_t period_ns, struct error *err)
{
    struct reader *reader = allocate(sizeof *reader, err);
    if (!reader)
        return NULL;
    *reader = (struct reader){*found,
                              period_ns,
                              .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER,
                              .prompted = true,
                              .took_ns = INT64_MAX,
                              .broken = true};
    suspend_watch_start(&reader->suspends);
    struct meter *meter = &reader->meter;
    meter_init(meter, found->domain, found->index, found->source, MICRO_PER_UNIT);
    meter->attributed = true;
    if (found->kind == METER_COUNTER)
        meter->frozen_ns = meter->never_started_ns = found->timeout_ns;
    meter->guard.coarse_ns = found->relayed ? found->timeout_ns : 0;
    meter_note_fault(meter, FAULT_STALE, "%s has given no value yet", found->name);
    if ((reader->wake_fd < 0 && !error_set_errno(err, STATUS_FAILED, "cannot read %s", found->name)) ||
        !thread_start(&reader->thread, "sensor-meter", run, reader, err)) {
        reader_free(reader);
        return NULL;
    }
    reader->found.taken = found->taken = true;
    return reader;
}

void reader_stop(struct reader *reader, int64_t deadline_ns)
{
    pthread_t thread = reader->thread;
    pthread_mutex_lock(&reader->lock);
    reader->stopping = true;
    eventfd_write(reader->wake_fd, 1);
    while (reader->began_ns && clock_monotonic_ns() < deadline_ns)
        condition_wait_until(&reader->changed, &reader->lock, deadline_ns);
    bool abandoned = reader->abandoned = reader->began_ns != 0;
    pthread_mutex_unlock(&reader->lock);
    if (abandoned) {
        pthread_detach(thread);
        return;
    }
    pthread_join(thread, NULL);
    reader_free(reader);
}

/* Forgets what went before, and returns whether it has a value. */
static bool settle(struct reader *reader)
{
    int64_t now_ns = clock_monotonic_ns();
    advance(reader, now_ns);
    meter_take_account(&reader->meter, now_ns);
    reader->meter.settled = reader->meter.read;
    reader->taken_ns = reader->meter.read.covered_ns;
    reader->meter.failing = reader->troubled = reader->broken;
    return !reader->broken;
}

uint64_t reader_begin(struct reader *reader)
{
    lock_scope(&reader->lock);
    settle(reader);
    return reader->meter.read.total;
}

bool reader_try(struct reader *reader)
{
    lock_scope(&reader->lock);
    return settle(reader);
}

void reader_prompt(struct reader *reader, int64_t patience_ns)
{
    lock_scope(&reader->lock);
    int64_t busy_ns = reader->began_ns ? clock_monotonic_ns() - reader->began_ns : 0;
    reader->prompted = reader->found.kind == METER_COUNTER && MAX(reader->took_ns, busy_ns) < patience_ns / 2;
    if (reader->prompted)
        eventfd_write(reader->wake_fd, 1);
}

void reader_await(struct reader *reader, int64_t deadline_ns)
{
    lock_scope(&reader->lock);
    while (reader->prompted && clock_monotonic_ns() < deadline_ns)
        condition_wait_until(&reader->changed, &reader->lock, deadline_ns);
}

/* A relayed counter keeps the time of its host, so it is never early or late. */
static void allow_for_jitter(struct reader *reader)
{
    struct meter *meter = &reader->meter;
    bool missed = !reader->found.relayed && meter->read.covered_ns == meter->settled.covered_ns;
    meter->failing |= missed;
    meter->jitter_ns = reader->found.relayed ? reader->found.timeout_ns : MAX(JITTER_NS, reader->period_ns / 10);
    if (reader->troubled || meter->recorded_cause)
        meter->jitter_ns = 0;
    if (!reader->troubled && (missed || !meter->recorded_cause))
        meter_note_fault(meter, FAULT_LATE, "%s was not read in step with the tick; its last read took %.3f s",
                         reader->found.name, (double)reader->took_ns / NS_PER_S);
}

bool reader_take(struct reader *reader, uint64_t *total_uj)
{
    lock_scope(&reader->lock);
    struct meter *meter = &reader->meter;
    int64_t now_ns = clock_monotonic_ns();
    advance(reader, now_ns);
    meter_take_account(meter, now_ns);
    meter->failing = reader->broken;
    if (reader->found.kind == METER_COUNTER)
        allow_for_jitter(reader);
    bool covers = meter->read.covered_ns != reader->taken_ns || (reader->found.relayed && !meter->failing);
    reader->taken_ns = meter->read.covered_ns;
    *total_uj = meter->read.total;
    reader->troubled_at_read = reader->troubled;
    return covers;
}

void reader_end_tick(struct reader *reader, const struct tick_bounds *tick, struct buffer *faults)
{
    lock_scope(&reader->lock);
    struct meter *meter = &reader->meter;
    struct meter_fault fault;
    if (meter_end_tick(meter, tick, &fault))
        buffer_add(faults, &fault, sizeof fault);
    reader->troubled = reader->broken || (reader->troubled && !reader->troubled_at_read);
    if (!reader->skipped)
        return;
    fault = (struct meter_fault){{.domain = meter->domain, .socket = meter->index},
                                 meter->name,
                                 meter->source,
                                 .skipped = reader->skipped,
                                 .problem = reader->first_skipped};
    buffer_add(faults, &fault, sizeof fault);
    reader->skipped = 0;
}
