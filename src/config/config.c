/* Shares, describes and frees a config. */
#include "parts.h"

#include <sensor/base/text.h>
#include <sensor/config/rules.h>
#include <sensor/config/selection.h>

#include <json-c/json.h>
#include <json-c/json_visit.h>

bool config_has_targets(const struct config *config)
{
    for (size_t i = 0; i < config->group_count; i++)
        if (!config->groups[i].system)
            return true;
    return config->energy == ENERGY_ON;
}

struct config *config_ref(struct config *config)
{
    atomic_fetch_add(&config->references, 1);
    return config;
}

static void free_lists(struct config *config)
{
    for (size_t i = 0; i < config->group_count; i++) {
        free(config->groups[i].name);
        strings_clear(&config->groups[i].events);
    }
    free(config->groups);
    for (size_t i = 0; i < config->meters.count; i++)
        free(config->meters.listed[i].path);
    free(config->meters.listed);
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        free(config->idle[d].power_uw);
    for (size_t i = 0; i < config->output_count; i++) {
        struct output_config *output = &config->outputs[i];
        free(output->label);
        free(output->spool.path);
        free(output->path);
        free(output->uri);
        free(output->database);
        free(output->collection);
    }
    free(config->outputs);
    for (size_t i = 0; i < config->http.total_count; i++) {
        free(config->http.totals[i].name);
        strings_clear(&config->http.totals[i].keys);
        strings_clear(&config->http.totals[i].labels);
    }
}

void config_unref(struct config *config)
{
    if (!config || atomic_fetch_sub(&config->references, 1) != 1)
        return;
    char *texts[] = {
        config->file,
        config->name,
        config->cgroup_basepath,
        config->sysfs_root,
        config->model_path,
        config->model_state_path,
        config->rules_directory,
        config->target_name,
        config->names.root,
        config->kubernetes.node_name,
        config->kubernetes.api_server,
        config->kubernetes.token_file,
        config->kubernetes.ca_file,
        config->http.address,
        config->control.path,
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
    struct strings *lists[] = {
        &config->report_labels,    &config->report_annotations, &config->names.docker,  &config->names.containers,
        &config->names.containerd, &config->names.kubelet,      &config->names.libvirt,
    };
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        strings_clear(lists[i]);
    free_lists(config);
    metadata_clear(&config->labels);
    rule_set_free(config->rules);
    selection_free(config->selection);
    json_object_put(config->json);
    free(config);
}

/* A variable or a flag may have brought bytes that are not UTF-8, so strings are also made printable. */
static int make_fit_to_record(json_object *json, UNUSED int flags, UNUSED json_object *parent, UNUSED const char *key,
                              UNUSED size_t *index, UNUSED void *context)
{
    if (!json_object_is_type(json, json_type_string))
        return JSON_C_VISIT_RETURN_CONTINUE;
    auto_free char *hidden = secrets_hide(json_object_get_string(json));
    auto_free char *printable = hidden ? text_printable(hidden) : NULL;
    return printable && json_object_set_string(json, printable) ? JSON_C_VISIT_RETURN_CONTINUE
                                                                : JSON_C_VISIT_RETURN_ERROR;
}

json_object *config_describe(const struct config *config)
{
    auto_json json_object *copy = NULL;
    if (json_object_deep_copy(config->json, &copy, NULL) < 0 || json_c_visit(copy, 0, make_fit_to_record, NULL) < 0)
        return NULL;
    return steal(copy);
}
