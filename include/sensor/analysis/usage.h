/* The few figures that people ask for first, picked out of whatever groups a run has. */
#pragma once

#include <sensor/data/tick.h>

enum figure {
    FIGURE_CPU_NS,
    FIGURE_CYCLES,
    FIGURE_INSTRUCTIONS,
    FIGURE_CACHE_MISSES,
    FIGURE_PKG_UJ,
    FIGURE_DRAM_UJ,
    FIGURE_COUNT,
};

/* Where each figure is in the reports of cgroups, or of `all`, which has only the energy figures. */
struct usage_columns {
    struct column_ref of[FIGURE_COUNT];
    bool has_ipc;
};

struct usage {
    uint64_t of[FIGURE_COUNT];
};

struct usage_columns usage_columns_find(const struct schema *schema, bool system);
bool usage_has(const struct usage_columns *columns, enum figure figure);
bool usage_has_ipc(const struct usage_columns *columns);
bool usage_has_energy(const struct usage_columns *columns);

/* Adds a report's rows, over all CPUs. */
void usage_add(struct usage *usage, const struct usage_columns *columns, const struct schema *schema,
               const struct report *report);
/* NAN without cycles. */
double usage_ipc(const struct usage *usage);
/* Package and DRAM together; the cores are part of the package. */
double usage_joules(const struct usage *usage);
/* The same two in one report of a tick, each over the time that its meter covers. NAN where one has no reading. */
double usage_watts(const struct usage_columns *columns, const struct tick *tick, const struct report *report);

/*
 * What people call a target: "namespace/pod/container", a name from its metadata, or its name in reports. For the
 * caller to free; or NULL.
 */
char *workload_name(const struct target *target);
