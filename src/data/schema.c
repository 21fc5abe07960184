/* Builds and frees schemas. */
#include <sensor/data/schema.h>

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

struct schema_group *schema_add_group(struct schema *schema, const char *name, bool system)
{
    struct schema_group *groups = reallocarray(schema->groups, schema->group_count + 1, sizeof *groups);
    if (!groups)
        return NULL;
    schema->groups = groups;
    groups[schema->group_count] = (struct schema_group){.name = text_printable(name), .system = system};
    return groups[schema->group_count].name ? &groups[schema->group_count++] : NULL;
}

bool schema_add_column(struct schema_group *group, const char *name, enum quantity quantity)
{
    struct schema_column *columns = reallocarray(group->columns, group->column_count + 1, sizeof *columns);
    if (!columns)
        return false;
    group->columns = columns;
    columns[group->column_count] = (struct schema_column){.name = text_printable(name), .quantity = quantity};
    if (!columns[group->column_count].name)
        return false;
    group->column_count++;
    return true;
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
            free(schema->groups[g].columns[c].name);
        free(schema->groups[g].columns);
        free(schema->groups[g].name);
    }
    free(schema->groups);
    free(schema->sensor);
    free(schema);
}

int schema_find_quantity(const struct schema_group *group, enum quantity quantity)
{
    for (size_t c = 0; c < group->column_count; c++)
        if (group->columns[c].quantity == quantity)
            return (int)c;
    return -1;
}

struct column_ref schema_find_column(const struct schema *schema, bool system, enum quantity quantity, const char *name)
{
    for (size_t g = 0; g < schema->group_count; g++) {
        const struct schema_group *group = &schema->groups[g];
        for (size_t c = 0; !group->internal && group->system == system && c < group->column_count; c++)
            if (group->columns[c].quantity == quantity && (!name || strcmp(group->columns[c].name, name) == 0))
                return (struct column_ref){(int)g, (int)c};
    }
    return (struct column_ref){-1, -1};
}

struct column_ref schema_find_cpu_time(const struct schema *schema)
{
    struct column_ref clock = schema_find_column(schema, false, QUANTITY_CPU_TIME, NULL);
    /* A cgroup's counters are enabled while it runs, so their enabled time is its CPU time too. */
    return clock.group >= 0 ? clock : schema_find_column(schema, false, QUANTITY_TIME_ENABLED, NULL);
}
