/* Makes the items of a recording, and keeps the names of its groups and columns. */
#include <sensor/recording/recording_source.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/base/text.h>
#include <sensor/data/schema.h>
#include <sensor/formats/column_names.h>

static void free_group(void **group)
{
    free(((struct recorded_group *)*group)->name);
    free(steal(*group));
}

static void free_column(void **column)
{
    free(((struct recorded_column *)*column)->name);
    free(steal(*column));
}

bool catalog_init(struct catalog *catalog)
{
    *catalog = (struct catalog){.groups = zhashx_new(), .columns = zhashx_new()};
    if (!catalog->groups || !catalog->columns)
        return false;
    zhashx_set_destructor(catalog->groups, free_group);
    zhashx_set_destructor(catalog->columns, free_column);
    return true;
}

void catalog_clear(struct catalog *catalog)
{
    zhashx_destroy(&catalog->groups);
    zhashx_destroy(&catalog->columns);
    buffer_free(&catalog->key);
}

static bool has_room(zhashx_t *table, struct error *err)
{
    return zhashx_size(table) < MAX_RECORDED_COLUMNS ||
           error_set(err, STATUS_FAILED, "more than %d groups or columns, which is the limit", MAX_RECORDED_COLUMNS);
}

const struct recorded_group *catalog_group(struct catalog *catalog, const char *name, struct error *err)
{
    struct recorded_group *group = zhashx_lookup(catalog->groups, name);
    if (group || !has_room(catalog->groups, err))
        return group;
    auto_free char *printable = text_printable(name);
    if (!printable || !(group = malloc(sizeof *group))) {
        error_no_memory(err);
        return NULL;
    }
    *group = (struct recorded_group){steal(printable), zhashx_size(catalog->groups)};
    zhashx_insert(catalog->groups, name, group);
    return group;
}

const struct recorded_column *catalog_column(struct catalog *catalog, const struct recorded_group *group,
                                             const char *name, struct error *err)
{
    buffer_clear(&catalog->key);
    buffer_add_text(&catalog->key, group->name);
    buffer_add_char(&catalog->key, '\n');
    buffer_add_text(&catalog->key, name);
    const char *key = buffer_text(&catalog->key);
    struct recorded_column *column = key ? zhashx_lookup(catalog->columns, key) : NULL;
    if (column || !has_room(catalog->columns, err))
        return column;
    auto_free char *printable = text_printable(name);
    if (!key || !printable || !(column = malloc(sizeof *column))) {
        error_no_memory(err);
        return NULL;
    }
    *column = (struct recorded_column){steal(printable), zhashx_size(catalog->columns), group};
    zhashx_insert(catalog->columns, key, column);
    return column;
}

struct item *item_new(enum item_kind kind, int64_t timestamp_ms, const char *sensor, const char *target,
                      size_t max_values)
{
    /* "SENSOR", then "SENSOR\nTARGET", whose end is the target. */
    auto_buffer struct buffer names = {0};
    buffer_reserve(&names, 2 * strlen(sensor) + strlen(target) + 3);
    text_add_printable(&names, sensor);
    size_t sensor_length = names.length;
    buffer_add_char(&names, '\0');
    text_add_printable(&names, sensor);
    buffer_add_char(&names, '\n');
    text_add_printable(&names, target);
    buffer_add_char(&names, '\0');

    size_t size = sizeof(struct item) + max_values * sizeof(struct recorded_value);
    struct item *item = names.failed ? NULL : malloc(size + names.length);
    if (!item)
        return NULL;
    memset(item, 0, size);
    item->kind = kind;
    item->timestamp_ms = timestamp_ms;
    item->sensor = memcpy((char *)item + size, names.data, names.length);
    item->key = item->sensor + sensor_length + 1;
    item->target = item->key + sensor_length + 1;
    return item;
}

void item_free(struct item *item)
{
    if (item)
        metadata_clear(&item->metadata);
    free(item);
}

void note_energy_column(bool *attributed, bool *raw_energy, const char *name)
{
    enum role role = column_from_name(name).role;
    *attributed |= role >= ROLE_ENERGY;
    *raw_energy |= role == ROLE_METER;
}

void source_warn(const struct source *source, const char *message)
{
    if (!source->quiet)
        log_warning("%s, line %zu: %s", source->lines.path, source->lines.line_number, message);
}
