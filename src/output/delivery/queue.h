/* Ticks and run records in the order of their arrival, within a bound. It has no lock of its own. */
#pragma once

#include <sensor/data/tick.h>

/* Each sort of record has this bound apart, so that those that tell of a loss outlast whatever else is lost. */
#define QUEUE_RECORD_BYTES (UINT64_C(4) << 20U)

/* A tick or a run record. */
struct parcel {
    struct parcel *next;
    uint64_t sequence;
    int64_t made_ns; /* monotonic */
    struct tick *tick;
    char record[]; /* empty with a tick */
};

/* Takes a reference to the tick. NULL when memory ran out. */
struct parcel *parcel_of_tick(struct tick *tick);
/* Copies the record. NULL when memory ran out. */
struct parcel *parcel_of_record(const char *json);
/* A `start`, `stop` or `drop` record: with these, a reader can tell what is missing. */
bool parcel_is_essential(const struct parcel *parcel);
/* Accepts NULL. */
void parcel_free(struct parcel *parcel);

/* Ticks that will never be written. Starts zeroed. */
struct loss {
    uint64_t count;
    int64_t first_ms;
    int64_t last_ms;
};

void loss_add(struct loss *loss, int64_t timestamp_ms);
void loss_merge(struct loss *into, const struct loss *from);

struct parcel_list {
    struct parcel *first;
    struct parcel *last;
    uint64_t count;
    uint64_t bytes;
};

void parcel_list_append(struct parcel_list *list, struct parcel *parcel);
/* Frees the parcels, and leaves it zeroed. */
void parcel_list_clear(struct parcel_list *list);

/* Starts zeroed but for its limit. */
struct queue {
    uint64_t limit_bytes; /* on ticks */
    uint64_t next_sequence;
    struct parcel_list ticks;
    struct parcel_list essentials;
    struct parcel_list records; /* the others */
};

/*
 * Takes the parcel. The oldest ticks make room for a tick, and are added to `dropped`. The oldest records that are not
 * essential make room for one like them. Returns how many records went, which can include this one.
 */
uint64_t queue_push(struct queue *queue, struct parcel *parcel, struct loss *dropped);
/* Frees every parcel. */
void queue_clear(struct queue *queue);
/* The oldest parcel, or NULL. */
const struct parcel *queue_peek(const struct queue *queue);
/* The same, taken out. */
struct parcel *queue_pop(struct queue *queue);
/* For a parcel that is older than all that are queued. */
void queue_put_back(struct queue *queue, struct parcel *parcel);
