/* Keeps two windows over the ticks that were sent, in constant memory. */
#include "in_flight.h"

#include <sensor/base/clock.h>

/* A reader that outlives a tick by this long has dealt with it. */
#define HANDLED_NS (1500 * NS_PER_MS)
/* The most that Linux lets a socket's receive buffer grow to by default. */
#define MAX_BUFFERED_BYTES (UINT64_C(32) << 20U)

static void add(struct sent_ticks *window, bool full, int64_t timestamp_ms, size_t bytes, int64_t now_ns)
{
    struct sent_ticks *newer = &window[1];
    if (!newer->ticks.count || newer->ticks.last_ms != timestamp_ms) {
        if (full) {
            window[0] = *newer;
            *newer = (struct sent_ticks){0};
        }
        loss_add(&newer->ticks, timestamp_ms);
    }
    newer->bytes += bytes;
    newer->last_ns = now_ns;
}

void in_flight_add(struct in_flight *flight, int64_t timestamp_ms, size_t bytes, int64_t now_ns)
{
    add(flight->recent, !flight->recent[0].ticks.count, timestamp_ms, bytes, now_ns);
    add(flight->buffered, flight->buffered[1].bytes >= MAX_BUFFERED_BYTES, timestamp_ms, bytes, now_ns);
}

void in_flight_confirm(struct in_flight *flight, bool all_read, int64_t now_ns)
{
    for (size_t half = 0; half < 2; half++) {
        if (now_ns - flight->recent[half].last_ns >= HANDLED_NS)
            flight->recent[half] = (struct sent_ticks){0};
        if (all_read)
            flight->buffered[half] = (struct sent_ticks){0};
    }
}

static struct loss ticks_of(const struct sent_ticks *window)
{
    struct loss ticks = window[0].ticks;
    loss_merge(&ticks, &window[1].ticks);
    return ticks;
}

struct loss in_flight_end(struct in_flight *flight, bool all_read)
{
    /* Both windows end with the last tick, so the longer holds the other. */
    struct loss recent = ticks_of(flight->recent);
    struct loss buffered = ticks_of(flight->buffered);
    *flight = (struct in_flight){0};
    return all_read || recent.count > buffered.count ? recent : buffered;
}
