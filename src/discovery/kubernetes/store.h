/* The little that is kept of each pod. One thread writes, and any may read. */
#pragma once

#include "discovery/names/files.h"

struct pods_store;

/* NULL when memory ran out. */
struct pods_store *pods_store_new(void);
/* Accepts NULL. */
void pods_store_free(struct pods_store *store);

/* Takes a Pod object, and returns whether anything that is kept has changed. */
bool pods_store_put(struct pods_store *store, json_object *object);
void pods_store_remove(struct pods_store *store, json_object *object);
/* Around a list: the pods that were not put between the two calls are removed. Returns how many remain. */
void pods_store_begin_list(struct pods_store *store);
size_t pods_store_end_list(struct pods_store *store);

/* As pods_find(). */
bool pods_store_find(struct pods_store *store, const struct names_query *query, uint64_t *revision,
                     struct metadata *found);
