/* Reads JSON Lines: reports, the lines of targets.jsonl, and run records. */
#include <sensor/formats/stored_file.h>

#include "spreadsheet.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/base/parse.h>
#include <sensor/host/own_limits.h>

#include <errno.h>
#include <json-c/json.h>
#include <string.h>
#include <sys/mman.h>

enum {
    NEWEST_TARGETS_FORMAT = 1,
    MIB = 1024 * 1024,
    HARMLESS_LINE_BYTES = 64 * 1024,
    MAX_TREE_MIB = 1024,
};

static void forget(void *tokener)
{
    if (tokener)
        json_tokener_free(tokener);
}

static json_object *member(json_object *object, const char *key, json_type type)
{
    json_object *value = json_object_object_get(object, key);
    return json_object_is_type(value, type) ? value : NULL;
}

static bool read_count(json_object *json, const char *key, uint64_t *value, struct error *err)
{
    if (json_object_is_type(json, json_type_int) && json_object_get_int64(json) >= 0) {
        *value = json_object_get_uint64(json);
        return true;
    }
    /* json-c keeps a fraction as it was written. */
    return spreadsheet_number(json ? json_object_get_string(json) : "null", ',', value, err) ||
           error_wrap(err, "%s", key);
}

static bool read_optional(json_object *object, const char *key, uint64_t limit, uint64_t *value, struct error *err)
{
    json_object *json = json_object_object_get(object, key);
    if (json && !read_count(json, key, value, err))
        return false;
    return *value <= limit || error_set(err, STATUS_FAILED, "%s: %s is too large", key, json_object_get_string(json));
}

/* Leaves each number that a reader goes by as a number, within its limit. */
static bool read_record(json_object *json, struct stored_item *item, struct error *err)
{
    static const struct {
        const char *key;
        uint64_t limit;
    } numbers[] = {{"period_ms", UINT32_MAX},
                   {"every_ms", UINT32_MAX},
                   {"socket", MAX_STORED_SOCKETS - 1},
                   {"from", MAX_TIMESTAMP_MS},
                   {"covered_ns", INT64_MAX}};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        uint64_t value = 0;
        if (!read_optional(json, numbers[i].key, numbers[i].limit, &value, err))
            return false;
        if (value)
            json_set_u64(json, numbers[i].key, value);
    }
    item->record = json_object_get(json);
    return true;
}

static bool expect_object(json_object *json, const char *key, struct error *err)
{
    return json_object_is_type(json, json_type_object) ||
           error_set(err, STATUS_FAILED, "\"%.80s\" in \"groups\" is not an object", key);
}

static bool read_socket(struct stored_file *file, struct stored_item *item, const char *group, const char *socket_key,
                        json_object *cpus, struct error *err)
{
    auto_buffer struct buffer cells = {0};
    json_object_object_foreach (cpus, cpu_key, entry) {
        uint64_t socket = 0;
        uint64_t cpu = 0;
        if (!expect_object(entry, cpu_key, err))
            return false;
        if (!parse_u64(socket_key, &socket, err) || !parse_u64(cpu_key, &cpu, err) || socket >= MAX_STORED_SOCKETS ||
            cpu > UINT16_MAX)
            return error_set(err, STATUS_FAILED, "\"%.40s\" and \"%.40s\" are no socket and CPU", socket_key, cpu_key);
        buffer_clear(&cells);
        json_object_object_foreach (entry, name, count) {
            struct stored_cell cell = {name, 0};
            if (!read_count(count, name, &cell.value, err))
                return false;
            buffer_add(&cells, &cell, sizeof cell);
        }
        if (!stored_item_add_cells(item, file->catalog, group, (unsigned)socket, (unsigned)cpu, &cells, err))
            return false;
    }
    return true;
}

static bool read_groups(struct stored_file *file, json_object *groups, struct stored_item *item, struct error *err)
{
    json_object_object_foreach (groups, name, sockets) {
        if (!expect_object(sockets, name, err))
            return false;
        json_object_object_foreach (sockets, socket, cpus) {
            if (!expect_object(cpus, socket, err) || !read_socket(file, item, name, socket, cpus, err))
                return false;
        }
    }
    return true;
}

static bool read_report(struct stored_file *file, json_object *json, struct stored_item *item, struct error *err)
{
    uint64_t format = 0;
    if (!read_optional(json, "format", NEWEST_TARGETS_FORMAT, &format, err))
        return error_advise(err, "a later version of the sensor wrote this file");
    json_object *metadata = member(json, "metadata", json_type_object);
    item->has_metadata = true;
    if (metadata) {
        json_object_object_foreach (metadata, key, value) {
            if (value && !metadata_set(&item->metadata, key, json_object_get_string(value)))
                return error_no_memory(err);
        }
    }
    json_object *groups = member(json, "groups", json_type_object);
    return !groups || read_groups(file, groups, item, err);
}

static bool read_offset(json_object *json, struct stored_item *item, struct error *err)
{
    uint64_t offset_ns = 0;
    if (!read_optional(json, "offset_ns", INT64_MAX, &offset_ns, err))
        return false;
    if (json_object_object_get(json, "offset_ns"))
        stored_item_set_offset(item, offset_ns);
    return true;
}

static bool read_object(struct stored_file *file, json_object *json, struct error *err)
{
    const char *sensor = json_object_get_string(member(json, "sensor", json_type_string));
    const char *target = json_object_get_string(member(json, "target", json_type_string));
    bool of_target = target && (member(json, "groups", json_type_object) || member(json, "metadata", json_type_object));
    /* A line of intervals.jsonl, which has a target's part of a tick and nothing else. */
    bool only_part = target && !of_target && json_object_object_get(json, "offset_ns");
    if (!sensor || !json_object_object_get(json, "timestamp") ||
        !(of_target || only_part || member(json, "type", json_type_string))) {
        file->foreign = file->lines.line_number == 1;
        return file->foreign || error_set(err, STATUS_FAILED, "neither a report nor a run record");
    }
    uint64_t timestamp_ms = 0;
    if (!read_optional(json, "timestamp", MAX_TIMESTAMP_MS, &timestamp_ms, err))
        return false;
    struct stored_item *item = stored_item_new((int64_t)timestamp_ms, sensor, of_target || only_part ? target : "");
    if (!item)
        return error_no_memory(err);
    if (read_optional(json, "interval_ns", INT64_MAX, &item->interval_ns, err) && read_offset(json, item, err) &&
        (only_part || (of_target ? read_report(file, json, item, err) : read_record(json, item, err))))
        return file->emit(file, item, err);
    stored_item_free(item);
    return false;
}

/* json-c does not notice every allocation that fails, and a cgroup's limit kills instead. */
static bool check_memory(const char *text, size_t length, struct error *err)
{
    size_t bytes = json_tree_bytes(text, length);
    if (bytes / MIB >= MAX_TREE_MIB)
        return error_set(err, STATUS_FAILED, "its values would take %zu MiB of memory, and the limit is 1 GiB",
                         bytes / MIB);
    uint64_t limit = own_memory_limit_bytes();
    void *trial = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (trial != MAP_FAILED && munmap(trial, bytes) == 0 && (!limit || bytes < limit))
        return true;
    return error_set(err, STATUS_FAILED, "out of memory: its values take about %zu MiB; raise the memory limit",
                     bytes / MIB);
}

static bool read_line(struct stored_file *file, char *text, struct error *err)
{
    if (!text || !text[strspn(text, " \t")])
        return true;
    if (!file->state && !(file->state = json_tokener_new()))
        return error_no_memory(err);
    json_tokener *tokener = file->state;
    json_tokener_reset(tokener);
    size_t length = strlen(text);
    if (length > HARMLESS_LINE_BYTES && !check_memory(text, length, err))
        return false;
    errno = 0;
    /* Not JSON_TOKENER_STRICT: with it, json-c 0.18 refuses every character outside ASCII. */
    auto_json json_object *json = json_tokener_parse_ex(tokener, text, (int)length + 1);
    bool parsed = json_tokener_get_error(tokener) == json_tokener_success;
    if (parsed && json_tokener_get_parse_end(tokener) >= length)
        return read_object(file, json, err);
    if (errno == ENOMEM)
        return error_no_memory(err);
    if (parsed)
        return error_set(err, STATUS_FAILED, "not JSON: more text follows the object");
    if (!file->lines.unterminated)
        return error_set(err, STATUS_FAILED, "not JSON: %s", json_tokener_error_desc(json_tokener_get_error(tokener)));
    stored_file_warn(file, "left out this last line, which is cut short");
    return true;
}

const struct text_format json_format = {read_line, forget};
