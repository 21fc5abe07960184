/* Reads the small sections of a config: labels, idle_watts, names, kubernetes, limits and http. */
#include "parts.h"

#include <json-c/json.h>
#include <math.h>
#include <string.h>

enum {
    MAX_LABELS = 64,
    MAX_LABEL_KEY_BYTES = 128,
    MAX_SOCKETS = 64,
    MAX_IDLE_WATTS = 100000,
};

static bool read_label(struct metadata *labels, const char *key, json_object *value, struct error *err)
{
    auto_free char *text = NULL;
    if (!name_check(key, MAX_LABEL_KEY_BYTES, err))
        return false;
    if (json_object_is_type(value, json_type_boolean) ? !default_to(&text, json_object_get_string(value), err)
                                                      : !field_string(value, (void *)&text, err))
        return false;
    char prefixed[sizeof "label_" + MAX_LABEL_KEY_BYTES];
    snprintf(prefixed, sizeof prefixed, "label_%s", key);
    return metadata_set(labels, prefixed, text) || error_no_memory(err);
}

bool read_labels(json_object *value, void *destination, struct error *err)
{
    if (!json_object_is_type(value, json_type_object))
        return field_refuse(value, "values by key, such as {\"run\": \"3\"}", err);
    if (json_object_object_length(value) > MAX_LABELS)
        return error_set(err, STATUS_INVALID, "expected at most %d labels", MAX_LABELS);
    json_object_object_foreach (value, key, text) {
        if (!read_label(destination, key, text, err))
            return error_wrap(err, "\"%.64s\"", key);
    }
    return true;
}

static bool read_watts(json_object *value, uint64_t *power_uw, struct error *err)
{
    const char *text = value ? json_object_get_string(value) : "";
    char *end = NULL;
    double watts = strtod(text, &end);
    if (end == text || end[strspn(end, " \t\r\n")] || strpbrk(text, "xX") || !(watts >= 0 && watts <= MAX_IDLE_WATTS))
        return field_refuse(value, "watts from 0 to 100000, such as 21.5", err);
    *power_uw = (uint64_t)llround(watts * 1e6);
    return true;
}

static bool read_idle_power(json_object *value, void *destination, struct error *err)
{
    struct idle_power *idle = destination;
    idle->by_socket = json_object_is_type(value, json_type_array);
    idle->count = field_item_count(value);
    if (!idle->count || idle->count > MAX_SOCKETS)
        return error_set(err, STATUS_INVALID, "expected watts for 1 to %d sockets", MAX_SOCKETS);
    idle->power_uw = calloc(idle->count, sizeof *idle->power_uw);
    if (!idle->power_uw)
        return error_no_memory(err);
    for (size_t i = 0; i < idle->count; i++)
        if (!read_watts(field_item_at(value, i), &idle->power_uw[i], err))
            return false;
    return true;
}

bool read_idle_watts(json_object *value, void *destination, struct error *err)
{
    struct config *config = destination;
    struct field fields[DOMAIN_COUNT];
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        fields[d] = (struct field){energy_domains[d].name, NULL, read_idle_power, d * sizeof *config->idle};
    if (!json_object_is_type(value, json_type_object))
        return field_refuse(value, "watts by domain, such as {\"pkg\": 21.5}", err);
    return fields_read(value, fields, DOMAIN_COUNT, config->idle, err);
}

/* A section that may also be just true or false. */
static bool read_switchable(json_object *value, const struct field *fields, size_t count, void *section, bool *enabled,
                            struct error *err)
{
    *enabled = true;
    if (json_object_is_type(value, json_type_object))
        return fields_read(value, fields, count, section, err);
    return field_bool(value, enabled, err) || field_refuse(value, "true, false or an object in { }", err);
}

static bool read_root(json_object *value, void *destination, struct error *err)
{
    if (!field_string(value, destination, err))
        return false;
    char *root = *(char **)destination;
    for (size_t length = strlen(root); length && root[length - 1] == '/'; length--)
        root[length - 1] = '\0';
    return true;
}

bool read_names(json_object *value, void *destination, struct error *err)
{
    static const struct field fields[] = {
        {"enabled", NULL, field_bool, offsetof(struct names_config, enabled)},
        {"root", NULL, read_root, offsetof(struct names_config, root)},
        {"docker", NULL, field_strings, offsetof(struct names_config, docker)},
        {"containers", NULL, field_strings, offsetof(struct names_config, containers)},
        {"containerd", NULL, field_strings, offsetof(struct names_config, containerd)},
        {"kubelet", NULL, field_strings, offsetof(struct names_config, kubelet)},
        {"libvirt", NULL, field_strings, offsetof(struct names_config, libvirt)},
    };
    struct names_config *names = destination;
    return read_switchable(value, fields, COUNT_OF(fields), names, &names->enabled, err);
}

bool read_kubernetes(json_object *value, void *destination, struct error *err)
{
    static const struct field fields[] = {
        {"watch_pods", NULL, field_bool, offsetof(struct kubernetes_config, watch_pods)},
        {"node_name", NULL, read_name, offsetof(struct kubernetes_config, node_name)},
        {"api_server", NULL, read_directory, offsetof(struct kubernetes_config, api_server)},
        {"token_file", NULL, field_text, offsetof(struct kubernetes_config, token_file)},
        {"ca_file", NULL, field_text, offsetof(struct kubernetes_config, ca_file)},
    };
    return fields_read(value, fields, COUNT_OF(fields), destination, err);
}

bool read_limits(json_object *value, void *destination, struct error *err)
{
    static const struct field fields[] = {
        {"targets", NULL, field_count, offsetof(struct limits_config, targets)},
        {"memory", NULL, field_size, offsetof(struct limits_config, memory_bytes)},
    };
    return fields_read(value, fields, COUNT_OF(fields), destination, err);
}

static bool read_address(json_object *value, void *destination, struct error *err)
{
    if (!read_name(value, destination, err))
        return false;
    char *address = *(char **)destination;
    size_t length = strlen(address);
    if (length > 2 && address[0] == '[' && address[length - 1] == ']') {
        memmove(address, address + 1, length - 2);
        address[length - 2] = '\0';
    }
    return true;
}

bool read_http(json_object *value, void *destination, struct error *err)
{
    static const struct field fields[] = {
        {"enabled", NULL, field_bool, offsetof(struct http_config, enabled)},
        {"address", NULL, read_address, offsetof(struct http_config, address)},
        {"port", NULL, read_port, offsetof(struct http_config, port)},
        {"max_series", NULL, field_count, offsetof(struct http_config, max_series)},
        {"keep_ended", NULL, field_duration, offsetof(struct http_config, keep_ended_ms)},
        {"kepler", NULL, field_bool, offsetof(struct http_config, kepler)},
        {"totals_by", NULL, read_totals, 0},
    };
    struct http_config *http = destination;
    return read_switchable(value, fields, COUNT_OF(fields), http, &http->enabled, err);
}
