/* Finds where a node's runs begin, and which groups and sockets each has. */
#include "runs.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/base/timestamp.h>
#include <sensor/power/attribution.h>

#include <json-c/linkhash.h>
#include <string.h>
#include <sys/param.h>

static void add_socket(struct run *run, size_t socket)
{
    run->sockets[socket / NBBY] |= (uint8_t)(1U << socket % NBBY);
}

static size_t known_groups(const struct run *run)
{
    return run->groups.length / sizeof(uint16_t);
}

static uint16_t *place_of(const struct run *run, size_t group)
{
    return (uint16_t *)run->groups.data + group;
}

static bool has_group(const struct run *run, size_t group)
{
    return group < known_groups(run) && *place_of(run, group);
}

static bool has_namesake(const struct run *run, const struct schema *schema, const struct schema_group *group)
{
    for (size_t g = 0; g < known_groups(run); g++)
        if (has_group(run, g) && schema->groups[g].system == group->system &&
            strcmp(schema->groups[g].name, group->name) == 0)
            return true;
    return false;
}

/* Without a start record, a new run shows by a group with other columns, or by cgroups that have only new groups. */
static bool continues(const struct run *run, const struct tick *tick)
{
    bool kept = false;
    bool added = false;
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++) {
        report_for_each_row (tick->schema, report, row) {
            const struct schema_group *group = &tick->schema->groups[row->group];
            if (!has_group(run, row->group) && has_namesake(run, tick->schema, group))
                return false;
            *(has_group(run, row->group) ? &kept : &added) |= !group->system;
        }
    }
    for (size_t g = 0; added && !kept && g < known_groups(run); g++)
        if (has_group(run, g) && !tick->schema->groups[g].system)
            return false;
    return true;
}

static void take_start(struct run *run, json_object *start)
{
    json_object *host = json_object_object_get(start, "host");
    json_object *sockets = json_object_object_get(json_object_object_get(host, "topology"), "sockets");
    run->start_ms = json_object_get_int64(json_object_object_get(start, "timestamp"));
    json_object *devices =
        json_object_object_get(json_object_object_get(start, GROUP_ENERGY_ACCEL), "idle_uw_by_device");
    if (json_object_is_type(devices, json_type_array) && json_object_array_length(devices) <= MAX_STORED_SOCKETS)
        run->device_count = json_object_array_length(devices);
    if (host)
        power_model_name_machine(run->machine, host);
    if (!json_object_is_type(sockets, json_type_object))
        return;
    json_object_object_foreach (sockets, id, cpus) {
        unsigned long socket = strtoul(id, NULL, 10);
        if (cpus && socket < MAX_STORED_SOCKETS)
            add_socket(run, socket);
    }
}

static bool begin_run(struct runs *runs, const struct tick *tick)
{
    struct run *run = calloc(1, sizeof *run);
    if (!run)
        return false;
    *run = (struct run){.first_ms = tick->timestamp_ms, .first_interval_ns = tick->interval_ns, .start_ms = -1};
    if (runs->start)
        take_start(run, runs->start);
    json_object_put(steal(runs->start));
    *(runs->last ? &runs->last->next : &runs->first) = run;
    runs->last = run;
    return true;
}

void runs_note_record(struct runs *runs, json_object *record)
{
    if (strcmp(json_text(record, "type"), "start") != 0)
        return;
    json_object_put(runs->start);
    runs->start = json_object_get(record);
}

bool runs_note_tick(struct runs *runs, const struct tick *tick, struct error *err)
{
    if ((!runs->last || runs->start || !continues(runs->last, tick)) && !begin_run(runs, tick))
        return error_no_memory(err);
    struct run *run = runs->last;
    schema_unref(run->source);
    run->source = schema_ref(tick->schema);
    while (known_groups(run) < tick->schema->group_count && !run->groups.failed)
        buffer_add(&run->groups, &(uint16_t){0}, sizeof(uint16_t));
    if (run->groups.failed)
        return error_no_memory(err);
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++) {
        report_for_each_row (tick->schema, report, row) {
            const struct schema_group *group = &tick->schema->groups[row->group];
            if (!has_group(run, row->group) && has_namesake(run, tick->schema, group))
                return error_set(
                    err, STATUS_FAILED,
                    "the events of \"%s\" differ within the tick of %s at %s, and a CSV file has one header",
                    group->name, tick->schema->sensor, timestamp_text(tick->timestamp_ms).text);
            *place_of(run, row->group) = 1;
            if (group->system && group_is_by_socket(group))
                add_socket(run, row->socket);
            if (group->column_count && group->columns->domain == DOMAIN_ACCEL)
                run->device_count = MAX(run->device_count, row->socket + 1U);
        }
    }
    return true;
}

/* The groups keep their order, so a report's rows stay sorted. */
static bool make_schema(struct run *run)
{
    if (!(run->schema = schema_new(run->source->sensor)))
        return false;
    for (size_t g = 0; g < known_groups(run); g++) {
        if (!has_group(run, g))
            continue;
        const struct schema_group *from = &run->source->groups[g];
        struct schema_group *group = schema_add_group(run->schema, from->name, from->system);
        if (!group)
            return false;
        group->scaled = from->scaled;
        for (size_t c = 0; c < from->column_count; c++)
            if (!schema_add_column(group, from->columns[c]))
                return false;
        *place_of(run, g) = (uint16_t)run->schema->group_count;
    }
    schema_unref(steal(run->source));
    return true;
}

bool runs_finish(struct runs *runs)
{
    for (struct run *run = runs->first; run; run = run->next)
        if (!make_schema(run))
            return false;
    return true;
}

void runs_clear(struct runs *runs)
{
    while (runs->first) {
        struct run *run = runs->first;
        runs->first = run->next;
        buffer_free(&run->groups);
        schema_unref(run->source);
        schema_unref(run->schema);
        free(run);
    }
    json_object_put(runs->start);
    *runs = (struct runs){0};
}

unsigned run_terms(const struct run *run)
{
    const struct schema *schema = run->schema;
    unsigned terms = 0;
    for (const struct schema_group *group = schema->groups; group < schema->groups + schema->group_count; group++)
        for (size_t c = 0; !group->system && c < group->column_count; c++)
            for (enum term term = 0; term < TERM_COUNT; term++)
                if (group->columns[c].role == term_roles[term] && !group->columns[c].excluded_modes)
                    terms |= 1U << term;
    return terms;
}

struct tick *run_copy_tick(const struct run *run, const struct tick *tick)
{
    return tick_copy(tick, run->schema, place_of(run, 0), known_groups(run));
}
