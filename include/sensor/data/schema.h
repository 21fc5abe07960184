/* The groups and columns of a run's readings. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#define GROUP_ENERGY "energy"
#define GROUP_ENERGY_TOTAL "energy_total"

#define J_PER_UJ 1e-6
#define J_PER_RAPL_UNIT 0x1p-32

/* What a column measures, as far as the sensor has a use for knowing. */
enum quantity {
    QUANTITY_OTHER,
    QUANTITY_TIME_ENABLED, /* ns */
    QUANTITY_TIME_RUNNING, /* ns */
    QUANTITY_CPU_TIME,     /* ns; on `all` it includes idle time */
    QUANTITY_CYCLES,
    QUANTITY_INSTRUCTIONS,
    QUANTITY_CACHE_MISSES,
    QUANTITY_RAPL,      /* 2^-32 J */
    QUANTITY_ENERGY_UJ, /* a column of GROUP_ENERGY or GROUP_ENERGY_TOTAL */
};

/* Every group starts with these two columns, but for the two energy groups, which have neither. */
enum {
    COLUMN_TIME_ENABLED,
    COLUMN_TIME_RUNNING,
    COLUMN_FIRST_EVENT,
};

struct schema_column {
    char *name;
    enum quantity quantity;
};

struct schema_group {
    char *name;
    bool system;   /* reported on `all`, not on cgroups; one group of each sort may share a name */
    bool internal; /* read for energy attribution only: no tick has a row of it */
    bool scaled;   /* its counts are scaled by enabled over running time */
    size_t column_count;
    struct schema_column *columns;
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
/* Adds a group with no column. The result, NULL when memory ran out, lives until the next group is added. */
struct schema_group *schema_add_group(struct schema *schema, const char *name, bool system);
bool schema_add_column(struct schema_group *group, const char *name, enum quantity quantity);
struct schema *schema_ref(struct schema *schema);
/* Accepts NULL. */
void schema_unref(struct schema *schema);

/* The index of the group's first column that measures `quantity`, or -1. */
int schema_find_quantity(const struct schema_group *group, enum quantity quantity);
/* The first reported column, of `all` or of cgroups, that measures `quantity` and has `name` (NULL for any). */
struct column_ref schema_find_column(const struct schema *schema, bool system, enum quantity quantity,
                                     const char *name);
/* The column that best gives a cgroup's CPU time. */
struct column_ref schema_find_cpu_time(const struct schema *schema);

/* Judges by the name as typed, which is all that a recording has. An event with modifiers is QUANTITY_OTHER. */
enum quantity quantity_of_name(const char *name);
/* The RAPL domain ("pkg", "dram", "cores", "gpu" or "psys") that an event's name stands for, or NULL. */
const char *rapl_domain_of_name(const char *name);
