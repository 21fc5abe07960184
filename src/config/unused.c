/* Warns of keys that another setting leaves without effect. */
#include "parts.h"

#include <sensor/base/log.h>

#include <json-c/json.h>

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct dependency {
    const char *section; /* NULL for the top of the config */
    const char *const *keys;
    bool unmet;
    const char *reason;
};

/* A key that is false asks for nothing. */
static bool asks_for_something(json_object *section, const char *key)
{
    json_object *value = json_object_is_type(section, json_type_object) ? field_get(section, key, NULL) : NULL;
    return value && (!json_object_is_type(value, json_type_boolean) || json_object_get_boolean(value));
}

void config_warn_of_unused_keys(const struct config *config)
{
    bool energy_is_off = config->energy == ENERGY_OFF;
    bool pod_watch_is_off = !config->kubernetes.watch_pods;
    bool has_no_targets = !config_has_targets(config);
    const struct dependency dependencies[] = {
        {NULL, KEYS("meters", "idle_watts", "attribution", "model", "model_state"), energy_is_off,
         "energy is off; set \"energy\" to true"},
        {NULL, KEYS("model_state"),
         !energy_is_off && (config->model_path || config->attribution == ATTRIBUTION_PROPORTIONAL),
         "nothing is learnt with a fixed model or by the proportional method"},
        {"names", KEYS("root", "docker", "containers", "containerd", "kubelet", "libvirt"), !config->names.enabled,
         "names are not looked up; set names.enabled to true"},
        {"kubernetes", KEYS("node_name", "api_server", "token_file", "ca_file"), pod_watch_is_off,
         "pods are not watched; set kubernetes.watch_pods to true"},
        {NULL, KEYS("report_annotations"), pod_watch_is_off,
         "annotations come from the pod watch; set kubernetes.watch_pods to true"},
        {NULL, KEYS("report_labels"), !config->names.enabled && pod_watch_is_off,
         "labels are not looked up; set names.enabled to true"},
        {"http", KEYS("address", "port", "max_series", "keep_ended", "kepler", "totals_by"), !config->http.enabled,
         "no metrics are served; set http.enabled to true"},
        {NULL,
         KEYS("model", "model_state", "cgroup_basepath", "cgroup-discovery-interval", "backend", "rules",
              "rules_directory", "builtin_rules", "select", "rest_of_machine", "target_name", "report_labels",
              "report_annotations", "names", "kubernetes"),
         has_no_targets, "only the whole machine is counted; add a group under \"container\""},
        {"http", KEYS("totals_by"), has_no_targets,
         "only the whole machine is counted; add a group under \"container\""},
        {"limits", KEYS("targets"), has_no_targets,
         "only the whole machine is counted; add a group under \"container\""},
    };
    for (const struct dependency *row = dependencies; row < dependencies + COUNT_OF(dependencies); row++) {
        json_object *section = row->section ? field_get(config->json, row->section, NULL) : config->json;
        for (const char *const *key = row->keys; *key; key++)
            if (row->unmet && asks_for_something(section, *key))
                log_warning("%s%s%s is not used, as %s", row->section ? row->section : "", row->section ? "." : "",
                            *key, row->reason);
    }
    config_review_totals(config);
}
