/* Three lists, of ticks and of two sorts of records, that sequence numbers merge into one order. */
#include "queue.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct queue_item *queue_item_of_record(const char *json)
{
    size_t size = strlen(json) + 1;
    struct queue_item *item = calloc(1, sizeof *item + size);
    if (!item)
        return NULL;
    item->made_ns = clock_monotonic_ns();
    memcpy(item->record, json, size);
    return item;
}

struct queue_item *queue_item_of_tick(struct tick *tick)
{
    struct queue_item *item = queue_item_of_record("");
    if (item)
        item->tick = tick_ref(tick);
    return item;
}

bool queue_item_is_essential(const struct queue_item *item)
{
    static const char *const starts[] = {"{\"type\":\"start\"", "{\"type\":\"stop\"", "{\"type\":\"drop\""};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (strncmp(item->record, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

void queue_item_free(struct queue_item *item)
{
    if (item)
        tick_unref(item->tick);
    free(item);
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

static uint64_t item_bytes(const struct queue_item *item)
{
    return item->tick ? item->tick->size_bytes : sizeof *item + strlen(item->record);
}

static struct item_list *list_for(struct queue *queue, const struct queue_item *item)
{
    if (item->tick)
        return &queue->ticks;
    return queue_item_is_essential(item) ? &queue->essentials : &queue->records;
}

/* `link` is the list's first, or the `next` of its last. */
static void list_insert(struct item_list *list, struct queue_item **link, struct queue_item *item)
{
    item->next = *link;
    *link = item;
    if (!item->next)
        list->last = item;
    list->count++;
    list->bytes += item_bytes(item);
}

static struct queue_item *list_pop(struct item_list *list)
{
    struct queue_item *item = list->first;
    list->first = item->next;
    list->count--;
    list->bytes -= item_bytes(item);
    return item;
}

void item_list_append(struct item_list *list, struct queue_item *item)
{
    list_insert(list, list->first ? &list->last->next : &list->first, item);
}

void item_list_clear(struct item_list *list)
{
    while (list->first)
        queue_item_free(list_pop(list));
    list->last = NULL;
}

uint64_t queue_push(struct queue *queue, struct queue_item *item, struct loss *dropped)
{
    struct item_list *list = list_for(queue, item);
    uint64_t bytes = item_bytes(item);
    uint64_t lost_records = 0;
    if (list == &queue->essentials && list->first && list->bytes + bytes > QUEUE_RECORD_BYTES) {
        queue_item_free(item);
        return 1;
    }
    while (list->first && list->bytes + bytes > (item->tick ? queue->limit_bytes : QUEUE_RECORD_BYTES)) {
        struct queue_item *oldest = list_pop(list);
        if (oldest->tick)
            loss_add(dropped, oldest->tick->timestamp_ms);
        else
            lost_records++;
        queue_item_free(oldest);
    }
    item->sequence = queue->next_sequence++;
    item_list_append(list, item);
    return lost_records;
}

void queue_clear(struct queue *queue)
{
    item_list_clear(&queue->ticks);
    item_list_clear(&queue->essentials);
    item_list_clear(&queue->records);
}

static const struct queue_item *older(const struct queue_item *a, const struct queue_item *b)
{
    return !b || (a && a->sequence < b->sequence) ? a : b;
}

const struct queue_item *queue_peek(const struct queue *queue)
{
    return older(queue->ticks.first, older(queue->essentials.first, queue->records.first));
}

struct queue_item *queue_pop(struct queue *queue)
{
    const struct queue_item *oldest = queue_peek(queue);
    return oldest ? list_pop(list_for(queue, oldest)) : NULL;
}

void queue_put_back(struct queue *queue, struct queue_item *item)
{
    struct item_list *list = list_for(queue, item);
    list_insert(list, &list->first, item);
}
