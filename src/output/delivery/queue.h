/* Ticks and run records in the order of their arrival, within a bound. It has no lock of its own. */
#pragma once

#include <sensor/data/tick.h>

/* Each sort of record has this bound apart, so that those that tell of a loss outlast whatever else is lost. */
#define QUEUE_RECORD_BYTES (UINT64_C(4) << 20U)

/* A tick or a run record. */
struct queue_item {
    struct queue_item *next;
    uint64_t sequence;
    int64_t made_ns; /* monotonic */
    struct tick *tick;
    char record[]; /* empty with a tick */
};

/* Takes a reference to the tick. NULL when memory ran out. */
struct queue_item *queue_item_of_tick(struct tick *tick);
/* Copies the record. NULL when memory ran out. */
struct queue_item *queue_item_of_record(const char *json);
/* A `start`, `stop` or `drop` record: with these, a reader can tell what is missing. */
bool queue_item_is_essential(const struct queue_item *item);
/* Accepts NULL. */
void queue_item_free(struct queue_item *item);

/* Ticks that will never be written. Starts zeroed. */
struct loss {
    uint64_t count;
    int64_t first_ms;
    int64_t last_ms;
};

void loss_add(struct loss *loss, int64_t timestamp_ms);
void loss_merge(struct loss *into, const struct loss *from);

struct item_list {
    struct queue_item *first;
    struct queue_item *last;
    uint64_t count;
    uint64_t bytes;
};

void item_list_append(struct item_list *list, struct queue_item *item);
/* Frees the items, and leaves it zeroed. */
void item_list_clear(struct item_list *list);

/* Starts zeroed but for its limit. */
struct queue {
    uint64_t limit_bytes; /* on ticks */
    uint64_t next_sequence;
    struct item_list ticks;
    struct item_list essentials;
    struct item_list records; /* the others */
};

/*
 * Takes the item. The oldest ticks make room for a tick, and are added to `dropped`. The oldest records that are not
 * essential make room for one like them. Returns how many records went, which can include this one.
 */
uint64_t queue_push(struct queue *queue, struct queue_item *item, struct loss *dropped);
/* Frees every item. */
void queue_clear(struct queue *queue);
/* The oldest item, or NULL. */
const struct queue_item *queue_peek(const struct queue *queue);
/* The same, taken out. */
struct queue_item *queue_pop(struct queue *queue);
/* For an item that is older than all that are queued. */
void queue_put_back(struct queue *queue, struct queue_item *item);
