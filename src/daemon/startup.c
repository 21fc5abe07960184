/* Opens everything that counts, from the cgroup mount to the sampler. */
#include <sensor/daemon/startup.h>

#include <sensor/base/json.h>
#include <sensor/host/descriptors.h>
#include <sensor/host/own_limits.h>
#include <sensor/sources/gpu_use.h>

#include <sys/param.h>

enum {
    DESCRIPTORS_TO_PLAN = 16
};

/* A capture may be in the daemon's cgroup, as under `kubectl exec`, where running out would kill both. */
static uint64_t memory_bytes(const struct config *config)
{
    uint64_t configured = config->limits.memory_bytes;
    if (!config->is_capture)
        return configured ? configured : own_memory_limit_bytes();
    uint64_t spare = own_spare_memory_bytes();
    return configured && (!spare || configured < spare) ? configured : spare;
}

static bool plan_budget(struct startup *startup, const struct config *config, uint64_t descriptors, struct error *err)
{
    const struct budget_limits limits = {
        .targets = config->limits.targets,
        .descriptors = descriptors,
        .memory_bytes = memory_bytes(config),
        .used_descriptors = own_descriptor_count() + counters_own_descriptors(startup->counters),
        .used_memory_bytes = own_resident_bytes(),
    };
    return budget_plan(&startup->budget, &limits, config, counters_traits(startup->counters),
                       counters_layout(startup->counters, false), err);
}

bool startup_open(struct startup *startup, struct sampler_setup setup, struct startup_options options,
                  struct error *err)
{
    const struct config *config = setup.config;
    *startup = (struct startup){.stage = STARTUP_HIERARCHY};
    uint64_t descriptors = own_raise_descriptor_limit();
    if (!descriptors_require(DESCRIPTORS_TO_PLAN, err))
        return false;
    if (!options.machine_only && !options.counted_process && config_has_targets(config)) {
        if (!hierarchy_find(config->cgroup_basepath, &startup->found, err))
            return false;
        startup->hierarchy = &startup->found;
    }
    startup->stage = STARTUP_HOST;
    if (!(startup->host = host_open(config->sysfs_root, err)))
        return false;
    startup->stage = STARTUP_PRIVILEGES;
    if (!setup.resumes &&
        !config_drop_privileges(config, options.runs_command, gpu_use_needs_ptrace(config, startup->host), err))
        return false;
    startup->host->counted_process = options.counted_process;
    startup->host->reach = options.counted_process ? privileges_reach(options.counted_process) : REACH_MACHINE;
    startup->stage = STARTUP_COUNTERS;
    if (!(startup->counters = counters_open(config, startup->host, startup->hierarchy, err)))
        return false;
    startup->stage = STARTUP_BUDGET;
    if (!plan_budget(startup, config, descriptors, err))
        return false;
    startup->stage = STARTUP_SAMPLER;
    startup->steps.schema = counters_schema(startup->counters);
    setup.counters = startup->counters;
    if (!steps_open(&startup->steps, &setup, startup->host, err))
        return false;
    setup.final_schema = startup->steps.schema;
    setup.socket_count = MAX(host_socket_count(startup->host), counters_device_count(startup->counters));
    setup.without_cgroups = !startup->hierarchy;
    setup.budget = &startup->budget;
    setup.cpu_count = host_online_cpu_count(startup->host);
    startup->sampler = sampler_new(&setup, err);
    return startup->sampler != NULL;
}

json_object *startup_describe_cgroups(const struct startup *startup)
{
    if (!startup->hierarchy)
        return NULL;
    json_object *cgroups = json_object_new_object();
    json_set_u64(cgroups, "version", (uint64_t)startup->hierarchy->version);
    json_set_text(cgroups, "base", startup->hierarchy->base);
    return cgroups;
}

void startup_close(struct startup *startup)
{
    sampler_stop(startup->sampler);
    steps_close(&startup->steps);
    counters_close(startup->counters);
    host_close(startup->host);
    *startup = (struct startup){0};
}
