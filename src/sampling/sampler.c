/* The sampling thread: takes in changes of targets, waits for boundaries, and sends out ticks. */
#include <sensor/sampling/sampler.h>

#include "supervisor.h"

#include <sensor/base/threads.h>

#include <inttypes.h>
#include <sys/eventfd.h>
#include <sys/param.h>

/* How long new targets may hold up the reads of one tick. */
#define MAX_PAUSES_NS NS_PER_MS
/* How long new targets may delay the reads after a hold-up: this part of the period, and at most this. */
#define RECOVERY_DIVISOR 20
#define MAX_RECOVERY_NS (5 * NS_PER_MS)
/* The same for how long a tick that has been read waits for discovery. */
#define NEWS_DIVISOR 4
#define MAX_NEWS_WAIT_NS (50 * NS_PER_MS)

struct sampler {
    struct sampler_setup setup;
    struct supervisor supervisor;
    struct records records;
    struct ticker ticker;
    int64_t covered_ns; /* monotonic: where the last tick ended */
    int64_t read_ns;    /* monotonic: where the last reading ended, which one on request may follow */
    int64_t end_ns;     /* monotonic: where the duration ends */
    uint64_t last_interval_ns;

    pthread_t thread;
    bool started;
    int phase_fd;
    _Atomic enum sampler_phase phase;

    pthread_mutex_t lock;
    pthread_cond_t woken;
    struct buffer inbox; /* of struct target_change, each with a reference */
    atomic_bool arrival; /* a new target is among them */
    bool stopping;
    atomic_bool requested; /* sampler_read() waits */
    pthread_cond_t served;
};

/* When a tick's counters were read, by the monotonic clock. */
struct reads {
    int64_t begin_ns;
    int64_t machine_ns; /* watts are RAPL over the interval, so the interval ends where RAPL is read */
    int64_t counted_ns; /* from here on, a delay changes no count */
    int64_t end_ns;
};

static struct instant now(void)
{
    /* Read again if the thread lost the CPU between the two clocks, which would look like the wall clock being set. */
    for (;;) {
        struct instant instant = {clock_monotonic_ns(), clock_wall_ns()};
        if (clock_monotonic_ns() - instant.monotonic_ns < NS_PER_MS)
            return instant;
    }
}

/* Metadata is the one place where a report can say that it is scaled. Returns a reference, or NULL. */
static struct target *as_reported(const struct sampler *sampler, struct target *target)
{
    if (!sampler->setup.config->scale_multiplexed)
        return target_ref(target);
    auto_metadata struct metadata metadata = {0};
    if (!metadata_merge(&metadata, &target->metadata) || !metadata_set(&metadata, "scaled", "true"))
        return NULL;
    return target_new(&target->spec, &metadata);
}

void sampler_listen(void *sampler_, const struct target_change *changes, size_t count)
{
    struct sampler *sampler = sampler_;
    pthread_mutex_lock(&sampler->lock);
    for (size_t i = 0; i < count; i++) {
        struct target_change change = {changes[i].kind, as_reported(sampler, changes[i].target)};
        if (change.target)
            buffer_add(&sampler->inbox, &change, sizeof change);
        if (change.kind == TARGET_ADDED)
            sampler->arrival = true;
        if (!change.target || sampler->inbox.failed) {
            log_error("lost track of %s: out of memory", changes[i].target->spec.name);
            sampler->inbox.failed = false;
            target_unref(change.target);
        }
    }
    pthread_mutex_unlock(&sampler->lock);
    pthread_cond_signal(&sampler->woken);
}

/* Waits for changes or for the deadline, and hands them to the supervisor. False once it is told to stop. */
static bool take_changes(struct sampler *sampler, int64_t deadline_ns)
{
    pthread_mutex_lock(&sampler->lock);
    if (!sampler->inbox.length && !sampler->stopping && !sampler->requested && deadline_ns)
        condition_wait_until(&sampler->woken, &sampler->lock, deadline_ns);
    auto_buffer struct buffer inbox = sampler->inbox;
    sampler->inbox = (struct buffer){0};
    sampler->arrival = false;
    bool stopping = sampler->stopping;
    pthread_mutex_unlock(&sampler->lock);

    const struct target_change *changes = (const struct target_change *)inbox.data;
    for (size_t i = 0; i < inbox.length / sizeof *changes; i++) {
        if (sampler->phase != SAMPLER_ENDED)
            supervisor_apply(&sampler->supervisor, &changes[i]);
        target_unref(changes[i].target);
    }
    return !stopping;
}

static void take_news(struct sampler *sampler, int64_t deadline_ns)
{
    if (sampler->setup.ask_for_news)
        sampler->setup.ask_for_news(sampler->setup.context, deadline_ns);
    take_changes(sampler, 0);
}

static void enter(struct sampler *sampler, enum sampler_phase phase)
{
    sampler->phase = phase;
    eventfd_write(sampler->phase_fd, 1);
}

static void note_time(atomic_uint_fast64_t *total_ns, atomic_uint_fast64_t *max_ns, int64_t time_ns)
{
    *total_ns += (uint64_t)time_ns;
    if ((uint64_t)time_ns > *max_ns)
        *max_ns = (uint64_t)time_ns;
}

/* Reading many targets takes milliseconds, which a new container would lose. It does not where counts are collected. */
static void read_with_pauses(struct sampler *sampler)
{
    struct supervisor *supervisor = &sampler->supervisor;
    int64_t spare_ns = supervisor->traits->collects_at_tick ? 0 : MAX_PAUSES_NS;
    for (bool resume = false; !supervisor_read(supervisor, resume, spare_ns > 0 ? &sampler->arrival : NULL);) {
        int64_t until_ns = clock_monotonic_ns() + spare_ns;
        take_changes(sampler, 0);
        while (supervisor_step(supervisor) && clock_monotonic_ns() < until_ns)
            ;
        spare_ns = until_ns - clock_monotonic_ns();
        resume = true;
    }
}

/* Adds what every counter has counted to the readings, which keep it until a tick takes them. */
static struct reads read_counters(struct sampler *sampler, bool last)
{
    if (last)
        counters_catch_up(sampler->setup.counters);
    struct reads reads = {.begin_ns = clock_monotonic_ns()};
    supervisor_begin_tick(&sampler->supervisor, last);
    counters_begin_tick(sampler->setup.counters);
    int64_t collected_ns = clock_monotonic_ns();
    read_with_pauses(sampler);
    reads.end_ns = clock_monotonic_ns();
    reads.machine_ns = sampler->supervisor.machine.set ? sampler->supervisor.machine.read_ns : reads.begin_ns;
    reads.counted_ns =
        sampler->supervisor.traits->collects_at_tick ? MAX(collected_ns, reads.machine_ns) : reads.end_ns;
    return reads;
}

static void note_reads(struct sampler *sampler, const struct reads *reads)
{
    struct health *health = sampler->setup.health;
    sampler->last_interval_ns = (uint64_t)(reads->machine_ns - sampler->covered_ns);
    sampler->covered_ns = sampler->read_ns = reads->machine_ns;
    if (sampler->phase == SAMPLER_STARTING)
        return;
    note_time(&health->read_total_ns, &health->read_max_ns, reads->end_ns - reads->begin_ns);
    note_time(&health->skew_total_ns, &health->skew_max_ns,
              sampler->supervisor.traits->collects_at_tick ? reads->machine_ns - reads->begin_ns
                                                           : reads->end_ns - reads->machine_ns);
}

static void send_tick(struct sampler *sampler, const struct boundary *boundary, const struct reads *reads,
                      bool cut_short)
{
    records_at_boundary(&sampler->records, boundary, cut_short || boundary->due_ns >= sampler->end_ns);
    note_reads(sampler, reads);
    int64_t read_ns = reads->end_ns - reads->begin_ns;
    /* Reads that take a period have covered different times for different targets. */
    bool whole =
        read_ns <= sampler->ticker.period_ns && ticker_is_one_period(&sampler->ticker, sampler->last_interval_ns);
    bool begun_late = sampler->setup.on_request && !sampler->setup.health->ticks;
    bool overrun = boundary->missed_periods || (!cut_short && !begun_late && !whole);
    if (begun_late && !overrun && !cut_short)
        records_first_tick(&sampler->records, sampler->last_interval_ns);
    records_at_tick(&sampler->records, boundary, overrun, sampler->last_interval_ns, read_ns);

    struct tick *tick = supervisor_take_tick(&sampler->supervisor);
    if (tick) {
        tick->timestamp_ms = boundary->timestamp_ms;
        tick->interval_ns = sampler->last_interval_ns;
        tick->irregular = overrun || cut_short || begun_late;
    }
    if (!tick || !sampler->setup.on_tick(sampler->setup.context, tick, cut_short ? READING_LAST : READING_BOUNDARY))
        records_lost_tick(&sampler->records);
    supervisor_end_tick(&sampler->supervisor);
    sampler->setup.health->ticks++;
    sampler->setup.health->last_tick_ns = sampler->covered_ns;
}

/* What was counted before the first boundary covers no whole period. */
static void begin(struct sampler *sampler, const struct boundary *boundary, const struct reads *reads)
{
    records_at_boundary(&sampler->records, boundary, false);
    note_reads(sampler, reads);
    supervisor_discard_readings(&sampler->supervisor);
    supervisor_end_tick(&sampler->supervisor);
    if (sampler->setup.duration_ms)
        sampler->end_ns = boundary->due_ns + (int64_t)sampler->setup.duration_ms * NS_PER_MS;
    sampler->records.cost_at_begin = own_cost_now();
    log_info("sampling every %" PRIu64 " ms", sampler->setup.config->period_ms);
    enter(sampler, SAMPLER_SAMPLING);
}

/* False if the reads came too late for this boundary. What they found then goes out with the next. */
static bool take_boundary(struct sampler *sampler, const struct boundary *boundary)
{
    struct reads reads = read_counters(sampler, boundary->due_ns >= sampler->end_ns);
    if (!ticker_keep(&sampler->ticker, boundary, reads.begin_ns, reads.counted_ns))
        return false;
    /* An outer target has counted the cgroups that discovery has yet to tell of, and a sent tick cannot be mended. */
    if (sampler->supervisor.traits->includes_inner_targets)
        take_news(sampler, clock_monotonic_ns() + MIN(MAX_NEWS_WAIT_NS, sampler->ticker.period_ns / NEWS_DIVISOR));
    if (sampler->phase == SAMPLER_STARTING)
        begin(sampler, boundary, &reads);
    else
        send_tick(sampler, boundary, &reads, false);
    return true;
}

static void answer_request(struct sampler *sampler)
{
    lock_scope(&sampler->lock);
    sampler->requested = false;
    pthread_cond_signal(&sampler->served);
}

/* The first stands for the first boundary. A later one cuts a slice off the tick under way. */
static void take_request(struct sampler *sampler)
{
    struct reads reads = read_counters(sampler, false);
    struct instant instant = now();
    if (sampler->phase == SAMPLER_STARTING) {
        ticker_start(&sampler->ticker, sampler->setup.config->period_ms, instant);
        sampler->ticker.stamped_ms = instant.wall_ns / NS_PER_MS;
        begin(sampler, &(struct boundary){sampler->ticker.stamped_ms, .due_ns = instant.monotonic_ns}, &reads);
        while (supervisor_step(&sampler->supervisor)) /* outer targets count again before the command does */
            ;
        answer_request(sampler);
        return;
    }
    struct tick *slice = supervisor_take_tick(&sampler->supervisor);
    if (slice) {
        slice->timestamp_ms = instant.wall_ns / NS_PER_MS;
        slice->interval_ns = (uint64_t)(reads.machine_ns - sampler->read_ns);
        slice->irregular = true;
    }
    sampler->read_ns = reads.machine_ns;
    answer_request(sampler);
    sampler->setup.on_tick(sampler->setup.context, slice, READING_REQUEST);
    supervisor_end_tick(&sampler->supervisor);
}

/* Discovery was likely held up as well, and the targets that came meanwhile should have their part of the next tick. */
static void recover(struct sampler *sampler)
{
    int64_t now_ns = clock_monotonic_ns();
    if (now_ns - sampler->ticker.due_ns < sampler->ticker.period_ns)
        return;
    int64_t until_ns = now_ns + MIN(MAX_RECOVERY_NS, sampler->ticker.period_ns / RECOVERY_DIVISOR);
    take_news(sampler, until_ns);
    while (clock_monotonic_ns() < until_ns && supervisor_step(&sampler->supervisor))
        ;
}

/* Returns true if it ended on a boundary, with its last tick sent. */
static bool sample(struct sampler *sampler)
{
    for (bool busy = false, ticked = false;;) {
        if (ticked && !busy && sampler->setup.on_rest && sampler->setup.on_rest(sampler->setup.context))
            eventfd_write(sampler->phase_fd, 1);
        ticked &= busy;
        int64_t deadline_ns = MIN(MIN(sampler->ticker.due_ns, sampler->end_ns), sampler->supervisor.retry_ns);
        if (!take_changes(sampler, busy ? 0 : deadline_ns))
            return false;
        recover(sampler);
        busy = supervisor_step(&sampler->supervisor);

        struct instant instant = now();
        struct boundary boundary;
        if (instant.monotonic_ns >= sampler->ticker.due_ns && ticker_wake(&sampler->ticker, instant, &boundary)) {
            if (take_boundary(sampler, &boundary) && boundary.due_ns >= sampler->end_ns)
                return true;
            busy = ticked = true;
        } else if (sampler->requested) {
            take_request(sampler);
            busy = true;
        } else if (instant.monotonic_ns >= sampler->end_ns) {
            return false;
        }
    }
}

static void catch_up(struct sampler *sampler)
{
    take_changes(sampler, 0);
    while (supervisor_step(&sampler->supervisor))
        ;
}

static void *run(void *argument)
{
    struct sampler *sampler = argument;
    if (!sample(sampler)) {
        catch_up(sampler);
        if (sampler->setup.on_request && sampler->phase == SAMPLER_STARTING)
            take_request(sampler);
        struct boundary boundary = ticker_finish(&sampler->ticker, now());
        struct reads reads = read_counters(sampler, true);
        send_tick(sampler, &boundary, &reads, true);
    }
    records_stop(&sampler->records, sampler->last_interval_ns);
    enter(sampler, SAMPLER_ENDED);
    return NULL;
}

static bool init(struct sampler *sampler, struct error *err)
{
    sampler->phase_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (sampler->phase_fd < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot start sampling");

    struct target_spec spec = {.id = UINT64_MAX, .path = "", .name = TARGET_ALL, .kind = TARGET_MACHINE};
    struct target *plain = target_new(&spec, &sampler->setup.config->labels);
    struct target *machine = plain ? as_reported(sampler, plain) : NULL;
    sampler->covered_ns = clock_monotonic_ns();
    sampler->records = (struct records){&sampler->setup, .timestamp_ms = clock_wall_ns() / NS_PER_MS};
    suspend_watch_start(&sampler->records.suspends);
    bool ready =
        machine ? supervisor_init(&sampler->supervisor, &sampler->records, machine, err) : error_no_memory(err);
    target_unref(machine);
    target_unref(plain);
    return ready;
}

struct sampler *sampler_new(const struct sampler_setup *setup, struct error *err)
{
    struct sampler *sampler = malloc(sizeof *sampler);
    if (!sampler) {
        error_no_memory(err);
        return NULL;
    }
    *sampler = (struct sampler){.setup = *setup, .end_ns = INT64_MAX, .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_cond_init(&sampler->woken, NULL);
    pthread_cond_init(&sampler->served, NULL);
    if (init(sampler, err))
        return sampler;
    sampler_stop(sampler);
    return NULL;
}

bool sampler_start(struct sampler *sampler, struct error *err)
{
    catch_up(sampler);
    struct health *health = sampler->setup.health;
    health->started_ns = clock_monotonic_ns();
    if (counters_layout(sampler->setup.counters, false)->slot_count && !sampler->setup.without_cgroups)
        log_info("counting %" PRIu64 " cgroup%s", (uint64_t)health->targets, health->targets == 1 ? "" : "s");

    sampler->records.cost_at_begin = own_cost_now();
    ticker_start(&sampler->ticker, sampler->setup.config->period_ms, now());
    if (sampler->setup.on_request)
        sampler->ticker.due_ns = INT64_MAX;
    if (sampler->setup.resumes) {
        sampler->phase = SAMPLER_SAMPLING;
        if (sampler->setup.duration_ms)
            sampler->end_ns = health->started_ns + (int64_t)sampler->setup.duration_ms * NS_PER_MS;
    }
    sampler->started = thread_start(&sampler->thread, "sensor-ticker", run, sampler, err);
    return sampler->started;
}

void sampler_read(struct sampler *sampler)
{
    lock_scope(&sampler->lock);
    sampler->requested = true;
    pthread_cond_signal(&sampler->woken);
    while (sampler->requested)
        pthread_cond_wait(&sampler->served, &sampler->lock);
}

int sampler_phase_fd(const struct sampler *sampler)
{
    return sampler->phase_fd;
}

enum sampler_phase sampler_phase(struct sampler *sampler)
{
    eventfd_t changes = 0;
    eventfd_read(sampler->phase_fd, &changes);
    return sampler->phase;
}

void sampler_finish(struct sampler *sampler)
{
    if (!sampler)
        return;
    pthread_mutex_lock(&sampler->lock);
    sampler->stopping = true;
    pthread_mutex_unlock(&sampler->lock);
    pthread_cond_signal(&sampler->woken);
    if (sampler->started)
        pthread_join(sampler->thread, NULL);
    sampler->started = false;
    sampler->phase = SAMPLER_ENDED;
}

void sampler_stop(struct sampler *sampler)
{
    if (!sampler)
        return;
    sampler_finish(sampler);
    take_changes(sampler, 0);

    supervisor_clear(&sampler->supervisor);
    buffer_free(&sampler->records.gaps);
    json_object_put(sampler->records.uncounted);
    if (sampler->phase_fd >= 0)
        close(sampler->phase_fd);
    pthread_cond_destroy(&sampler->woken);
    pthread_cond_destroy(&sampler->served);
    free(sampler);
}
