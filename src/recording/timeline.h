/* What a node's stored ticks do not say themselves: the time that they and their meters cover, and the gaps between. */
#pragma once

#include <sensor/formats/stored.h>
#include <sensor/formats/summed.h>

/* Starts zeroed. */
struct timeline {
    int64_t tick_ms;      /* the latest */
    uint64_t interval_ns; /* what it covers; 0 if unknown */
    int64_t
        late_ms; /* how long after its timestamp it was read, where that shows; negative for a sum that ends early */
    bool has_tick;
    bool restarted;     /* since that tick */
    uint64_t period_ms; /* of the run, or its output's `every`, if it was recorded */
    uint64_t usual_step_ms;
    int64_t announced_ms; /* a record gave this tick's interval */
    uint64_t announced_ns;
    int64_t stated_ms; /* likewise, but the tick need not be irregular */
    uint64_t stated_ns;
    int64_t summed_ms; /* the tick that `summed` tells of */
    struct summed summed;
    struct buffer meters; /* the owner frees it */
};

/* Empty if `end_ms` is not past `start_ms`. */
struct time_span {
    int64_t start_ms;
    int64_t end_ms;
};

/* Takes in a run record. False when memory ran out. */
bool timeline_note(struct timeline *timeline, const struct stored_item *record);
/* Moves on to a tick, and returns the gap before it. Its own interval and its file's usual step may be 0. */
struct time_span timeline_advance(struct timeline *timeline, int64_t tick_ms, uint64_t interval_ns, uint64_t step_ms);
/* 0 if unknown. */
uint64_t timeline_period_ms(const struct timeline *timeline);
/* The room that timeline_complete() needs in a tick. */
size_t timeline_spare_words(const struct timeline *timeline);
/* Gives the present tick its interval, and the gaps of its meters. False when memory ran out. */
bool timeline_complete(struct timeline *timeline, struct tick *tick);
/* The gap between the last tick and a later record of a tick that was not stored. */
struct time_span timeline_finish(const struct timeline *timeline);
