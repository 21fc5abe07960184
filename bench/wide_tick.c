/*
 * Takes made-up readings of a wide machine through all that follows the reads: nesting, packing, attribution, reshaping
 * and a config's output. Prints a tick's CPU time in ns for packing, for the steps and for the output, and its rows.
 */
#include "output_time.h"
#include "sampling/supervisor.h"

#include <sensor/base/cleanup.h>
#include <sensor/formats/column_names.h>
#include <sensor/output/outputs.h>
#include <sensor/power/attribution.h>

#include <err.h>
#include <inttypes.h>

enum {
    SOCKETS = 2,
    WARM_TICKS = 2,
    TIMED_TICKS = 10,
};

enum stage {
    PACKING,
    STEPS,
    OUTPUT,
    STAGE_COUNT
};

static const struct step_ops *const step_table[] = {&attribution_step, &reshape_step};

struct node {
    size_t targets;
    size_t cpus;
    size_t running; /* targets that run in each tick */
    size_t spread;  /* CPUs on which each of them does */
    struct schema *schema;
    struct layout system;
    struct counter_traits traits;
    struct supervisor supervisor;
    struct step steps[COUNT_OF(step_table)];
};

static void require(bool done)
{
    if (!done)
        errx(1, "out of memory");
}

/* The sockets take turns in the CPUs' numbers, as on many servers. */
static void add_group(struct node *node, const char *name, bool system, const char *const *events, size_t cpus)
{
    struct schema_group *group = schema_add_group(node->schema, name, system);
    require(group && schema_add_times(group));
    for (; *events; events++)
        require(schema_add_column(group, column_from_name(*events)));
    struct layout *layout = system ? &node->system : &node->supervisor.layout;
    layout->slots = reallocarray(layout->slots, layout->slot_count + cpus, sizeof *layout->slots);
    require(layout->slots);
    for (size_t rank = 0; rank < cpus; rank++) {
        size_t socket = rank / (cpus / SOCKETS);
        size_t cpu = rank % (cpus / SOCKETS) * SOCKETS + socket;
        layout->slots[layout->slot_count + rank] = (struct slot){
            (uint16_t)(node->schema->group_count - 1), (uint16_t)socket, (uint32_t)cpu,
            (uint32_t)(layout->slot_count + cpu), (uint32_t)(layout->value_count + cpu * group->column_count)};
    }
    layout->slot_count += cpus;
    layout->value_count += cpus * group->column_count;
}

static void make_schema(struct node *node)
{
    node->schema = schema_new("bench");
    require(node->schema);
    add_group(node, "rapl", true, (const char *[]){"RAPL_ENERGY_PKG", NULL}, SOCKETS);
    add_group(node, "machine", true, (const char *[]){"cycles", NULL}, node->cpus);
    add_group(node, "core", false, (const char *[]){"cycles", "instructions", "cache-misses", "branches", NULL},
              node->cpus);
}

static void ignore_record(UNUSED void *context, UNUSED const char *type, UNUSED int64_t timestamp_ms,
                          json_object *fields)
{
    json_object_put(fields);
}

/* Returns the schema that outputs get. */
static struct schema *open_steps(struct node *node, const struct config *config)
{
    static const uint16_t sockets[SOCKETS] = {0, 1};
    struct schema *schema = node->schema;
    for (size_t i = 0; i < COUNT_OF(step_table); i++) {
        struct error err;
        struct step_setup setup = {
            config,
            schema,
            sockets,
            SOCKETS,
            .on_record = ignore_record,
            .shape = {config->scale_multiplexed, config->sum_per_socket, config->omit_idle_cpus}};
        if (!step_table[i]->open(&node->steps[i], &setup, &err))
            errx(1, "%s", err.message);
        schema = node->steps[i].schema ? node->steps[i].schema : schema;
    }
    return schema;
}

/* Packing asks only whether an actor has a set. */
static void add_actors(struct node *node)
{
    struct supervisor *supervisor = &node->supervisor;
    supervisor->machine.target = target_new(&(struct target_spec){.path = "", .name = TARGET_ALL}, NULL);
    supervisor->machine.set = (struct counter_set *)node;
    require(supervisor->machine.target && reading_init(&supervisor->machine.reading, &node->system));
    for (size_t i = 0; i < node->targets; i++) {
        char path[80];
        snprintf(path, sizeof path, "/docker/%064zx", i);
        struct target *target =
            target_new(&(struct target_spec){.id = i + 1, .path = path, .kind = TARGET_CONTAINER}, NULL);
        struct monitor *monitor = target ? monitor_table_add(&supervisor->table, target) : NULL;
        require(monitor &&
                (node->traits.tells_of_counts || reading_init(&monitor->actor.reading, &supervisor->layout)));
        monitor->actor.set = (struct counter_set *)node;
        target_unref(target);
    }
}

/* Its values have 6 to 9 digits. */
static void fill(const struct node *node, struct reading *reading, const struct slot *slot)
{
    static uint64_t state = 1;
    uint64_t *entry = reading->values + slot->offset;
    for (size_t column = 0; column < node->schema->groups[slot->group].column_count; column++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        entry[column] = column == COLUMN_TIME_RUNNING ? entry[COLUMN_TIME_ENABLED] : state >> (34 + 2 * column);
    }
    reading->present[slot->index] = true;
    if (reading->counted)
        reading->counted[slot->index] = true;
}

/* Leaves the actors as the back end's reads would. */
static void read_counters(struct node *node)
{
    struct supervisor *supervisor = &node->supervisor;
    const struct layout *layout = &supervisor->layout;
    for (size_t i = 0; i < node->system.slot_count; i++)
        fill(node, &supervisor->machine.reading, &node->system.slots[i]);
    memset(supervisor->quiet.present, true, layout->slot_count);
    for (size_t i = 0; i < node->targets; i++) {
        struct reading *reading = &supervisor->table.monitors[i]->actor.reading;
        bool runs = i * node->running % node->targets < node->running;
        if (!runs && node->traits.tells_of_counts)
            continue;
        reading_pool_take(&supervisor->pool, reading);
        require(reading->values || reading_init_sparse(reading, layout));
        memset(reading->present, true, layout->slot_count);
        for (size_t each = 0; runs && each < node->spread; each++)
            fill(node, reading, &layout->slots[(i + each * node->cpus / node->spread) % node->cpus]);
    }
}

/* Adds to the stages' times, and returns the number of rows. */
static size_t run_tick(struct node *node, struct outputs *outputs, unsigned number, int64_t spent_ns[STAGE_COUNT])
{
    read_counters(node);
    int64_t others_ns = output_time_ns();
    int64_t start_ns = clock_thread_cpu_ns();
    struct tick *tick = supervisor_take_tick(&node->supervisor);
    int64_t packed_ns = clock_thread_cpu_ns();
    require(tick);
    tick->timestamp_ms = (number + 1) * MS_PER_S;
    tick->interval_ns = NS_PER_S;
    for (size_t i = 0; i < COUNT_OF(step_table); i++) {
        tick = node->steps[i].schema ? step_table[i]->apply(&node->steps[i], tick) : tick;
        require(tick);
    }
    spent_ns[PACKING] += packed_ns - start_ns;
    spent_ns[STEPS] += clock_thread_cpu_ns() - packed_ns;
    size_t rows = 0;
    for (size_t i = 0; i < tick->report_count; i++)
        report_for_each_row (tick->schema, &tick->reports[i], row)
            rows++;
    outputs_publish(outputs, tick);
    tick_unref(tick);
    await_written(outputs, number + 1);
    spent_ns[OUTPUT] += output_time_ns() - others_ns;
    return rows;
}

int main(int argc, char **argv)
{
    struct error err;
    static struct arguments arguments;
    struct config *config =
        arguments_parse(argc, argv, NULL, 0, &arguments, &err) ? config_load(&arguments, &err) : NULL;
    if (!config)
        return log_failure(&err);
    static struct node node;
    size_t *const sizes[] = {&node.targets, &node.cpus, &node.running, &node.spread};
    for (size_t i = 0; arguments.operand_count == COUNT_OF(sizes) && i < COUNT_OF(sizes); i++)
        *sizes[i] = strtoul(arguments.operands[i], NULL, 10);
    if (!node.cpus || node.cpus % SOCKETS || node.running > node.targets || node.spread > node.cpus)
        errx(2, "usage: wide_tick -c CONFIG TARGETS CPUS TARGETS_THAT_RUN CPUS_OF_EACH");

    make_schema(&node);
    static struct health health;
    struct outputs_setup output_setup = {config, open_steps(&node, config), &health, UINT64_C(1) << 28};
    static struct sampler_setup setup;
    setup = (struct sampler_setup){
        .config = config, .health = &health, .final_schema = output_setup.schema, .socket_count = SOCKETS};
    static struct records records;
    node.traits.tells_of_counts = config->backend == BACKEND_BPF;
    node.traits.includes_inner_targets = !node.traits.tells_of_counts;
    struct supervisor *supervisor = &node.supervisor;
    supervisor->setup = &setup;
    supervisor->traits = &node.traits;
    supervisor->records = &records;
    supervisor->nesting.layout = &supervisor->layout;
    require(monitor_table_init(&supervisor->table) && supervisor_init_packing(supervisor, node.schema, &node.system));
    add_actors(&node);
    struct outputs *outputs = outputs_new(&output_setup, &err);
    if (!outputs || !outputs_add_configured(outputs, &err))
        return log_failure(&err);

    int64_t spent_ns[2][STAGE_COUNT] = {0};
    size_t rows = 0;
    for (unsigned number = 0; number < WARM_TICKS + TIMED_TICKS; number++)
        rows = run_tick(&node, outputs, number, spent_ns[number >= WARM_TICKS]);
    for (enum stage stage = 0; stage < STAGE_COUNT; stage++)
        printf("%" PRId64 " ", spent_ns[true][stage] / TIMED_TICKS);
    printf("%zu\n", rows);
    return outputs_stop(outputs, &err) ? 0 : log_failure(&err);
}
