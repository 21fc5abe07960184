/* The parts of a machine whose energy is measured. */
#pragma once

#include <stdbool.h>

enum domain {
    DOMAIN_PKG,
    DOMAIN_DRAM,
    DOMAIN_CORES,
    DOMAIN_GPU,
    DOMAIN_PSYS,
    DOMAIN_COUNT,
    DOMAIN_NONE = DOMAIN_COUNT,
};

/* No activity of the CPUs explains the others. */
#define DIVIDED_DOMAINS (1U << DOMAIN_PKG | 1U << DOMAIN_DRAM | 1U << DOMAIN_CORES)

struct domain_info {
    const char *name;       /* in configs, columns and records */
    const char *event;      /* its RAPL counter, as libpfm4 and SmartWatts know it */
    const char *perf_event; /* the same, as the kernel's PMU does */
    const char *zone;       /* and as powercap does */
    const char *description;
    bool in_total; /* one of those that add up to a workload's energy; the others lie inside them, or around them */
};

/* The row of DOMAIN_NONE is all NULL. */
extern const struct domain_info energy_domains[DOMAIN_COUNT + 1];

/* The domain with this name, or DOMAIN_NONE. */
enum domain domain_named(const char *name);
/* The domain that this event reads, in either spelling and any letter case, or DOMAIN_NONE. */
enum domain domain_of_event(const char *event);
