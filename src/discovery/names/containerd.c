/* containerd: STATE/io.containerd.runtime.v2.task/NAMESPACE/ID/config.json, written before the cgroup is made. */
#include "source.h"

#include <sensor/base/cleanup.h>

#include <string.h>

static bool set_cri_names(json_object *annotations, const char *type, struct metadata *found)
{
    const char *name = names_json_text(annotations, "io.kubernetes.cri.container-name");
    return names_set(found, "container_name", strcmp(type, "sandbox") == 0 ? NAMES_SANDBOX : name) &&
           names_set(found, "image", names_json_text(annotations, "io.kubernetes.cri.image-name")) &&
           names_set(found, "pod_name", names_json_text(annotations, "io.kubernetes.cri.sandbox-name")) &&
           names_set(found, "namespace", names_json_text(annotations, "io.kubernetes.cri.sandbox-namespace"));
}

static bool find(struct names_place *place, const struct names_query *query, struct metadata *found)
{
    /* Docker's tasks are here too, without their names. */
    if (!query->container_id || strcmp(basename(place->path), "moby") == 0)
        return false;
    auto_json json_object *spec = names_place_read(place, query->container_id, "config.json");
    if (!spec || !names_set(found, "runtime", "containerd"))
        return false;
    json_object *annotations = json_object_object_get(spec, "annotations");
    const char *type = names_json_text(annotations, "io.kubernetes.cri.container-type");
    /* Old releases leave some out, which the kubelet's files may yet give. */
    if (type)
        return set_cri_names(annotations, type, found) && metadata_get(found, "pod_name") &&
               metadata_get(found, "container_name");
    /* For other clients, such as ctr, the id is the name that the user chose. */
    const char *name = names_json_text(annotations, "nerdctl/name");
    return !query->pod_uid && names_set(found, "container_name", name ? name : query->container_id);
}

const struct names_source names_containerd = {
    .name = "containerd",
    .config_offset = offsetof(struct names_config, containerd),
    /* RKE2 shares k3s's directory. */
    .usual = (const char *const[]){"/run/containerd", "/run/k3s/containerd", "/run/k0s/containerd",
                                   "/var/snap/microk8s/common/run/containerd", "%/containerd", NULL},
    .directories = (const char *const[]){"io.containerd.runtime.v2.task/*", NULL},
    .find = find,
};
