/* Reads the event groups under `system` and `container`. */
#include "parts.h"

#include <sensor/data/schema.h>

#include <json-c/json.h>
#include <string.h>
#include <strings.h>

enum {
    MAX_GROUPS = 32,
    MAX_GROUP_NAME_BYTES = 64,
    MAX_EVENTS = 64,
};

static bool check_event(const struct strings *events, size_t index, struct error *err)
{
    const char *event = events->items[index];
    if (!name_check(event, MAX_NAME_BYTES, err))
        return error_wrap(err, "item %zu", index + 1);
    if (strcasecmp(event, "auto") == 0)
        return error_set(err, STATUS_INVALID, "\"auto\" stands alone; put other events in another group");
    if (strcasecmp(event, "time_enabled") == 0 || strcasecmp(event, "time_running") == 0)
        return error_set(err, STATUS_INVALID, "\"%s\" is no event: every group reports it; remove it", event);
    for (size_t i = 0; i < index; i++)
        if (strcasecmp(event, events->items[i]) == 0)
            return error_set(err, STATUS_INVALID, "\"%s\" is there twice; keep one", event);
    return true;
}

static bool read_events(json_object *value, void *destination, struct error *err)
{
    struct group_config *group = destination;
    struct strings *events = &group->events;
    if (!field_strings(value, events, err))
        return false;
    for (size_t i = 0; i < events->count; i++)
        field_trim(events->items[i]);
    group->automatic = events->count == 1 && strcasecmp(events->items[0], "auto") == 0;
    if (group->automatic)
        strings_clear(events);
    if (events->count > MAX_EVENTS)
        return error_set(err, STATUS_INVALID, "expected at most %d events, not %zu", MAX_EVENTS, events->count);
    for (size_t i = 0; i < events->count; i++)
        if (!check_event(events, i, err))
            return false;
    return true;
}

static bool read_monitoring_type(json_object *value, void *destination, struct error *err)
{
    static const char *const words[] = {"MONITOR_ALL_CPU_PER_SOCKET", "MONITOR_ONE_CPU_PER_SOCKET",
                                        "ALL_CPU_PER_SOCKET", "ONE_CPU_PER_SOCKET", NULL};
    unsigned index = 0;
    if (!field_choice(value, words, &index, err))
        return false;
    *(bool *)destination = index % 2;
    return true;
}

static const struct field group_fields[] = {
    {"events", NULL, read_events, 0},
    {"monitoring_type", "mode", read_monitoring_type, offsetof(struct group_config, one_cpu_per_socket)},
};

/* A group's name becomes the name of a file and a key in MongoDB. */
static bool check_group_name(const struct config *config, const char *name, bool system, struct error *err)
{
    static const char *const reserved[] = {GROUP_ENERGY,
                                           GROUP_ENERGY_TOTAL,
                                           GROUP_ENERGY_MODEL,
                                           GROUP_ENERGY_ACTIVITY,
                                           GROUP_ENERGY_BUSY_TIME,
                                           GROUP_ENERGY_ACCEL,
                                           GROUP_ENERGY_ACCEL_TOTAL,
                                           GROUP_ACCEL_USE,
                                           GROUP_ACCEL_USE_TOTAL,
                                           GROUP_ENERGY_NODE,
                                           "runs",
                                           "targets"};
    if (!name_check(name, MAX_GROUP_NAME_BYTES, err))
        return false;
    if (strpbrk(name, "/\\") || strchr(".$", *name))
        return error_set(err, STATUS_INVALID,
                         "a group names a file, so it cannot hold / or \\, or start with . or $; rename it");
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (strcasecmp(name, reserved[i]) == 0)
            return error_set(err, STATUS_INVALID, "this name is reserved for what the sensor itself writes; rename it");
    for (size_t i = 0; i < config->group_count; i++)
        if (config->groups[i].system == system && strcasecmp(name, config->groups[i].name) == 0)
            return error_set(err, STATUS_INVALID, "there is already a group \"%s\"; keep one", config->groups[i].name);
    return true;
}

static struct group_config *add_group(struct config *config, const char *name, bool system, struct error *err)
{
    if (config->group_count == MAX_GROUPS) {
        error_format(err, STATUS_INVALID, "expected at most %d groups in all", MAX_GROUPS);
        return NULL;
    }
    if (!config->groups && !(config->groups = allocate(MAX_GROUPS * sizeof *config->groups, err)))
        return NULL;
    struct group_config *group = &config->groups[config->group_count++];
    group->system = system;
    return default_to(&group->name, name, err) ? group : NULL;
}

static bool read_group(struct config *config, const char *name, bool system, json_object *json, struct error *err)
{
    if (!check_group_name(config, name, system, err))
        return false;
    if (!json_object_is_type(json, json_type_object))
        return field_refuse(json, "a group such as {\"events\": [\"cycles\"]}", err);
    struct group_config *group = add_group(config, name, system, err);
    if (!group || !fields_read(json, group_fields, COUNT_OF(group_fields), group, err))
        return false;
    return group->automatic || group->events.count ||
           error_set(err, STATUS_INVALID, "expected \"events\" (or -e): one event or more, or \"auto\"");
}

static bool read_groups(json_object *groups, struct config *config, bool system, struct error *err)
{
    if (!json_object_is_type(groups, json_type_object))
        return field_refuse(groups, "groups by name, such as {\"core\": {\"events\": \"auto\"}}", err);
    json_object_object_foreach (groups, name, json) {
        if (!read_group(config, name, system, json, err))
            return error_wrap(err, "group \"%.64s\"", name);
    }
    return true;
}

bool read_system_groups(json_object *value, void *destination, struct error *err)
{
    return read_groups(value, destination, true, err);
}

bool read_container_groups(json_object *value, void *destination, struct error *err)
{
    return read_groups(value, destination, false, err);
}

bool groups_finish(struct config *config, struct error *err)
{
    static const struct {
        const char *name;
        bool system;
        bool one_cpu_per_socket;
    } defaults[] = {{"rapl", true, true}, {"msr", true, false}, {"core", false, false}};
    if (config->group_count)
        return true;
    config->default_groups = true;
    for (size_t i = 0; i < COUNT_OF(defaults); i++) {
        struct group_config *group = add_group(config, defaults[i].name, defaults[i].system, err);
        if (!group)
            return false;
        group->automatic = true;
        group->one_cpu_per_socket = defaults[i].one_cpu_per_socket;
    }
    return true;
}
