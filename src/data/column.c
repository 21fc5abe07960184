/* Gives roles their names and units, and columns their descriptions in run records. */
#include <sensor/data/column.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    const char *unit;
    double scale;
    const char *suffix; /* of a column of attribution, after its domain */
} roles[ROLE_COUNT] = {
    [ROLE_NONE] = {NULL, "events", 1, NULL},
    [ROLE_TIME_ENABLED] = {"time_enabled", "ns", 1, NULL},
    [ROLE_TIME_RUNNING] = {"time_running", "ns", 1, NULL},
    [ROLE_CPU_TIME] = {"cpu_time", "ns", 1, NULL},
    [ROLE_BUSY_TIME] = {"busy_time", "ns", 1, NULL},
    [ROLE_CYCLES] = {"cycles", "events", 1, NULL},
    [ROLE_INSTRUCTIONS] = {"instructions", "events", 1, NULL},
    [ROLE_CACHE_MISSES] = {"cache_misses", "events", 1, NULL},
    [ROLE_CGROUP_FILE] = {"cgroup_file", "events", 1, NULL},
    [ROLE_METER] = {"meter", "J", J_PER_RAPL_UNIT, NULL},
    [ROLE_ENERGY] = {"energy", "J", J_PER_UJ, "_uj"},
    [ROLE_IDLE_ENERGY] = {"idle_energy", "J", J_PER_UJ, "_idle_uj"},
    [ROLE_UNATTRIBUTED_ENERGY] = {"unattributed_energy", "J", J_PER_UJ, "_unattributed_uj"},
    [ROLE_PREDICTED_ENERGY] = {"predicted_energy", "J", J_PER_UJ, "_predicted_uj"},
    [ROLE_DEVICE_BUSY] = {"device_busy_time", "ns", 1, "_busy_ns"},
    [ROLE_DEVICE_KNOWN] = {"device_known_time", "ns", 1, "_known_ns"},
};

/* By the bits of enum cpu_mode. */
static const char *const mode_keys[] = {"exclude_user", "exclude_kernel", "exclude_host"};

struct column column_new(const char *name, enum role role, enum domain domain)
{
    struct column column = {
        name, role, domain, .scale = roles[role].scale, .adds_over_time = true, .adds_over_cgroups = true};
    snprintf(column.unit, sizeof column.unit, "%s", roles[role].unit);
    return column;
}

struct column column_of_energy(char name[64], enum role role, enum domain domain)
{
    snprintf(name, 64, "%s%s", energy_domains[domain].name, roles[role].suffix);
    return column_new(name, role, domain);
}

const char *role_name(enum role role)
{
    return roles[role].name;
}

json_object *column_describe(const struct column *column)
{
    json_object *description = json_object_new_object();
    json_set_text(description, "name", column->name);
    json_set_text(description, "role", roles[column->role].name);
    json_set_text(description, "domain", energy_domains[column->domain].name);
    json_set_text(description, "unit", column->unit);
    json_set(description, "scale", json_object_new_double(column->scale));
    json_set(description, "adds_over_time", json_object_new_boolean(column->adds_over_time));
    json_set(description, "adds_over_cgroups", json_object_new_boolean(column->adds_over_cgroups));
    json_set(description, "attribution_input", column->is_input ? json_object_new_boolean(true) : NULL);
    json_set(description, "relayed", column->relayed ? json_object_new_boolean(true) : NULL);
    for (unsigned bit = 0; bit < COUNT_OF(mode_keys); bit++)
        if (column->excluded_modes >> bit & 1)
            json_set(description, mode_keys[bit], json_object_new_boolean(true));
    return description;
}

static bool flag_of(json_object *description, const char *key, bool otherwise)
{
    json_object *flag = json_object_object_get(description, key);
    return flag ? json_object_get_boolean(flag) : otherwise;
}

struct column column_from_description(const char *name, json_object *description)
{
    enum role role = ROLE_COUNT - 1;
    while (role > ROLE_NONE && strcmp(roles[role].name, json_text(description, "role")) != 0)
        role--;
    enum domain domain = role >= ROLE_METER ? domain_named(json_text(description, "domain")) : DOMAIN_NONE;
    struct column column = column_new(name, role >= ROLE_METER && domain == DOMAIN_NONE ? ROLE_NONE : role, domain);
    if (column.role == ROLE_NONE || column.role == ROLE_CGROUP_FILE) {
        snprintf(column.unit, sizeof column.unit, "%s", json_text(description, "unit"));
        column.scale = json_object_get_double(json_object_object_get(description, "scale"));
    }
    column.is_input = flag_of(description, "attribution_input", false);
    column.relayed = flag_of(description, "relayed", false);
    column.adds_over_time = flag_of(description, "adds_over_time", true);
    column.adds_over_cgroups = flag_of(description, "adds_over_cgroups", true);
    for (unsigned bit = 0; bit < COUNT_OF(mode_keys); bit++)
        column.excluded_modes |= (unsigned)flag_of(description, mode_keys[bit], false) << bit;
    return column;
}
