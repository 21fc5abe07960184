/* The time of one tick that some of its reports cover together, where each may cover only a part. */
#pragma once

#include <sensor/base/buffer.h>
#include <sensor/data/tick.h>

/* Starts zeroed; the owner frees `parts`. */
struct tick_cover {
    uint64_t covered_ns;
    struct buffer parts; /* that do not touch one another; none once a report has covered the whole tick */
};

/* For the next tick. */
static inline void tick_cover_reset(struct tick_cover *cover)
{
    cover->covered_ns = cover->parts.length = 0;
}

/* Returns the time that the report covers and no earlier one did. */
uint64_t tick_cover_add(struct tick_cover *cover, const struct tick *tick, const struct report *report);
/* How much of the covered time targets got a share of a meter's energy for. `gap` is that meter's, or NULL. */
uint64_t tick_cover_shared_ns(const struct tick_cover *cover, const struct tick *tick, const struct energy_gap *gap);
