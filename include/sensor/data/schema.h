/* The groups and columns of a run's readings. */
#pragma once

#include <sensor/data/column.h>

#include <stdatomic.h>
#include <stddef.h>

#define GROUP_ENERGY "energy"
#define GROUP_ENERGY_ACTIVITY "energy_activity"
#define GROUP_ENERGY_BUSY_TIME "energy_busy_time"
#define GROUP_ENERGY_TOTAL "energy_total"
#define GROUP_ENERGY_MODEL "energy_model"
#define GROUP_ENERGY_ACCEL "energy_accel"
#define GROUP_ENERGY_ACCEL_TOTAL "energy_accel_total"
#define GROUP_ACCEL_USE "energy_accel_use"
#define GROUP_ACCEL_USE_TOTAL "energy_accel_use_total"
#define GROUP_ENERGY_NODE "energy_node"

/* Every group starts with these two columns, but for those of microjoules and of a GPU's use, which have neither. */
enum {
    COLUMN_TIME_ENABLED,
    COLUMN_TIME_RUNNING,
    COLUMN_FIRST_EVENT,
};

struct schema_group {
    char *name;
    bool system;         /* reported on `all`, not on cgroups; one group of each sort may share a name */
    bool internal;       /* read for energy attribution only: no output gets a row of it */
    bool reserved;       /* read for attribution too, and stored, but in no table or metric */
    bool scaled;         /* its counts are scaled by enabled over running time */
    unsigned roles;      /* a bit for each that a column has */
    size_t first_column; /* the number of columns in the groups before it */
    size_t column_count;
    struct column *columns;
};

/* Built by one thread, then immutable and shared. */
struct schema {
    atomic_uint references;
    char *sensor; /* printable text */
    size_t group_count;
    struct schema_group *groups;
};

/* `group` is -1 for none. */
struct column_ref {
    int group;
    int column;
};

/* Returns one reference, or NULL. */
struct schema *schema_new(const char *sensor);
/* The same groups and columns, for a step to add to. Returns one reference, or NULL. */
struct schema *schema_copy(const struct schema *schema);
/* Adds a group with no column. The result, NULL when memory ran out, lives until the next group is added. */
struct schema_group *schema_add_group(struct schema *schema, const char *name, bool system);
/* For the last group. Copies the column, with its name made printable. False when memory ran out. */
bool schema_add_column(struct schema_group *group, struct column column);
/* Adds the two columns that a group of counters starts with. False when memory ran out. */
bool schema_add_times(struct schema_group *group);
/* Returns it, with one more reference. */
struct schema *schema_ref(struct schema *schema);
/* Accepts NULL. */
void schema_unref(struct schema *schema);

/* Of all its groups. */
size_t schema_column_count(const struct schema *schema);
bool schema_has_internal(const struct schema *schema);
/* The reported columns, each with its group, for the `start` record. The caller owns it. */
json_object *schema_describe(const struct schema *schema);

/*
 * The first reported column, of `all` or of cgroups, with this role and domain. One that counts in every mode of the
 * CPU is preferred. Groups of cgroup files are passed over.
 */
struct column_ref schema_find_column(const struct schema *schema, bool system, enum role role, enum domain domain);
/* The column that best gives a cgroup's CPU time. */
struct column_ref schema_find_cpu_time(const struct schema *schema);

static inline bool group_is_shown(const struct schema_group *group)
{
    return !group->internal && !group->reserved;
}

/* False if its entries are of devices, or of the node. */
static inline bool group_is_by_socket(const struct schema_group *group)
{
    for (size_t c = 0; c < group->column_count; c++)
        if (energy_domains[group->columns[c].domain].extent != EXTENT_SOCKET)
            return false;
    return true;
}

static inline bool group_reads_files(const struct schema_group *group)
{
    return group->roles >> ROLE_CGROUP_FILE & 1;
}

static inline const struct column *schema_column(const struct schema *schema, struct column_ref ref)
{
    return &schema->groups[ref.group].columns[ref.column];
}
