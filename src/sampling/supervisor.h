/* Starts, stops and retries the actors, within the budget. Used by one thread at a time. */
#pragma once

#include "nesting.h"
#include "reading.h"
#include "records.h"
#include "rows.h"
#include "workers.h"

enum {
    SUPERVISOR_LOG_BURST = 20
};

/* Starts zeroed. */
struct supervisor {
    const struct sampler_setup *setup;
    const struct counter_traits *traits;
    struct workers *workers;
    size_t batch_size;
    struct actor machine;
    struct monitor_table table;
    struct layout layout; /* of cgroups, with its kinds; the slots are borrowed */
    struct nesting nesting;
    struct reading quiet; /* stands for the reading of every quiet actor */
    struct reading_pool pool;
    struct schema *schema;        /* borrowed */
    struct row_writer writers[2]; /* for cgroups, and for the machine */
    struct records *records;
    int64_t retry_ns; /* no resting monitor is due before it */
    struct log_limit failure_log;
    struct log_limit missed_log;
    struct log_limit refusal_log;
    struct log_limit admission_log;
    struct log_limit *multiplexing_logs; /* one for each group */
};

/* Starts the workers, and the actor of `machine`. Cleared by the caller, also after a failure. */
bool supervisor_init(struct supervisor *supervisor, struct records *records, struct target *machine, struct error *err);
void supervisor_clear(struct supervisor *supervisor);

/* Takes note of a change. The work that it calls for is done by supervisor_step(). */
void supervisor_apply(struct supervisor *supervisor, const struct target_change *change);
/* Stops or starts a few actors, so that no tick is held up for long. False when there was nothing to do. */
bool supervisor_step(struct supervisor *supervisor);

/* Before counters_begin_tick(). `last` says that no tick may follow. */
void supervisor_begin_tick(struct supervisor *supervisor, bool last);
/*
 * Has every counting actor add to its reading. False if `pause`, which may be NULL, cut that short: changes and steps
 * may then follow, and a call with `resume` reads the rest, and those that have started since.
 */
bool supervisor_read(struct supervisor *supervisor, bool resume, const atomic_bool *pause);
/* For supervisor_init(), once the layout of cgroups is set. False when memory ran out. */
bool supervisor_init_packing(struct supervisor *supervisor, struct schema *schema, const struct layout *system);
/* Takes the readings out of the actors, into a tick that has no time yet. NULL when memory ran out: they are lost. */
struct tick *supervisor_take_tick(struct supervisor *supervisor);
/* Throws them away, at the first boundary. Outer monitors count again after the next steps. */
void supervisor_discard_readings(struct supervisor *supervisor);
/* After the readings have been reported: lets go of the monitors that were only waiting for that. */
void supervisor_end_tick(struct supervisor *supervisor);
