/* Learns a recording's groups from its rows, and makes schemas of them. */
#include <sensor/formats/stored.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/base/text.h>
#include <sensor/formats/column_names.h>

#include <czmq.h>

struct catalog {
    struct schema *groups; /* never shared, as it grows */
    zhashx_t *by_key;      /* the index, plus one */
    struct buffer key;
    size_t column_counts[2]; /* of cgroups, and of `all` */
    uint16_t first_namesakes[2 * MAX_STORED_COLUMNS];
};

struct catalog *catalog_new(void)
{
    struct catalog *catalog = calloc(1, sizeof *catalog);
    if (catalog && (catalog->groups = schema_new("")) && (catalog->by_key = zhashx_new()))
        return catalog;
    catalog_free(catalog);
    return NULL;
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    schema_unref(catalog->groups);
    zhashx_destroy(&catalog->by_key);
    buffer_free(&catalog->key);
    free(catalog);
}

static bool is_time(const char *name)
{
    return name[0] == 't' && (strcmp(name, "time_enabled") == 0 || strcmp(name, "time_running") == 0);
}

/* The two times lead, as in every schema. */
static int compare_cells(const void *left, const void *right)
{
    const char *a = ((const struct stored_cell *)left)->name;
    const char *b = ((const struct stored_cell *)right)->name;
    int order = is_time(b) - is_time(a);
    return order ? order : strcmp(a, b);
}

static bool add_group(struct catalog *catalog, const char *name, bool system, const struct stored_cell *cells,
                      size_t count, struct error *err)
{
    if (catalog->column_counts[system] + count > MAX_STORED_COLUMNS)
        return error_set(err, STATUS_FAILED, "more than %d groups or columns, which is the limit", MAX_STORED_COLUMNS);
    for (size_t c = 1; c < count; c++)
        if (strcmp(cells[c - 1].name, cells[c].name) == 0)
            return error_set(err, STATUS_INVALID, "\"%.80s\" is there twice", cells[c].name);
    struct schema *schema = catalog->groups;
    struct schema_group *group = schema_add_group(schema, name, system);
    for (size_t c = 0; group && c < count; c++)
        if (!schema_add_column(group, column_from_name(cells[c].name)))
            group = NULL;
    if (!group)
        return error_no_memory(err);
    catalog->column_counts[system] += count;
    uint16_t first = 0;
    while (schema->groups[first].system != system || strcmp(schema->groups[first].name, group->name) != 0)
        first++;
    catalog->first_namesakes[schema->group_count - 1] = first;
    zhashx_insert(catalog->by_key, catalog->key.data, (void *)schema->group_count);
    return true;
}

int catalog_find(struct catalog *catalog, const char *group, bool system, struct stored_cell *cells, size_t count,
                 struct error *err)
{
    qsort(cells, count, sizeof *cells, compare_cells);
    buffer_clear(&catalog->key);
    buffer_add_char(&catalog->key, system ? 's' : 'c');
    text_add_printable(&catalog->key, group);
    for (size_t c = 0; c < count; c++) {
        buffer_add_char(&catalog->key, '\n');
        (strchr(cells[c].name, '\n') ? text_add_printable : buffer_add_text)(&catalog->key, cells[c].name);
    }
    if (!buffer_text(&catalog->key)) {
        error_no_memory(err);
        return -1;
    }
    size_t found = (size_t)zhashx_lookup(catalog->by_key, catalog->key.data);
    if (!found && add_group(catalog, group, system, cells, count, err))
        found = catalog_size(catalog);
    return (int)found - 1;
}

size_t catalog_size(const struct catalog *catalog)
{
    return catalog->groups->group_count;
}

size_t catalog_first_namesake(const struct catalog *catalog, size_t group)
{
    return catalog->first_namesakes[group];
}

static struct column as_described(const struct schema_group *group, const struct column *column, json_object *described)
{
    for (size_t i = 0; json_object_is_type(described, json_type_array) && i < json_object_array_length(described);
         i++) {
        json_object *each = json_object_array_get_idx(described, i);
        if (strcmp(json_text(each, "name"), column->name) == 0 && strcmp(json_text(each, "group"), group->name) == 0)
            return column_from_description(column->name, each);
    }
    return *column;
}

struct schema *catalog_schema(const struct catalog *catalog, const char *sensor, json_object *described)
{
    struct schema *schema = schema_new(sensor);
    bool copied = schema;
    for (size_t g = 0; copied && g < catalog_size(catalog); g++) {
        const struct schema_group *from = &catalog->groups->groups[g];
        struct schema_group *group = schema_add_group(schema, from->name, from->system);
        copied = group;
        for (size_t c = 0; copied && c < from->column_count; c++)
            copied = schema_add_column(group, as_described(from, &from->columns[c], described));
    }
    if (copied)
        return schema;
    schema_unref(schema);
    return NULL;
}
