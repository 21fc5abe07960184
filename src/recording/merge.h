/* The items of all the files of a recording, in the order of time. */
#pragma once

#include "files.h"
#include "heap.h"

/* Starts zeroed. An item's origin is the index of its file. */
struct merge {
    struct catalog *catalog;
    struct stored_files files;
    bool played;
    struct heap heap;
    uint64_t arrivals;
    struct stored_item *chain_end; /* the last item that the current file yielded, while it is in the heap */
    int64_t now_ms;                /* of the last item handed on */
    int64_t emitted_ms;            /* of the last item that the current file yielded */
};

/* Takes the item, also on failure. */
typedef bool item_visitor(void *context, struct stored_item *item, struct error *err);

/* Cleared by the caller, also after a failure. */
bool merge_open(struct merge *merge, char *const *paths, size_t path_count, struct error *err);
void merge_clear(struct merge *merge);
/* Items with rows never go back in time. */
bool merge_play(struct merge *merge, item_visitor *visit, void *context, struct error *err);
