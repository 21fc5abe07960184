/* Makes each column a metric of the sensor's own, in base units. */
#include "text.h"

#include <sensor/base/cleanup.h>

#include <math.h>

#define S_PER_NS 1e-9
#define S_PER_US 1e-6

enum family_id {
    FAMILY_EVENTS,
    FAMILY_CPU,
    FAMILY_EVENT_SECONDS,
    FAMILY_FILE_EVENTS,
    FAMILY_FILE_SECONDS,
    FAMILY_FILE_BYTES,
    FAMILY_FILE_USED_BYTES,
    FAMILY_FILE_TASKS,
    FAMILY_ENABLED,
    FAMILY_RUNNING,
    FAMILY_RAPL,
    FAMILY_ENERGY,
    FAMILY_IDLE_ENERGY,
    FAMILY_UNATTRIBUTED_ENERGY,
    FAMILY_PREDICTED_ENERGY,
    FAMILY_COUNT,
};

/* A file that was never read has no series. */
static double read_file(const struct metric *metric, const struct series *series, const struct series_set *set)
{
    bool read = sum_has_group(&set->sum, series->schema, (size_t)metric->column.group);
    return read ? metric_read_sum(metric, series, set) : NAN;
}

/* Nor has a target's share of GPUs whose use was never known. */
static double read_energy(const struct metric *metric, const struct series *series, const struct series_set *set)
{
    bool of_devices = schema_column(series->schema, metric->column)->domain == DOMAIN_ACCEL;
    return (of_devices && metric->scope != SCOPE_MACHINE ? read_file : metric_read_sum)(metric, series, set);
}

static double read_level(const struct metric *metric, const struct series *series, const struct series_set *set)
{
    if (!sum_has_group(&set->latest, series->schema, (size_t)metric->column.group))
        return NAN;
    return (double)sum_of_column(&set->latest, series->schema, metric->column) * metric->unit;
}

static const struct family families[FAMILY_COUNT] = {
    {"events_total", metric_read_sum, "Events counted; scaled for multiplexing only if the series says so."},
    {"cpu_seconds_total", metric_read_sum, "CPU time."},
    {"event_seconds_total", metric_read_sum, "Events that count time. The machine's include idle time."},
    {"cgroup_events_total", read_file, "Events that a cgroup file counts."},
    {"cgroup_seconds_total", read_file, "Time that a cgroup file counts: CPU time, throttling and pressure."},
    {"cgroup_bytes_total", read_file, "Bytes that a cgroup file counts."},
    {"cgroup_used_bytes", read_level, "Bytes in use at the last tick, by a cgroup file."},
    {"cgroup_tasks", read_level, "Tasks at the last tick, by a cgroup file."},
    {"group_enabled_seconds_total", metric_read_sum, "Time for which a group of events was enabled."},
    {"group_running_seconds_total", metric_read_sum,
     "Time for which it counted: less than enabled under multiplexing."},
    {"rapl_joules_total", metric_read_sum, "Energy as RAPL reports it."},
    {"energy_joules_total", read_energy,
     "Energy: measured for the machine, and an estimated share of that for others."},
    {"idle_energy_joules_total", metric_read_sum, "The part of the measured energy that is put down to idle power."},
    {"unattributed_energy_joules_total", metric_read_sum, "The part that is put down to work outside any target."},
    {"predicted_energy_joules_total", metric_read_sum,
     "The energy that a model expected, in the ticks that it divided."},
};

struct placing {
    enum family_id family;
    double unit;
};

static struct placing place_column(const struct column *column)
{
    static const struct placing by_role[ROLE_COUNT] = {
        [ROLE_TIME_ENABLED] = {FAMILY_ENABLED, S_PER_NS},
        [ROLE_TIME_RUNNING] = {FAMILY_RUNNING, S_PER_NS},
        [ROLE_CPU_TIME] = {FAMILY_EVENT_SECONDS, S_PER_NS},
        [ROLE_METER] = {FAMILY_RAPL, J_PER_RAPL_UNIT},
        [ROLE_ENERGY] = {FAMILY_ENERGY, J_PER_UJ},
        [ROLE_IDLE_ENERGY] = {FAMILY_IDLE_ENERGY, J_PER_UJ},
        [ROLE_UNATTRIBUTED_ENERGY] = {FAMILY_UNATTRIBUTED_ENERGY, J_PER_UJ},
        [ROLE_PREDICTED_ENERGY] = {FAMILY_PREDICTED_ENERGY, J_PER_UJ},
    };
    if (by_role[column->role].family != FAMILY_EVENTS)
        return by_role[column->role];
    if (strcmp(column->unit, "bytes") == 0)
        return (struct placing){column->adds_over_time ? FAMILY_FILE_BYTES : FAMILY_FILE_USED_BYTES, column->scale};
    if (!column->adds_over_time)
        return (struct placing){FAMILY_FILE_TASKS, column->scale};
    if (strcmp(column->unit, "us") == 0)
        return (struct placing){FAMILY_FILE_SECONDS, S_PER_US * column->scale};
    return (struct placing){column->role == ROLE_CGROUP_FILE ? FAMILY_FILE_EVENTS : FAMILY_EVENTS, 1};
}

static bool add_column(struct metrics *metrics, const struct schema *schema, struct metric metric)
{
    const struct schema_group *group = &schema->groups[metric.column.group];
    const struct column *column = schema_column(schema, metric.column);
    struct buffer labels = {0};
    if (column->role >= ROLE_ENERGY) {
        prometheus_add_label(&labels, "domain", energy_domains[column->domain].name);
    } else if (metric.family != &families[FAMILY_CPU]) {
        bool is_event = !column_is_time(column);
        prometheus_add_label(&labels, "group", group->name);
        prometheus_add_label(&labels, "event", is_event ? column->name : NULL);
        prometheus_add_label(&labels, "domain", energy_domains[column->domain].name);
        prometheus_add_label(&labels, "scaled", is_event && group->scaled ? "true" : NULL);
    }
    return metrics_add(metrics, metric, &labels);
}

static bool add_family(struct metrics *metrics, const struct schema *schema, const char *prefix, enum scope scope,
                       enum family_id family)
{
    struct column_ref cpu_time = schema_find_cpu_time(schema);
    for (size_t g = 0; g < schema->group_count; g++) {
        const struct schema_group *group = &schema->groups[g];
        for (size_t c = 0;
             group_is_shown(group) && group->system == (scope == SCOPE_MACHINE) && c < group->column_count; c++) {
            if (scope >= SCOPE_NAMESPACE && !group->columns[c].adds_over_cgroups)
                continue;
            bool is_cpu_time = cpu_time.group == (int)g && cpu_time.column == (int)c;
            struct placing own = place_column(&group->columns[c]);
            bool belongs = family == FAMILY_CPU
                               ? is_cpu_time
                               : own.family == family && !(is_cpu_time && family == FAMILY_EVENT_SECONDS);
            struct metric metric = {prefix, &families[family], scope, {(int)g, (int)c}, DOMAIN_NONE, own.unit, NULL};
            if (belongs && !add_column(metrics, schema, metric))
                return false;
        }
    }
    return true;
}

bool metrics_add_columns(struct metrics *metrics, const struct schema *schema, const struct config *config)
{
    const struct {
        const char *prefix;
        enum scope first;
        size_t count;
    } sorts[] = {
        {"sensor_", SCOPE_TARGET, 1},
        {"sensor_namespace_", SCOPE_NAMESPACE, 1},
        {"sensor_total_", SCOPE_TOTAL, config->http.total_count},
        {"sensor_machine_", SCOPE_MACHINE, 1},
    };
    for (size_t s = 0; s < COUNT_OF(sorts); s++)
        for (enum family_id family = 0; family < FAMILY_COUNT; family++)
            for (enum scope scope = sorts[s].first; scope < sorts[s].first + sorts[s].count; scope++)
                if (!add_family(metrics, schema, sorts[s].prefix, scope, family))
                    return false;
    return true;
}
