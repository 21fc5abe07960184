/* Serves the same sums under the names and labels of Kepler 0.10 and later. */
#include "text.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/text.h>

#include <math.h>

static double measured_joules(const struct sum *sum, enum domain domain)
{
    struct energy_sum energy = {0};
    sum_of_domain(sum, domain, &energy);
    return (double)energy.energy / (double)ENERGY_SUM_PER_UJ * J_PER_UJ;
}

static double column_joules(const struct metric *metric, const struct series *series, const struct sum *sum)
{
    return (double)sum_of_column(sum, series->schema, metric->column) * J_PER_UJ;
}

/* For a node or a device, a metric's column is the idle part. In whole microjoules, the difference never falls. */
static double active_joules(const struct metric *metric, const struct series *series, const struct sum *sum)
{
    struct energy_sum energy = {0};
    sum_of_domain(sum, metric->domain, &energy);
    wide_sum idle_uj = sum_of_column(sum, series->schema, metric->column);
    wide_sum active_uj = energy.energy / ENERGY_SUM_PER_UJ - idle_uj;
    return (double)active_uj * J_PER_UJ;
}

/* NAN unless each of the meters had a good reading in the last tick. */
static double covered_seconds(const struct metric *metric, const struct series *series, const struct series_set *set)
{
    uint64_t covered_ns = sum_covered_ns(&set->latest, metric->domain);
    bool lacks_a_socket = metric->scope == SCOPE_MACHINE && (series->faulty_domains >> metric->domain & 1);
    return covered_ns && !lacks_a_socket ? (double)covered_ns / NS_PER_S : NAN;
}

static double read_joules(const struct metric *metric, UNUSED const struct series *series, const struct series_set *set)
{
    return measured_joules(&set->sum, metric->domain);
}

static double read_active_joules(const struct metric *metric, const struct series *series, const struct series_set *set)
{
    return active_joules(metric, series, &set->sum);
}

static double read_watts(const struct metric *metric, const struct series *series, const struct series_set *set)
{
    return measured_joules(&set->latest, metric->domain) / covered_seconds(metric, series, set);
}

static double read_active_watts(const struct metric *metric, const struct series *series, const struct series_set *set)
{
    return active_joules(metric, series, &set->latest) / covered_seconds(metric, series, set);
}

static double read_idle_watts(const struct metric *metric, const struct series *series, const struct series_set *set)
{
    return column_joules(metric, series, &set->latest) / covered_seconds(metric, series, set);
}

static double read_share_watts(const struct metric *metric, const struct series *series, const struct series_set *set)
{
    if (!sum_has_group(&set->latest, series->schema, (size_t)metric->column.group) ||
        (series->faulty_domains >> metric->domain & 1) || !series->interval_ns)
        return NAN;
    return column_joules(metric, series, &set->latest) * NS_PER_S / (double)series->interval_ns;
}

static double read_usage(const struct metric *metric, const struct series *series, const struct series_set *set)
{
    wide_sum all_ns =
        sum_of_column(&set->latest, series->schema, (struct column_ref){metric->column.group, COLUMN_TIME_ENABLED});
    return all_ns ? (double)sum_of_column(&set->latest, series->schema, metric->column) / (double)all_ns : NAN;
}

static double read_one(UNUSED const struct metric *metric, UNUSED const struct series *series,
                       UNUSED const struct series_set *set)
{
    return 1;
}

/* With the role of the column that each needs. */
static const struct energy_family {
    struct family family;
    enum role role;
} meter_families[] =
    {
        {{"joules_total", read_joules, "Measured energy."}, ROLE_NONE},
        {{"watts", read_watts, "Measured power in the last tick."}, ROLE_NONE},
        {{"active_joules_total", read_active_joules, "Measured energy above the baseline."}, ROLE_IDLE_ENERGY},
        {{"active_watts", read_active_watts, "Measured power above the baseline in the last tick."}, ROLE_IDLE_ENERGY},
        {{"idle_joules_total", metric_read_sum, "The energy of the baseline."}, ROLE_IDLE_ENERGY},
        {{"idle_watts", read_idle_watts, "The baseline in the last tick."}, ROLE_IDLE_ENERGY},
},
  share_families[] = {
      {{"joules_total", metric_read_sum, "The estimated share of the energy."}, ROLE_ENERGY},
      {{"watts", read_share_watts, "The estimated share of the power in the last tick."}, ROLE_ENERGY},
};

#define FAMILIES(list) list, COUNT_OF(list)

static const struct sort {
    const char *prefix;
    enum scope scope;
    enum domain domain; /* DOMAIN_NONE for each zone of RAPL */
    const struct energy_family *families;
    size_t family_count;
} sorts[] = {
    {"kepler_node_cpu_", SCOPE_MACHINE, DOMAIN_NONE, FAMILIES(meter_families)},
    {"kepler_node_gpu_", SCOPE_DEVICE, DOMAIN_ACCEL, FAMILIES(meter_families)},
    {"kepler_platform_", SCOPE_MACHINE, DOMAIN_NODE, &meter_families[1], 1},
    {"kepler_container_cpu_", SCOPE_CONTAINER, DOMAIN_NONE, FAMILIES(share_families)},
    {"kepler_container_gpu_", SCOPE_CONTAINER, DOMAIN_ACCEL, FAMILIES(share_families)},
    {"kepler_pod_cpu_", SCOPE_POD, DOMAIN_NONE, FAMILIES(share_families)},
    {"kepler_pod_gpu_", SCOPE_POD, DOMAIN_ACCEL, FAMILIES(share_families)},
    {"kepler_vm_cpu_", SCOPE_VM, DOMAIN_NONE, FAMILIES(share_families)},
};

static bool add_energy(struct metrics *metrics, const struct schema *schema, const char *node, const struct sort *sort,
                       const struct energy_family *family)
{
    bool is_meter = !scope_has_state(sort->scope);
    for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
        const char *zone = sort->domain == DOMAIN_NONE ? energy_domains[d].zone : NULL;
        struct column_ref column = schema_find_column(schema, is_meter, family->role, d);
        if ((!zone && d != sort->domain) || !(prometheus_metered_domains(schema) >> d & 1) ||
            (family->role != ROLE_NONE && column.group < 0))
            continue;
        struct buffer labels = {0};
        prometheus_add_label(&labels, "node_name", node);
        prometheus_add_label(&labels, "zone", zone);
        if (zone && is_meter)
            buffer_printf(&labels, "path=\"aggregated-%s\",", zone);
        struct metric metric = {sort->prefix, &family->family, sort->scope, column, d, J_PER_UJ, NULL};
        if (!metrics_add(metrics, metric, &labels))
            return false;
    }
    return true;
}

static bool add_if_counted(struct metrics *metrics, const char *node, struct metric metric)
{
    struct buffer labels = {0};
    if (metric.column.group < 0)
        return true;
    prometheus_add_label(&labels, "node_name", node);
    return metrics_add(metrics, metric, &labels);
}

/* A series for each paragraph of /proc/cpuinfo that describes a processor. */
static bool add_cpu_info(struct metrics *metrics)
{
    static const struct family family = {"info", read_one, "Each CPU, as /proc/cpuinfo describes it."};
    static const char *const wanted[] = {"processor", "vendor_id", "model_name", "physical_id", "core_id"};
    auto_fclose FILE *file = fopen("/proc/cpuinfo", "re");
    auto_buffer struct buffer labels = {0};
    auto_free char *line = NULL;
    size_t capacity = 0;
    while (file && getline(&line, &capacity, file) > 0) {
        if (*line == '\n' && labels.length &&
            !metrics_add(metrics, (struct metric){.prefix = "kepler_node_cpu_", .family = &family}, &labels))
            return false;
        line[strcspn(line, "\n")] = '\0';
        const char *rest = strstr(line, ": ");
        auto_free char *value = rest ? text_printable(rest + 2) : NULL;
        line[strcspn(line, "\t:")] = '\0';
        for (char *space = line; (space = strchr(space, ' '));)
            *space = '_';
        for (size_t i = 0; i < COUNT_OF(wanted); i++)
            prometheus_add_label(&labels, wanted[i], strcmp(line, wanted[i]) == 0 ? value : NULL);
    }
    return true;
}

/* The busy time is in a reserved group, which schema_find_column() passes over. */
static struct column_ref find_busy_time(const struct schema *schema)
{
    for (size_t g = 0; g < schema->group_count; g++)
        if (!schema->groups[g].internal && (schema->groups[g].roles >> ROLE_BUSY_TIME & 1))
            return (struct column_ref){(int)g, COLUMN_FIRST_EVENT};
    return (struct column_ref){-1, -1};
}

bool metrics_add_kepler(struct metrics *metrics, const struct schema *schema, const struct config *config)
{
    static const struct family seconds = {"seconds_total", metric_read_sum, "CPU time."};
    static const struct family usage = {"usage_ratio", read_usage,
                                        "The part of the last tick that the CPUs were busy."};
    auto_free char *node = text_printable(config->kubernetes.node_name);
    if (!node)
        return false;
    for (const struct sort *sort = sorts; sort < sorts + COUNT_OF(sorts); sort++)
        for (size_t f = 0; f < sort->family_count; f++)
            if (!add_energy(metrics, schema, node, sort, &sort->families[f]))
                return false;
    struct metric cpu_time = {
        "kepler_container_cpu_", &seconds, SCOPE_CONTAINER, schema_find_cpu_time(schema), DOMAIN_NONE,
        1.0 / NS_PER_S,          NULL};
    struct metric busy = {.prefix = "kepler_node_cpu_", .family = &usage, .column = find_busy_time(schema)};
    return add_if_counted(metrics, node, cpu_time) && add_if_counted(metrics, node, busy) && add_cpu_info(metrics);
}
