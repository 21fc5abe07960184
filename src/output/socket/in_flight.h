/* Which ticks a reader may not have had yet, for a stream on which it never says. */
#pragma once

#include "output/delivery/queue.h"

/* Ticks that were sent one after another. */
struct sent_ticks {
    struct loss ticks;
    uint64_t bytes;
    int64_t last_ns; /* monotonic */
};

/* Starts zeroed. Each pair is the older and the newer half of a window. */
struct in_flight {
    struct sent_ticks recent[2];   /* the reader's program may have read these, and not yet passed them on */
    struct sent_ticks buffered[2]; /* these may still be in a buffer of its kernel */
};

/* `bytes` of this tick are being sent. */
void in_flight_add(struct in_flight *flight, int64_t timestamp_ms, size_t bytes, int64_t now_ns);
/* The reader was found to be still there, and if `all_read` to have emptied the kernel's buffers. */
void in_flight_confirm(struct in_flight *flight, bool all_read, int64_t now_ns);
/* The stream has ended, with or without data left unread. Returns the ticks in doubt, and starts anew. */
struct loss in_flight_end(struct in_flight *flight, bool all_read);
