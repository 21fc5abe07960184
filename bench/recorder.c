/*
 * Feeds a config's real outputs with ticks of a made-up Kubernetes node, as fast as they take them. For each number on
 * standard input it makes that many ticks, and answers with a line once they are written.
 *
 * Each target has a load of its own, which wanders, and every value is noisy in all its digits. None is ever idle, so
 * this compresses worse than a real node does.
 */
#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>
#include <sensor/base/text.h>
#include <sensor/output/outputs.h>

#include <math.h>
#include <string.h>

#define FIRST_MS INT64_C(1799971200000)

enum {
    SOCKETS = 2,
};

struct node {
    const struct config *config;
    unsigned cpus;
    size_t target_count; /* `all` is the last */
    struct target **targets;
    double *loads;
    struct schema *schema;
    int64_t timestamp_ms;
};

static void *needed(void *pointer)
{
    if (!pointer)
        abort();
    return pointer;
}

static void add_counters(struct schema *schema, const char *name, bool system, const struct column *columns,
                         size_t count)
{
    struct schema_group *group = needed(schema_add_group(schema, name, system));
    schema_add_times(group);
    for (size_t c = 0; c < count; c++)
        schema_add_column(group, columns[c]);
}

static void add_energy(struct schema *schema, const char *name, bool system, enum role first, enum role last)
{
    struct schema_group *group = needed(schema_add_group(schema, name, system));
    char title[64];
    for (enum domain d = 0; d <= DOMAIN_CORES; d++)
        for (enum role role = first; role <= last; role++)
            schema_add_column(group, column_of_energy(title, role, d));
}

/* The default groups of an Intel server, with or without energy. */
static struct schema *make_schema(const char *sensor, bool energy)
{
    struct schema *schema = needed(schema_new(sensor));
    const struct column core[] = {column_new("CPU_CLK_THREAD_UNHALTED:REF_P", ROLE_CYCLES, DOMAIN_NONE),
                                  column_new("CPU_CLK_THREAD_UNHALTED:THREAD_P", ROLE_CYCLES, DOMAIN_NONE),
                                  column_new("INSTRUCTIONS_RETIRED", ROLE_INSTRUCTIONS, DOMAIN_NONE),
                                  column_new("LLC_MISSES", ROLE_CACHE_MISSES, DOMAIN_NONE)};
    add_counters(schema, "core", false, core, COUNT_OF(core));
    if (!energy)
        return schema;
    const struct column msr[] = {column_new("APERF", ROLE_CYCLES, DOMAIN_NONE),
                                 column_new("MPERF", ROLE_CYCLES, DOMAIN_NONE),
                                 column_new("TSC", ROLE_CYCLES, DOMAIN_NONE)};
    add_counters(schema, "msr", true, msr, COUNT_OF(msr));
    struct column rapl[DOMAIN_CORES + 1];
    for (enum domain d = 0; d <= DOMAIN_CORES; d++)
        rapl[d] = column_new(energy_domains[d].event, ROLE_METER, d);
    add_counters(schema, "rapl", true, rapl, COUNT_OF(rapl));
    add_counters(schema, GROUP_ENERGY_ACTIVITY, false,
                 (struct column[]){column_new("cpu-clock", ROLE_CPU_TIME, DOMAIN_NONE)}, 1);
    add_counters(schema, GROUP_ENERGY_BUSY_TIME, true,
                 (struct column[]){column_new("busy_time", ROLE_BUSY_TIME, DOMAIN_NONE)}, 1);
    add_energy(schema, GROUP_ENERGY, false, ROLE_ENERGY, ROLE_ENERGY);
    add_energy(schema, GROUP_ENERGY_TOTAL, true, ROLE_ENERGY, ROLE_UNATTRIBUTED_ENERGY);
    add_energy(schema, GROUP_ENERGY_MODEL, true, ROLE_PREDICTED_ENERGY, ROLE_PREDICTED_ENERGY);
    return schema;
}

static void random_hex(char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        text[i] = "0123456789abcdef"[lrand48() % 16];
    text[length] = '\0';
}

static struct target *make_container(size_t number)
{
    char pod[37];
    char id[65];
    random_hex(pod, sizeof pod - 1);
    random_hex(id, sizeof id - 1);
    auto_free char *path = needed(text_format(
        "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod%s.slice/cri-containerd-%s.scope", pod, id));
    auto_free char *name = needed(text_format("service-%zu", number));
    auto_free char *pod_name = needed(text_format("%s-%.10s-%.5s", name, id + 7, pod + 3));
    auto_free char *image = needed(text_format("example.org/shop/%s:1.%zu", name, number % 17));
    const char *const pairs[][2] = {{"container_id", id},     {"container_name", name}, {"image", image},
                                    {"kind", "container"},    {"namespace", "shop"},    {"pod_name", pod_name},
                                    {"pod_uid", pod},         {"qos", "burstable"},     {"rule", "containerd"},
                                    {"runtime", "containerd"}};
    auto_metadata struct metadata metadata = {0};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        metadata_set(&metadata, pairs[i][0], pairs[i][1]);
    return needed(target_new(&(struct target_spec){.path = path, .kind = TARGET_CONTAINER}, &metadata));
}

static int compare_targets(const void *a, const void *b)
{
    return strcmp((*(struct target *const *)a)->spec.name, (*(struct target *const *)b)->spec.name);
}

static void add_rows(const struct node *node, struct tick *tick, size_t index, double load)
{
    const struct schema_group *group = &node->schema->groups[index];
    bool is_energy = group->columns[group->column_count - 1].domain != DOMAIN_NONE;
    unsigned step = is_energy || node->config->sum_per_socket ? node->cpus / SOCKETS : 1;
    for (unsigned cpu = 0; cpu < node->cpus; cpu += step) {
        uint64_t *values = tick_add_row(tick, index, cpu / (node->cpus / SOCKETS), cpu);
        double ns = load * (double)tick->interval_ns * (0.5 + drand48());
        for (size_t c = 0; c < group->column_count; c++) {
            const struct column *column = &group->columns[c];
            double rate = column->domain != DOMAIN_NONE ? 100 / column->scale / NS_PER_S
                                                        : step * (column->role == ROLE_CACHE_MISSES ? 0.004 : 2.5);
            values[c] =
                (uint64_t)(column_is_time(column) ? ns * (is_energy ? 1 : step) : ns * rate * (0.7 + 0.6 * drand48()));
        }
    }
}

static struct tick *make_tick(struct node *node)
{
    struct schema *schema = node->schema;
    size_t words =
        (schema_column_count(schema) + schema->group_count) * (node->config->sum_per_socket ? SOCKETS : node->cpus);
    struct tick *tick = needed(tick_new(schema, node->target_count, node->target_count * words));
    tick->timestamp_ms = node->timestamp_ms += (int64_t)node->config->period_ms;
    tick->interval_ns = node->config->period_ms * NS_PER_MS + (uint64_t)(lrand48() % 100000) - 50000;
    for (size_t t = 0; t < node->target_count; t++) {
        bool system = t + 1 == node->target_count;
        node->loads[t] =
            0.9 * node->loads[t] + 0.1 * drand48() * exp2((double)(t % 8)) / 20 / (double)node->target_count;
        tick_add_report(tick, node->targets[t]);
        for (size_t g = 0; g < schema->group_count; g++)
            if (schema->groups[g].system == system)
                add_rows(node, tick, g, system ? 0.7 : node->loads[t]);
        tick_drop_empty_report(tick);
    }
    return tick;
}

static void await_room(const struct outputs *outputs, uint64_t most_ticks)
{
    for (struct output_stats stats; outputs_stats(outputs, 0, &stats) && stats.queued_ticks > most_ticks;)
        usleep(2000);
}

static void feed(struct node *node, struct outputs *outputs)
{
    json_object *start = json_object_new_object();
    json_set_u64(start, "period_ms", node->config->period_ms);
    json_set(start, "columns", schema_describe(node->schema));
    outputs_record(outputs, "start", node->timestamp_ms, start);
    for (char line[32]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        for (unsigned long count = strtoul(line, NULL, 10); count; count--) {
            struct tick *tick = make_tick(node);
            outputs_publish(outputs, tick);
            tick_unref(tick);
            await_room(outputs, 32);
        }
        await_room(outputs, 0);
        puts("written");
    }
}

int main(int argc, char **argv)
{
    if (argc != 5 || strtoul(argv[3], NULL, 10) < SOCKETS) {
        fputs("Usage: recorder CONFIG TARGETS CPUS counters|energy\n", stderr);
        return STATUS_INVALID;
    }
    struct error err;
    struct arguments arguments;
    struct config *config = arguments_parse(3, (char *[]){argv[0], "-c", argv[1], NULL}, NULL, 0, &arguments, &err)
                                ? config_load(&arguments, &err)
                                : NULL;
    if (!config)
        return log_failure(&err);
    struct node node = {config, (unsigned)strtoul(argv[3], NULL, 10), strtoul(argv[2], NULL, 10) + 1,
                        .timestamp_ms = FIRST_MS};
    node.schema = make_schema(config->name, strcmp(argv[4], "energy") == 0);
    node.targets = needed(calloc(node.target_count, sizeof(struct target *)));
    node.loads = needed(calloc(node.target_count, sizeof *node.loads));
    for (const char *c = config->name; *c; c++)
        srand48(lrand48() + *c);
    for (size_t t = 0; t + 1 < node.target_count; t++)
        node.targets[t] = make_container(t);
    node.targets[node.target_count - 1] = needed(target_new(&(struct target_spec){.path = TARGET_ALL}, NULL));
    qsort(node.targets, node.target_count, sizeof(struct target *), compare_targets);

    struct health health = {0};
    struct outputs *outputs =
        outputs_new(&(struct outputs_setup){config, node.schema, &health, UINT64_C(1) << 30U}, &err);
    if (!outputs || !outputs_add_configured(outputs, &err))
        exit(log_failure(&err));
    feed(&node, outputs);
    exit(outputs_stop(outputs, &err) ? STATUS_OK : log_failure(&err));
}
