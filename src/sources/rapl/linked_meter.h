/* One RAPL domain of one socket, and the descriptors through which it is read at the tick. */
#pragma once

#include "sources/meters/meter.h"
#include "sources/plan.h"

/* The descriptors of its counters. Only its driver changes them. */
struct meter_link {
    size_t count;
    int fds[MAX_METER_COUNTERS];
    uint64_t ranges[MAX_METER_COUNTERS];
    uint64_t marks[MAX_METER_COUNTERS]; /* powercap: the file's inode; perf: the event's enabled time */
    char *paths[MAX_METER_COUNTERS];    /* powercap: below the host's root */
};

struct linked_meter {
    struct meter account;
    const struct rapl_driver *driver;
    const struct host *host;
    const struct event *event; /* a RAPL domain, or an event that shares a perf group with one */
    unsigned socket;
    bool whole_machine;
    struct meter_link link;
    bool cpus_changed;    /* since the link was made */
    size_t most_counters; /* with fewer, a part of the socket would pass for the whole */

    struct meter_sample sample; /* of the read under way; empty if that failed */
    int64_t stopped_ns;         /* how long before that read its counters had stopped */
};

/* How one source reads its counters. */
struct rapl_driver {
    const char *name;
    double units_per_j;
    uint64_t (*to_perf_units)(uint64_t total); /* NULL if it counts in perf's 2^-32 J */
    /*
     * Each new link counts from 0, and is lost with its CPU. Otherwise the counters outlive their links, and a link is
     * made anew after any failure.
     */
    bool counts_from_zero;
    /* Fills the empty link, which may stay empty where the socket has no counter. Not during host_refresh(). */
    bool (*connect)(struct linked_meter *meter, struct error *err);
    /* Fills the sample's values and `stopped_ns`. `elapsed_ns` is the time since the last read. */
    bool (*read)(struct linked_meter *meter, int64_t elapsed_ns, struct error *err);
};

#define DECLARE_RAPL_DRIVER(id, name) extern const struct rapl_driver name;
RAPL_SOURCES(DECLARE_RAPL_DRIVER)

/* `event` and `host` outlive it. It has no link yet. */
void linked_meter_init(struct linked_meter *meter, const struct rapl_driver *driver, const struct host *host,
                       const struct event *event, unsigned socket);
/* Makes its link anew. What its counters gained since the last read is kept only if they outlive the link. */
void linked_meter_connect(struct linked_meter *meter);
void linked_meter_disconnect(struct linked_meter *meter);

/* A read has two steps, so that one look at the clocks serves all meters. */
void linked_meter_read(struct linked_meter *meter);
void linked_meter_judge(struct linked_meter *meter, int64_t now_ns, int64_t suspended_ns);
