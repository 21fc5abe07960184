/* Shows the totals of a command's run, for people and as JSON. */
#include <sensor/analysis/file_figures.h>
#include <sensor/analysis/table.h>
#include <sensor/analysis/totals.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/json.h>
#include <sensor/data/multiplexing.h>

#include <inttypes.h>
#include <json-c/linkhash.h>
#include <math.h>

enum {
    TOTALS_FORMAT = 1
};

/* A target has no entry for a device whose use is not known, which is not the same as 0. */
static bool is_reported(const struct schema *schema, const struct schema_group *group, const struct total *total)
{
    return group_is_shown(group) && group->system == (total->target->spec.kind == TARGET_MACHINE) &&
           (group->system || group_is_by_socket(group) ||
            sum_has_group(&total->sum, schema, (size_t)(group - schema->groups)));
}

static uint64_t value_of(const struct totals *totals, const struct total *total, struct column_ref column)
{
    return (uint64_t)sum_of_column(&total->sum, totals->schema, column);
}

static bool is_multiplexed(const struct totals *totals, const struct total *total)
{
    for (size_t g = 0; total && g < totals->schema->group_count; g++)
        if (sum_was_multiplexed(&total->sum, totals->schema, g))
            return true;
    return false;
}

static bool was_multiplexed(const struct totals *totals, struct total *const *others)
{
    while (others && *others && !is_multiplexed(totals, *others))
        others++;
    return (others && *others) || is_multiplexed(totals, totals->job) || is_multiplexed(totals, totals->machine);
}

static int compare_totals(const void *a, const void *b)
{
    return strcmp((*(struct total *const *)a)->target->spec.name, (*(struct total *const *)b)->target->spec.name);
}

/* Sorted by name and ending in NULL, for the caller to free; or NULL. */
static struct total **list_others(const struct totals *totals)
{
    struct total **list = calloc(zhashx_size(totals->others) + 1, sizeof(struct total *));
    size_t count = 0;
    for (struct total *total = zhashx_first(totals->others); list && total; total = zhashx_next(totals->others))
        list[count++] = total;
    if (list)
        qsort(list, count, sizeof(struct total *), compare_totals);
    return list;
}

static void add_line(struct table *table, const char *value, const char *what, const char *note)
{
    table_add(table, value);
    table_add(table, what);
    table_add(table, note);
}

/* "pkg", "pkg_idle" or "pkg_unattributed". */
static struct human energy_title(const struct column *column)
{
    struct human title;
    snprintf(title.text, sizeof title.text, "%s%s", energy_domains[column->domain].name,
             column->role == ROLE_ENERGY        ? ""
             : column->role == ROLE_IDLE_ENERGY ? "_idle"
                                                : "_unattributed");
    return title;
}

static void add_energy_line(struct table *table, const struct totals *totals, const struct column *column, uint64_t sum,
                            bool machine, double seconds)
{
    if (column->role == ROLE_UNATTRIBUTED_ENERGY || (column->role == ROLE_IDLE_ENERGY && !sum))
        return;
    double joules = (double)sum * column->scale;
    char what[128];
    char note[128];
    snprintf(what, sizeof what, "J %s", column->role == ROLE_METER ? column->name : energy_title(column).text);
    snprintf(note, sizeof note, "%s, %s",
             totals->faulty_domains >> column->domain & 1 ? "incomplete" : human_quantity(joules / seconds, "W").text,
             machine ? "whole machine" : "estimated share");
    add_line(table, human_fixed(joules, 6).text, what, note);
}

static void add_sums(struct table *table, const struct totals *totals, const struct total *total, double seconds)
{
    bool machine = total == totals->machine;
    bool attributed = totals->columns.has_energy;
    for (size_t g = 0; g < totals->schema->group_count; g++) {
        const struct schema_group *group = &totals->schema->groups[g];
        if (is_reported(totals->schema, group, total) && group_reads_files(group)) {
            file_add_totals(table, &total->sum, totals->schema, g, seconds, machine ? "whole machine" : "");
            continue;
        }
        for (size_t c = 0; is_reported(totals->schema, group, total) && c < group->column_count; c++) {
            uint64_t sum = value_of(totals, total, (struct column_ref){(int)g, (int)c});
            char digits[24];
            snprintf(digits, sizeof digits, "%" PRIu64, sum);
            if (column_is_attributed(&group->columns[c]) || (!attributed && group->columns[c].role == ROLE_METER))
                add_energy_line(table, totals, &group->columns[c], sum, machine, seconds);
            else if (!machine && c >= COLUMN_FIRST_EVENT)
                add_line(table, digits, group->columns[c].name, group->scaled ? "scaled" : "");
        }
    }
}

static void print_job(const struct totals *totals, const struct job_result *result, FILE *out)
{
    auto_table struct table table = {0};
    table_add_column(&table, "", true);
    table_add_column(&table, "", false);
    table_add_column(&table, "", false);
    double seconds = (double)result->elapsed_ns / NS_PER_S;
    char note[64];
    snprintf(note, sizeof note, "exit status %d", result->status);
    add_line(&table, human_fixed(seconds, 6).text, "s elapsed", note);
    if (totals->job) {
        struct usage usage = usage_of(&totals->columns, &totals->job->sum);
        snprintf(note, sizeof note, "%.2f CPUs", usage.cpu_seconds / seconds);
        if (!isnan(usage.cpu_seconds))
            add_line(&table, human_fixed(usage.cpu_seconds, 6).text, "s CPU time", note);
        if (!isnan(usage.ipc))
            add_line(&table, human_fixed(usage.ipc, 2).text, "IPC", "");
        add_sums(&table, totals, totals->job, seconds);
    }
    if (totals->machine)
        add_sums(&table, totals, totals->machine, (double)totals->sampled_ns / NS_PER_S);
    table_print(&table, out);
}

static void print_others(const struct totals *totals, struct total *const *others, FILE *out)
{
    const struct usage_columns *columns = &totals->columns;
    auto_table struct table table = {0};
    table_add_column(&table, "STARTED MEANWHILE", false);
    table_add_column(&table, "CPU TIME", true);
    if (columns->has_ipc)
        table_add_column(&table, "IPC", true);
    if (columns->has_energy)
        table_add_column(&table, "EST. ENERGY", true);
    for (; *others; others++) {
        struct usage usage = usage_of(columns, &(*others)->sum);
        auto_free char *name = workload_name((*others)->target);
        table_add(&table, name ? name : (*others)->target->spec.name);
        table_add(&table, isnan(usage.cpu_seconds) ? "-" : human_duration(usage.cpu_seconds).text);
        if (columns->has_ipc)
            table_add(&table, isnan(usage.ipc) ? "-" : human_fixed(usage.ipc, 2).text);
        if (columns->has_energy)
            table_add(&table, human_quantity(usage.joules, "J").text);
    }
    fputc('\n', out);
    table_print(&table, out);
}

static struct human joules_of(const struct totals *totals, const struct total *total)
{
    struct energy_sum energy = {0};
    bool incomplete = false;
    for (enum domain d = 0; total && d < DOMAIN_COUNT; d++) {
        if (!energy_domains[d].in_total)
            continue;
        sum_of_domain(&total->sum, d, &energy);
        incomplete |= totals->faulty_domains >> d & 1;
    }
    if (incomplete || !energy.measured)
        return incomplete ? (struct human){"incomplete"} : (struct human){"-"};
    return human_quantity((double)energy.energy * J_PER_UJ / (double)ENERGY_SUM_PER_UJ, "J");
}

static void add_phase(struct table *table, const char *name, const struct phase *phase, bool metered)
{
    const struct totals *totals = &phase->totals;
    struct usage usage = usage_of(&totals->columns, totals->job ? &totals->job->sum : &(struct sum){0});
    table_add(table, name);
    table_add(table, human_fixed((double)phase->count, 0).text);
    table_add(table, human_duration((double)phase->elapsed_ns / NS_PER_S).text);
    table_add(table, isnan(usage.cpu_seconds) ? "-" : human_duration(usage.cpu_seconds).text);
    if (totals->columns.has_ipc)
        table_add(table, isnan(usage.ipc) ? "-" : human_fixed(usage.ipc, 2).text);
    if (totals->columns.has_energy)
        table_add(table, joules_of(totals, totals->job).text);
    if (metered)
        table_add(table, joules_of(totals, totals->machine).text);
}

static void print_phases(const struct totals *totals, const struct job_result *result, FILE *out)
{
    bool metered = false;
    for (enum domain d = 0; totals->machine && d < DOMAIN_COUNT; d++)
        metered |= energy_domains[d].in_total && sum_has_meter(&totals->machine->sum, d);
    auto_table struct table table = {0};
    table_add_column(&table, "PHASE", false);
    table_add_column(&table, "COUNT", true);
    table_add_column(&table, "ELAPSED", true);
    table_add_column(&table, "CPU TIME", true);
    if (totals->columns.has_ipc)
        table_add_column(&table, "IPC", true);
    if (totals->columns.has_energy)
        table_add_column(&table, "EST. ENERGY", true);
    if (metered)
        table_add_column(&table, "WHOLE MACHINE", true);
    add_phase(&table, "(before the first mark)", &result->before_phases, metered);
    for (size_t i = 0; i < result->phase_count; i++)
        add_phase(&table, result->phases[i].name, &result->phases[i], metered);
    add_phase(&table, "(the marks themselves)", &result->marks, metered);
    fputc('\n', out);
    table_print(&table, out);
}

static void print_basis(const struct totals *totals, FILE *out)
{
    auto_buffer struct buffer lines = {0};
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        usage_add_basis(&totals->basis.domains[d], d, &lines);
    if (lines.length && buffer_text(&lines))
        fprintf(out, "\nAttribution of the estimated shares:\n%s", lines.data);
}

void totals_print(const struct totals *totals, const struct job_result *result, FILE *out)
{
    fputs("\nTotals of the command:\n", out);
    print_job(totals, result, out);
    if (result->phase_count)
        print_phases(totals, result, out);
    auto_free struct total **others = list_others(totals);
    if (others && *others)
        print_others(totals, others, out);
    print_basis(totals, out);
    for (size_t d = 0; d < DOMAIN_COUNT; d++)
        if (totals->faulty_domains >> d & 1)
            fprintf(out, "\nThe %s meter was at fault for at least %.3f s, so its joules are incomplete.\n",
                    energy_domains[d].name, (double)totals->unmeasured_ns[d] / NS_PER_S);
    if (was_multiplexed(totals, others))
        fputs("\nSome counters were multiplexed: they ran for only part of the time.\n", out);
    if (totals->incomplete || !others)
        fputs("\nNot everything that started meanwhile is listed.\n", out);
}

static json_object *describe_total(const struct totals *totals, const struct total *total)
{
    if (!total)
        return NULL;
    json_object *groups = json_object_new_object();
    json_object *joules = NULL;
    for (size_t g = 0; g < totals->schema->group_count; g++) {
        const struct schema_group *group = &totals->schema->groups[g];
        if (!is_reported(totals->schema, group, total))
            continue;
        json_object *sums = json_object_new_object();
        if (group_reads_files(group))
            file_describe_totals(sums, &total->sum, totals->schema, g);
        for (size_t c = 0; !group_reads_files(group) && c < group->column_count; c++) {
            uint64_t sum = value_of(totals, total, (struct column_ref){(int)g, (int)c});
            json_set_u64(sums, group->columns[c].name, sum);
            if (!column_is_attributed(&group->columns[c]))
                continue;
            joules = joules ? joules : json_object_new_object();
            json_set(joules, energy_title(&group->columns[c]).text, usage_describe_figure((double)sum * J_PER_UJ));
        }
        json_set(groups, group->name, sums);
    }

    json_object *metadata = json_object_new_object();
    for (size_t i = 0; i < total->target->metadata.count; i++)
        json_set_text(metadata, total->target->metadata.pairs[i].key, total->target->metadata.pairs[i].value);
    json_object *json = json_object_new_object();
    json_set_text(json, "target", total->target->spec.name);
    json_set(json, "metadata", metadata);
    if (total != totals->machine && totals->columns.cpu_time.group >= 0)
        json_set_u64(json, "cpu_time_ns", value_of(totals, total, totals->columns.cpu_time));
    double ipc = usage_of(&totals->columns, &total->sum).ipc;
    json_set(json, "ipc", isnan(ipc) ? NULL : json_object_new_double(ipc));
    json_set(json, "joules", joules);
    json_set(json, "groups", groups);
    return json;
}

static json_object *describe_unmeasured(const struct totals *totals)
{
    json_object *unmeasured = totals->faulty_domains ? json_object_new_object() : NULL;
    for (size_t d = 0; d < DOMAIN_COUNT; d++)
        if (totals->faulty_domains >> d & 1)
            json_set_u64(unmeasured, energy_domains[d].name, totals->unmeasured_ns[d]);
    return unmeasured;
}

json_object *totals_describe_phase(const struct phase *phase)
{
    const struct totals *totals = &phase->totals;
    auto_json json_object *total = describe_total(totals, totals->job);
    json_object *json = json_object_new_object();
    json_set_text(json, "name", phase->name);
    json_set_u64(json, "count", phase->count);
    json_set_u64(json, "elapsed_ns", (uint64_t)phase->elapsed_ns);
    json_set_u64(json, "sampled_ns", totals->sampled_ns);
    json_set(json, "unmeasured_ns", describe_unmeasured(totals));
    if (total) {
        json_object_object_foreach (total, key, value)
            json_set(json, key, json_object_get(value));
    }
    json_set(json, "machine", describe_total(totals, totals->machine));
    json_set(json, "attribution", usage_describe_basis(&totals->basis));
    return json;
}

static void describe_phases(const struct job_result *result, json_object *json)
{
    json_object *phases = json_object_new_array();
    for (size_t i = 0; i < result->phase_count; i++)
        json_append(phases, totals_describe_phase(&result->phases[i]));
    json_set(json, "phases", phases);
    json_set(json, "before_phases", totals_describe_phase(&result->before_phases));
    json_set(json, "marks", totals_describe_phase(&result->marks));
}

json_object *totals_describe(const struct totals *totals, const struct job_result *result)
{
    auto_free struct total **others = list_others(totals);
    json_object *started = json_object_new_array();
    for (size_t i = 0; others && others[i]; i++)
        json_append(started, describe_total(totals, others[i]));

    json_object *json = json_object_new_object();
    json_set_u64(json, "format", TOTALS_FORMAT);
    json_set_text(json, "sensor", totals->schema->sensor);
    json_set_text(json, "program", result->command[0]);
    json_set_u64(json, "exit_status", (uint64_t)result->status);
    json_set_u64(json, "elapsed_ns", (uint64_t)result->elapsed_ns);
    json_set_u64(json, "sampled_ns", totals->sampled_ns);
    json_set(json, "unmeasured_ns", describe_unmeasured(totals));
    json_set(json, "multiplexed", json_object_new_boolean(was_multiplexed(totals, others)));
    json_set(json, "complete", json_object_new_boolean(others && !totals->incomplete));
    json_set_text(json, "backend", json_text(result->counters, "backend"));
    json_set(json, "notes", json_object_get(json_object_object_get(result->counters, "notes")));
    json_set(json, "command", describe_total(totals, totals->job));
    if (result->phase_count)
        describe_phases(result, json);
    json_set(json, "started_meanwhile", started);
    json_set(json, "machine", describe_total(totals, totals->machine));
    json_set(json, "attribution", usage_describe_basis(&totals->basis));
    return json;
}
