/* Gives the estimator this machine's targets and CPUs, and words its figures. */
#include "check_volume.h"

#include <sensor/analysis/table.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/output/estimate.h>

#include <string.h>
#include <sys/param.h>

enum {
    MAX_SAMPLES = 128
};

struct samples {
    struct target *targets[MAX_SAMPLES]; /* borrowed */
    size_t met;
    unsigned short random[3];
};

/* Each target has the same chance to be among them. */
static void draw_target(void *context, struct target *target)
{
    struct samples *samples = context;
    size_t place = samples->met < MAX_SAMPLES ? samples->met : (size_t)nrand48(samples->random) % (samples->met + 1);
    samples->met++;
    if (place < MAX_SAMPLES)
        samples->targets[place] = target;
}

/* A group that a step adds is not in the plan. */
static void find_cpus(json_object *plan, const struct schema_group *group, struct cpu_list *cpus)
{
    json_object *groups = json_object_object_get(plan, "groups");
    for (size_t g = 0; groups && g < json_object_array_length(groups); g++) {
        json_object *each = json_object_array_get_idx(groups, g);
        struct error ignored;
        if (strcmp(json_text(each, "name"), group->name) == 0 &&
            (strcmp(json_text(each, "scope"), "system") == 0) == group->system)
            cpu_list_parse(json_text(each, "cpus"), cpus, &ignored);
    }
}

static struct human human_days(double days)
{
    static const struct {
        const char *name;
        double per_day;
    } units[] = {{"days", 1}, {"hours", 24}, {"minutes", 24 * 60}, {"seconds", 24 * 60 * 60}};
    size_t u = 0;
    while (u + 1 < COUNT_OF(units) && days * units[u].per_day < 2)
        u++;
    struct human human;
    snprintf(human.text, sizeof human.text, "%.*f %s", days * units[u].per_day < 10, days * units[u].per_day,
             units[u].name);
    return human;
}

static void add_range(struct buffer *out, struct human least, struct human most)
{
    buffer_add_text(out, least.text);
    if (strcmp(least.text, most.text) != 0)
        buffer_printf(out, " to %s", most.text);
}

static json_object *describe(const struct output_config *output, const struct volume *volume)
{
    json_object *json = json_object_new_object();
    json_set_u64(json, "bytes_per_day", (uint64_t)volume->bytes_per_day);
    if (output->rotation.compress)
        json_set_u64(json, "compressed_bytes_per_day", (uint64_t)volume->compressed_bytes_per_day);
    if (volume->retention_days > 0)
        json_set(json, "retention_days", json_object_new_double(volume->retention_days));
    return json;
}

static void report_volume(struct check_report *report, const struct output_config *output, const struct volume *idle,
                          const struct volume *busy)
{
    auto_buffer struct buffer text = {0};
    add_range(&text, human_quantity(idle->bytes_per_day, "B"), human_quantity(busy->bytes_per_day, "B"));
    buffer_add_text(&text, " a day, from idle to busy");
    if (output->database)
        buffer_add_text(&text, ", before the server compresses it");
    if (output->rotation.compress) {
        buffer_add_text(&text, "; compressed, ");
        add_range(&text, human_quantity(idle->compressed_bytes_per_day, "B"),
                  human_quantity(busy->compressed_bytes_per_day, "B"));
    }
    if (busy->retention_days > 0) {
        buffer_add_text(&text, "; retention lasts ");
        add_range(&text, human_days(busy->retention_days), human_days(idle->retention_days));
    }
    report_add(report, "volume", VERDICT_OK, "%s: %s", output->label, buffer_text(&text) ? text.data : "");
    json_object *json = json_object_new_object();
    json_set_text(json, "output", output->label);
    json_set(json, "idle", describe(output, idle));
    json_set(json, "busy", describe(output, busy));
    json_append(report->volumes, json);
}

void check_volume(struct check_report *report, const struct config *config, const struct startup *startup,
                  struct snapshot *snapshot)
{
    struct samples samples = {0};
    if (snapshot)
        snapshot_visit(snapshot, draw_target, &samples);
    struct schema *schema = startup->steps.schema;
    auto_free struct cpu_list *cpus = calloc(schema->group_count + 1, sizeof *cpus);
    for (size_t g = 0; cpus && g < schema->group_count; g++)
        find_cpus(report->counters, &schema->groups[g], &cpus[g]);
    const struct estimate_subject subject = {
        config, startup->host, schema, cpus, samples.targets, MIN(samples.met, MAX_SAMPLES), samples.met};
    report->volumes = json_object_new_array();
    for (const struct output_config *output = config->outputs; output < config->outputs + config->output_count;
         output++) {
        struct volume idle;
        struct volume busy;
        if (!output_has_volume(output))
            continue;
        if (cpus && output_estimate(output, &subject, false, &idle) && output_estimate(output, &subject, true, &busy))
            report_volume(report, output, &idle, &busy);
        else
            report_add(report, "volume", VERDICT_WARNING, "%s: no estimate: out of memory", output->label);
    }
}
