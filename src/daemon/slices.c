/* Holds slices until their tick is over, takes them through the steps, and sums them. */
#include "slices.h"

#include <sensor/base/cleanup.h>
#include <sensor/data/tick_merge.h>

#include <sys/param.h>

/* Past this, slices go on without waiting, and a meter's fault shows only in the later ones of their tick. */
#define MAX_HELD_BYTES (16U << 20U)

/* What is known of the tick that slices are part of. */
struct whole {
    int64_t timestamp_ms;
    uint64_t interval_ns;
    struct buffer gaps; /* of struct energy_gap */
};

/* Nobody knows when in a tick a meter failed, so each slice bears its part of that. Takes the only reference. */
static struct tick *share_gaps(struct tick *tick, const struct whole *whole)
{
    const struct energy_gap *gaps = (const struct energy_gap *)whole->gaps.data;
    tick->gap_count = whole->gaps.length / sizeof *gaps;
    if (!tick->gap_count)
        return tick;
    tick->gaps = gaps;
    tick = tick_repack(tick, tick->schema, 0);
    for (size_t i = 0; tick && i < tick->gap_count; i++)
        ((struct energy_gap *)tick->gaps)[i].covered_ns =
            (uint64_t)((__uint128_t)gaps[i].covered_ns * tick->interval_ns / MAX(1, whole->interval_ns));
    return tick;
}

static void pass_on(struct slices *slices, struct tick *slice, const struct whole *whole, bool ends)
{
    int64_t stamp_ms = slice ? MAX(slice->timestamp_ms, slices->stamped_ms + 1) : slices->stamped_ms;
    if (slice)
        slice->timestamp_ms = whole->timestamp_ms;
    slice = slice ? share_gaps(slice, whole) : NULL;
    slice = slice ? steps_apply(slices->steps, slice) : NULL;
    struct tick *sum = NULL;
    if (slice) {
        sum = slices->sum ? tick_merge(slices->sum, slice) : tick_copy(slice, slice->schema, NULL, 0);
        slice->timestamp_ms = slices->stamped_ms = stamp_ms;
    }
    slices->listener(slices->context, slice, slices->stretch, ends);
    slices->stretch += ends;
    slices->lost |= !sum;
    tick_unref(slices->sum);
    slices->sum = sum;
    tick_unref(slice);
}

static void pass_held(struct slices *slices, const struct whole *whole)
{
    struct tick **held = (struct tick **)slices->held.data;
    for (size_t i = 0; i < slices->held.length / sizeof(struct tick *); i++)
        pass_on(slices, held[i], whole, true);
    buffer_clear(&slices->held);
    slices->held_bytes = 0;
}

void slices_add(struct slices *slices, struct tick *slice)
{
    if (slice) {
        slices->cut_ns += slice->interval_ns;
        slices->held_bytes += slice->size_bytes;
    }
    if (slices->held_bytes <= MAX_HELD_BYTES && buffer_reserve(&slices->held, sizeof(struct tick *))) {
        buffer_add(&slices->held, &slice, sizeof(struct tick *));
        return;
    }
    struct whole whole = {.timestamp_ms = slice ? slice->timestamp_ms : slices->stamped_ms};
    pass_held(slices, &whole);
    pass_on(slices, slice, &whole, true);
}

struct tick *slices_end_tick(struct slices *slices, struct tick *tick, bool last)
{
    struct whole whole = {tick->timestamp_ms, tick->interval_ns, .gaps = {0}};
    if (tick->gap_count)
        buffer_add(&whole.gaps, tick->gaps, tick->gap_count * sizeof *tick->gaps);
    tick->interval_ns -= MIN(tick->interval_ns, slices->cut_ns);
    pass_held(slices, &whole);
    pass_on(slices, tick, &whole, last);

    struct tick *sum = steal(slices->sum);
    if (slices->lost || whole.gaps.failed)
        tick_unref(steal(sum));
    slices->cut_ns = 0;
    slices->lost = false;
    if (sum) {
        sum->timestamp_ms = whole.timestamp_ms;
        sum = share_gaps(sum, &whole);
    }
    buffer_free(&whole.gaps);
    return sum;
}

void slices_clear(struct slices *slices)
{
    for (size_t i = 0; i < slices->held.length / sizeof(struct tick *); i++)
        tick_unref(((struct tick **)slices->held.data)[i]);
    buffer_free(&slices->held);
    tick_unref(steal(slices->sum));
}
