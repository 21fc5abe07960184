/* A meter: one RAPL domain of one socket, its driver, and its account of what went wrong. */
#pragma once

#include "guard.h"
#include "sources/plan.h"

/* The descriptors of its counters. Only its driver changes them. */
struct meter_link {
    size_t count;
    int fds[MAX_METER_COUNTERS];
    uint64_t ranges[MAX_METER_COUNTERS];
    uint64_t marks[MAX_METER_COUNTERS]; /* powercap: the file's inode; perf: the event's enabled time */
    char *paths[MAX_METER_COUNTERS];    /* powercap: below the host's root */
};

struct meter {
    const struct meter_driver *driver;
    const struct host *host;
    const struct event *event; /* a RAPL domain, or an event that shares a perf group with one */
    unsigned socket;
    bool whole_machine;
    bool attributed; /* energy attribution reads it */
    struct meter_link link;
    bool cpus_changed;    /* since the link was made */
    size_t most_counters; /* with fewer, a part of the socket would pass for the whole */
    struct guard guard;

    struct meter_sample sample; /* of the read under way; empty if that failed */
    int64_t stopped_ns;         /* how long before that read its counters had stopped */
    bool failing;               /* its last read failed */
    const char *cause;          /* of its last fault */
    struct error problem;

    /* The guard's totals, and the clock, at the last read for a tick and at the end of the tick before. */
    struct meter_account {
        uint64_t total;
        uint64_t covered_ns;
        int64_t at_ns;
    } read, settled;
    int64_t advanced_ms;        /* the last tick in which it advanced */
    int64_t fault_from_ms;      /* where the fault under way began */
    const char *recorded_cause; /* of the fault under way, or NULL */
};

/* How one source reads its counters. */
struct meter_driver {
    const char *name;
    double units_per_j;
    uint64_t (*to_perf_units)(uint64_t total); /* NULL if it counts in perf's 2^-32 J */
    /*
     * Each new link counts from 0, and is lost with its CPU. Otherwise the counters outlive their links, and a link is
     * made anew after any failure.
     */
    bool counts_from_zero;
    /* Fills the empty link, which may stay empty where the socket has no counter. Not during host_refresh(). */
    bool (*connect)(struct meter *meter, struct error *err);
    /* Fills the sample's values and `stopped_ns`. `elapsed_ns` is the time since the last read. */
    bool (*read)(struct meter *meter, int64_t elapsed_ns, struct error *err);
};

#define DECLARE_METER(id, name) extern const struct meter_driver name;
METERS(DECLARE_METER)

/* `event` and `host` outlive it. It has no link yet. */
void meter_init(struct meter *meter, const struct meter_driver *driver, const struct host *host,
                const struct event *event, unsigned socket);
/* Makes its link anew. What its counters gained since the last read is kept only if they outlive the link. */
void meter_connect(struct meter *meter);
void meter_disconnect(struct meter *meter);

/* A read has two steps, so that one look at the clocks serves all meters. */
void meter_read(struct meter *meter);
void meter_judge(struct meter *meter, int64_t now_ns, int64_t suspended_ns);

/* Closes its account of a tick. True, with `fault` filled, if it did not cover just that tick's time. */
bool meter_end_tick(struct meter *meter, const struct tick_bounds *tick, struct meter_fault *fault);
