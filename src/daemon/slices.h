/*
 * Readings between boundaries cut a tick into slices. Each takes the steps by itself, and the tick that is recorded is
 * their sum, so that both agree to the microjoule. For the sampler's thread.
 */
#pragma once

#include <sensor/daemon/session.h>

/* Starts zeroed, but for the first three members. */
struct slices {
    const struct steps *steps;
    slice_listener *listener;
    void *context;
    struct buffer held; /* of struct tick *: raw slices, which wait for the faults that their tick will tell of */
    size_t held_bytes;
    uint64_t cut_ns;    /* what the slices of this tick cover so far */
    struct tick *sum;   /* of those that have taken the steps */
    bool lost;          /* one of them, for lack of memory */
    uint64_t stretch;   /* how many readings on request have been passed on */
    int64_t stamped_ms; /* of the last slice */
};

/* Takes the only reference to what was counted up to a reading on request, which is NULL if that was lost. */
void slices_add(struct slices *slices, struct tick *slice);
/* The same for a tick, which holds what was counted since the last reading. Returns the whole tick, or NULL. */
struct tick *slices_end_tick(struct slices *slices, struct tick *tick, bool last);
void slices_clear(struct slices *slices);
