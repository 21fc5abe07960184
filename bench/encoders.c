/* Sends synthetic ticks as wide as a large node's through a config's outputs, and prints the CPU time of each, in ns.
 */
#include "output_time.h"

#include <sensor/base/clock.h>
#include <sensor/base/log.h>
#include <sensor/formats/column_names.h>
#include <sensor/output/outputs.h>

#include <err.h>
#include <stdlib.h>

enum {
    TIMED_TICKS = 10,
};

static struct schema *make_schema(void)
{
    static const char *const columns[] = {
        "time_enabled", "time_running",         "CPU_CLK_THREAD_UNHALTED:REF_P", "CPU_CLK_THREAD_UNHALTED:THREAD_P",
        "LLC_MISSES",   "INSTRUCTIONS_RETIRED",
    };
    struct schema *schema = schema_new("bench");
    struct schema_group *group = schema ? schema_add_group(schema, "core", false) : NULL;
    for (size_t i = 0; i < sizeof columns / sizeof *columns; i++) {
        if (!group || !schema_add_column(group, column_from_name(columns[i])))
            errx(1, "out of memory");
    }
    return schema;
}

static struct target *make_target(size_t number)
{
    char id[65];
    char path[80];
    snprintf(id, sizeof id, "%064zx", number);
    snprintf(path, sizeof path, "/docker/%s", id);
    auto_metadata struct metadata metadata = {0};
    struct target_spec spec = {.id = number + 1, .path = path, .kind = TARGET_CONTAINER};
    bool described = metadata_set(&metadata, "kind", "container") && metadata_set(&metadata, "container_id", id);
    struct target *target = described ? target_new(&spec, &metadata) : NULL;
    if (!target)
        errx(1, "out of memory");
    return target;
}

/* Every CPU has run every target, which is the worst case: values have 6 to 10 digits. */
static struct tick *make_tick(struct schema *schema, struct target **targets, size_t target_count, unsigned cpus)
{
    struct tick *tick = tick_new(schema, target_count, target_count * cpus * row_words(schema, 0));
    if (!tick)
        errx(1, "out of memory");
    uint64_t state = 1;
    for (size_t i = 0; i < target_count; i++) {
        tick_add_report(tick, targets[i]);
        for (unsigned cpu = 0; cpu < cpus; cpu++) {
            uint64_t *values = tick_add_row(tick, 0, cpu * 2 / cpus, cpu);
            for (size_t column = 0; column < schema->groups[0].column_count; column++) {
                state = state * 6364136223846793005U + 1442695040888963407U;
                values[column] = state >> (32 + 2 * column);
            }
        }
    }
    return tick;
}

static int64_t time_ticks(struct outputs *outputs, struct schema *schema, size_t target_count, unsigned cpus)
{
    struct target **targets = calloc(target_count, sizeof(struct target *));
    if (!targets)
        errx(1, "out of memory");
    for (size_t i = 0; i < target_count; i++)
        targets[i] = make_target(i);

    int64_t first_ms = clock_wall_ns() / NS_PER_MS;
    int64_t start_ns = 0;
    for (unsigned i = 0; i <= TIMED_TICKS; i++) {
        struct tick *tick = make_tick(schema, targets, target_count, cpus);
        tick->timestamp_ms = first_ms + i * MS_PER_S;
        tick->interval_ns = NS_PER_S;
        outputs_publish(outputs, tick);
        tick_unref(tick);
        await_written(outputs, i + 1);
        /* The first tick connects and grows the buffers. */
        if (i == 0)
            start_ns = output_time_ns();
    }
    int64_t each_ns = (output_time_ns() - start_ns) / TIMED_TICKS;

    for (size_t i = 0; i < target_count; i++)
        target_unref(targets[i]);
    free(targets);
    return each_ns;
}

int main(int argc, char **argv)
{
    struct error err;
    struct arguments arguments = {0};
    struct config *config =
        arguments_parse(argc, argv, NULL, 0, &arguments, &err) ? config_load(&arguments, &err) : NULL;
    if (!config)
        return log_failure(&err);
    if (arguments.operand_count != 2)
        errx(2, "usage: encoders -c CONFIG TARGETS CPUS");

    static struct health health;
    struct outputs_setup setup = {config, make_schema(), &health, UINT64_C(1) << 28};
    struct outputs *outputs = outputs_new(&setup, &err);
    if (!outputs || !outputs_add_configured(outputs, &err))
        return log_failure(&err);
    size_t target_count = strtoul(arguments.operands[0], NULL, 10);
    unsigned cpus = (unsigned)strtoul(arguments.operands[1], NULL, 10);
    printf("%lld\n", (long long)time_ticks(outputs, setup.schema, target_count, cpus));

    bool stopped = outputs_stop(outputs, &err);
    schema_unref(setup.schema);
    config_unref(config);
    arguments_clear(&arguments);
    return stopped ? 0 : log_failure(&err);
}
