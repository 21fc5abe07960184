/* The function table behind which every source of readings sits. */
#pragma once

#include "plan.h"

/* A source serves the plan's groups whose `source` is its own, and opens only if there is one. */
struct source_ops {
    const char *name;
    /*
     * Returns the state of the run, or NULL with nothing left open. The plan outlives it. `traits` arrives describing
     * the perf back end, and a source of container groups that differs overwrites it. A source with no state of its own
     * leaves `open` and `close` NULL, and gets the plan.
     */
    void *(*open)(const struct plan *plan, struct counter_traits *traits, struct error *err);
    void (*close)(void *source);
    /* As counters_begin_tick(); may be NULL. `cpus_changed` says that stamps have changed since the last call. */
    void (*begin_tick)(void *source, bool cpus_changed);
    /*
     * As counter_set_open(), counter_set_read() and counter_set_close(). A source gets the machine if it has system
     * groups, and cgroups if it has container groups. `set_close` may be NULL.
     */
    void *(*set_open)(void *source, const struct target *target, struct error *err);
    bool (*set_read)(void *set, struct reading *reading, struct error *err);
    void (*set_close)(void *set);
    /* As counters_catch_up(); may be NULL. */
    void (*catch_up)(void *source);
    /* For a source of meters, else NULL. The first adds a struct meter_fault for each that was at fault in the tick. */
    void (*end_tick)(void *source, const struct tick_bounds *tick, struct buffer *faults);
    /* Reads them, and says whether all have advanced since they opened. */
    bool (*try_meters)(void *source);
    /* As counters_collect(), counters_note() and counter_set_end(); each may be NULL. */
    void (*collect)(void *source);
    void (*note)(void *source, const struct target_change *change);
    void (*set_end)(void *set);
    /* As counter_set_watch() and counters_read_quiet(), for a source that tells of counts; else NULL. */
    void (*set_watch)(void *set, bool *news);
    void (*read_quiet)(void *source, struct reading *reading);
};

#define DECLARE_SOURCE(id, name) extern const struct source_ops name;
COUNTER_SOURCES(DECLARE_SOURCE)

/* Serves each of RAPL's drivers. Its `name` is the driver's, and rapl_source_open() stands for its `open`. */
extern const struct source_ops rapl_source;
struct rapl_driver;
void *rapl_source_open(const struct plan *plan, enum source_id source, const struct rapl_driver *driver,
                       struct error *err);
