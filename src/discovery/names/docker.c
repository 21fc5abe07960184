/* Docker: DATA_ROOT/containers/ID/config.v2.json, written when the container is created. */
#include "source.h"

#include <sensor/base/cleanup.h>

static bool find(struct names_place *place, const struct names_query *query, struct metadata *found)
{
    if (!query->container_id)
        return false;
    auto_json json_object *container = names_place_read(place, query->container_id, "config.v2.json");
    const char *name = names_json_text(container, "Name");
    if (!name)
        return false;
    json_object *config = json_object_object_get(container, "Config");
    json_object *labels = json_object_object_get(config, "Labels");
    return names_set(found, "runtime", "docker") && names_set(found, "container_name", name + (*name == '/')) &&
           names_set(found, "image", names_json_text(config, "Image")) && names_set_map(found, "label_", labels) &&
           (!query->pod_uid || names_set_kubelet_labels(found, labels));
}

const struct names_source names_docker = {
    .name = "Docker",
    .config_offset = offsetof(struct names_config, docker),
    .usual = (const char *const[]){"/var/lib/docker", "/var/snap/docker/common/var-lib-docker", "~/.local/share/docker",
                                   NULL},
    .settings_file = "/etc/docker/daemon.json",
    .settings_key = "data-root",
    /* With userns-remap, all moves into UID.GID. */
    .directories = (const char *const[]){"containers", "[0-9]*.[0-9]*/containers", NULL},
    .find = find,
};
