/* The table of steps. */
#include <sensor/daemon/steps.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/data/reshape.h>
#include <sensor/power/attribution.h>

/* data/ cannot read a config. */
static bool open_reshape(struct step *step, const struct step_setup *setup, struct error *err)
{
    const struct config *config = setup->config;
    struct reshape_options options = {config->scale_multiplexed, config->sum_per_socket, config->omit_idle_cpus};
    return reshape_open(step, setup->schema, options, err);
}

/* In the order in which a tick takes them. */
static const struct step_ops *const table[] = {
    &attribution_step,
    &(const struct step_ops){.open = open_reshape, .apply = reshape_apply, .close = free},
};

struct steps {
    struct schema *schema;
    struct step each[COUNT_OF(table)];
};

struct steps *steps_open(const struct config *config, const struct host *host, struct schema *schema, struct error *err)
{
    uint16_t sockets[MAX_CPUS];
    size_t socket_count = 0;
    for (const struct cpu *cpu = host->cpus; cpu < host->cpus + host->cpu_count; cpu++)
        if (host_leads_socket(host, cpu))
            sockets[socket_count++] = (uint16_t)cpu->socket;

    struct steps *steps = calloc(1, sizeof *steps);
    bool opened = steps || error_no_memory(err);
    for (size_t i = 0; opened && i < COUNT_OF(table); i++) {
        opened = table[i]->open(&steps->each[i], &(struct step_setup){config, schema, sockets, socket_count}, err);
        steps->schema = schema = steps->each[i].schema ? steps->each[i].schema : schema;
    }
    if (!opened)
        steps_close(steal(steps));
    return steps;
}

void steps_close(struct steps *steps)
{
    for (size_t i = 0; steps && i < COUNT_OF(table); i++) {
        if (steps->each[i].state)
            table[i]->close(steps->each[i].state);
        schema_unref(steps->each[i].schema);
    }
    free(steps);
}

struct schema *steps_schema(const struct steps *steps)
{
    return steps->schema;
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
