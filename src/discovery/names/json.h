/* What the readers of runtimes' files and of pods share: untrusted JSON into bounded metadata. */
#pragma once

#include <sensor/data/metadata.h>

#include <json-c/json_object.h>

enum {
    NAMES_MAX_VALUE_BYTES = 1024, /* a longer value is cut */
    NAMES_MAX_KEY_BYTES = 320,    /* a longer key is left out; Kubernetes allows 317 */
    NAMES_MAX_MAP_KEYS = 256,     /* labels, or annotations, of one object */
};

/* NULL with errno EFBIG if the tree would take tens of megabytes, and with EINVAL if this is not whole JSON. */
json_object *names_json_parse(const char *text, size_t size);

/* Like json_object_object_get(), these accept NULL and values of the wrong type, and then give NULL or 0. */

/* Borrowed. An empty string counts as absent. */
const char *names_json_text(json_object *object, const char *key);
size_t names_json_length(json_object *array);
/* Parses a member that holds JSON inside a string. The caller owns the result. */
json_object *names_json_embedded(json_object *object, const char *key);

/* These return false when memory ran out. A NULL value sets nothing. */
bool names_set(struct metadata *found, const char *key, const char *value);
/* Sets PREFIX + KEY for each string member of `map`. */
bool names_set_map(struct metadata *found, const char *prefix, json_object *map);
/* Takes the pod, namespace and container name from the labels that the kubelet gives every container. */
bool names_set_kubelet_labels(struct metadata *found, json_object *labels);

/* The container_name of a pod's sandbox (pause) container, as Docker and cAdvisor spell it. */
#define NAMES_SANDBOX "POD"
