/* Which RAPL domains this machine has, through perf and through powercap. */
#pragma once

#include "sources/plan.h"

#define RAPL_ALL_DOMAINS ((1U << RAPL_DOMAIN_COUNT) - 1)
#define RAPL_PMU "power"
#define POWERCAP_DIRECTORY "class/powercap"

/* One energy counter of powercap: a domain of one die. */
struct zone {
    char directory[64];
    enum domain domain;
    unsigned socket; /* not of psys */
    unsigned die;
    uint64_t range_uj; /* 0 if it is not known */
};

/* Starts zeroed. Sets of domains have a bit for each. */
struct zones {
    size_t count;
    struct zone *each;       /* by die, for the owner to free; each real counter is there once */
    unsigned denied_domains; /* a zone of theirs does not open */
    struct error obstacle;   /* why the first zone that is hidden or denied cannot be read; STATUS_OK without one */
};

struct rapl {
    unsigned perf_domains;
    struct event perf_events[RAPL_DOMAIN_COUNT];
    unsigned powercap_domains; /* those that every package has, and that open */
    unsigned denied_domains;   /* they exist, or may, but are hidden or denied */
    struct error denial;
};

/* For the caller to free. NULL only when memory ran out. */
struct rapl *rapl_detect(const struct host *host, struct error *err);

/* Picks the source that has most of `wanted`, perf if it can, and returns those that it has. */
unsigned rapl_choose(const struct rapl *rapl, unsigned wanted, enum source_id *source);
void rapl_make_event(const struct rapl *rapl, enum source_id source, enum domain domain, const char *name,
                     struct event *event);
/* Says why none of `wanted` can be read, and what to do. Returns false. */
bool rapl_explain(const struct rapl *rapl, const struct host *host, unsigned wanted, struct error *err);

/* The CPUs on which perf reads each of RAPL's counters once. False, with errno set, without the PMU's cpumask. */
bool perf_rapl_cpus(const struct host *host, struct cpu_list *cpus);
/* Whether psys, or a domain of the first socket, counts anything within a few milliseconds. */
bool perf_rapl_advances(const struct host *host, const struct event *event);

/* False when memory ran out. */
bool powercap_find_zones(const struct host *host, struct zones *zones);
