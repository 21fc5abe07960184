/* Finds the columns behind each figure, and reads it from a sum. */
#include <sensor/analysis/usage.h>

#include <sensor/analysis/table.h>
#include <sensor/base/clock.h>
#include <sensor/base/json.h>

#include <math.h>
#include <stdio.h>

static bool is_attributed(const struct schema *schema, enum domain domain)
{
    return energy_domains[domain].in_total && schema_find_column(schema, false, ROLE_ENERGY, domain).group >= 0;
}

struct usage_columns usage_columns_find(const struct schema *schema)
{
    struct column_ref cycles = schema_find_column(schema, false, ROLE_CYCLES, DOMAIN_NONE);
    struct column_ref instructions = schema_find_column(schema, false, ROLE_INSTRUCTIONS, DOMAIN_NONE);
    struct usage_columns columns = {
        .schema = schema,
        .cpu_time = schema_find_cpu_time(schema),
        .cycles = cycles,
        .instructions = instructions,
        .cache_misses = schema_find_column(schema, false, ROLE_CACHE_MISSES, DOMAIN_NONE),
        /* In different groups they may have been counted for different times. */
        .has_ipc = cycles.group >= 0 && cycles.group == instructions.group &&
                   schema_column(schema, cycles)->excluded_modes == schema_column(schema, instructions)->excluded_modes,
    };
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        columns.has_energy |= is_attributed(schema, d);
    return columns;
}

static double figure(const struct usage_columns *columns, const struct sum *sum, struct column_ref column)
{
    return column.group < 0 ? NAN : (double)sum_of_column(sum, columns->schema, column);
}

struct usage usage_of(const struct usage_columns *columns, const struct sum *sum)
{
    struct energy_sum energy = {0};
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        if (is_attributed(columns->schema, d))
            sum_of_domain(sum, d, &energy);
    double cycles = figure(columns, sum, columns->cycles);
    double j_per_unit = columns->has_energy ? J_PER_UJ / (double)ENERGY_SUM_PER_UJ : NAN;
    return (struct usage){
        .cpu_seconds = figure(columns, sum, columns->cpu_time) / NS_PER_S,
        .ipc = columns->has_ipc && cycles > 0 ? figure(columns, sum, columns->instructions) / cycles : NAN,
        .cache_misses = figure(columns, sum, columns->cache_misses),
        .joules = (double)energy.energy * j_per_unit,
        .watts = energy.weighted * j_per_unit * NS_PER_S / (double)sum->reported_ns,
    };
}

void usage_add_basis(const struct domain_basis *basis, enum domain domain, struct buffer *out)
{
    if (!basis->methods)
        return;
    buffer_printf(out, "%s: %s", energy_domains[domain].name, basis_method(basis));
    double learned_ns = basis->method_ns[METHOD_LEARNED];
    double proportional_ns = basis->method_ns[METHOD_PROPORTIONAL];
    if (learned_ns > 0 && proportional_ns > 0)
        buffer_printf(out, " (%.0f %% learned)", 100 * learned_ns / (learned_ns + proportional_ns));
    if (!isnan(basis_baseline_watts(basis)))
        buffer_printf(out, ", baseline %s", human_quantity(basis_baseline_watts(basis), "W").text);
    if (!isnan(basis_error_percent(basis)))
        buffer_printf(out, ", model error %.1f %%", basis_error_percent(basis));
    if (basis->unknown_ns >= NS_PER_MS)
        buffer_printf(out, "; the shares lack a GPU whose use was not known for %s",
                      human_duration((double)basis->unknown_ns / NS_PER_S).text);
    buffer_add_char(out, '\n');
}

json_object *usage_describe_figure(double value)
{
    return isnan(value) ? NULL : json_object_new_double_s(value, human_fixed(value, 6).text);
}

json_object *usage_describe_basis(const struct basis *all)
{
    json_object *domains = NULL;
    for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
        const struct domain_basis *basis = &all->domains[d];
        if (!basis->methods)
            continue;
        json_object *json = json_object_new_object();
        json_set_text(json, "method", basis_method(basis));
        json_set(json, "baseline_watts", usage_describe_figure(basis_baseline_watts(basis)));
        json_set(json, "error_percent", usage_describe_figure(basis_error_percent(basis)));
        json_set_u64(json, "proportional_ns", (uint64_t)basis->method_ns[METHOD_PROPORTIONAL]);
        json_set_u64(json, "learned_ns", (uint64_t)basis->method_ns[METHOD_LEARNED]);
        if (basis->unknown_ns)
            json_set_u64(json, "unknown_use_ns", basis->unknown_ns);
        domains = domains ? domains : json_object_new_object();
        json_set(domains, energy_domains[d].name, json);
    }
    return domains;
}

char *workload_name(const struct target *target)
{
    static const char *const own_keys[] = {
        [TARGET_CONTAINER] = "container_name",
        [TARGET_VM] = "vm_name",
        [TARGET_JOB] = "job_id",
        [TARGET_UNIT] = "unit",
        [TARGET_CGROUP] = NULL,
    };
    const struct metadata *metadata = &target->metadata;
    const char *key = own_keys[target->spec.kind];
    const char *own = key ? metadata_get(metadata, key) : NULL;
    const char *id = target->spec.kind == TARGET_CONTAINER ? metadata_get(metadata, "container_id") : NULL;
    const char *pod = metadata_get(metadata, "pod_name");
    const char *namespace = metadata_get(metadata, "namespace");
    char short_id[13];
    if (!own && id) {
        snprintf(short_id, sizeof short_id, "%s", id);
        own = short_id;
    }
    struct buffer name = {0};
    if (own && pod && namespace)
        buffer_printf(&name, "%s/%s/", namespace, pod);
    buffer_add_text(&name, own ? own : target->spec.name);
    return buffer_take_text(&name);
}
