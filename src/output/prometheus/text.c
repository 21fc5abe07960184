/* Writes sums as counters in base units. */
#include "text.h"

#include <sensor/base/cleanup.h>
#include <sensor/data/cgroup_events.h>

#define S_PER_NS 1e-9

enum family_id {
    FAMILY_EVENTS,
    FAMILY_CPU,
    FAMILY_EVENT_SECONDS,
    FAMILY_ENABLED,
    FAMILY_RUNNING,
    FAMILY_RAPL,
    FAMILY_ENERGY,
    FAMILY_IDLE_ENERGY,
    FAMILY_UNATTRIBUTED_ENERGY,
    FAMILY_PREDICTED_ENERGY,
    FAMILY_FILE_EVENTS,
    FAMILY_FILE_SECONDS,
    FAMILY_FILE_BYTES,
    FAMILY_FILE_BYTES_IN_USE,
    FAMILY_FILE_TASKS,
    FAMILY_COUNT,
};

static const struct family {
    const char *name;
    double unit;
    const char *help;
} families[FAMILY_COUNT] = {
    {"events_total", 1, "Events counted; scaled for multiplexing only if the series says so."},
    {"cpu_seconds_total", S_PER_NS, "CPU time."},
    {"event_seconds_total", S_PER_NS, "Events that count time. The machine's include idle time."},
    {"group_enabled_seconds_total", S_PER_NS, "Time for which a group of events was enabled."},
    {"group_running_seconds_total", S_PER_NS, "Time for which it counted: less than enabled under multiplexing."},
    {"rapl_joules_total", J_PER_RAPL_UNIT, "Energy as RAPL reports it."},
    {"energy_joules_total", J_PER_UJ, "Energy: measured for the machine, and an estimated share of that for others."},
    {"idle_energy_joules_total", J_PER_UJ, "The part of the measured energy that is put down to idle power."},
    {"unattributed_energy_joules_total", J_PER_UJ, "The part that is put down to work outside any target."},
    {"predicted_energy_joules_total", J_PER_UJ, "The energy that a model expected, in the ticks that it divided."},
    {"cgroup_events_total", 1, "Events that a cgroup file counts."},
    {"cgroup_seconds_total", 1e-6, "Time that a cgroup file counts: CPU time, throttling and pressure."},
    {"cgroup_bytes_total", 1, "Bytes that a cgroup file counts."},
    {"cgroup_used_bytes", 1, "Bytes in use at the last tick, by a cgroup file."},
    {"cgroup_tasks", 1, "Tasks at the last tick, by a cgroup file."},
};

static const enum family_id family_of_role[ROLE_COUNT] = {
    [ROLE_TIME_ENABLED] = FAMILY_ENABLED,
    [ROLE_TIME_RUNNING] = FAMILY_RUNNING,
    [ROLE_CPU_TIME] = FAMILY_EVENT_SECONDS,
    [ROLE_METER] = FAMILY_RAPL,
    [ROLE_ENERGY] = FAMILY_ENERGY,
    [ROLE_IDLE_ENERGY] = FAMILY_IDLE_ENERGY,
    [ROLE_UNATTRIBUTED_ENERGY] = FAMILY_UNATTRIBUTED_ENERGY,
    [ROLE_PREDICTED_ENERGY] = FAMILY_PREDICTED_ENERGY,
};

static const enum family_id family_of_quantity[] = {
    [CGROUP_EVENTS] = FAMILY_FILE_EVENTS, [CGROUP_MICROSECONDS] = FAMILY_FILE_SECONDS,
    [CGROUP_BYTES] = FAMILY_FILE_BYTES,   [CGROUP_BYTES_IN_USE] = FAMILY_FILE_BYTES_IN_USE,
    [CGROUP_TASKS] = FAMILY_FILE_TASKS,
};

static const char *const prefixes[SCOPE_COUNT] = {"sensor_", "sensor_namespace_", "sensor_machine_"};

void prometheus_add_label(struct buffer *out, const char *name, const char *value)
{
    if (!value)
        return;
    buffer_printf(out, "%s=\"", name);
    /* Values are printable text, so there is no newline to escape. */
    for (; *value; value++) {
        if (*value == '"' || *value == '\\')
            buffer_add_char(out, '\\');
        buffer_add_char(out, *value);
    }
    buffer_add_text(out, "\",");
}

void prometheus_add_heading(struct buffer *out, const char *prefix, const char *name, const char *help)
{
    const char *type = strstr(name, "_total") ? "counter" : "gauge";
    buffer_printf(out, "# HELP %s%s %s\n# TYPE %s%s %s\n", prefix, name, help, prefix, name, type);
}

void prometheus_end_labels(struct buffer *out)
{
    if (out->failed)
        return;
    if (out->data[out->length - 1] == ',')
        out->data[out->length - 1] = '}';
    else
        out->length--;
}

static bool add_metric(struct metrics *metrics, const struct schema *schema, struct metric metric)
{
    const struct schema_group *group = &schema->groups[metric.group];
    const struct column *column = &group->columns[metric.column];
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
    metric.labels = buffer_take_text(&labels);
    struct metric *each = metric.labels ? reallocarray(metrics->each, metrics->count + 1, sizeof *each) : NULL;
    if (!each) {
        free(metric.labels);
        return false;
    }
    metrics->each = each;
    each[metrics->count++] = metric;
    metrics->in_scope[metric.scope]++;
    return true;
}

static bool add_family(struct metrics *metrics, const struct schema *schema, enum scope scope, enum family_id family,
                       struct column_ref cpu_time)
{
    for (size_t g = 0; g < schema->group_count; g++) {
        const struct schema_group *group = &schema->groups[g];
        for (size_t c = 0;
             group_is_shown(group) && group->system == (scope == SCOPE_MACHINE) && c < group->column_count; c++) {
            bool is_cpu_time = cpu_time.group == (int)g && cpu_time.column == (int)c;
            enum family_id own = family_of_role[group->columns[c].role];
            if (group->columns[c].role == ROLE_CGROUP_FILE)
                own = family_of_quantity[column_quantity(&group->columns[c])];
            if (!group->columns[c].adds_over_cgroups && scope != SCOPE_TARGET && scope != SCOPE_MACHINE)
                continue;
            bool belongs =
                family == FAMILY_CPU ? is_cpu_time : own == family && !(is_cpu_time && own == FAMILY_EVENT_SECONDS);
            if (belongs && !add_metric(metrics, schema, (struct metric){&families[family], scope, g, c, NULL}))
                return false;
        }
    }
    return true;
}

bool metrics_init(struct metrics *metrics, const struct schema *schema)
{
    for (enum scope scope = 0; scope < SCOPE_COUNT; scope++)
        for (enum family_id family = 0; family < FAMILY_COUNT; family++)
            if (!add_family(metrics, schema, scope, family, schema_find_cpu_time(schema)))
                return false;
    return true;
}

void metrics_clear(struct metrics *metrics)
{
    for (size_t i = 0; i < metrics->count; i++)
        free(metrics->each[i].labels);
    free(metrics->each);
}

/* False for a cgroup file that was never read, and for a level that the last tick lacks. */
static bool value_of(const struct metric *metric, const struct series *series, const struct series_set *set,
                     wide_sum *value)
{
    struct column_ref column = {(int)metric->group, (int)metric->column};
    if (!schema_column(series->schema, column)->adds_over_time)
        return sum_level_at(&set->sum, series->schema, column, series->tick_ms, value);
    *value = sum_of_column(&set->sum, series->schema, column);
    return !group_reads_files(&series->schema->groups[metric->group]) ||
           sum_has_group(&set->sum, series->schema, metric->group);
}

static void add_line(const struct metric *metric, const struct series_set *set, wide_sum sum, struct buffer *out)
{
    buffer_printf(out, "%s%s{%s%s", prefixes[metric->scope], metric->family->name, set->labels, metric->labels);
    prometheus_end_labels(out);
    buffer_printf(out, " %.15g\n", (double)sum * metric->family->unit);
}

void metrics_add_lines(const struct metrics *metrics, const struct series *series, struct scrape *scrape, size_t size,
                       struct buffer *out)
{
    while (scrape->metric < metrics->count && out->length < size && !out->failed) {
        const struct metric *metric = &metrics->each[scrape->metric];
        const struct series_table *table = &series->scopes[metric->scope];
        if (scrape->place >= table->place_count) {
            scrape->place = 0;
            scrape->described &= ++scrape->metric < metrics->count && metric[1].family == metric->family &&
                                 metric[1].scope == metric->scope;
            continue;
        }
        const struct series_set *set = table->places[scrape->place++];
        wide_sum value = 0;
        if (!set || !set->labels || !value_of(metric, series, set, &value))
            continue;
        if (!scrape->described)
            prometheus_add_heading(out, prefixes[metric->scope], metric->family->name, metric->family->help);
        scrape->described = true;
        add_line(metric, set, value, out);
    }
}
