/* `sensor calibrate`: the median power of a quiet machine, as a value for idle_watts; or its power model. */
#include "commands.h"
#include "model_text.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>
#include <sensor/daemon/session.h>
#include <sensor/experiment/calibration.h>
#include <sensor/recording/attribute.h>

#include <json-c/json_tokener.h>
#include <math.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#define MAX_BUSY_SHARE 0.05

enum {
    DEFAULT_DURATION_MS = 30000,
    MAX_SAMPLES = 100000
};

static const char help[] =
    "Usage: sensor calibrate [-c FILE] [--duration 30s] [--force]\n"
    "       sensor calibrate --model FILE [-c FILE] [--duration 1m] [--force]\n"
    "\n"
    "Measures this node's idle power, and prints it as \"idle_watts\" for the config. Stop the\n"
    "node's workloads first. -n, -p and groups go only with --model.\n"
    "\n"
    "      --model FILE  run a ladder of loads instead, and save the power model that they give\n"
    "      --force       print the idle power even if the CPUs were more than 5 % busy; save the\n"
    "                    model even if it is poorly determined\n";

struct sample {
    enum domain domain;
    unsigned socket;
    double watts;
};

/* The consumer's thread has it until the session has stopped. */
struct calibration {
    struct buffer samples; /* of struct sample */
    struct fault_watch watch;
};

static void *open_consumer(const struct sink_setup *setup, struct error *err)
{
    (void)err;
    return setup->context;
}

static enum sink_result take_tick(void *context, const struct tick *tick, struct error *err)
{
    struct buffer *samples = &((struct calibration *)context)->samples;
    for (enum domain domain = 0; tick->report_count && domain < DOMAIN_COUNT; domain++) {
        if (energy_domains[domain].extent == EXTENT_NODE) /* it is not divided, and so has no idle part */
            continue;
        struct column_ref energy = schema_find_column(tick->schema, true, ROLE_ENERGY, domain);
        report_for_each_row (tick->schema, tick->reports, row) {
            if (row->group != energy.group || energy_gap_find(tick->gaps, tick->gap_count, domain, row->socket))
                continue;
            double watts = (double)row->values[energy.column] * J_PER_UJ * NS_PER_S / (double)tick->interval_ns;
            buffer_add(samples, &(struct sample){domain, row->socket, watts}, sizeof(struct sample));
        }
    }
    return !samples->failed || error_no_memory(err) ? SINK_DONE : SINK_FATAL;
}

/* A median would hide a fault, and a counter that stands still would pass as 0 W. */
static enum sink_result take_record(void *context, const char *json, UNUSED struct error *err)
{
    fault_watch_note(&((struct calibration *)context)->watch, json);
    return SINK_DONE;
}

static void close_consumer(void *context)
{
    (void)context;
}

static int compare_meters(const struct sample *a, const struct sample *b)
{
    return a->domain != b->domain ? (int)a->domain - (int)b->domain : (int)a->socket - (int)b->socket;
}

static int compare_samples(const void *left, const void *right)
{
    const struct sample *a = left;
    const struct sample *b = right;
    return compare_meters(a, b) ? compare_meters(a, b) : (a->watts > b->watts) - (a->watts < b->watts);
}

static void print_medians(struct sample *samples, size_t count)
{
    qsort(samples, count, sizeof *samples, compare_samples);
    printf("{\"idle_watts\": {");
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && !compare_meters(&samples[first], &samples[end]))
            end++;
        if (first && samples[first - 1].domain == samples[first].domain)
            printf(", ");
        else
            printf("%s\"%s\": [", first ? "], " : "", energy_domains[samples[first].domain].name);
        printf("%.3f", (samples[(first + end - 1) / 2].watts + samples[(first + end) / 2].watts) / 2);
    }
    printf("]}}\n");
}

/* All CPUs' idle time, or NAN. */
static double idle_seconds(void)
{
    auto_fclose FILE *uptime = fopen("/proc/uptime", "re");
    char line[64];
    char *second = NULL;
    if (!uptime || !fgets(line, sizeof line, uptime) || strtod(line, &second) <= 0)
        return NAN;
    return strtod(second, NULL);
}

/* The user's config only says where the meters are, and for how long and how often to read. */
static struct config *load_rapl_config(const struct config *users, struct error *err)
{
    auto_json json_object *json = json_tokener_parse(
        "{\"system\": {\"rapl\": {\"events\": \"auto\"}}, \"energy\": true, \"output\": {\"type\": \"null\"}}");
    json_set(json, "sysfs_root", json_object_new_string(users->sysfs_root));
    json_set(json, "meters", json_object_get(field_get(users->json, "meters", NULL)));
    struct config *config =
        json || error_no_memory(err) ? config_load(&(struct arguments){.overrides = json}, err) : NULL;
    if (!config)
        return NULL;
    uint64_t duration_ms = users->duration_ms ? users->duration_ms : DEFAULT_DURATION_MS;
    uint64_t sample_count = MIN(MAX_SAMPLES, MAX(1, duration_ms / users->period_ms));
    config->period_ms = duration_ms / sample_count;
    config->duration_ms = config->period_ms * sample_count;
    return config;
}

/* Waits for the first boundary or for the end, and meanwhile keeps the run's own news out of the log. */
static enum session_event await_quietly(struct session *session, const struct calibration *calibration, bool verbose)
{
    log_set_level(verbose ? LOG_LEVEL_DEBUG : LOG_LEVEL_ERROR);
    struct session_wait wait = {.input_fd = calibration->watch.fd, .deadline_ns = INT64_MAX};
    enum session_event event = SESSION_SIGNAL;
    while (event == SESSION_SIGNAL)
        event = session_next(session, &wait);
    log_set_level(verbose ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO);
    return event;
}

static int calibrate(struct calibration *calibration, const struct invocation *run, bool force, bool verbose)
{
    static const struct sink_ops consumer = {open_consumer, take_tick, take_record, close_consumer};
    struct session_options options = {
        .without_outputs = true, .machine_only = true, .consumer = &consumer, .consumer_context = calibration};
    int64_t due_ns = clock_monotonic_ns() + (int64_t)run->config->duration_ms * NS_PER_MS;
    sigset_t signals;
    session_block_signals(false, &signals);
    log_set_level(verbose ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING);
    struct error err;
    struct session *session = session_start(run, &options, &err);
    /* It has nothing to save, so a signal may simply end it. */
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    if (!session)
        return log_failure(&err);
    double idle_before = idle_seconds();
    int64_t started_ns = clock_monotonic_ns();
    enum session_event event = await_quietly(session, calibration, verbose);
    log_info("measuring idle power for %g s", (double)run->config->duration_ms / MS_PER_S);
    if (event == SESSION_SAMPLING)
        await_quietly(session, calibration, verbose);
    int64_t ended_ns = clock_monotonic_ns();
    double available = (double)(ended_ns - started_ns) / NS_PER_S * (double)sysconf(_SC_NPROCESSORS_ONLN);
    double busy_share = 1 - (idle_seconds() - idle_before) / available;
    int status = session_stop(session);
    if (status)
        return status;
    /* A fault that cut the run short goes first. */
    if (ended_ns >= due_ns && busy_share > MAX_BUSY_SHARE && !force) {
        log_error("the CPUs were %.0f %% busy, so this is not idle power; stop the node's workloads, or pass --force",
                  100 * busy_share);
        return STATUS_FAILED;
    }
    if (calibration->watch.fault.status)
        return log_failure(&calibration->watch.fault);
    if (!calibration->samples.length) {
        log_error("no meter of a socket or a device gave a reading; see `sensor check`");
        return STATUS_UNSUPPORTED;
    }
    log_info("the CPUs were %.1f %% busy", 100 * fmax(busy_share, 0));
    print_medians((struct sample *)calibration->samples.data, calibration->samples.length / sizeof(struct sample));
    return STATUS_OK;
}

static bool save_model(const struct power_model *model, const char *file, bool force, struct error *err)
{
    if (!model->count)
        return error_set(err, STATUS_FAILED, "no meter advanced, so there is no model");
    model_print(model);
    fflush(stdout);
    for (const struct modelled_meter *meter = model->meters; meter < model->meters + model->count; meter++)
        if (!force && !meter->model.determined && energy_domains[meter->domain].in_total)
            return error_set(err, STATUS_FAILED,
                             "the baseline of %s on socket %u is poorly determined, so the model is not saved; stop "
                             "the node's workloads, give a longer --duration, or pass --force",
                             energy_domains[meter->domain].name, meter->socket);
    if (!power_model_save(model, file, false, err))
        return false;
    log_info("saved the model as %s; use it with --model, or with the key \"model\"", file);
    return true;
}

static int calibrate_model(struct invocation *invocation, const char *file, bool force)
{
    struct error err;
    if (!model_file_check(file, &err))
        return log_failure(&err);
    struct power_model model = {0};
    int status = calibration_run(invocation, file, &model);
    if (!status && !save_model(&model, file, force, &err))
        status = log_failure(&err);
    power_model_clear(&model);
    return status;
}

static bool check_idle_flags(const struct arguments *arguments, struct error *err)
{
    static const char *const of_models[] = {"name", "cgroup_basepath", "system", "container"};
    for (size_t i = 0; i < COUNT_OF(of_models); i++)
        if (json_object_object_get(arguments->overrides, of_models[i]))
            return error_set(
                err, STATUS_INVALID,
                "-n, -p and groups have no use without --model, as idle power is read from the meters alone");
    return true;
}

int command_calibrate(int argc, char **argv)
{
    bool force = false;
    const char *model_file = NULL;
    const struct command_flag flags[] = {{"force", &force, NULL}, {"model", NULL, &model_file}};
    struct command_syntax syntax = {help, flags, COUNT_OF(flags),
                                    .common = FLAGS_CONFIG | FLAGS_PERIOD | FLAGS_DURATION | FLAGS_NAME |
                                              FLAGS_BASEPATH | FLAGS_GROUPS};
    auto_invocation struct invocation invocation = {0};
    int status = STATUS_OK;
    if (!invocation_begin(&invocation, argc, argv, &syntax, &status))
        return status;
    if (model_file)
        return calibrate_model(&invocation, model_file, force);
    struct error err;
    if (!check_idle_flags(&invocation.arguments, &err))
        return log_failure(&err);
    auto_invocation struct invocation run = {.config = load_rapl_config(invocation.config, &err)};
    auto_close int fault_fd = eventfd(0, EFD_CLOEXEC);
    if (!run.config || (fault_fd < 0 && !error_set_errno(&err, STATUS_FAILED, "cannot calibrate")))
        return log_failure(&err);
    struct calibration calibration = {.watch.fd = fault_fd};
    status = calibrate(&calibration, &run, force, invocation.config->verbose);
    buffer_free(&calibration.samples);
    return status;
}
