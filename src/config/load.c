/* Loads a config from the file and the flags, at the start and on reload. */
#include "parts.h"

#include <sensor/config/selection.h>

#include <errno.h>
#include <string.h>

static struct config *build(const struct arguments *arguments, json_object *file_json, json_object *overrides,
                            struct error *err)
{
    const char *file = arguments->config_file;
    auto_json json_object *json = overrides_apply(file_json, overrides, err);
    if (json && arguments->capture_directory)
        return capture_config_from_json(json, file, arguments->capture_directory, err);
    return json && variables_expand(json, err) ? config_from_json(json, file, err) : NULL;
}

/* The mistake is the file's if the file makes it without the flags too. */
static bool is_fault_of_file(const struct arguments *arguments, json_object *file_json, const struct error *err)
{
    const char *file = arguments->config_file;
    struct error alone;
    struct config *config = file ? build(arguments, file_json, NULL, &alone) : NULL;
    bool same = file && !config && strcmp(alone.message, err->message) == 0;
    config_unref(config);
    return same;
}

static struct config *load(const struct arguments *arguments, struct error *err)
{
    const char *file = arguments->config_file;
    auto_json json_object *file_json = file ? json_file_load(file, err) : NULL;
    if (file && !file_json) {
        if (err->cause == ENOENT && !strpbrk(file, "./"))
            error_suffix(err, "-c NAME starts a group only when an -e EVENT follows");
        return NULL;
    }
    struct config *config = build(arguments, file_json, arguments->overrides, err);
    if (config) {
        if (arguments->wants_energy && !field_get(config->json, "energy", NULL))
            config->energy = ENERGY_WHERE_POSSIBLE;
        selection_review(config->selection, config->names.enabled, config->kubernetes.watch_pods);
        config_warn_of_unused_keys(config);
        return config;
    }
    if (is_fault_of_file(arguments, file_json, err))
        error_prefix(err, "%s", file);
    else
        error_prefix(err, "%s%sthe command line", file ? file : "", file ? " with " : "");
    return NULL;
}

struct config *config_load(const struct arguments *arguments, struct error *err)
{
    struct config *config = load(arguments, err);
    if (!config)
        secrets_hide_in_error(err);
    return config;
}

static bool changes_on_reload(const char *key)
{
    static const char *const keys[] = {"rules",         "rules_directory",    "builtin_rules",
                                       "select",        "rest_of_machine",    "target_name",
                                       "report_labels", "report_annotations", "$schema"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strcmp(key, keys[i]) == 0)
            return true;
    return false;
}

bool config_restart_keys(const struct config *running, const struct config *loaded, struct strings *keys)
{
    for (const struct field *field = config_fields; field < config_fields + config_field_count; field++) {
        bool same = json_object_equal(field_get(running->json, field->key, field->alias),
                                      field_get(loaded->json, field->key, field->alias));
        if (!same && !changes_on_reload(field->key) && !strings_add(keys, field->key))
            return false;
    }
    return true;
}
