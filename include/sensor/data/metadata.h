/* A small, flat set of strings by key. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct metadata_pair {
    char *key;
    char *value;
};

/* Starts zeroed. Pairs are sorted by key, and both halves are printable text (text.h). */
struct metadata {
    struct metadata_pair *pairs;
    size_t count;
};

#define auto_metadata __attribute__((cleanup(metadata_clear)))

void metadata_clear(struct metadata *metadata);
/* The value, or NULL. */
const char *metadata_get(const struct metadata *metadata, const char *key);
/* Copies both, made printable, and replaces an earlier value. False when memory ran out. */
bool metadata_set(struct metadata *metadata, const char *key, const char *value);
void metadata_remove(struct metadata *metadata, const char *key);
/* Sets every pair of `from` in `into`. False when memory ran out. */
bool metadata_merge(struct metadata *into, const struct metadata *from);
bool metadata_equal(const struct metadata *a, const struct metadata *b);
