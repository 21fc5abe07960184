/* A binary heap. */
#include "heap.h"

#include <stdlib.h>

static bool precedes(const struct heap_entry *a, const struct heap_entry *b)
{
    return a->time_ms != b->time_ms ? a->time_ms < b->time_ms : a->rank < b->rank;
}

bool heap_push(struct heap *heap, struct heap_entry entry)
{
    if (heap->count == heap->capacity) {
        size_t capacity = heap->capacity * 2 + 64;
        struct heap_entry *entries = reallocarray(heap->entries, capacity, sizeof *entries);
        if (!entries)
            return false;
        heap->entries = entries;
        heap->capacity = capacity;
    }
    size_t at = heap->count++;
    for (; at && precedes(&entry, &heap->entries[(at - 1) / 2]); at = (at - 1) / 2)
        heap->entries[at] = heap->entries[(at - 1) / 2];
    heap->entries[at] = entry;
    return true;
}

struct heap_entry heap_pop(struct heap *heap)
{
    struct heap_entry *entries = heap->entries;
    struct heap_entry first = entries[0];
    struct heap_entry last = entries[--heap->count];
    size_t at = 0;
    for (size_t child = 1; child < heap->count; at = child, child = 2 * at + 1) {
        child += child + 1 < heap->count && precedes(&entries[child + 1], &entries[child]);
        if (!precedes(&entries[child], &last))
            break;
        entries[at] = entries[child];
    }
    entries[at] = last;
    return first;
}
