/* Turns untrusted JSON into bounded metadata. */
#include "json.h"

#include <sensor/base/json.h>

#include <errno.h>
#include <json-c/json_tokener.h>
#include <json-c/linkhash.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_TREE_BYTES = 24 * 1024 * 1024,
    MAX_DEPTH = 64,
};

json_object *names_json_parse(const char *text, size_t size)
{
    if (json_tree_bytes(text, size) > MAX_TREE_BYTES) {
        errno = EFBIG;
        return NULL;
    }
    json_tokener *tokener = json_tokener_new_ex(MAX_DEPTH);
    if (!tokener)
        return NULL;
    json_object *json = json_tokener_parse_ex(tokener, text, (int)size);
    json_tokener_free(tokener);
    errno = EINVAL;
    return json;
}

const char *names_json_text(json_object *object, const char *key)
{
    json_object *value = json_object_object_get(object, key);
    const char *text = json_object_is_type(value, json_type_string) ? json_object_get_string(value) : NULL;
    return text && *text ? text : NULL;
}

size_t names_json_length(json_object *array)
{
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

json_object *names_json_embedded(json_object *object, const char *key)
{
    const char *text = names_json_text(object, key);
    return text ? names_json_parse(text, strlen(text)) : NULL;
}

bool names_set(struct metadata *found, const char *key, const char *value)
{
    if (!value)
        return true;
    char cut[NAMES_MAX_VALUE_BYTES + 1];
    snprintf(cut, sizeof cut, "%.*s", NAMES_MAX_VALUE_BYTES, value);
    return metadata_set(found, key, cut);
}

bool names_set_map(struct metadata *found, const char *prefix, json_object *map)
{
    if (!json_object_is_type(map, json_type_object))
        return true;
    size_t taken = 0;
    json_object_object_foreach (map, key, value) {
        /* This one repeats the whole manifest, with any secret in its environment. */
        if (strstr(key, "kubectl.kubernetes.io/last-applied-configuration"))
            continue;
        if (!json_object_is_type(value, json_type_string) || strlen(key) > NAMES_MAX_KEY_BYTES)
            continue;
        if (taken++ == NAMES_MAX_MAP_KEYS)
            break;
        char prefixed[2 * NAMES_MAX_KEY_BYTES];
        snprintf(prefixed, sizeof prefixed, "%s%s", prefix, key);
        if (!names_set(found, prefixed, json_object_get_string(value)))
            return false;
    }
    return true;
}

bool names_set_kubelet_labels(struct metadata *found, json_object *labels)
{
    return names_set(found, "container_name", names_json_text(labels, "io.kubernetes.container.name")) &&
           names_set(found, "pod_name", names_json_text(labels, "io.kubernetes.pod.name")) &&
           names_set(found, "namespace", names_json_text(labels, "io.kubernetes.pod.namespace"));
}
