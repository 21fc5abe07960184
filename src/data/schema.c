/* Builds and frees schemas. */
#include <sensor/data/schema.h>

#include <sensor/base/json.h>
#include <sensor/base/text.h>

#include <stdlib.h>
#include <string.h>

struct schema *schema_new(const char *sensor)
{
    struct schema *schema = calloc(1, sizeof *schema);
    if (!schema)
        return NULL;
    atomic_init(&schema->references, 1);
    schema->sensor = text_printable(sensor);
    if (schema->sensor)
        return schema;
    free(schema);
    return NULL;
}

struct schema *schema_copy(const struct schema *schema)
{
    struct schema *copy = schema_new(schema->sensor);
    for (const struct schema_group *from = schema->groups; copy && from < schema->groups + schema->group_count;
         from++) {
        struct schema_group *group = schema_add_group(copy, from->name, from->system);
        for (size_t c = 0; group && c < from->column_count; c++)
            if (!schema_add_column(group, from->columns[c]))
                group = NULL;
        if (!group) {
            schema_unref(copy);
            return NULL;
        }
        group->internal = from->internal;
        group->scaled = from->scaled;
    }
    return copy;
}

static bool is_reserved(const char *name)
{
    static const char *const names[] = {GROUP_ENERGY_ACTIVITY, GROUP_ENERGY_BUSY_TIME, GROUP_ACCEL_USE,
                                        GROUP_ACCEL_USE_TOTAL};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

struct schema_group *schema_add_group(struct schema *schema, const char *name, bool system)
{
    struct schema_group *groups = reallocarray(schema->groups, schema->group_count + 1, sizeof *groups);
    if (!groups)
        return NULL;
    schema->groups = groups;
    groups[schema->group_count] = (struct schema_group){.name = text_printable(name),
                                                        .system = system,
                                                        .reserved = is_reserved(name),
                                                        .first_column = schema_column_count(schema)};
    return groups[schema->group_count].name ? &groups[schema->group_count++] : NULL;
}

bool schema_add_column(struct schema_group *group, struct column column)
{
    struct column *columns = reallocarray(group->columns, group->column_count + 1, sizeof *columns);
    if (!columns)
        return false;
    group->columns = columns;
    group->roles |= 1U << column.role;
    column.name = text_printable(column.name);
    if (column.name)
        columns[group->column_count++] = column;
    return column.name != NULL;
}

bool schema_add_times(struct schema_group *group)
{
    return schema_add_column(group, column_new("time_enabled", ROLE_TIME_ENABLED, DOMAIN_NONE)) &&
           schema_add_column(group, column_new("time_running", ROLE_TIME_RUNNING, DOMAIN_NONE));
}

struct schema *schema_ref(struct schema *schema)
{
    atomic_fetch_add_explicit(&schema->references, 1, memory_order_relaxed);
    return schema;
}

void schema_unref(struct schema *schema)
{
    if (!schema || atomic_fetch_sub(&schema->references, 1) != 1)
        return;
    for (size_t g = 0; g < schema->group_count; g++) {
        for (size_t c = 0; c < schema->groups[g].column_count; c++)
            free((char *)schema->groups[g].columns[c].name);
        free(schema->groups[g].columns);
        free(schema->groups[g].name);
    }
    free(schema->groups);
    free(schema->sensor);
    free(schema);
}

size_t schema_column_count(const struct schema *schema)
{
    const struct schema_group *last = schema->group_count ? &schema->groups[schema->group_count - 1] : NULL;
    return last ? last->first_column + last->column_count : 0;
}

bool schema_has_internal(const struct schema *schema)
{
    for (size_t g = 0; g < schema->group_count; g++)
        if (schema->groups[g].internal)
            return true;
    return false;
}

json_object *schema_describe(const struct schema *schema)
{
    json_object *columns = json_object_new_array();
    for (const struct schema_group *group = schema->groups; group < schema->groups + schema->group_count; group++) {
        for (size_t c = 0; !group->internal && c < group->column_count; c++) {
            json_object *column = column_describe(&group->columns[c]);
            json_set_text(column, "group", group->name);
            json_set_text(column, "scope", group->system ? "system" : "container");
            json_append(columns, column);
        }
    }
    return columns;
}

struct column_ref schema_find_column(const struct schema *schema, bool system, enum role role, enum domain domain)
{
    struct column_ref found = {-1, -1};
    for (size_t g = 0; g < schema->group_count; g++) {
        const struct schema_group *group = &schema->groups[g];
        for (size_t c = 0; group_is_shown(group) && group->system == system && c < group->column_count; c++) {
            const struct column *column = &group->columns[c];
            if (column->role == role && column->domain == domain && !group_reads_files(group) &&
                (found.group < 0 || (schema_column(schema, found)->excluded_modes && !column->excluded_modes)))
                found = (struct column_ref){(int)g, (int)c};
        }
    }
    return found;
}

struct column_ref schema_find_cpu_time(const struct schema *schema)
{
    struct column_ref clock = schema_find_column(schema, false, ROLE_CPU_TIME, DOMAIN_NONE);
    /* A cgroup's counters are enabled while it runs, so their enabled time is its CPU time too. */
    return clock.group >= 0 ? clock : schema_find_column(schema, false, ROLE_TIME_ENABLED, DOMAIN_NONE);
}
