/* Tells a pod's workload from the pod alone: asking for its ReplicaSet or Job would load the API server. */
#include "owner.h"

#include "discovery/names/json.h"

#include <sensor/base/cleanup.h>

#include <string.h>
#include <time.h>

enum {
    /* In 2019, before CronJobs first named their Jobs so, and above any date that is written as 20261231. */
    FIRST_SCHEDULED_MINUTE = 26000000,
    MINUTES_PER_DAY = 24 * 60,
};

/* The controllers in between, which are named OWNER-SUFFIX. */
static const struct intermediary {
    const char *kind;
    const char *owner_kind;
    const char *map; /* the pod's map that has the suffix; NULL if the suffix is a time */
    const char *key;
} intermediaries[] = {
    {"ReplicaSet", "Deployment", "labels", "pod-template-hash"},
    {"ReplicaSet", "Rollout", "labels", "rollouts-pod-template-hash"},
    {"ReplicationController", "DeploymentConfig", "annotations", "openshift.io/deployment-config.latest-version"},
    {"Job", "CronJob", NULL, NULL},
};

static bool is_scheduled_minute(const char *text)
{
    long minute = text[strspn(text, "0123456789")] || *text == '0' ? 0 : strtol(text, NULL, 10);
    return minute >= FIRST_SCHEDULED_MINUTE && minute <= time(NULL) / 60 + MINUTES_PER_DAY;
}

static bool gave_suffix(const struct intermediary *intermediary, json_object *metadata, const char *suffix)
{
    if (!intermediary->map)
        return is_scheduled_minute(suffix);
    const char *expected = names_json_text(json_object_object_get(metadata, intermediary->map), intermediary->key);
    return expected && strcmp(expected, suffix) == 0;
}

/* The controller, or else the first owner. */
static json_object *find_reference(json_object *metadata)
{
    json_object *references = json_object_object_get(metadata, "ownerReferences");
    size_t count = names_json_length(references);
    for (size_t i = 0; i < count; i++)
        if (json_object_get_boolean(json_object_object_get(json_object_array_get_idx(references, i), "controller")))
            return json_object_array_get_idx(references, i);
    return count ? json_object_array_get_idx(references, 0) : NULL;
}

bool pod_set_owner(struct metadata *found, json_object *metadata)
{
    json_object *reference = find_reference(metadata);
    const char *kind = names_json_text(reference, "kind");
    const char *whole_name = names_json_text(reference, "name");
    /* A static pod's mirror is owned by its node, which is no workload. */
    if (!kind || !whole_name || strcmp(kind, "Node") == 0)
        return true;
    auto_free char *name = strdup(whole_name);
    if (!name)
        return false;
    char *dash = strrchr(name, '-');
    for (size_t i = 0; dash && dash != name && i < COUNT_OF(intermediaries); i++) {
        if (strcmp(kind, intermediaries[i].kind) == 0 && gave_suffix(&intermediaries[i], metadata, dash + 1)) {
            kind = intermediaries[i].owner_kind;
            *dash = '\0';
            break;
        }
    }
    return names_set(found, "owner_kind", kind) && names_set(found, "owner_name", name);
}
