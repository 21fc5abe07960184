/* Reads http.totals_by, and warns of keys that no report can have. */
#include "parts.h"

#include <sensor/base/log.h>
#include <sensor/base/text.h>
#include <sensor/config/selection.h>

#include <ctype.h>
#include <fnmatch.h>
#include <json-c/json.h>
#include <string.h>

enum {
    MAX_KEYS = 8,
    MAX_KEY_BYTES = 340,
};

static bool is_among(const char *text, const char *const *items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(text, items[i]) == 0)
            return true;
    return false;
}

static bool read_key(json_object *value, struct total_config *total, struct error *err)
{
    static const char *const taken[] = {"by", "domain", "event", "group", "scaled"};
    auto_free char *key = NULL;
    if (!json_object_is_type(value, json_type_string))
        return field_refuse(value, "a metadata key, such as \"namespace\"", err);
    if (!field_text(value, (void *)&key, err))
        return false;
    field_trim(key);
    if (!name_check(key, MAX_KEY_BYTES, err))
        return false;
    if (!isalpha((unsigned char)*key) || strpbrk(key, ",*? "))
        return field_refuse(value, "one whole key; several go in a list, as in [[\"namespace\", \"owner_name\"]]", err);
    selection_respell_key(key);
    if (!strings_add(&total->keys, key))
        return error_no_memory(err);
    for (char *c = key; *c; c++)
        if (!isalnum((unsigned char)*c))
            *c = '_';
    if (is_among(key, taken, COUNT_OF(taken)) ||
        is_among(key, (const char *const *)total->labels.items, total->labels.count))
        return error_set(err, STATUS_INVALID, "a series would have the label \"%s\" twice", key);
    return strings_add(&total->labels, key) || error_no_memory(err);
}

static bool read_total(json_object *value, struct total_config *total, struct error *err)
{
    size_t count = field_item_count(value);
    if (!count || count > MAX_KEYS)
        return error_set(err, STATUS_INVALID, "expected 1 to %d keys", MAX_KEYS);
    auto_buffer struct buffer name = {0};
    for (size_t i = 0; i < count; i++) {
        if (!read_key(field_item_at(value, i), total, err))
            return false;
        buffer_printf(&name, "%s%s", i ? "," : "", total->keys.items[i]);
    }
    total->name = buffer_take_text(&name);
    return total->name || error_no_memory(err);
}

bool read_totals(json_object *value, void *destination, struct error *err)
{
    struct http_config *http = destination;
    size_t count = field_item_count(value);
    if (count > MAX_TOTALS)
        return error_set(err, STATUS_INVALID, "expected at most %d items", MAX_TOTALS);
    for (size_t i = 0; i < count; i++) {
        if (!read_total(field_item_at(value, i), &http->totals[http->total_count++], err))
            return error_wrap(err, "item %zu", i + 1);
        for (size_t j = 0; j < i; j++)
            if (strcmp(http->totals[j].name, http->totals[i].name) == 0)
                return error_set(err, STATUS_INVALID, "\"%s\" is there twice", http->totals[i].name);
    }
    return true;
}

static bool is_unreported(const char *key, const char *prefix, const struct strings *globs)
{
    if (strstr(key, prefix) != key)
        return false;
    for (size_t i = 0; i < globs->count; i++)
        if (fnmatch(globs->items[i], key + strlen(prefix), 0) == 0)
            return false;
    return true;
}

/* NULL if a report may well have the key. */
static const char *why_missing(const struct config *config, char *key)
{
    if (metadata_get(&config->labels, key))
        return NULL;
    if (!selection_respell_key(key) || strcmp(key, "name") == 0)
        return config->rules_directory || field_get(config->json, "rules", NULL)
                   ? NULL
                   : "it is no metadata key; use one such as namespace, pod_name, owner_name, runtime or label_KEY";
    if (is_unreported(key, "label_", &config->report_labels))
        return "report_labels does not name it";
    if (is_unreported(key, "annotation_", &config->report_annotations))
        return "report_annotations does not name it";
    if (strstr(key, "owner_") == key && !config->kubernetes.watch_pods && !field_get(config->json, "rules", NULL))
        return "owners come from the pod watch; set kubernetes.watch_pods to true";
    return NULL;
}

void config_review_totals(const struct config *config)
{
    for (size_t i = 0; config->http.enabled && i < config->http.total_count; i++) {
        const struct strings *keys = &config->http.totals[i].keys;
        for (size_t k = 0; k < keys->count; k++) {
            auto_free char *key = strdup(keys->items[k]);
            const char *why = key ? why_missing(config, key) : NULL;
            if (why)
                log_warning("http.totals_by: no target has \"%s\", as %s", key, why);
        }
    }
}
