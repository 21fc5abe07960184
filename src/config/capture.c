/* Makes a capture's config of a daemon's: it counts the same, and touches nothing that the daemon writes or serves. */
#include "parts.h"

#include <json-c/json.h>

static const char *const daemon_keys[] = {"output", "storage", "outputs", "http", "control"};

static bool is_daemon_key(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(daemon_keys); i++)
        if (field_key_equal(key, daemon_keys[i]))
            return true;
    return false;
}

static bool turns_energy_on(json_object *outputs)
{
    for (size_t i = 0; i < field_item_count(outputs); i++)
        if (output_has_type(field_item_at(outputs, i), "vm_energy"))
            return true;
    return false;
}

static bool remove_daemon_keys(json_object *json, struct error *err)
{
    bool energy = false;
    json_object_object_foreach (json, key, value) {
        if (is_daemon_key(key)) {
            energy |= turns_energy_on(value);
            json_object_object_del(json, key);
        }
    }
    return !energy || field_get(json, "energy", NULL) || member_set(json, "energy", json_object_new_boolean(true), err);
}

static bool add_output(json_object *json, const char *directory, struct error *err)
{
    json_object *output = json_object_new_object();
    return member_set(json, "output", output, err) && member_set(output, "type", json_object_new_string("csv"), err) &&
           member_set(output, "directory", json_object_new_string(directory), err);
}

struct config *capture_config_from_json(json_object *json, const char *file, const char *directory, struct error *err)
{
    /* In this order, the outputs' secrets need not be set, and the directory's name is taken as it is. */
    bool made = remove_daemon_keys(json, err) && variables_expand(json, err) && add_output(json, directory, err);
    struct config *config = made ? config_from_json(json, file, err) : NULL;
    if (config)
        config->is_capture = true;
    return config;
}
