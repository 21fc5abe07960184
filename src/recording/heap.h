/* A priority queue in the order of time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct heap_entry {
    int64_t time_ms;
    uint64_t rank; /* orders entries of one time */
    void *value;
};

/* Starts zeroed; the owner frees `entries`. The first entry is the earliest. */
struct heap {
    struct heap_entry *entries;
    size_t count;
    size_t capacity;
};

/* False when memory ran out. */
bool heap_push(struct heap *heap, struct heap_entry entry);
/* The heap must not be empty. */
struct heap_entry heap_pop(struct heap *heap);
