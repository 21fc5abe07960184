/* The `summed` record, which says of a tick that `every` made what its rows cannot. */
#pragma once

#include <sensor/base/buffer.h>
#include <sensor/data/basis.h>

#define RECORD_SUMMED "summed"

struct summed {
    uint64_t ticks;   /* how many were added */
    int64_t until_ms; /* the last of them, which is before the sum's timestamp if a boundary was skipped */
    bool irregular;
    bool has_basis;
    struct basis basis;
};

/* The whole record, with the tick's interval and gaps, for the caller to own; NULL when memory ran out. */
json_object *summed_describe(const struct summed *summed, const struct tick *tick);
/* The reverse. It adds each struct energy_gap to `gaps`. */
struct summed summed_read(json_object *record, struct buffer *gaps);
