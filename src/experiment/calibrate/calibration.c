/* Samples while the ladder is climbed, and learns from the ticks through the step that a run takes. */
#include <sensor/experiment/calibration.h>

#include "ladder.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>
#include <sensor/daemon/session.h>
#include <sensor/power/attribution.h>

#include <json-c/json_tokener.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

enum {
    DEFAULT_DURATION_MS = 60000,
    MIN_DURATION_MS = 3000,
    WANTED_TICKS = 240,
    MIN_PERIOD_MS = 25,
};

/* The consumer's thread has it until the session has stopped. */
struct lesson {
    const struct host *host;
    struct power_model *model;
    struct schema *schema;
    struct step step;
    struct fault_watch watch;
};

void fault_watch_note(struct fault_watch *watch, const char *json)
{
    auto_json json_object *record = json_tokener_parse(json);
    if (!watch->fault.status && strcmp(json_text(record, "type"), "meter_fault") == 0 &&
        energy_domains[domain_named(json_text(record, "domain"))].extent == EXTENT_SOCKET) {
        error_format(&watch->fault, STATUS_FAILED, "cannot calibrate: the %s meter of socket %s: %s",
                     json_text(record, "domain"), json_text(record, "socket"), json_text(record, "message"));
        eventfd_write(watch->fd, 1);
    }
}

static void *open_consumer(const struct sink_setup *setup, struct error *err)
{
    struct lesson *lesson = setup->context;
    const struct host *host = lesson->host;
    if (!(lesson->schema = schema_copy(setup->schema))) {
        error_no_memory(err);
        return NULL;
    }
    /* The meters that the run's own step reads may be internal, but what it made of them is in every tick. */
    for (size_t g = 0; g < lesson->schema->group_count; g++)
        for (size_t c = 0; c < lesson->schema->groups[g].column_count; c++)
            lesson->schema->groups[g].columns[c].is_input &= lesson->schema->groups[g].columns[c].role != ROLE_METER;
    uint16_t sockets[MAX_CPUS];
    struct step_setup step = {.config = setup->config, .schema = lesson->schema, .sockets = sockets};
    for (const struct cpu *cpu = host->cpus; cpu < host->cpus + host->cpu_count; cpu++)
        if (host_leads_socket(host, cpu))
            sockets[step.socket_count++] = (uint16_t)cpu->socket;
    bool opened =
        attribution_open(&lesson->step, &step, &(struct attribution_options){NULL, lesson->model}, err) &&
        (lesson->step.schema || error_set(err, STATUS_UNSUPPORTED, "this machine has no meter to learn from"));
    return opened ? lesson : NULL;
}

static enum sink_result take_tick(void *context, const struct tick *shared, struct error *err)
{
    struct lesson *lesson = context;
    struct tick *tick = tick_copy(shared, lesson->schema, NULL, 0);
    bool learnt = (tick && (tick = attribution_step.apply(&lesson->step, tick))) || error_no_memory(err);
    tick_unref(tick);
    return learnt ? SINK_DONE : SINK_FATAL;
}

static enum sink_result take_record(void *lesson, const char *json, UNUSED struct error *err)
{
    fault_watch_note(&((struct lesson *)lesson)->watch, json);
    return SINK_DONE;
}

static void close_consumer(UNUSED void *lesson)
{
}

/* No output is opened, so the first can stand for the model's file when privileges are dropped. */
static bool suit_config(struct config *config, const char *file, int64_t *step_ns, struct error *err)
{
    uint64_t duration_ms = config->duration_ms ? config->duration_ms : DEFAULT_DURATION_MS;
    if (duration_ms < MIN_DURATION_MS || duration_ms > INT64_MAX / NS_PER_MS / 2)
        return error_set(err, STATUS_INVALID, "--duration: the loads take at least 3s; a minute is usual");
    *step_ns = (int64_t)(duration_ms / ladder_step_count) * NS_PER_MS;
    config->period_ms = MIN(config->period_ms, MAX(MIN_PERIOD_MS, duration_ms / WANTED_TICKS));
    config->duration_ms = 0;
    config->energy = ENERGY_ON;
    config->attribution = ATTRIBUTION_LEARNED;
    free(steal(config->model_path));
    free(steal(config->model_state_path));
    free(config->outputs[0].path);
    return (config->outputs[0].path = strdup(file)) || error_no_memory(err);
}

/* Returns the event that ended it, which is SESSION_DEADLINE after the last step. It keeps the run's news quiet. */
static enum session_event climb(struct session *session, struct ladder *ladder, int fault_fd, int64_t step_ns,
                                bool verbose)
{
    struct session_wait wait = {.input_fd = fault_fd, .deadline_ns = INT64_MAX};
    for (size_t step = 0;;) {
        enum session_event event = session_next(session, &wait);
        if (event == SESSION_INPUT || session_is_over(event, &wait))
            return event;
        if (event == SESSION_SIGNAL)
            continue;
        if (step == ladder_step_count)
            return event;
        auto_buffer struct buffer words = {0};
        ladder_enter(ladder, step++, &words);
        wait.deadline_ns = clock_monotonic_ns() + step_ns;
        log_set_level(verbose ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO);
        log_info("step %zu of %zu: %s", step, ladder_step_count, buffer_text(&words) ? words.data : "");
        log_set_level(verbose ? LOG_LEVEL_DEBUG : LOG_LEVEL_ERROR);
    }
}

static int learn(const struct invocation *invocation, struct lesson *lesson, int64_t step_ns)
{
    static const struct sink_ops consumer = {open_consumer, take_tick, take_record, close_consumer};
    struct session_options options = {
        .without_outputs = true, .ends_on_hangup = true, .consumer = &consumer, .consumer_context = lesson};
    bool verbose = invocation->config->verbose;
    struct error err;
    log_set_level(verbose ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING);
    struct session *session = session_start(invocation, &options, &err);
    if (!session)
        return log_failure(&err);
    struct ladder *ladder = ladder_new(lesson->host, &err);
    int status = ladder ? STATUS_OK : log_failure(&err);
    bool finished = ladder && climb(session, ladder, lesson->watch.fd, step_ns, verbose) == SESSION_DEADLINE;
    ladder_free(ladder);
    int stopped = session_stop(session);
    log_set_level(verbose ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO);
    if (status || stopped)
        return status ? status : stopped;
    if (lesson->watch.fault.status)
        return log_failure(&lesson->watch.fault);
    if (!finished)
        log_error("stopped by a signal, so no model is saved");
    return finished ? STATUS_OK : STATUS_FAILED;
}

int calibration_run(struct invocation *invocation, const char *file, struct power_model *model)
{
    struct error err;
    int64_t step_ns = 0;
    auto_close int fault_fd = eventfd(0, EFD_CLOEXEC);
    struct host *host = NULL;
    if ((fault_fd < 0 && !error_set_errno(&err, STATUS_FAILED, "cannot calibrate")) ||
        !suit_config(invocation->config, file, &step_ns, &err) ||
        !(host = host_open(invocation->config->sysfs_root, &err)))
        return log_failure(&err);
    auto_json json_object *description = host_describe(host);
    power_model_name_machine(model->machine, description);
    snprintf(model->node, sizeof model->node, "%s", invocation->config->name);
    struct lesson lesson = {host, model, .watch.fd = fault_fd};
    int status = learn(invocation, &lesson, step_ns);
    step_close(&attribution_step, &lesson.step);
    schema_unref(lesson.schema);
    host_close(host);
    power_model_fit(model);
    return status;
}
