/* Reads JSON Lines: reports, the lines of targets.jsonl, and run records. */
#include <sensor/recording/recording_source.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/base/parse.h>
#include <sensor/host/own_limits.h>

#include <json-c/json.h>
#include <sys/mman.h>

enum {
    NEWEST_TARGETS_FORMAT = 1,
    MIB = 1024 * 1024,
    HARMLESS_LINE_BYTES = 64 * 1024,
    MAX_TREE_MIB = 1024,
};

/* What every line has. */
struct line {
    json_object *json;
    int64_t timestamp_ms;
    const char *sensor;
    const char *target;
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
    return recorded_number(json ? json_object_get_string(json) : "null", ',', value, err) || error_wrap(err, "%s", key);
}

static bool read_optional(json_object *object, const char *key, uint64_t limit, uint64_t *value, struct error *err)
{
    json_object *json = json_object_object_get(object, key);
    if (json && !read_count(json, key, value, err))
        return false;
    return *value <= limit || error_set(err, STATUS_FAILED, "%s: %s is too large", key, json_object_get_string(json));
}

static struct item *item_of_line(const struct line *line, enum item_kind kind, size_t max_values, struct error *err)
{
    struct item *item = item_new(kind, line->timestamp_ms, line->sensor, line->target ? line->target : "", max_values);
    if (!item)
        error_no_memory(err);
    else if (read_optional(line->json, "interval_ns", INT64_MAX, &item->interval_ns, err) &&
             read_optional(line->json, "period_ms", UINT32_MAX, &item->period_ms, err))
        return item;
    item_free(item);
    return NULL;
}

static bool has_text(json_object *json, const char *key, const char *text)
{
    const char *value = json_object_get_string(member(json, key, json_type_string));
    return value && strcmp(value, text) == 0;
}

static bool read_fault(json_object *json, struct item *item, struct error *err)
{
    uint64_t socket = 0;
    uint64_t from_ms = 0;
    if (!read_optional(json, "socket", MAX_SOCKETS - 1, &socket, err) ||
        !read_optional(json, "from", MAX_TIMESTAMP_MS, &from_ms, err) ||
        !read_optional(json, "covered_ns", INT64_MAX, &item->fault.covered_ns, err))
        return false;
    const char *domain = json_object_get_string(member(json, "domain", json_type_string));
    snprintf(item->fault.domain, sizeof item->fault.domain, "%s", domain ? domain : "");
    item->socket = (unsigned)socket;
    item->fault.from_ms = (int64_t)from_ms;
    item->fault.ongoing = json_object_get_boolean(member(json, "ongoing", json_type_boolean));
    item->fault.frozen = has_text(json, "cause", "frozen");
    return true;
}

static bool read_record(struct source *source, const struct line *line, struct error *err)
{
    static const char *const types[] = {[RECORD_START] = "start",
                                        [RECORD_INTERVAL] = "overrun",
                                        [RECORD_STOP] = "stop",
                                        [RECORD_METER_FAULT] = "meter_fault"};
    for (enum record_type type = 0; type < COUNT_OF(types); type++) {
        if (!has_text(line->json, "type", types[type]))
            continue;
        struct item *item = item_of_line(line, ITEM_RECORD, 0, err);
        if (!item || (type == RECORD_METER_FAULT && !read_fault(line->json, item, err))) {
            item_free(item);
            return false;
        }
        item->record = type;
        return source->emit(source, item, err);
    }
    return true;
}

static bool read_metadata(struct source *source, const struct line *line, struct error *err)
{
    struct item *item = item_of_line(line, ITEM_METADATA, 0, err);
    json_object *metadata = member(line->json, "metadata", json_type_object);
    if (item && metadata) {
        json_object_object_foreach (metadata, key, value) {
            if (value && !metadata_set(&item->metadata, key, json_object_get_string(value))) {
                item_free(item);
                return error_no_memory(err);
            }
        }
    }
    return item && source->emit(source, item, err);
}

static bool expect_object(json_object *json, const char *key, struct error *err)
{
    return json_object_is_type(json, json_type_object) ||
           error_set(err, STATUS_FAILED, "\"%.80s\" in \"groups\" is not an object", key);
}

/* Whether the entry has the reading's columns, in their order. */
static bool continues(const struct item *reading, json_object *entry)
{
    if (reading->raw_energy || reading->attributed || reading->value_count != (size_t)json_object_object_length(entry))
        return false;
    const struct recorded_value *value = reading->values;
    json_object_object_foreach (entry, name, count) {
        (void)count;
        if (strcmp(value++->column->name, name))
            return false;
    }
    return true;
}

struct group_reader {
    struct source *source;
    const struct line *line;
    const struct recorded_group *group;
    struct item *reading; /* the sum of the latest entries */
};

static bool finish_reading(struct group_reader *reader, struct error *err)
{
    return !reader->reading || reader->source->emit(reader->source, steal(reader->reading), err);
}

static bool begin_reading(struct group_reader *reader, const char *socket_key, const char *cpu_key, json_object *entry,
                          struct error *err)
{
    uint64_t socket = 0;
    uint64_t cpu = 0;
    if (!parse_u64(socket_key, &socket, err) || !parse_u64(cpu_key, &cpu, err) || socket >= MAX_SOCKETS ||
        cpu > UINT16_MAX)
        return error_set(err, STATUS_FAILED, "\"%.40s\" and \"%.40s\" are no socket and CPU", socket_key, cpu_key);
    struct item *reading = item_of_line(reader->line, ITEM_READING, (size_t)json_object_object_length(entry), err);
    if (!(reader->reading = reading))
        return false;
    reading->group = reader->group;
    reading->socket = (unsigned)socket;
    reading->cpu = (unsigned)cpu;
    json_object_object_foreach (entry, name, count) {
        (void)count;
        note_energy_column(&reading->attributed, &reading->raw_energy, name);
        const struct recorded_column *column = catalog_column(reader->source->catalog, reader->group, name, err);
        if (!(reading->values[reading->value_count++].column = column))
            return false;
    }
    return true;
}

static bool read_entry(struct group_reader *reader, const char *socket, const char *cpu, json_object *entry,
                       struct error *err)
{
    if (!expect_object(entry, cpu, err))
        return false;
    if (!(reader->reading && continues(reader->reading, entry)) &&
        !(finish_reading(reader, err) && begin_reading(reader, socket, cpu, entry, err)))
        return false;
    struct recorded_value *sum = reader->reading->values;
    json_object_object_foreach (entry, name, count) {
        uint64_t value = 0;
        if (!read_count(count, name, &value, err))
            return false;
        sum++->value += value;
    }
    return true;
}

static bool read_group(struct group_reader *reader, const char *name, json_object *sockets, struct error *err)
{
    if (!expect_object(sockets, name, err) || !(reader->group = catalog_group(reader->source->catalog, name, err)))
        return false;
    json_object_object_foreach (sockets, socket, cpus) {
        if (!expect_object(cpus, socket, err))
            return false;
        json_object_object_foreach (cpus, cpu, entry) {
            if (!read_entry(reader, socket, cpu, entry, err))
                return false;
        }
    }
    return finish_reading(reader, err);
}

static bool read_report(struct source *source, const struct line *line, json_object *groups, struct error *err)
{
    json_object_object_foreach (groups, name, sockets) {
        struct group_reader reader = {.source = source, .line = line};
        if (!read_group(&reader, name, sockets, err)) {
            item_free(reader.reading);
            return false;
        }
    }
    return true;
}

static bool read_object(struct source *source, json_object *json, struct error *err)
{
    struct line line = {
        .json = json,
        .sensor = json_object_get_string(member(json, "sensor", json_type_string)),
        .target = json_object_get_string(member(json, "target", json_type_string)),
    };
    const char *type = json_object_get_string(member(json, "type", json_type_string));
    json_object *groups = member(json, "groups", json_type_object);
    bool of_target = line.target && (groups || member(json, "metadata", json_type_object));
    if (!line.sensor || !json_object_object_get(json, "timestamp") || !(type || of_target)) {
        source->foreign = source->lines.line_number == 1;
        return source->foreign || error_set(err, STATUS_FAILED, "neither a report nor a run record");
    }
    uint64_t timestamp_ms = 0;
    uint64_t format = 0;
    if (!read_optional(json, "timestamp", MAX_TIMESTAMP_MS, &timestamp_ms, err))
        return false;
    line.timestamp_ms = (int64_t)timestamp_ms;
    if (!of_target)
        return read_record(source, &line, err);
    if (!read_optional(json, "format", NEWEST_TARGETS_FORMAT, &format, err))
        return error_advise(err, "a later version of the sensor wrote this file");
    return read_metadata(source, &line, err) && (!groups || read_report(source, &line, groups, err));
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

static bool read_line(struct source *source, char *text, struct error *err)
{
    if (!text || !text[strspn(text, " \t")])
        return true;
    if (!source->state && !(source->state = json_tokener_new()))
        return error_no_memory(err);
    json_tokener *tokener = source->state;
    json_tokener_reset(tokener);
    size_t length = strlen(text);
    if (length > HARMLESS_LINE_BYTES && !check_memory(text, length, err))
        return false;
    errno = 0;
    /* Not JSON_TOKENER_STRICT: with it, json-c 0.18 refuses every character outside ASCII. */
    auto_json json_object *json = json_tokener_parse_ex(tokener, text, (int)length + 1);
    bool parsed = json_tokener_get_error(tokener) == json_tokener_success;
    if (parsed && json_tokener_get_parse_end(tokener) >= length)
        return read_object(source, json, err);
    if (errno == ENOMEM)
        return error_no_memory(err);
    if (parsed)
        return error_set(err, STATUS_FAILED, "not JSON: more text follows the object");
    if (!source->lines.unterminated)
        return error_set(err, STATUS_FAILED, "not JSON: %s", json_tokener_error_desc(json_tokener_get_error(tokener)));
    source_warn(source, "left out this last line, which is cut short");
    return true;
}

const struct source_format json_format = {read_line, forget};
