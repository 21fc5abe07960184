/* What a column of readings is. Whoever shows or sums a column asks this, and never goes by its name. */
#pragma once

#include <sensor/data/domain.h>

#include <json-c/json_object.h>

#define J_PER_UJ 1e-6
#define J_PER_RAPL_UNIT 0x1p-32

/* What a column measures, as far as the sensor has a use for knowing. */
enum role {
    ROLE_NONE,
    ROLE_TIME_ENABLED,
    ROLE_TIME_RUNNING,
    ROLE_CPU_TIME,  /* on `all` it includes idle time */
    ROLE_BUSY_TIME, /* on `all`: the CPU time that was not idle */
    ROLE_CYCLES,
    ROLE_INSTRUCTIONS,
    ROLE_CACHE_MISSES,
    ROLE_CGROUP_FILE,         /* its group has one entry, whose times are those of the clock and not of a CPU */
    ROLE_METER,               /* energy as a meter counts it */
    ROLE_ENERGY,              /* on `all` what was measured, and on a cgroup its share of that */
    ROLE_IDLE_ENERGY,         /* the part of what was measured that is put down to idle power */
    ROLE_UNATTRIBUTED_ENERGY, /* and the part that no target got */
    ROLE_PREDICTED_ENERGY,    /* what a model expected the meter to read: no part of anything */
    ROLE_DEVICE_BUSY,         /* the time for which processes kept the engines of the domain's device busy */
    ROLE_DEVICE_KNOWN,        /* the time for which that is known */
    ROLE_COUNT,
};

enum cpu_mode {
    MODE_USER = 1,
    MODE_KERNEL = 2,
    MODE_HOST = 4,
};

struct column {
    const char *name; /* printable text, in a schema */
    enum role role;
    enum domain domain;      /* DOMAIN_NONE unless its role is one of energy */
    unsigned excluded_modes; /* of enum cpu_mode: what the event does not count */
    bool is_input;           /* attribution reads it, as a meter or as activity */
    char unit[32];
    double scale;           /* from a value to `unit` */
    bool adds_over_time;    /* a count does; a level, such as bytes in use, does not */
    bool adds_over_cgroups; /* pressure does not */
    bool relayed; /* energy that a VM's host tells it: one value for all sockets, which advances only now and then */
};

/* A count in its role's usual unit. It borrows `name`. */
struct column column_new(const char *name, enum role role, enum domain domain);
/* The same for a role of energy attribution, with the name that it has in reports, which is put into `name`. */
struct column column_of_energy(char name[64], enum role role, enum domain domain);

/* As the `start` record has it; NULL for ROLE_NONE. */
const char *role_name(enum role role);
/* As the `start` record has it. The caller owns it. */
json_object *column_describe(const struct column *column);
/* The reverse. It borrows `name`, and takes a role or domain that it does not know for none. */
struct column column_from_description(const char *name, json_object *description);

/* Whether it holds what was measured in microjoules, or a part of that. */
static inline bool column_is_attributed(const struct column *column)
{
    return column->role >= ROLE_ENERGY && column->role <= ROLE_UNATTRIBUTED_ENERGY;
}

static inline bool column_is_time(const struct column *column)
{
    return column->role == ROLE_TIME_ENABLED || column->role == ROLE_TIME_RUNNING;
}
