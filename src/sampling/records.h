/* Tells the run records and the log what a tick lacks, and how a run ended. For the sampler's thread. */
#pragma once

#include "ticker.h"

#include <sensor/base/clock.h>
#include <sensor/base/log.h>
#include <sensor/base/own_cost.h>
#include <sensor/sampling/sampler.h>

/* Starts zeroed, but for the setup and the timestamp. */
struct records {
    const struct sampler_setup *setup;
    int64_t timestamp_ms; /* of the boundary that the records are about */
    struct buffer gaps;   /* of struct energy_gap: those of its tick */
    int64_t repeat_ms;    /* when meters' faults that go on are recorded again */
    struct suspend_watch suspends;
    struct own_cost cost_at_begin; /* of the first tick */
    uint64_t uncounted_count;      /* since the last tick */
    size_t uncounted_name_bytes;
    json_object *uncounted;
    struct log_limit fault_log;
    struct log_limit skipped_log;
    struct log_limit overrun_log;
};

/* `cause` is "refused", "failed" or "gone". Past a bound on the names, a target is only counted. */
void records_add_uncounted(struct records *records, const struct target *target, const char *cause);
/* After its last read: moves on to a boundary, and says what the machine's counters lack since the one before. */
void records_at_boundary(struct records *records, const struct boundary *boundary, bool last);
/* Then, if it gets a tick. */
void records_at_tick(struct records *records, const struct boundary *boundary, bool overrun, uint64_t interval_ns,
                     int64_t read_ns);
/* And before that, for a first tick which began between boundaries. */
void records_first_tick(const struct records *records, uint64_t interval_ns);
void records_lost_tick(const struct records *records);
/* `interval_ns` is the last tick's. */
void records_stop(const struct records *records, uint64_t interval_ns);
