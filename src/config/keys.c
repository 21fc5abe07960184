/* The keys at the top of a config, and their defaults. */
#include "parts.h"

#include <sensor/config/rules.h>
#include <sensor/config/selection.h>

#include <json-c/json.h>
#include <limits.h>
#include <string.h>
#include <sys/un.h>

#define AT(member) offsetof(struct config, member)
#define SERVICE_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount"

enum {
    MAX_INTERVAL_MS = 24 * 60 * 60 * 1000,
    MAX_WORKERS = 256,
};

/* A bare number is in milliseconds, as in hwpc-sensor. */
static bool read_interval(json_object *value, void *destination, struct error *err)
{
    uint64_t *interval_ms = destination;
    const char *text = json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
    bool has_unit = strpbrk(text, "smhdSMHD");
    bool read = has_unit ? field_duration(value, interval_ms, err) : field_count(value, interval_ms, err);
    return (read && *interval_ms >= 1 && *interval_ms <= MAX_INTERVAL_MS) ||
           field_refuse(value, "a period in whole milliseconds, from 1 to 86400000, or with a unit such as \"2s\"",
                        err);
}

static bool read_run_time(json_object *value, void *destination, struct error *err)
{
    return field_duration(value, destination, err) &&
           (*(uint64_t *)destination || field_refuse(value, "a duration above 0", err));
}

static bool read_verbose(json_object *value, void *destination, struct error *err)
{
    uint64_t level = 0;
    bool on = false;
    if (field_bool(value, &on, err))
        level = on;
    else if (!field_count(value, &level, err))
        return field_refuse(value, "true, false or a whole number", err);
    *(unsigned *)destination = (unsigned)level;
    return true;
}

static bool read_workers(json_object *value, void *destination, struct error *err)
{
    uint64_t workers = 0;
    if (!field_number(value, 0, MAX_WORKERS, &workers, err))
        return false;
    *(unsigned *)destination = (unsigned)workers;
    return true;
}

static bool read_backend(json_object *value, void *destination, struct error *err)
{
    static const char *const words[] = {[BACKEND_PERF] = "perf", [BACKEND_BPF] = "bpf", [BACKEND_AUTO] = "auto", NULL};
    return field_choice(value, words, destination, err);
}

static bool read_energy(json_object *value, void *destination, struct error *err)
{
    enum energy_mode *mode = destination;
    bool on = false;
    if (field_bool(value, &on, err))
        *mode = on ? ENERGY_ON : ENERGY_OFF;
    else if (field_key_equal(json_object_get_string(value), "auto"))
        *mode = ENERGY_WHERE_POSSIBLE;
    else
        return field_refuse(value, "true, false or \"auto\"", err);
    return true;
}

static bool read_attribution(json_object *value, void *destination, struct error *err)
{
    static const char *const words[] = {
        [ATTRIBUTION_LEARNED] = "learned", [ATTRIBUTION_PROPORTIONAL] = "proportional", NULL};
    return field_choice(value, words, destination, err);
}

static bool read_control(json_object *value, void *destination, struct error *err)
{
    struct control_config *control = destination;
    if (field_bool(value, &control->enabled, err))
        return true;
    control->enabled = true;
    return (json_object_is_type(value, json_type_string) && field_text(value, &control->path, err) &&
            strlen(control->path) < sizeof(struct sockaddr_un){0}.sun_path) ||
           field_refuse(value, "true, false or a socket's path of at most 107 bytes", err);
}

static bool is_template(const char *text)
{
    bool has_key = false;
    while (*(text += strcspn(text, "{}"))) {
        size_t length = strcspn(text + 1, "{} ");
        if (*text == '}' || !length || text[1 + length] != '}')
            return false;
        has_key = true;
        text += length + 2;
    }
    return has_key;
}

static bool read_target_name(json_object *value, void *destination, struct error *err)
{
    return read_name(value, destination, err) &&
           (is_template(*(char **)destination) ||
            field_refuse(value, "metadata keys in braces, such as \"{namespace}/{pod_name}\"", err));
}

static bool skip(UNUSED json_object *value, UNUSED void *destination, UNUSED struct error *err)
{
    return true;
}

const struct field config_fields[] = {
    {"name", "sensor-name", read_name, AT(name)},
    {"verbose", NULL, read_verbose, AT(verbose)},
    {"frequency", "perf-sampling-interval", read_interval, AT(period_ms)},
    {"cgroup-discovery-interval", NULL, read_interval, AT(rescan_ms)},
    {"duration", NULL, read_run_time, AT(duration_ms)},
    {"cgroup_basepath", NULL, read_directory, AT(cgroup_basepath)},
    {"sysfs_root", NULL, read_directory, AT(sysfs_root)},
    {"backend", NULL, read_backend, AT(backend)},
    {"workers", NULL, read_workers, AT(workers)},
    {"system", "global", read_system_groups, 0},
    {"container", "cgroups", read_container_groups, 0},
    {"scale_multiplexed", NULL, field_bool, AT(scale_multiplexed)},
    {"omit_idle_cpus", NULL, field_bool, AT(omit_idle_cpus)},
    {"sum_per_socket", NULL, field_bool, AT(sum_per_socket)},
    {"energy", NULL, read_energy, AT(energy)},
    {"meters", NULL, read_meters, AT(meters)},
    {"idle_watts", NULL, read_idle_watts, 0},
    {"attribution", NULL, read_attribution, AT(attribution)},
    {"model", NULL, field_text, AT(model_path)},
    {"model_state", NULL, field_text, AT(model_state_path)},
    {"rules", NULL, skip, 0}, /* this, builtin_rules and select are read by compile() */
    {"rules_directory", NULL, read_directory, AT(rules_directory)},
    {"builtin_rules", NULL, skip, 0},
    {"select", NULL, skip, 0},
    {"rest_of_machine", NULL, field_bool, AT(rest_of_machine)},
    {"target_name", NULL, read_target_name, AT(target_name)},
    {"report_labels", NULL, field_strings, AT(report_labels)},
    {"report_annotations", NULL, field_strings, AT(report_annotations)},
    {"labels", NULL, read_labels, AT(labels)},
    {"names", NULL, read_names, AT(names)},
    {"kubernetes", NULL, read_kubernetes, AT(kubernetes)},
    {"limits", NULL, read_limits, AT(limits)},
    {"http", NULL, read_http, AT(http)},
    {"control", NULL, read_control, AT(control)},
    {"output", "storage", read_outputs, 0},
    {"outputs", NULL, read_outputs, 0},
    {"$schema", NULL, skip, 0}, /* for editors */
};
const size_t config_field_count = COUNT_OF(config_fields);

static const struct config initial = {
    .references = 1,
    .period_ms = 1000,
    .rescan_ms = 5000,
    .names.enabled = true,
    .http = {.port = 9779, .max_series = 20000, .keep_ended_ms = 120000},
};

static bool add_defaults(struct config *config, struct error *err)
{
    char host[HOST_NAME_MAX + 1] = "";
    if (!config->name && (gethostname(host, sizeof host) < 0 || !name_check(host, MAX_NAME_BYTES, err)))
        return error_set(err, STATUS_INVALID, "the host name cannot serve as the sensor's; set \"name\" or -n");
    if (config->model_path && config->attribution == ATTRIBUTION_PROPORTIONAL)
        return error_set(err, STATUS_INVALID,
                         "the proportional method reads no model; leave out \"model\" or \"attribution\"");
    if ((config->default_groups || field_get(config->json, "meters", NULL)) && !field_get(config->json, "energy", NULL))
        config->energy = ENERGY_WHERE_POSSIBLE;
    for (size_t i = 0; i < config->output_count; i++) {
        if (config->outputs[i].type == OUTPUT_VM_ENERGY && !field_get(config->json, "energy", NULL))
            config->energy = ENERGY_ON;
        if (config->outputs[i].type == OUTPUT_VM_ENERGY && config->energy == ENERGY_OFF)
            return error_set(err, STATUS_INVALID, "the vm_energy output has nothing to write; set \"energy\" to true");
    }
    return default_to(&config->name, host, err) && default_to(&config->sysfs_root, "/sys", err) &&
           default_to(&config->names.root, "", err) && default_to(&config->http.address, "127.0.0.1", err) &&
           default_to(&config->kubernetes.node_name, config->name, err) &&
           default_to(&config->kubernetes.token_file, SERVICE_ACCOUNT "/token", err) &&
           default_to(&config->kubernetes.ca_file, SERVICE_ACCOUNT "/ca.crt", err);
}

static bool compile(struct config *config, struct error *err)
{
    config->rules = rule_set_load(field_get(config->json, "rules", NULL), config->rules_directory,
                                  field_get(config->json, "builtin_rules", NULL), err);
    if (!config->rules)
        return false;
    config->selection = selection_load(field_get(config->json, "select", NULL), err);
    return config->selection || error_wrap(err, "select");
}

struct config *config_from_json(json_object *json, const char *file, struct error *err)
{
    struct config *config = allocate(sizeof *config, err);
    if (!config)
        return NULL;
    *config = initial;
    config->json = json_object_get(json);
    if ((!file || default_to(&config->file, file, err)) &&
        fields_read(json, config_fields, config_field_count, config, err) && outputs_config_finish(config, err) &&
        groups_finish(config, err) && add_defaults(config, err) && compile(config, err))
        return config;
    config_unref(config);
    return NULL;
}
