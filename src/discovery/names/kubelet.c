/* The kubelet, whatever the runtime: LOGS/pods/NAMESPACE_POD_UID and LOGS/containers/POD_NAMESPACE_CONTAINER-ID.log. */
#include "source.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>

#include <errno.h>
#include <limits.h>
#include <string.h>

enum {
    MAX_ENTRIES = 16384
};

/* No part can hold an underscore, as all are DNS names or ids. */
struct log_name {
    char text[NAME_MAX + 1];
    const char *key; /* the pod's uid, or the container's id */
    const char *pod;
    const char *namespace;
    const char *container; /* NULL for a pod's directory */
};

static bool split(const char *file_name, struct log_name *name)
{
    snprintf(name->text, sizeof name->text, "%s", file_name);
    char *rest = name->text;
    const char *first = strsep(&rest, "_");
    const char *second = strsep(&rest, "_");
    if (!rest || !*first || !*second || strchr(rest, '_'))
        return false;
    char *suffix = strrchr(rest, '.');
    char *dash = strrchr(rest, '-');
    bool is_container = suffix && dash && dash < suffix && strcmp(suffix, ".log") == 0;
    if (is_container)
        *suffix = *dash = '\0';
    name->key = is_container ? dash + 1 : rest;
    name->pod = is_container ? first : second;
    name->namespace = is_container ? second : first;
    name->container = is_container ? rest : NULL;
    return true;
}

/* File names by key. No log is opened. */
static json_object *read_index(struct names_place *place)
{
    json_object *index = json_object_new_object();
    auto_closedir DIR *dir = opendir(place->path);
    place->denied = !dir && errno == EACCES;
    struct dirent *entry = NULL;
    for (size_t seen = 0; index && dir && seen < MAX_ENTRIES && (entry = readdir(dir)); seen++) {
        struct log_name name;
        if (split(entry->d_name, &name))
            json_set(index, name.key, json_object_new_string(entry->d_name));
    }
    return index;
}

static bool find_key(struct names_place *place, const char *key, struct metadata *found)
{
    struct log_name name;
    const char *file_name = key ? names_json_text(place->index, key) : NULL;
    return file_name && split(file_name, &name) && names_set(found, "pod_name", name.pod) &&
           names_set(found, "namespace", name.namespace) && names_set(found, "container_name", name.container);
}

static bool find(struct names_place *place, const struct names_query *query, struct metadata *found)
{
    if (!query->pod_uid)
        return false;
    if (!place->index)
        place->index = read_index(place);
    /* The pod's directory is there first; a container's link comes once it has started, and a sandbox gets none. */
    if (find_key(place, query->container_id, found))
        return true;
    return find_key(place, query->pod_uid, found) && !query->container_id;
}

const struct names_source names_kubelet = {
    .name = "the kubelet",
    .config_offset = offsetof(struct names_config, kubelet),
    .usual = (const char *const[]){"/var/log", NULL},
    /* The last serves a config that names either of the others. */
    .directories = (const char *const[]){"containers", "pods", "", NULL},
    .find = find,
};
