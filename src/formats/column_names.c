/* Guesses what a stored column is from its name. */
#include <sensor/formats/column_names.h>

#include <sensor/base/cleanup.h>
#include <sensor/data/cgroup_events.h>

#include <string.h>
#include <strings.h>

static const struct {
    const char *name;
    enum role role;
} roles[] = {
    {"time_enabled", ROLE_TIME_ENABLED},
    {"time_running", ROLE_TIME_RUNNING},
    {"cpu-clock", ROLE_CPU_TIME},
    {"task-clock", ROLE_CPU_TIME},
    {"PERF_COUNT_SW_CPU_CLOCK", ROLE_CPU_TIME},
    {"PERF_COUNT_SW_TASK_CLOCK", ROLE_CPU_TIME},
    {"busy_time", ROLE_BUSY_TIME},
    {"cycles", ROLE_CYCLES},
    {"cpu-cycles", ROLE_CYCLES},
    {"CPU_CYCLES", ROLE_CYCLES},
    {"PERF_COUNT_HW_CPU_CYCLES", ROLE_CYCLES},
    {"UNHALTED_CORE_CYCLES", ROLE_CYCLES},
    {"CPU_CLK_THREAD_UNHALTED:THREAD_P", ROLE_CYCLES},
    {"CPU_CLK_UNHALTED:THREAD_P", ROLE_CYCLES},
    {"CPU_CLK_UNHALTED:THREAD", ROLE_CYCLES},
    {"CYCLES_NOT_IN_HALT", ROLE_CYCLES},
    {"instructions", ROLE_INSTRUCTIONS},
    {"PERF_COUNT_HW_INSTRUCTIONS", ROLE_INSTRUCTIONS},
    {"INSTRUCTIONS_RETIRED", ROLE_INSTRUCTIONS},
    {"INSTRUCTION_RETIRED", ROLE_INSTRUCTIONS},
    {"INST_RETIRED", ROLE_INSTRUCTIONS},
    {"INST_RETIRED:ANY", ROLE_INSTRUCTIONS},
    {"INST_RETIRED:ANY_P", ROLE_INSTRUCTIONS},
    {"RETIRED_INSTRUCTIONS", ROLE_INSTRUCTIONS},
    {"cache-misses", ROLE_CACHE_MISSES},
    {"PERF_COUNT_HW_CACHE_MISSES", ROLE_CACHE_MISSES},
    {"LLC_MISSES", ROLE_CACHE_MISSES},
    {"LAST_LEVEL_CACHE_MISSES", ROLE_CACHE_MISSES},
    {"LONGEST_LAT_CACHE:MISS", ROLE_CACHE_MISSES},
};

struct column column_from_name(const char *name)
{
    if (domain_of_event(name) != DOMAIN_NONE)
        return column_new(name, ROLE_METER, domain_of_event(name));
    const struct cgroup_event *file = cgroup_event_find(name);
    if (file)
        return cgroup_event_column(file, name);
    const char *pmu_end = strstr(name, "::"); /* libpfm4's "skx::LLC_MISSES" is "LLC_MISSES" */
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (strcasecmp(pmu_end ? pmu_end + 2 : name, roles[i].name) == 0)
            return column_new(name, roles[i].role, DOMAIN_NONE);
    char known[64];
    for (enum domain domain = 0; domain < DOMAIN_COUNT; domain++)
        for (enum role role = ROLE_ENERGY; role <= ROLE_DEVICE_KNOWN; role++)
            if (strcasecmp(name, column_of_energy(known, role, domain).name) == 0)
                return column_new(name, role, domain);
    return column_new(name, ROLE_NONE, DOMAIN_NONE);
}
