/* Reads reports and run records from BSON, which anyone who can write to the database may have made. */
#include <sensor/formats/bson_decode.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/base/parse.h>
#include <sensor/base/text.h>

#include <json-c/json_tokener.h>
#include <string.h>

#define TWO_TO_THE_64 0x1p64

/* A name from a database must stay text in a spreadsheet. For the caller to free; or NULL. */
static char *as_text(const char *name)
{
    struct buffer text = {0};
    buffer_printf(&text, "%s%s", text_is_formula(name) ? "'" : "", name);
    return buffer_take_text(&text);
}

static bool enter(const bson_iter_t *at, bson_iter_t *inside)
{
    return BSON_ITER_HOLDS_DOCUMENT(at) && bson_iter_recurse(at, inside);
}

static bool read_count(const bson_iter_t *at, uint64_t *count)
{
    if (BSON_ITER_HOLDS_INT(at)) {
        *count = (uint64_t)bson_iter_as_int64(at);
        return bson_iter_as_int64(at) >= 0;
    }
    double value = BSON_ITER_HOLDS_DOUBLE(at) ? bson_iter_double(at) : -1;
    if (!(value >= 0 && value < TWO_TO_THE_64))
        return false;
    *count = (uint64_t)value;
    return (double)*count == value;
}

static bool read_cells(const bson_iter_t *entry, struct buffer *cells, struct error *err)
{
    bson_iter_t values;
    if (!enter(entry, &values))
        return error_set(err, STATUS_INVALID, "a CPU's entry is not an object");
    for (buffer_clear(cells); bson_iter_next(&values);) {
        struct stored_cell cell = {bson_iter_key(&values), 0};
        if (text_is_formula(cell.name))
            return error_set(err, STATUS_INVALID, "\"%s\" is not the name of an event", cell.name);
        if (!read_count(&values, &cell.value))
            return error_set(err, STATUS_INVALID, "\"%s\" is not one count", cell.name);
        buffer_add(cells, &cell, sizeof cell);
    }
    return true;
}

static bool read_place(const bson_iter_t *at, uint64_t greatest, unsigned *place, struct error *err)
{
    uint64_t number = 0;
    if (!parse_u64(bson_iter_key(at), &number, err) || number > greatest)
        return error_set(err, STATUS_INVALID, "\"%s\" is not the number of a socket or CPU", bson_iter_key(at));
    *place = (unsigned)number;
    return true;
}

static bool read_group(const bson_iter_t *at, struct catalog *catalog, struct stored_item *item, struct error *err)
{
    const char *name = bson_iter_key(at);
    auto_free char *printable = text_printable(name);
    auto_buffer struct buffer cells = {0};
    bson_iter_t sockets;
    bson_iter_t cpus;
    if (!enter(at, &sockets))
        return error_set(err, STATUS_INVALID, "\"%s\" is not a group", name);
    if (printable && strcmp(printable, name) != 0)
        return error_set(err, STATUS_INVALID, "the name of the group \"%s\" is not printable", name);
    for (unsigned socket = 0, cpu = 0; bson_iter_next(&sockets);) {
        if (!read_place(&sockets, UINT16_MAX, &socket, err))
            return false;
        if (!enter(&sockets, &cpus))
            return error_set(err, STATUS_INVALID, "a socket's entry is not an object");
        while (bson_iter_next(&cpus))
            if (!read_place(&cpus, UINT32_MAX, &cpu, err) || !read_cells(&cpus, &cells, err) ||
                !stored_item_add_cells(item, catalog, name, socket, cpu, &cells, err))
                return false;
    }
    return true;
}

static bool read_report(const bson_t *document, bson_iter_t *groups, struct catalog *catalog, struct stored_item *item,
                        struct error *err)
{
    while (bson_iter_next(groups))
        if (!read_group(groups, catalog, item, err))
            return false;
    if (!item->rows.length)
        return error_set(err, STATUS_INVALID, "it holds no reading");
    bson_iter_t at;
    bson_iter_t pair;
    bool more = bson_iter_init_find(&at, document, "metadata") && enter(&at, &pair);
    while (more && bson_iter_next(&pair))
        if (BSON_ITER_HOLDS_UTF8(&pair) &&
            !metadata_set(&item->metadata, bson_iter_key(&pair), bson_iter_utf8(&pair, NULL)))
            return error_no_memory(err);
    if (bson_iter_init_find(&at, document, "interval_ns") && bson_iter_as_int64(&at) > 0)
        item->interval_ns = (uint64_t)bson_iter_as_int64(&at);
    if (bson_iter_init_find(&at, document, "offset_ns") && bson_iter_as_int64(&at) >= 0)
        stored_item_set_offset(item, (uint64_t)bson_iter_as_int64(&at));
    enum target_kind kind = strcmp(item->name, TARGET_ALL) == 0 ? TARGET_MACHINE : TARGET_CGROUP;
    item->target = target_new(&(struct target_spec){.path = item->name, .kind = kind}, &item->metadata);
    return item->target || error_no_memory(err);
}

struct stored_item *mongodb_decode_report(const bson_t *document, struct catalog *catalog, struct error *err)
{
    const char *sensor = mongodb_text(document, "sensor");
    const char *target = mongodb_text(document, "target");
    int64_t timestamp_ms = 0;
    bson_iter_t at;
    bson_iter_t groups;
    if (!sensor || !target || !mongodb_timestamp(document, &timestamp_ms) ||
        !bson_iter_init_find(&at, document, "groups") || !enter(&at, &groups)) {
        error_set(err, STATUS_INVALID, "it lacks a target or groups");
        return NULL;
    }
    auto_free char *sensor_text = as_text(sensor);
    auto_free char *target_text = as_text(target);
    struct stored_item *item =
        sensor_text && target_text ? stored_item_new(timestamp_ms, sensor_text, target_text) : NULL;
    if (!item)
        error_no_memory(err);
    else if (!read_report(document, &groups, catalog, item, err))
        stored_item_free(steal(item));
    return item;
}

const char *mongodb_text(const bson_t *document, const char *key)
{
    bson_iter_t at;
    return bson_iter_init_find(&at, document, key) && BSON_ITER_HOLDS_UTF8(&at) ? bson_iter_utf8(&at, NULL) : NULL;
}

bool mongodb_timestamp(const bson_t *document, int64_t *timestamp_ms)
{
    bson_iter_t at;
    if (!bson_iter_init_find(&at, document, "timestamp") || !BSON_ITER_HOLDS_DATE_TIME(&at))
        return false;
    *timestamp_ms = bson_iter_date_time(&at);
    return true;
}

char *mongodb_decode_record(const bson_t *document)
{
    char *extended = bson_as_relaxed_extended_json(document, NULL);
    auto_json json_object *record = extended ? json_tokener_parse(extended) : NULL;
    bson_free(extended);
    int64_t timestamp_ms = 0;
    if (!record || !mongodb_timestamp(document, &timestamp_ms))
        return NULL;
    json_object_object_del(record, "_id");
    json_set(record, "timestamp", json_object_new_int64(timestamp_ms));
    const char *json = json_object_to_json_string_ext(record, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);
    return json ? strdup(json) : NULL;
}
