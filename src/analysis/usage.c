/* Finds and sums the columns behind each figure. */
#include <sensor/analysis/usage.h>

#include <sensor/base/buffer.h>
#include <sensor/base/clock.h>

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

struct usage_columns usage_columns_find(const struct schema *schema, bool system)
{
    const struct column_ref none = {-1, -1};
    struct usage_columns columns = {
        {
            [FIGURE_CPU_NS] = system ? none : schema_find_cpu_time(schema),
            [FIGURE_CYCLES] = system ? none : schema_find_column(schema, false, ROLE_CYCLES, DOMAIN_NONE),
            [FIGURE_INSTRUCTIONS] = system ? none : schema_find_column(schema, false, ROLE_INSTRUCTIONS, DOMAIN_NONE),
            [FIGURE_CACHE_MISSES] = system ? none : schema_find_column(schema, false, ROLE_CACHE_MISSES, DOMAIN_NONE),
            [FIGURE_PKG_UJ] = schema_find_column(schema, system, ROLE_ENERGY, DOMAIN_PKG),
            [FIGURE_DRAM_UJ] = schema_find_column(schema, system, ROLE_ENERGY, DOMAIN_DRAM),
        },
        false};
    /* In different groups they may have been counted for different times. */
    struct column_ref cycles = columns.of[FIGURE_CYCLES];
    struct column_ref instructions = columns.of[FIGURE_INSTRUCTIONS];
    columns.has_ipc =
        cycles.group >= 0 && cycles.group == instructions.group &&
        schema_column(schema, cycles)->excluded_modes == schema_column(schema, instructions)->excluded_modes;
    return columns;
}

bool usage_has(const struct usage_columns *columns, enum figure figure)
{
    return columns->of[figure].group >= 0;
}

bool usage_has_ipc(const struct usage_columns *columns)
{
    return columns->has_ipc;
}

bool usage_has_energy(const struct usage_columns *columns)
{
    return usage_has(columns, FIGURE_PKG_UJ) || usage_has(columns, FIGURE_DRAM_UJ);
}

void usage_add(struct usage *usage, const struct usage_columns *columns, const struct schema *schema,
               const struct report *report)
{
    report_for_each_row (schema, report, row)
        for (size_t f = 0; f < FIGURE_COUNT; f++)
            if (columns->of[f].group == row->group)
                usage->of[f] += row->values[columns->of[f].column];
}

double usage_ipc(const struct usage *usage)
{
    return usage->of[FIGURE_CYCLES] ? (double)usage->of[FIGURE_INSTRUCTIONS] / (double)usage->of[FIGURE_CYCLES] : NAN;
}

double usage_joules(const struct usage *usage)
{
    return (double)(usage->of[FIGURE_PKG_UJ] + usage->of[FIGURE_DRAM_UJ]) * J_PER_UJ;
}

double usage_watts(const struct usage_columns *columns, const struct tick *tick, const struct report *report)
{
    static const enum domain domains[FIGURE_COUNT] = {[FIGURE_PKG_UJ] = DOMAIN_PKG, [FIGURE_DRAM_UJ] = DOMAIN_DRAM};
    double watts = 0;
    for (enum figure f = FIGURE_PKG_UJ; f <= FIGURE_DRAM_UJ; f++) {
        for (size_t i = 0; usage_has(columns, f) && i < tick->gap_count; i++)
            if (!tick->gaps[i].covered_ns && tick->gaps[i].domain == domains[f])
                return NAN;
        report_for_each_row (tick->schema, report, row) {
            if (columns->of[f].group != row->group)
                continue;
            const struct energy_gap *gap = energy_gap_find(tick->gaps, tick->gap_count, domains[f], row->socket);
            uint64_t covered_ns = gap ? gap->covered_ns : tick->interval_ns;
            if (report->target->spec.kind != TARGET_MACHINE)
                covered_ns = MIN(covered_ns, tick->interval_ns);
            watts += (double)row->values[columns->of[f].column] * J_PER_UJ * NS_PER_S / (double)covered_ns;
        }
    }
    return watts;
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
