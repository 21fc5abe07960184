/* Lays what the flags say over what the file says. */
#include "parts.h"

#include <sensor/base/log.h>

#include <json-c/json.h>
#include <string.h>

static json_object *copy_of(json_object *json)
{
    json_object *copy = NULL;
    return json_object_deep_copy(json, &copy, NULL) == 0 ? copy : NULL;
}

static void remove_spellings(json_object *object, const char *key, const char *alias)
{
    json_object_object_foreach (object, typed, value) {
        if (field_key_equal(typed, key) || (alias && field_key_equal(typed, alias)))
            json_object_object_del(object, typed);
    }
}

static bool replace(json_object *object, const char *key, const char *alias, json_object *value, struct error *err)
{
    remove_spellings(object, key, alias);
    return member_set(object, key, copy_of(value), err);
}

/* Groups and labels: each of the flags' takes the place of the file's of that name, and the others stay. */
static bool merge(json_object *json, const struct field *field, json_object *members, struct error *err)
{
    json_object *section = field_get(json, field->key, field->alias);
    if (!section)
        return replace(json, field->key, field->alias, members, err);
    if (!json_object_is_type(section, json_type_object))
        return true; /* its reader refuses it */
    json_object_object_foreach (members, name, value) {
        if (!member_set(section, name, copy_of(value), err))
            return false;
    }
    return true;
}

bool output_has_type(json_object *output, const char *type)
{
    json_object *value = field_get(output, "type", NULL);
    return value && field_key_equal(json_object_get_string(value), type);
}

/* Finds the output of the file that the flags amend, if any: the only one, or the only one of the type of -r. */
static bool find_amended(json_object *json, json_object *type, json_object **amended, struct error *err)
{
    json_object *outputs = field_get(json, "outputs", NULL);
    if (!outputs)
        outputs = field_get(json, "output", "storage");
    for (size_t i = 0; i < field_item_count(outputs); i++) {
        json_object *output = field_item_at(outputs, i);
        if (!json_object_is_type(output, json_type_object) ||
            (type && !output_has_type(output, json_object_get_string(type))))
            continue;
        if (*amended)
            return error_set(err, STATUS_INVALID, "the flags could mean more than one of the file's outputs; %s",
                             type ? "change the file instead" : "add -r TYPE, which keeps only the one of that type");
        *amended = output;
    }
    return true;
}

static bool set_location(json_object *output, json_object *location, struct error *err)
{
    unsigned keys = output_keys_of(output);
    if (keys & KEYS_DIRECTORY)
        return replace(output, "directory", "outdir", location, err);
    remove_spellings(output, "path", NULL);
    return keys & (KEYS_HOST | KEYS_MONGODB) ? replace(output, "uri", "host", location, err)
                                             : replace(output, "path", NULL, location, err);
}

static bool override_output(json_object *json, json_object *flags, struct error *err)
{
    json_object *type = json_object_object_get(flags, "type");
    json_object *amended = NULL;
    if (!find_amended(json, type, &amended, err))
        return false;
    auto_json json_object *output = amended ? copy_of(amended) : json_object_new_object();
    if (!output)
        return error_no_memory(err);
    if (!amended && !member_set(output, "type", type ? copy_of(type) : json_object_new_string("csv"), err))
        return false;
    bool discards = output_has_type(output, "null"); /* hwpc-sensor accepts the other flags then */
    if (discards && json_object_object_length(flags) > (type ? 1 : 0))
        log_warning("-U, -P, -D and -C are not used, as the output is \"null\"; choose another with -r");
    json_object_object_foreach (flags, key, value) {
        if (value == type || discards)
            continue;
        if (!(strcmp(key, "uri") == 0 ? set_location(output, value, err) : replace(output, key, NULL, value, err)))
            return false;
    }
    remove_spellings(json, "outputs", NULL);
    return replace(json, "output", "storage", output, err);
}

static bool override(json_object *json, const struct field *field, json_object *value, struct error *err)
{
    if (field->read == read_outputs)
        return override_output(json, value, err);
    if (json_object_is_type(value, json_type_object))
        return merge(json, field, value, err);
    return replace(json, field->key, field->alias, value, err);
}

json_object *overrides_apply(json_object *file_json, json_object *overrides, struct error *err)
{
    if (file_json && !json_object_is_type(file_json, json_type_object)) {
        field_refuse(file_json, "an object in { }", err);
        return NULL;
    }
    auto_json json_object *json = file_json ? copy_of(file_json) : json_object_new_object();
    if (!json) {
        error_no_memory(err);
        return NULL;
    }
    for (const struct field *field = config_fields; overrides && field < config_fields + config_field_count; field++) {
        json_object *value = json_object_object_get(overrides, field->key);
        if (value && !override(json, field, value, err))
            return NULL;
    }
    return steal(json);
}
