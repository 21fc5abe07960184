/* Three lists, of ticks and of two sorts of records, that sequence numbers merge into one order. */
#include "queue.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct parcel *parcel_of_record(const char *json)
{
    size_t size = strlen(json) + 1;
    struct parcel *parcel = calloc(1, sizeof *parcel + size);
    if (!parcel)
        return NULL;
    parcel->made_ns = clock_monotonic_ns();
    memcpy(parcel->record, json, size);
    return parcel;
}

struct parcel *parcel_of_tick(struct tick *tick)
{
    struct parcel *parcel = parcel_of_record("");
    if (parcel)
        parcel->tick = tick_ref(tick);
    return parcel;
}

bool parcel_is_essential(const struct parcel *parcel)
{
    static const char *const starts[] = {"{\"type\":\"start\"", "{\"type\":\"stop\"", "{\"type\":\"drop\""};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (strncmp(parcel->record, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

void parcel_free(struct parcel *parcel)
{
    if (parcel)
        tick_unref(parcel->tick);
    free(parcel);
}

void loss_merge(struct loss *into, const struct loss *from)
{
    if (!from->count)
        return;
    into->first_ms = into->count ? MIN(into->first_ms, from->first_ms) : from->first_ms;
    into->last_ms = into->count ? MAX(into->last_ms, from->last_ms) : from->last_ms;
    into->count += from->count;
}

void loss_add(struct loss *loss, int64_t timestamp_ms)
{
    loss_merge(loss, &(struct loss){.count = 1, .first_ms = timestamp_ms, .last_ms = timestamp_ms});
}

static uint64_t parcel_bytes(const struct parcel *parcel)
{
    return parcel->tick ? parcel->tick->size_bytes : sizeof *parcel + strlen(parcel->record);
}

static struct parcel_list *list_for(struct queue *queue, const struct parcel *parcel)
{
    if (parcel->tick)
        return &queue->ticks;
    return parcel_is_essential(parcel) ? &queue->essentials : &queue->records;
}

/* `link` is the list's first, or the `next` of its last. */
static void list_insert(struct parcel_list *list, struct parcel **link, struct parcel *parcel)
{
    parcel->next = *link;
    *link = parcel;
    if (!parcel->next)
        list->last = parcel;
    list->count++;
    list->bytes += parcel_bytes(parcel);
}

static struct parcel *list_pop(struct parcel_list *list)
{
    struct parcel *parcel = list->first;
    list->first = parcel->next;
    list->count--;
    list->bytes -= parcel_bytes(parcel);
    return parcel;
}

void parcel_list_append(struct parcel_list *list, struct parcel *parcel)
{
    list_insert(list, list->first ? &list->last->next : &list->first, parcel);
}

void parcel_list_clear(struct parcel_list *list)
{
    while (list->first)
        parcel_free(list_pop(list));
    list->last = NULL;
}

uint64_t queue_push(struct queue *queue, struct parcel *parcel, struct loss *dropped)
{
    struct parcel_list *list = list_for(queue, parcel);
    uint64_t bytes = parcel_bytes(parcel);
    uint64_t lost_records = 0;
    if (list == &queue->essentials && list->first && list->bytes + bytes > QUEUE_RECORD_BYTES) {
        parcel_free(parcel);
        return 1;
    }
    while (list->first && list->bytes + bytes > (parcel->tick ? queue->limit_bytes : QUEUE_RECORD_BYTES)) {
        struct parcel *oldest = list_pop(list);
        if (oldest->tick)
            loss_add(dropped, oldest->tick->timestamp_ms);
        else
            lost_records++;
        parcel_free(oldest);
    }
    parcel->sequence = queue->next_sequence++;
    parcel_list_append(list, parcel);
    return lost_records;
}

void queue_clear(struct queue *queue)
{
    parcel_list_clear(&queue->ticks);
    parcel_list_clear(&queue->essentials);
    parcel_list_clear(&queue->records);
}

static const struct parcel *older(const struct parcel *a, const struct parcel *b)
{
    return !b || (a && a->sequence < b->sequence) ? a : b;
}

const struct parcel *queue_peek(const struct queue *queue)
{
    return older(queue->ticks.first, older(queue->essentials.first, queue->records.first));
}

struct parcel *queue_pop(struct queue *queue)
{
    const struct parcel *oldest = queue_peek(queue);
    return oldest ? list_pop(list_for(queue, oldest)) : NULL;
}

void queue_put_back(struct queue *queue, struct parcel *parcel)
{
    struct parcel_list *list = list_for(queue, parcel);
    list_insert(list, &list->first, parcel);
}
