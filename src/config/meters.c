/* Reads `meters`. */
#include "parts.h"

#include <json-c/json.h>

enum {
    MAX_METERS = 16,
    MAX_TIMEOUT_MS = 3600 * 1000,
};

#define NAME_OF(id, name, definition, keys) name,
#define KEYS_OF(id, name, definition, keys) keys,
static const char *const type_names[] = {METER_TYPES(NAME_OF) NULL};
static const unsigned type_keys[] = {METER_TYPES(KEYS_OF)};

static bool read_type(json_object *value, void *destination, struct error *err)
{
    return field_choice(value, type_names, destination, err);
}

static bool read_timeout(json_object *value, void *destination, struct error *err)
{
    const uint64_t *timeout_ms = destination;
    return field_duration(value, destination, err) && ((*timeout_ms && *timeout_ms <= MAX_TIMEOUT_MS) ||
                                                       field_refuse(value, "a duration above 0, and at most 1h", err));
}

/* A type's name alone stands for an object that has only that. */
static bool read_meter(json_object *value, struct meter_config *meter, struct error *err)
{
    static const struct field fields[] = {
        {"type", NULL, read_type, offsetof(struct meter_config, type)},
        {"path", NULL, read_directory, offsetof(struct meter_config, path)},
        {"timeout", NULL, read_timeout, offsetof(struct meter_config, timeout_ms)},
    };
    bool is_object = json_object_is_type(value, json_type_object);
    json_object *type = is_object ? field_get(value, "type", NULL) : value;
    if (!type)
        return error_set(err, STATUS_INVALID, "expected \"type\", as in {\"type\": \"hwmon\"}");
    if (!read_type(type, &meter->type, err))
        return false;
    unsigned keys = type_keys[meter->type];
    size_t count = keys & METER_TAKES_TIMEOUT ? 3 : keys & METER_TAKES_PATH ? 2 : 1;
    if (is_object && !fields_read(value, fields, count, meter, err))
        return error_wrap(err, "%s", type_names[meter->type]);
    if (!meter->path && (meter->timeout_ms || (keys & METER_NEEDS_PATH) == METER_NEEDS_PATH))
        return error_set(err, STATUS_INVALID, "a meter of the type %s needs \"path\"%s", type_names[meter->type],
                         meter->timeout_ms ? " for its \"timeout\"" : "");
    return true;
}

bool read_meters(json_object *value, void *destination, struct error *err)
{
    struct meters_config *meters = destination;
    size_t count = field_item_count(value);
    if (count > MAX_METERS)
        return error_set(err, STATUS_INVALID, "expected at most %d meters", MAX_METERS);
    if (!(meters->listed = allocate(MAX_METERS * sizeof *meters->listed, err)))
        return false;
    meters->only_listed = true;
    for (size_t i = 0; i < count; i++) {
        json_object *item = field_item_at(value, i);
        if (json_object_is_type(item, json_type_string) && field_key_equal(json_object_get_string(item), "auto"))
            meters->only_listed = false;
        else if (!json_object_is_type(item, json_type_string) && !json_object_is_type(item, json_type_object))
            return field_refuse(item, "\"auto\", or meters such as [{\"type\": \"hwmon\"}]", err);
        else if (!read_meter(item, &meters->listed[meters->count++], err))
            return count == 1 ? false : error_wrap(err, "item %zu", i + 1);
    }
    return true;
}
