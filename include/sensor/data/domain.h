/* The parts of a machine whose energy is measured. */
#pragma once

#include <stdbool.h>

enum domain {
    DOMAIN_PKG,
    DOMAIN_DRAM,
    DOMAIN_CORES,
    DOMAIN_GPU,
    DOMAIN_PSYS,
    DOMAIN_ACCEL,
    DOMAIN_NODE,
    DOMAIN_COUNT,
    DOMAIN_NONE = DOMAIN_COUNT,
    RAPL_DOMAIN_COUNT = DOMAIN_ACCEL, /* those before it are RAPL's */
};

/* What one entry of a domain is of, and so what the `socket` of its rows, gaps and records holds. */
enum extent {
    EXTENT_SOCKET,
    EXTENT_DEVICE, /* the device's number */
    EXTENT_NODE,   /* 0 */
};

/* No activity of the CPUs explains the others. */
#define DIVIDED_DOMAINS (1U << DOMAIN_PKG | 1U << DOMAIN_DRAM | 1U << DOMAIN_CORES)

struct domain_info {
    const char *name;       /* in configs, columns and records */
    const char *event;      /* its RAPL counter, as libpfm4 and SmartWatts know it; or NULL */
    const char *perf_event; /* the same, as the kernel's PMU does */
    const char *zone;       /* and as powercap does */
    const char *description;
    bool in_total; /* one of those that add up to a workload's energy; the others lie inside them, or around them */
    enum extent extent;
};

/* The row of DOMAIN_NONE is all NULL. */
extern const struct domain_info energy_domains[DOMAIN_COUNT + 1];

/* The domain with this name, or DOMAIN_NONE. */
enum domain domain_named(const char *name);
/* The domain that this event reads, in either spelling and any letter case, or DOMAIN_NONE. */
enum domain domain_of_event(const char *event);

struct domain_place {
    char text[24];
};

/* Where a meter is, for people: "socket 0", "device 1" or "the machine". */
struct domain_place domain_place(enum domain domain, unsigned index);
