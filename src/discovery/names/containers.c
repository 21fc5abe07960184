/* Podman and CRI-O, which share a storage library: ROOT/DRIVER-containers. */
#include "podman.h"
#include "source.h"

#include <sensor/base/cleanup.h>

#include <fcntl.h>
#include <limits.h>
#include <string.h>

/* CRI-O puts all that the kubelet told it among the annotations of the runtime spec. */
static bool find_crio(struct names_place *place, const char *id, struct metadata *found)
{
    auto_json json_object *spec = names_place_read(place, id, "userdata/config.json");
    json_object *annotations = json_object_object_get(spec, "annotations");
    auto_json json_object *labels = names_json_embedded(annotations, "io.kubernetes.cri-o.Labels");
    if (!names_json_text(labels, "io.kubernetes.pod.name"))
        return false;
    const char *type = names_json_text(annotations, "io.kubernetes.cri-o.ContainerType");
    return names_set(found, "runtime", "cri-o") && names_set_kubelet_labels(found, labels) &&
           names_set(found, "container_name", type && strcmp(type, "sandbox") == 0 ? NAMES_SANDBOX : NULL) &&
           names_set(found, "image", names_json_text(annotations, "io.kubernetes.cri-o.ImageName")) &&
           names_set_map(found, "label_", labels);
}

/* The store's records by id. Those of `podman run --rm` are in the second file. */
static json_object *read_index(struct names_place *place)
{
    static const char *const lists[] = {"containers.json", "volatile-containers.json"};
    json_object *index = json_object_new_object();
    for (size_t i = 0; index && i < COUNT_OF(lists); i++) {
        auto_json json_object *list = names_place_read(place, ".", lists[i]);
        for (size_t j = 0; j < names_json_length(list); j++) {
            json_object *record = json_object_array_get_idx(list, j);
            const char *id = names_json_text(record, "id");
            if (id && json_object_object_add(index, id, record) == 0)
                json_object_get(record);
        }
    }
    return index;
}

/* False if a database is there but did not yield the container, as can happen during a write. */
static bool find_podman_labels(struct names_place *place, const char *id, struct metadata *found)
{
    static const struct {
        const char *path;
        json_object *(*read)(int fd, size_t size, const char *id);
    } databases[] = {
#ifdef SENSOR_WITH_PODMAN_LABELS
        {"db.sql", names_podman_from_sqlite},
#endif
        {"libpod/bolt_state.db", names_podman_from_bolt},
    };
    bool has_database = false;
    for (size_t i = 0; i < COUNT_OF(databases); i++) {
        size_t size = 0;
        auto_close int fd = names_place_open(place, "..", databases[i].path, &size);
        auto_json json_object *config = fd < 0 ? NULL : databases[i].read(fd, size, id);
        const char *its_id = names_json_text(config, "id");
        if (its_id && strcmp(its_id, id) == 0)
            return names_set_map(found, "label_", json_object_object_get(config, "labels"));
        has_database |= fd >= 0;
    }
    return !has_database;
}

static bool find_podman(struct names_place *place, const char *id, struct metadata *found)
{
    if (!place->index)
        place->index = read_index(place);
    json_object *record = json_object_object_get(place->index, id);
    json_object *names = json_object_object_get(record, "names");
    json_object *name = names_json_length(names) ? json_object_array_get_idx(names, 0) : NULL;
    auto_json json_object *details = names_json_embedded(record, "metadata");
    return json_object_is_type(name, json_type_string) && names_set(found, "runtime", "podman") &&
           names_set(found, "container_name", json_object_get_string(name)) &&
           names_set(found, "image", names_json_text(details, "image-name")) && find_podman_labels(place, id, found);
}

static bool find(struct names_place *place, const struct names_query *query, struct metadata *found)
{
    if (!query->container_id)
        return false;
    if (query->pod_uid)
        return find_crio(place, query->container_id, found);
    /* The lists can be long, so they are read only for a container that is here. */
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", place->path, query->container_id);
    auto_close int fd = open(path, O_PATH | O_CLOEXEC | O_DIRECTORY);
    return fd >= 0 && (find_crio(place, query->container_id, found) || find_podman(place, query->container_id, found));
}

const struct names_source names_containers = {
    .name = "Podman or CRI-O",
    .config_offset = offsetof(struct names_config, containers),
    .usual = (const char *const[]){"/var/lib/containers/storage", "/run/containers/storage",
                                   "~/.local/share/containers/storage", "%/containers", NULL},
    .directories = (const char *const[]){"*-containers", NULL},
    .find = find,
};
