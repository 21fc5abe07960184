/* Stands in for src/sources/perf/kernel.c: a kernel with simulated PMUs, which records what is opened. */
#pragma once

#include "sources/perf/kernel.h"
#include "sources/perf/perf_group.h"

enum {
    FAKE_FDS = 1024,
    FAKE_CPUS = 128,
    FAKE_RATES = 4,
};

struct fake_event {
    struct perf_event_attr attr;
    unsigned cpu;
    bool cgroup;
    int leader; /* its own descriptor, if it leads */
    bool takes_counter;
    bool dead; /* its CPU has been offline */
    uint64_t value;
    uint64_t time_ns;
};

struct fake_rate {
    struct perf_event_attr attrs[MAX_CORE_TYPES];
    uint64_t by_cpu[FAKE_CPUS];
};

extern struct fake_kernel {
    const struct host *host;
    size_t counters; /* of the core PMU */
    size_t taken;    /* of those, by a watchdog */
    int refusal;     /* the errno value of every open, or 0 */
    int unreadable_cpu;
    size_t reads;
    size_t rate_count;
    struct fake_rate rates[FAKE_RATES]; /* any other event counts nothing */
    struct fake_event events[FAKE_FDS];
} fake;

/* The product closes these descriptors itself. Nothing else in the test makes an eventfd. */
bool fake_is_open(int fd);
/* One millisecond passes, in which each running event counts at its rate. */
void fake_advance(void);
/* As the kernel does when a CPU goes offline: events of shared PMUs move to `successor`, and the others die. */
void fake_unplug(unsigned cpu, unsigned successor);
