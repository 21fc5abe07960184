/* Any meter's account: what has passed its guard, and what went wrong in which tick. It does no I/O. */
#pragma once

#include "guard.h"

#include <sensor/sources/counters.h>

struct meter {
    enum domain domain; /* DOMAIN_NONE for an event that shares a perf group with a meter */
    unsigned index;     /* of its socket or device */
    const char *name;   /* of the domain, or of that event */
    const char *source;
    bool attributed;          /* the energy groups are made from it */
    int64_t frozen_ns;        /* a counter that stands still for this long is frozen; 0 if it may */
    int64_t never_started_ns; /* the same, at the end of a run in which it never advanced */
    int64_t jitter_ns; /* by how much a reading may differ from its tick's time, and still count as covering it */
    struct guard guard;

    bool failing;      /* it has no reading just now */
    const char *cause; /* of its last fault */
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

#define meter_note_fault(meter, fault, ...)                                                                            \
    ((meter)->cause = (fault), error_format(&(meter)->problem, STATUS_FAILED, __VA_ARGS__))

/* `source` outlives it. Its guard has the domain's bound. */
void meter_init(struct meter *meter, enum domain domain, unsigned index, const char *source, double units_per_j);
/*
 * Takes a read of its counters, which is empty if that failed. They had stopped `stopped_ns` before it. Returns whether
 * a step was counted.
 */
bool meter_judge(struct meter *meter, const struct meter_sample *sample, int64_t now_ns, int64_t stopped_ns,
                 int64_t suspended_ns);
/* What has passed the guard so far belongs to the tick under way. */
void meter_take_account(struct meter *meter, int64_t now_ns);
/* Closes its account of a tick. True, with `fault` filled, if it did not cover just that tick's time. */
bool meter_end_tick(struct meter *meter, const struct tick_bounds *tick, struct meter_fault *fault);

/* Microjoules in perf's unit of 2^-32 J, modulo 2^64, so that differences of totals are exact. */
uint64_t meter_perf_units(uint64_t energy_uj);
