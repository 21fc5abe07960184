/* Puts the folders together, and takes them apart in the order that loses no reading. */
#include <sensor/daemon/session.h>

#include "late_rapl.h"
#include "notify.h"
#include "reload.h"
#include "signals.h"
#include "slices.h"
#include "status/status.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/commit.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>
#include <sensor/base/own_cost.h>

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* Of run records and of the files beside them. */
#define RECORD_FORMAT 1

struct session {
    struct config *config;
    struct session_options options;
    struct health health;
    struct startup counting;
    struct outputs *outputs;
    struct discovery *discovery;
    struct reloader reloader;
    struct slices slices;
    struct status_server *status; /* or NULL */
    json_object *description;     /* the fields of the `start` record */
    int signal_fd;
    enum sampler_phase phase;
    uint64_t last_initial_id;
    atomic_bool discovered;
    int64_t end_ns; /* monotonic: about where the duration ends; 0 until sampling, or without one */
    struct late_rapl late_rapl;
    struct error failure; /* of counting anew; STATUS_OK without one */
};

static bool pass_tick(void *context, struct tick *tick, enum reading_cause cause)
{
    struct session *session = context;
    if (cause == READING_REQUEST) {
        slices_add(&session->slices, tick);
        return true;
    }
    tick = session->options.on_slice ? slices_end_tick(&session->slices, tick, cause == READING_LAST)
                                     : steps_apply(&session->counting.steps, tick);
    if (!tick)
        return false;
    status_note_tick(session->status, tick);
    outputs_publish(session->outputs, tick);
    tick_unref(tick);
    return true;
}

static void pass_record(void *context, const char *type, int64_t timestamp_ms, json_object *fields)
{
    struct session *session = context;
    status_note_record(session->status, type, fields);
    outputs_record(session->outputs, type, timestamp_ms, fields);
}

static void pass_changes(void *context, const struct target_change *changes, size_t count)
{
    struct session *session = context;
    for (size_t i = 0; !session->discovered && i < count; i++)
        session->last_initial_id = MAX(session->last_initial_id, changes[i].target->spec.id);
    session->discovered = true;
    sampler_listen(session->counting.sampler, changes, count);
}

static void fetch_changes(void *context, int64_t deadline_ns)
{
    struct session *session = context;
    if (session->discovery)
        discovery_catch_up(session->discovery, deadline_ns);
}

/* A consumer shows the columns that it was opened with. */
static bool awaits_rapl(const struct session *session)
{
    return !session->options.consumer && !session->options.on_slice;
}

static bool do_chores(void *context)
{
    struct session *session = context;
    /* A command that waits for a reading must not wait for a scan too. */
    if (session->discovery && !session->options.on_slice)
        discovery_after_tick(session->discovery, session->config->period_ms);
    return awaits_rapl(session) &&
           late_rapl_glance(&session->late_rapl, session->counting.counters, session->health.started_ns);
}

static bool open_counting(struct session *session, uint64_t duration_ms, bool resumes, struct error *err)
{
    struct sampler_setup setup = {
        .config = session->config,
        .health = &session->health,
        .duration_ms = duration_ms,
        .earlier_cpu_ns = resumes ? own_cost_now().cpu_time_ns : 0,
        .resumes = resumes,
        .on_request = session->options.on_slice != NULL,
        .on_tick = pass_tick,
        .on_record = pass_record,
        .on_rest = do_chores,
        .ask_for_news = fetch_changes,
        .context = session,
    };
    const struct session_options *options = &session->options;
    session->slices =
        (struct slices){&session->counting.steps, options->on_slice, .context = options->consumer_context};
    return startup_open(
        &session->counting, setup,
        (struct startup_options){options->program != NULL, options->machine_only, options->counted_process}, err);
}

static bool open_outputs(struct session *session, struct error *err)
{
    const struct session_options *options = &session->options;
    struct outputs_setup setup = {session->config, session->counting.steps.schema, &session->health,
                                  session->counting.budget.default_queue_bytes};
    session->outputs = outputs_new(&setup, err);
    if (!session->outputs)
        return false;
    if (options->consumer &&
        !outputs_add(session->outputs, "terminal", options->consumer, options->consumer_context, err))
        return false;
    return options->without_outputs || outputs_add_configured(session->outputs, err);
}

/* The target that discovery would have made of the command's cgroup. */
static bool add_process(struct session *session, struct error *err)
{
    struct target_spec spec = {.id = 1, .path = session->options.own_job, .kind = TARGET_JOB};
    auto_metadata struct metadata metadata = {0};
    bool described = metadata_merge(&metadata, &session->config->labels) &&
                     metadata_set(&metadata, "rule", "command") &&
                     metadata_set(&metadata, "program", basename(session->options.program)) &&
                     metadata_set(&metadata, "kind", target_kind_name(spec.kind));
    struct target_change change = {TARGET_ADDED, described ? target_new(&spec, &metadata) : NULL};
    if (!change.target)
        return error_no_memory(err);
    pass_changes(session, &change, 1);
    target_unref(change.target);
    return true;
}

static bool discover(struct session *session, struct error *err)
{
    if (session->options.counted_process)
        return add_process(session, err);
    if (!session->counting.hierarchy)
        return true;
    struct discovery_options options = {
        .hierarchy = session->counting.hierarchy,
        .max_nesting = counters_traits(session->counting.counters)->max_nesting,
        .own_job = session->options.own_job,
        .own_program = session->options.program ? basename(session->options.program) : NULL,
        .excluded = &session->health.excluded_targets,
        .listener = pass_changes,
        .context = session,
    };
    session->reloader.discovery = session->discovery = discovery_start(session->reloader.loaded, &options, err);
    session->discovered = true;
    return session->discovery != NULL;
}

/* What a reader needs to reproduce a run and to trust it. */
static void record_start(struct session *session)
{
    const struct startup *counting = &session->counting;
    json_object *record = json_object_new_object();
    json_set_u64(record, "format", RECORD_FORMAT);
    json_set_text(record, "version", SENSOR_VERSION);
    json_set_text(record, "commit", sensor_commit);
    json_set_u64(record, "period_ms", session->config->period_ms);
    json_set(record, "scaled", json_object_new_boolean(session->config->scale_multiplexed));
    json_set(record, "host", host_describe(counting->host));
    json_set(record, "cgroups", startup_describe_cgroups(counting));
    json_set(record, "counters", counters_describe(counting->counters));
    steps_describe(&counting->steps, record);
    json_set(record, "config", config_describe(session->config));
    json_set_text(record, "program", session->options.program);
    json_object_put(session->description);
    session->description = json_object_get(record);
    session_record(session, "start", record);
}

static bool begin_run(struct session *session, struct error *err)
{
    if (!discover(session, err))
        return false;
    record_start(session);
    status_begin_run(session->status, session->outputs, session->counting.steps.schema);
    return sampler_start(session->counting.sampler, err);
}

static void end_run(struct session *session)
{
    session_finish(session);
    discovery_let_go(session->discovery);
    sampler_stop(steal(session->counting.sampler));
    slices_clear(&session->slices);
}

/* Before privileges are dropped, and before a second sensor could touch the first one's outputs. */
static bool open_status(struct session *session, struct error *err)
{
    return !session->options.serves_status || !session->config->control.enabled ||
           (session->status = status_open(session->config, &session->health, err));
}

static bool start(struct session *session, const struct arguments *arguments, struct error *err)
{
    session->reloader =
        (struct reloader){.arguments = arguments, .running = session->config, .health = &session->health};
    reloader_start(&session->reloader, session->config);
    uint64_t duration_ms = session->options.own_job ? 0 : session->config->duration_ms;
    if (!outputs_validate(session->config, err) ||
        (session->signal_fd = signals_take(session->options.program, err)) < 0 || !open_status(session, err) ||
        !open_counting(session, duration_ms, false, err) || !open_outputs(session, err))
        return false;
    session->reloader.outputs = session->outputs;
    if (!begin_run(session, err))
        return false;
    notify_service_manager("READY=1");
    return true;
}

/* A run's columns are fixed, so new ones take a new run. The outputs, and what they have queued, go on. */
static bool count_anew(struct session *session, struct error *err)
{
    log_info("RAPL has appeared; opening the counters anew to read it");
    end_run(session);
    startup_close(&session->counting);
    discovery_stop(steal(session->discovery));
    health_begin_run(&session->health);
    int64_t left_ms = session->end_ns ? MAX(1, (session->end_ns - clock_monotonic_ns()) / NS_PER_MS) : 0;
    if (!open_counting(session, (uint64_t)left_ms, true, err) || !begin_run(session, err))
        return false;
    if (session->reloader.loaded != session->config)
        reloader_announce(&session->reloader, session->reloader.loaded);
    return true;
}

/* False if counting has ended for good. */
static bool look_for_rapl(struct session *session)
{
    struct error err;
    if (!late_rapl_look(&session->late_rapl, session->counting.counters, session->health.started_ns,
                        session->config->period_ms) ||
        count_anew(session, &err))
        return true;
    session->failure = err;
    return false;
}

static void enter_phase(struct session *session, enum sampler_phase phase)
{
    session->phase = phase;
    int64_t now_ns = clock_monotonic_ns();
    session->late_rapl.look_ns = phase == SAMPLER_SAMPLING && awaits_rapl(session) ? now_ns : INT64_MAX;
    if (session->config->duration_ms)
        session->end_ns = now_ns + (int64_t)session->config->duration_ms * NS_PER_MS;
}

/* False, with the error, if an output had failed for good. */
static bool take_apart(struct session *session, struct error *err)
{
    path_watch_forget(&session->reloader.watch);
    end_run(session);
    status_close(steal(session->status));
    bool delivered = outputs_stop(session->outputs, err);
    startup_close(&session->counting);
    discovery_stop(steal(session->discovery));
    reloader_clear(&session->reloader);
    json_object_put(session->description);
    if (session->signal_fd >= 0)
        close(session->signal_fd);
    free(session);
    return delivered;
}

struct session *session_start(const struct invocation *invocation, const struct session_options *options,
                              struct error *err)
{
    struct session *session = calloc(1, sizeof *session);
    if (!session) {
        error_no_memory(err);
        return NULL;
    }
    *session = (struct session){invocation->config, *options, .signal_fd = -1, .late_rapl.look_ns = INT64_MAX};
    if (start(session, &invocation->arguments, err))
        return session;
    struct error later;
    take_apart(session, &later);
    return NULL;
}

enum session_event session_next(struct session *session, struct session_wait *wait)
{
    enum {
        SIGNALS,
        FAILURE,
        INPUT,
        PHASE,
        FILES,
        CONTROL,
        SOURCE_COUNT
    };
    struct pollfd sources[SOURCE_COUNT] = {
        [SIGNALS] = {.fd = session->signal_fd, .events = POLLIN},
        [FAILURE] = {.fd = session->phase == SAMPLER_ENDED ? -1 : outputs_failure_fd(session->outputs),
                     .events = POLLIN},
        [INPUT] = {.fd = wait->input_fd, .events = POLLIN},
        [PHASE] = {.events = POLLIN},
        [FILES] = {.events = POLLIN},
        [CONTROL] = {.fd = status_fd(session->status), .events = POLLIN},
    };
    for (;;) {
        struct sampler *sampler = session->counting.sampler;
        sources[PHASE].fd = sampler ? sampler_phase_fd(sampler) : -1;
        sources[FILES].fd = reloader_fd(&session->reloader);
        int64_t due_ns = MIN(wait->deadline_ns, MIN(session->reloader.check_ns, session->late_rapl.look_ns));
        if (poll(sources, SOURCE_COUNT, clock_poll_timeout_ms(due_ns)) < 0)
            continue;
        enum sampler_phase phase = sources[PHASE].revents ? sampler_phase(sampler) : session->phase;
        if (phase == SAMPLER_SAMPLING && late_rapl_is_due(&session->late_rapl) && !look_for_rapl(session))
            phase = SAMPLER_ENDED;
        if (sources[FILES].revents)
            reloader_notice(&session->reloader);
        if (sources[FAILURE].revents)
            phase = SAMPLER_ENDED;
        if (phase > session->phase) {
            enter_phase(session, phase);
            return phase == SAMPLER_ENDED ? SESSION_ENDED : SESSION_SAMPLING;
        }
        if (sources[SIGNALS].revents && read(session->signal_fd, &wait->signal, sizeof wait->signal) > 0) {
            if (wait->signal.ssi_signo != SIGHUP || session->options.ends_on_hangup)
                return SESSION_SIGNAL;
            reloader_reload(&session->reloader);
        }
        if (sources[CONTROL].revents)
            status_serve(session->status);
        if (sources[INPUT].revents)
            return SESSION_INPUT;
        int64_t now_ns = clock_monotonic_ns();
        if (now_ns >= wait->deadline_ns)
            return SESSION_DEADLINE;
        if (now_ns >= session->reloader.check_ns)
            reloader_check(&session->reloader);
    }
}

bool session_is_over(enum session_event event, const struct session_wait *wait)
{
    return event == SESSION_ENDED || (event == SESSION_SIGNAL && wait->signal.ssi_signo != SIGWINCH);
}

void session_run(struct session *session)
{
    struct session_wait wait = {.input_fd = -1, .deadline_ns = INT64_MAX};
    while (!session_is_over(session_next(session, &wait), &wait))
        ;
}

uint64_t session_last_initial_id(const struct session *session)
{
    return session->last_initial_id;
}

struct schema *session_schema(const struct session *session)
{
    return session->counting.steps.schema;
}

json_object *session_describe(const struct session *session)
{
    return session->description;
}

void session_read(struct session *session)
{
    sampler_read(session->counting.sampler);
}

void session_record(struct session *session, const char *type, json_object *fields)
{
    outputs_record(session->outputs, type, clock_wall_ns() / NS_PER_MS, fields);
}

void session_finish(struct session *session)
{
    session->reloader.discovery = NULL;
    discovery_finish(session->discovery);
    sampler_finish(session->counting.sampler);
}

int session_stop(struct session *session)
{
    notify_service_manager("STOPPING=1");
    int status = session->failure.status ? log_failure(&session->failure) : STATUS_OK;
    struct error err;
    return take_apart(session, &err) ? status : log_failure(&err);
}
