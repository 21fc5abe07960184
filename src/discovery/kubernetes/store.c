/* Reduces Pod objects to their names, owners, labels and annotations. */
#include "store.h"

#include "discovery/names/json.h"
#include "owner.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/base/threads.h>

#include <czmq.h>

#define MIRROR_KEY "annotation_kubernetes.io/config.mirror"

enum {
    MAX_PODS = 4096, /* a node runs 110 by default, but finished pods stay bound to it */
    MAX_CONTAINERS = 256,
};

struct pod {
    uint64_t revision;
    uint64_t list; /* the last one that had it */
    struct metadata common;
    struct metadata names;  /* by container id */
    struct metadata images; /* by container name */
};

struct pods_store {
    pthread_mutex_t lock;
    zhashx_t *pods; /* by uid */
    uint64_t revision;
    uint64_t list;
    struct log_limit full;
};

static void pod_free(void **item)
{
    struct pod *pod = *item;
    metadata_clear(&pod->common);
    metadata_clear(&pod->names);
    metadata_clear(&pod->images);
    free(pod);
    *item = NULL;
}

struct pods_store *pods_store_new(void)
{
    struct pods_store *store = calloc(1, sizeof *store);
    if (!store || !(store->pods = zhashx_new())) {
        free(store);
        return NULL;
    }
    zhashx_set_destructor(store->pods, pod_free);
    pthread_mutex_init(&store->lock, NULL);
    return store;
}

void pods_store_free(struct pods_store *store)
{
    if (!store)
        return;
    zhashx_destroy(&store->pods);
    pthread_mutex_destroy(&store->lock);
    free(store);
}

/* Maps one member of each item of a list to another. Ids are spelled RUNTIME://ID. */
static bool map_members(json_object *list, const char *from, const char *to, struct metadata *map)
{
    for (size_t i = 0; i < names_json_length(list) && map->count < MAX_CONTAINERS; i++) {
        json_object *item = json_object_array_get_idx(list, i);
        const char *key = names_json_text(item, from);
        if (key && !names_set(map, basename(key), names_json_text(item, to)))
            return false;
    }
    return true;
}

static bool read_pod(json_object *object, struct pod *pod)
{
    static const struct {
        const char *in_spec;
        const char *in_status;
    } sorts[] = {
        {"containers", "containerStatuses"},
        {"initContainers", "initContainerStatuses"},
        {"ephemeralContainers", "ephemeralContainerStatuses"},
    };
    json_object *spec = json_object_object_get(object, "spec");
    json_object *status = json_object_object_get(object, "status");
    for (size_t i = 0; i < COUNT_OF(sorts); i++)
        if (!map_members(json_object_object_get(spec, sorts[i].in_spec), "name", "image", &pod->images) ||
            !map_members(json_object_object_get(status, sorts[i].in_status), "containerID", "name", &pod->names))
            return false;
    json_object *metadata = json_object_object_get(object, "metadata");
    return names_set(&pod->common, "pod_name", names_json_text(metadata, "name")) &&
           names_set(&pod->common, "namespace", names_json_text(metadata, "namespace")) &&
           names_set_map(&pod->common, "label_", json_object_object_get(metadata, "labels")) &&
           names_set_map(&pod->common, "annotation_", json_object_object_get(metadata, "annotations")) &&
           pod_set_owner(&pod->common, metadata);
}

static const char *uid_of(json_object *object)
{
    return names_json_text(json_object_object_get(object, "metadata"), "uid");
}

static bool pods_equal(const struct pod *a, const struct pod *b)
{
    return metadata_equal(&a->common, &b->common) && metadata_equal(&a->names, &b->names) &&
           metadata_equal(&a->images, &b->images);
}

bool pods_store_put(struct pods_store *store, json_object *object)
{
    const char *uid = uid_of(object);
    struct pod *pod = uid ? calloc(1, sizeof *pod) : NULL;
    if (!pod)
        return false;
    bool changed = read_pod(object, pod);

    pthread_mutex_lock(&store->lock);
    struct pod *old = zhashx_lookup(store->pods, uid);
    if (old) {
        old->list = store->list;
        changed = changed && !pods_equal(old, pod);
    } else if (zhashx_size(store->pods) >= MAX_PODS) {
        log_limited(&store->full, 1, LOG_LEVEL_WARNING,
                    "over %d pods are bound to this node, and the rest get no labels; delete finished pods", MAX_PODS);
        changed = false;
    }
    if (changed) {
        pod->revision = ++store->revision;
        pod->list = store->list;
        zhashx_update(store->pods, uid, pod);
    }
    pthread_mutex_unlock(&store->lock);

    if (!changed)
        pod_free((void **)&pod);
    return changed;
}

void pods_store_remove(struct pods_store *store, json_object *object)
{
    lock_scope(&store->lock);
    if (uid_of(object))
        zhashx_delete(store->pods, uid_of(object));
}

void pods_store_begin_list(struct pods_store *store)
{
    store->list++;
}

size_t pods_store_end_list(struct pods_store *store)
{
    lock_scope(&store->lock);
    zlistx_t *uids = zhashx_keys(store->pods);
    for (const char *uid = uids ? zlistx_first(uids) : NULL; uid; uid = zlistx_next(uids)) {
        const struct pod *pod = zhashx_lookup(store->pods, uid);
        if (pod->list != store->list)
            zhashx_delete(store->pods, uid);
    }
    zlistx_destroy(&uids);
    return zhashx_size(store->pods);
}

/*
 * A static pod's cgroup bears the hash of its manifest, which its mirror in the API has as an annotation. Real uids go
 * first, so that no pod can pass for another by copying that annotation.
 */
static const struct pod *find_pod(struct pods_store *store, const char *uid)
{
    const struct pod *pod = zhashx_lookup(store->pods, uid);
    if (pod)
        return pod;
    for (pod = zhashx_first(store->pods); pod; pod = zhashx_next(store->pods)) {
        const char *hash = metadata_get(&pod->common, MIRROR_KEY);
        if (hash && strcmp(hash, uid) == 0)
            break;
    }
    return pod;
}

static bool describe(const struct pod *pod, const char *container_id, const struct metadata *before,
                     struct metadata *found)
{
    const char *name = container_id ? metadata_get(&pod->names, container_id) : NULL;
    /* The status names only a container's latest incarnation. */
    name = name ? name : metadata_get(before, "container_name");
    const char *image = metadata_get(before, "image");
    image = image || !name ? image : metadata_get(&pod->images, name);
    return metadata_merge(found, &pod->common) && names_set(found, "container_name", name) &&
           names_set(found, "image", image);
}

bool pods_store_find(struct pods_store *store, const struct names_query *query, uint64_t *revision,
                     struct metadata *found)
{
    auto_metadata struct metadata fresh = {0};
    lock_scope(&store->lock);
    const struct pod *pod = find_pod(store, query->pod_uid);
    bool changed = pod && pod->revision != *revision && describe(pod, query->container_id, found, &fresh);
    if (changed) {
        *revision = pod->revision;
        metadata_clear(found);
        *found = fresh;
        fresh = (struct metadata){0};
    }
    return changed;
}
