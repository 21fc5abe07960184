/* What is counted and where: the resolved groups, and their places in a reading. */
#pragma once

#include <sensor/sources/counters.h>

#include <linux/perf_event.h>

enum {
    MAX_GROUP_EVENTS = 64,
};

/*
 * The one table of sources, in the order of reading: energy first, so that it is read closest to the tick. A row names
 * what its file defines: a `struct rapl_driver` (rapl/linked_meter.h), or a `struct source_ops` (source.h).
 */
#define RAPL_SOURCES(ROW)                                                                                              \
    ROW(SOURCE_PERF_RAPL, perf_rapl_driver)                                                                            \
    ROW(SOURCE_POWERCAP, powercap_driver)
#define COUNTER_SOURCES(ROW)                                                                                           \
    ROW(SOURCE_METERS, meter_source) /* serves every type of METER_TYPES but RAPL */                                   \
    ROW(SOURCE_BUSY_TIME, busy_time_source)                                                                            \
    ROW(SOURCE_INHERITED, inherited_source)                                                                            \
    ROW(SOURCE_RUSAGE, rusage_source)                                                                                  \
    ROW(SOURCE_BPF, bpf_source) /* serves all container groups; before perf, which takes them if it cannot open */     \
    ROW(SOURCE_PERF, perf_source)                                                                                      \
    ROW(SOURCE_CGROUP, cgroup_source)

#define SOURCE_ENUMERATOR(id, name) id,
enum source_id {
    RAPL_SOURCES(SOURCE_ENUMERATOR) COUNTER_SOURCES(SOURCE_ENUMERATOR) SOURCE_COUNT
};

enum event_scope {
    SCOPE_SOFTWARE, /* needs no counter and joins any group: the software, msr and tracepoint PMUs */
    SCOPE_CORE,     /* takes a counter of the CPU's own PMU */
    SCOPE_SHARED,   /* uncore and RAPL: counts for several CPUs, and not by cgroup */
    SCOPE_FILE,     /* read from a file of the cgroup, for all CPUs at once */
};

struct event {
    char name[256]; /* as typed */
    enum role role;
    unsigned excluded_modes;
    bool is_input; /* as in struct column */
    bool relayed;  /* likewise */
    enum event_scope scope;
    unsigned core_types;                          /* a bit for each core type that has it */
    struct perf_event_attr attrs[MAX_CORE_TYPES]; /* by core type; what to count, but not how to read it */
    const struct pmu *pmu;                        /* of a shared event, else NULL */
    enum domain domain;                           /* DOMAIN_NONE for all but meters */
    const char *resolver;                         /* "libpfm4", "sysfs", "raw", "generic" or "powercap" */
    char counted_as[256];                         /* the equivalent that stands in for the name, or "" */
    char unit[32];                                /* or "" */
    double scale;                                 /* from counts to `unit` */
};

/*
 * One group on one CPU. Its entry is `reading.values + offset`: the two times, then the group's events in order.
 *
 * `stamp` is 0 while the group is not to be counted there: the CPU is offline, or of another type, or not its socket's
 * first. It takes a new value when events that were open there have died and must be opened again.
 */
struct place {
    uint32_t cpu;
    uint32_t index;
    uint32_t offset;
    atomic_uint stamp;
};

static inline unsigned stamp_core_type(unsigned stamp)
{
    return stamp % MAX_CORE_TYPES;
}

/* For the CPUs of a socket that has no entry in a RAPL group. */
#define NO_SLOT UINT32_MAX

/* What the row of an entry says that it is of. */
struct entry_key {
    uint16_t socket;
    uint32_t cpu;
};

struct group {
    char *name;
    bool system;
    bool internal;
    bool one_cpu_per_socket;
    bool whole_machine; /* psys and cgroup files: there is one entry, under the first CPU */
    bool bare;          /* it has no columns of time */
    enum source_id source;
    size_t event_count;
    struct event *events;
    unsigned core_types;   /* those that have all its events */
    const struct pmu *pmu; /* whose cpumask places it, or NULL */
    size_t place_count;
    struct place *places; /* one for each of host.cpus; they never move, unlike the layout's slots */
    size_t key_count;
    struct entry_key *keys; /* or NULL; if it has them, there is a place for each key, and none for the CPUs */
};

/* Immutable once the sources open, but for the stamps and the generation. Groups are in the order of the schema. */
struct plan {
    const struct config *config;
    struct host *host;
    const struct hierarchy *hierarchy; /* NULL without container groups */
    size_t group_count;
    struct group *groups;
    struct rapl *rapl; /* NULL unless a group or attribution asks for it */
    size_t meter_count;
    struct found_meter *meters; /* what the energy groups are made from, by domain; none overlaps another */
    json_object *notes;         /* an array: what was logged of substitutions and omissions */
    atomic_uint generation;     /* rises after any stamp has changed */
};

static inline size_t group_column_count(const struct group *group)
{
    return (group->bare ? 0 : COLUMN_FIRST_EVENT) + group->event_count;
}

static inline const struct event *group_first_of_scope(const struct group *group, enum event_scope scope)
{
    for (size_t e = 0; e < group->event_count; e++)
        if (group->events[e].scope == scope)
            return &group->events[e];
    return NULL;
}

static inline bool group_uses_counters(const struct group *group)
{
    return group_first_of_scope(group, SCOPE_CORE) != NULL;
}

/* Such a group has one entry for each socket, which all the socket's places share. */
static inline bool group_is_rapl(const struct group *group)
{
#define SOURCE_BIT(id, name) | 1U << (id)
    return (0 RAPL_SOURCES(SOURCE_BIT)) >> group->source & 1;
}

static inline bool group_opens_events(const struct group *group)
{
    return group->source == SOURCE_PERF || group->source == SOURCE_PERF_RAPL || group->source == SOURCE_BPF ||
           group->source == SOURCE_INHERITED;
}
