/* Tells what an event measures from its name. */
#include <sensor/data/schema.h>

#include <sensor/base/cleanup.h>

#include <string.h>
#include <strings.h>

static const struct {
    const char *name;
    enum quantity quantity;
} quantities[] = {
    {"time_enabled", QUANTITY_TIME_ENABLED},
    {"time_running", QUANTITY_TIME_RUNNING},
    {"cpu-clock", QUANTITY_CPU_TIME},
    {"task-clock", QUANTITY_CPU_TIME},
    {"PERF_COUNT_SW_CPU_CLOCK", QUANTITY_CPU_TIME},
    {"PERF_COUNT_SW_TASK_CLOCK", QUANTITY_CPU_TIME},
    {"cycles", QUANTITY_CYCLES},
    {"cpu-cycles", QUANTITY_CYCLES},
    {"CPU_CYCLES", QUANTITY_CYCLES},
    {"PERF_COUNT_HW_CPU_CYCLES", QUANTITY_CYCLES},
    {"UNHALTED_CORE_CYCLES", QUANTITY_CYCLES},
    {"CPU_CLK_THREAD_UNHALTED:THREAD_P", QUANTITY_CYCLES},
    {"CPU_CLK_UNHALTED:THREAD_P", QUANTITY_CYCLES},
    {"CPU_CLK_UNHALTED:THREAD", QUANTITY_CYCLES},
    {"CYCLES_NOT_IN_HALT", QUANTITY_CYCLES},
    {"instructions", QUANTITY_INSTRUCTIONS},
    {"PERF_COUNT_HW_INSTRUCTIONS", QUANTITY_INSTRUCTIONS},
    {"INSTRUCTIONS_RETIRED", QUANTITY_INSTRUCTIONS},
    {"INSTRUCTION_RETIRED", QUANTITY_INSTRUCTIONS},
    {"INST_RETIRED", QUANTITY_INSTRUCTIONS},
    {"INST_RETIRED:ANY", QUANTITY_INSTRUCTIONS},
    {"INST_RETIRED:ANY_P", QUANTITY_INSTRUCTIONS},
    {"RETIRED_INSTRUCTIONS", QUANTITY_INSTRUCTIONS},
    {"cache-misses", QUANTITY_CACHE_MISSES},
    {"PERF_COUNT_HW_CACHE_MISSES", QUANTITY_CACHE_MISSES},
    {"LLC_MISSES", QUANTITY_CACHE_MISSES},
    {"LAST_LEVEL_CACHE_MISSES", QUANTITY_CACHE_MISSES},
    {"LONGEST_LAT_CACHE:MISS", QUANTITY_CACHE_MISSES},
};

static const struct {
    const char *domain;
    const char *libpfm_name;
    const char *kernel_name;
} rapl_domains[] = {
    {"pkg", "RAPL_ENERGY_PKG", "power/energy-pkg/"},       {"dram", "RAPL_ENERGY_DRAM", "power/energy-ram/"},
    {"cores", "RAPL_ENERGY_CORES", "power/energy-cores/"}, {"gpu", "RAPL_ENERGY_GPU", "power/energy-gpu/"},
    {"psys", "RAPL_ENERGY_PSYS", "power/energy-psys/"},
};

/* libpfm's "skx::LLC_MISSES" is "LLC_MISSES". */
static const char *without_pmu(const char *name)
{
    const char *separator = strstr(name, "::");
    return separator ? separator + 2 : name;
}

const char *rapl_domain_of_name(const char *name)
{
    name = without_pmu(name);
    for (size_t i = 0; i < COUNT_OF(rapl_domains); i++)
        if (strcasecmp(name, rapl_domains[i].libpfm_name) == 0 || strcasecmp(name, rapl_domains[i].kernel_name) == 0)
            return rapl_domains[i].domain;
    return NULL;
}

enum quantity quantity_of_name(const char *name)
{
    if (rapl_domain_of_name(name))
        return QUANTITY_RAPL;
    name = without_pmu(name);
    for (size_t i = 0; i < COUNT_OF(quantities); i++)
        if (strcasecmp(name, quantities[i].name) == 0)
            return quantities[i].quantity;
    const char *suffix = strrchr(name, '_');
    return suffix && strcasecmp(suffix, "_uj") == 0 ? QUANTITY_ENERGY_UJ : QUANTITY_OTHER;
}
