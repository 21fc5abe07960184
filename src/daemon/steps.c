/* The table of steps. */
#include <sensor/daemon/steps.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/power/accel.h>
#include <sensor/power/attribution.h>
#include <sensor/sources/gpu_use.h>

/* In the order in which a tick takes them. */
static const struct step_ops *const table[] = {
    &gpu_use_step,
    &attribution_step,
    &accel_step,
    &reshape_step,
};
_Static_assert(COUNT_OF(table) <= COUNT_OF((struct steps){0}.each), "struct steps needs room for each step");

bool steps_open(struct steps *steps, const struct sampler_setup *sampling, const struct host *host, struct error *err)
{
    const struct config *config = sampling->config;
    auto_json json_object *described = host_describe(host);
    uint16_t sockets[MAX_CPUS];
    struct step_setup setup = {
        config,           steps->schema,
        sockets,          .shape = {config->scale_multiplexed, config->sum_per_socket, config->omit_idle_cpus},
        described,        sampling->on_record,
        sampling->context};
    setup.device_count = counters_device_count(sampling->counters);
    setup.gpu_uses = counters_gpu_uses(sampling->counters);
    for (const struct cpu *cpu = host->cpus; cpu < host->cpus + host->cpu_count; cpu++)
        if (host_leads_socket(host, cpu))
            sockets[setup.socket_count++] = (uint16_t)cpu->socket;
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if (!table[i]->open(&steps->each[i], &setup, err))
            return false;
        if (steps->each[i].schema)
            setup.schema = steps->schema = steps->each[i].schema;
    }
    return true;
}

void steps_close(struct steps *steps)
{
    for (size_t i = 0; i < COUNT_OF(table); i++)
        step_close(table[i], &steps->each[i]);
}

struct tick *steps_apply(const struct steps *steps, struct tick *tick)
{
    for (size_t i = 0; tick && i < COUNT_OF(table); i++)
        if (steps->each[i].schema)
            tick = table[i]->apply(&steps->each[i], tick);
    return tick;
}

void steps_describe(const struct steps *steps, json_object *record)
{
    json_set(record, "columns", schema_describe(steps->schema));
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (steps->each[i].schema && table[i]->describe)
            json_set(record, table[i]->key, table[i]->describe(&steps->each[i]));
}
