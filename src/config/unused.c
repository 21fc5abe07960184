/* Warns of keys that another setting leaves without effect. */
#include "parts.h"

#include <sensor/base/log.h>

#include <json-c/json.h>

static bool energy_is_off(const struct config *config)
{
    return config->energy == ENERGY_OFF;
}

static bool names_are_off(const struct config *config)
{
    return !config->names.enabled;
}

static bool pod_watch_is_off(const struct config *config)
{
    return !config->kubernetes.watch_pods;
}

static bool labels_are_unknown(const struct config *config)
{
    return names_are_off(config) && pod_watch_is_off(config);
}

static bool http_is_off(const struct config *config)
{
    return !config->http.enabled;
}

static bool has_no_targets(const struct config *config)
{
    return !config_has_targets(config);
}

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const struct dependency {
    const char *section; /* NULL for the top of the config */
    const char *const *keys;
    bool (*is_unmet)(const struct config *config);
    const char *reason;
} dependencies[] = {
    {NULL, KEYS("idle_watts"), energy_is_off, "energy is off; set \"energy\" to true"},
    {"names", KEYS("root", "docker", "containers", "containerd", "kubelet", "libvirt"), names_are_off,
     "names are not looked up; set names.enabled to true"},
    {"kubernetes", KEYS("node_name", "api_server", "token_file", "ca_file"), pod_watch_is_off,
     "pods are not watched; set kubernetes.watch_pods to true"},
    {NULL, KEYS("report_annotations"), pod_watch_is_off,
     "annotations come from the pod watch; set kubernetes.watch_pods to true"},
    {NULL, KEYS("report_labels"), labels_are_unknown, "labels are not looked up; set names.enabled to true"},
    {"http", KEYS("address", "port", "max_series", "keep_ended"), http_is_off,
     "no metrics are served; set http.enabled to true"},
    {NULL,
     KEYS("cgroup_basepath", "cgroup-discovery-interval", "backend", "rules", "rules_directory", "builtin_rules",
          "select", "rest_of_machine", "target_name", "report_labels", "report_annotations", "names", "kubernetes"),
     has_no_targets, "only the whole machine is counted; add a group under \"container\""},
    {"limits", KEYS("targets"), has_no_targets, "only the whole machine is counted; add a group under \"container\""},
};

/* A key that is false asks for nothing. */
static bool asks_for_something(json_object *section, const char *key)
{
    json_object *value = json_object_is_type(section, json_type_object) ? field_get(section, key, NULL) : NULL;
    return value && (!json_object_is_type(value, json_type_boolean) || json_object_get_boolean(value));
}

void config_warn_of_unused_keys(const struct config *config)
{
    for (const struct dependency *row = dependencies; row < dependencies + COUNT_OF(dependencies); row++) {
        json_object *section = row->section ? field_get(config->json, row->section, NULL) : config->json;
        for (const char *const *key = row->keys; *key; key++)
            if (row->is_unmet(config) && asks_for_something(section, *key))
                log_warning("%s%s%s is not used, as %s", row->section ? row->section : "", row->section ? "." : "",
                            *key, row->reason);
    }
}
