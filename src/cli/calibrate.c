/* `sensor calibrate`: the median power of a quiet machine, as a value for idle_watts. */
#include "commands.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>
#include <sensor/sources/counters.h>

#include <math.h>
#include <sys/param.h>
#include <time.h>

#define MAX_BUSY_SHARE 0.05

enum {
    DEFAULT_DURATION_MS = 30000,
    MAX_SAMPLES = 100000
};

static const char help[] = "Usage: sensor calibrate [-c FILE] [--duration 30s] [--force]\n"
                           "\n"
                           "Measures this node's idle power, and prints it as \"idle_watts\" for the config. Stop the\n"
                           "node's workloads first.\n"
                           "\n"
                           "      --force   print it even if the CPUs were more than 5 % busy\n";

struct calibration {
    struct config *config;
    struct host *host;
    struct counters *counters;
    struct target *machine;
    struct counter_set *set;
    const struct layout *layout;
    struct reading reading;
    size_t sample_count;
    double *watts; /* by value of the layout, then by sample */
};

static void calibration_clear(struct calibration *calibration)
{
    counter_set_close(calibration->set);
    target_unref(calibration->machine);
    counters_close(calibration->counters);
    host_close(calibration->host);
    config_unref(calibration->config);
    free(calibration->reading.values);
    free(calibration->reading.present);
    free(calibration->watts);
}

/* The user's config only says where sysfs is. */
static struct config *load_rapl_config(const char *sysfs_root, struct error *err)
{
    static const char text[] = "{\"system\": {\"rapl\": {\"events\": \"auto\"}}, \"energy\": true}";
    auto_json json_object *json = json_text_load(text, sizeof text - 1, err);
    json_set(json, "sysfs_root", json_object_new_string(sysfs_root));
    return json ? config_load(&(struct arguments){.overrides = json}, err) : NULL;
}

static bool open_rapl(struct calibration *c, const char *sysfs_root, struct error *err)
{
    c->config = load_rapl_config(sysfs_root, err);
    c->host = c->config ? host_open(sysfs_root, err) : NULL;
    c->counters = c->host ? counters_open(c->config, c->host, NULL, err) : NULL;
    if (!c->counters)
        return false;
    c->layout = counters_layout(c->counters, true);
    c->machine = target_new(&(struct target_spec){.path = "", .name = TARGET_ALL, .kind = TARGET_MACHINE}, NULL);
    c->reading.values = calloc(c->layout->value_count, sizeof *c->reading.values);
    c->reading.present = calloc(c->layout->slot_count, sizeof *c->reading.present);
    c->watts = calloc(c->layout->value_count * c->sample_count, sizeof *c->watts);
    if (!c->machine || !c->reading.values || !c->reading.present || !c->watts)
        return error_no_memory(err);
    c->set = counter_set_open(c->counters, c->machine, err);
    return c->set != NULL;
}

/* A median would hide a fault, and a counter that stands still would pass as 0 W. */
static bool check_meters(struct calibration *c, bool last, struct error *err)
{
    const struct meter_fault *fault = NULL;
    return !counters_end_tick(c->counters, &(struct tick_bounds){.last = last}, &fault) ||
           error_set(err, STATUS_FAILED, "cannot calibrate: the %s meter of socket %u: %s", fault->name,
                     fault->gap.socket, fault->problem.message);
}

static bool take_samples(struct calibration *c, int64_t period_ns, struct error *err)
{
    int64_t read_ns = clock_monotonic_ns();
    for (size_t sample = 0; sample < c->sample_count; sample++) {
        nanosleep(&(struct timespec){period_ns / NS_PER_S, period_ns % NS_PER_S}, NULL);
        counters_begin_tick(c->counters);
        if (!counter_set_read(c->set, &c->reading, err) || !check_meters(c, false, err))
            return false;
        double seconds = (double)(clock_monotonic_ns() - read_ns) / NS_PER_S;
        read_ns = clock_monotonic_ns();
        for (size_t v = 0; v < c->layout->value_count; v++) {
            c->watts[v * c->sample_count + sample] = (double)c->reading.values[v] * J_PER_RAPL_UNIT / seconds;
            c->reading.values[v] = 0;
        }
    }
    return true;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static void print_idle_watts(const struct calibration *c)
{
    const struct energy_input *inputs = NULL;
    size_t count = counters_energy_inputs(c->counters, &inputs);
    printf("{\"idle_watts\": {");
    for (size_t d = 0; d < count; d++) {
        printf("%s\"%s\": [", d ? ", " : "", energy_domains[inputs[d].domain].name);
        const char *separator = "";
        for (const struct slot *slot = c->layout->slots; slot < c->layout->slots + c->layout->slot_count; slot++) {
            if (slot->group != inputs[d].measured.group || !c->reading.present[slot->index])
                continue;
            size_t value = slot->offset + (size_t)inputs[d].measured.column;
            printf("%s%.3f", separator, median(c->watts + value * c->sample_count, c->sample_count));
            separator = ", ";
        }
        printf("]");
    }
    printf("}}\n");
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

static bool calibrate(struct calibration *c, const struct config *config, bool force, struct error *err)
{
    uint64_t duration_ms = config->duration_ms ? config->duration_ms : DEFAULT_DURATION_MS;
    c->sample_count = MIN(MAX_SAMPLES, MAX(1, duration_ms / config->period_ms));
    if (!open_rapl(c, config->sysfs_root, err))
        return false;
    double seconds = (double)duration_ms / MS_PER_S;
    log_info("measuring idle power for %g s", seconds);
    double idle_before = idle_seconds();
    int64_t started_ns = clock_monotonic_ns();
    if (!take_samples(c, (int64_t)(duration_ms / c->sample_count) * NS_PER_MS, err))
        return false;
    double available = (double)(clock_monotonic_ns() - started_ns) / NS_PER_S * (double)host_online_cpu_count(c->host);
    double busy_share = 1 - (idle_seconds() - idle_before) / available;
    if (busy_share > MAX_BUSY_SHARE && !force)
        return error_set(
            err, STATUS_FAILED,
            "the CPUs were %.0f %% busy, so this is not idle power; stop the node's workloads, or pass --force",
            100 * busy_share);
    if (!check_meters(c, true, err))
        return false;
    log_info("the CPUs were %.1f %% busy", 100 * fmax(busy_share, 0));
    print_idle_watts(c);
    return true;
}

int command_calibrate(int argc, char **argv)
{
    bool force = false;
    const struct command_flag flags[] = {{"force", &force, NULL}};
    struct command_syntax syntax = {.help = help, .flags = flags, .flag_count = COUNT_OF(flags)};
    auto_invocation struct invocation invocation = {0};
    int status = STATUS_OK;
    if (!invocation_begin(&invocation, argc, argv, &syntax, &status))
        return status;
    struct calibration calibration = {0};
    struct error err;
    bool done = config_drop_privileges(invocation.config, false, &err) &&
                calibrate(&calibration, invocation.config, force, &err);
    calibration_clear(&calibration);
    return done ? STATUS_OK : log_failure(&err);
}
