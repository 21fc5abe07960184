/* The files of Docker, containerd, Podman and CRI-O, then a pod from the API server. */
#include "discovery/kubernetes/store.h"
#include "discovery/names/json.h"
#include "fuzz.h"

#define STORAGE "var/lib/containers/storage/overlay-containers/"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const files[] = {
        "var/lib/docker/containers/c1/config.v2.json",
        "run/containerd/io.containerd.runtime.v2.task/k8s.io/c1/config.json",
        STORAGE "c1/userdata/config.json",
        STORAGE "containers.json",
        NULL,
    };
    auto_free char *pod_text = scratch_scatter(data, size, files);
    const struct names_query query = {"c1", "u1"};
    auto_metadata struct metadata found = {0};

    const struct names_config config = {.root = scratch_enter()};
    struct names_files *names = names_files_new(&config);
    names_files_find(names, size % 2 ? &query : &(struct names_query){"c1", NULL}, 0, &found);
    names_files_free(names);

    auto_json json_object *pod = names_json_parse(pod_text, strlen(pod_text));
    struct pods_store *store = pods_store_new();
    uint64_t revision = 0;
    pods_store_put(store, pod);
    HOLD(!pods_store_put(store, pod));
    pods_store_find(store, &query, &revision, &found);
    pods_store_remove(store, pod);
    pods_store_free(store);

    for (size_t i = 0; i < found.count; i++)
        HOLD(is_printable(found.pairs[i].key) && is_printable(found.pairs[i].value));
    return 0;
}
