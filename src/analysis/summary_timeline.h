/* One node's ticks: the time that each covers, and the gaps between them. */
#pragma once

#include "summary_measures.h"

/* What is known of one domain's meter on one socket. */
struct meter_state {
    int64_t fault_ms;    /* the last tick that a record gave a time for */
    uint64_t covered_ns; /* that time */
    bool down;           /* the ticks after it have no reading */
    int64_t read_ms;     /* the last tick with a reading, and the one before that */
    int64_t earlier_ms;
};

/* Starts zeroed. */
struct timeline {
    int64_t tick_ms;      /* the latest */
    uint64_t interval_ns; /* what it covers; 0 if unknown */
    int64_t late_ms;      /* how long after its timestamp it was read, where its interval shows that */
    bool has_tick;
    bool restarted;     /* since that tick */
    uint64_t period_ms; /* of the run, if it was recorded */
    uint64_t usual_step_ms;
    int64_t announced_ms; /* a record gave this tick's interval */
    uint64_t announced_ns;
    size_t socket_count;
    struct meter_state (*meters)[DOMAIN_COUNT]; /* by socket; the owner frees it */
};

/* Time with no readings; empty if `end_ms` is not past `start_ms`. */
struct gap {
    int64_t start_ms;
    int64_t end_ms;
};

/* Adds it if it is new. NULL when memory ran out. */
struct meter_state *timeline_meter(struct timeline *timeline, unsigned socket, size_t domain);
/*
 * For a reading of that meter on `all`, in the present tick: the time that it covers. `enabled_ns` is its own
 * `time_enabled`, or 0.
 */
uint64_t timeline_meter_read(const struct timeline *timeline, struct meter_state *meter, uint64_t enabled_ns);
/* What the records say that a meter covers of the present tick. */
uint64_t timeline_meter_covers(const struct timeline *timeline, const struct meter_state *meter);

/* Takes in a run record other than a meter's fault. */
void timeline_note(struct timeline *timeline, const struct item *record);
/* For a reading: moves on to its tick if that is new, and returns the gap before it. */
struct gap timeline_advance(struct timeline *timeline, const struct item *reading);
/* The gap between the last tick and a later record of a tick that was not stored. */
struct gap timeline_finish(const struct timeline *timeline);
/* 0 if unknown. */
uint64_t timeline_period_ms(const struct timeline *timeline);
