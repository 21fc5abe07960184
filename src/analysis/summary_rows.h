/* The sums under way, one row for each scope and set of keys. */
#pragma once

#include "summary_keys.h"
#include "summary_power.h"

#include <czmq.h>

struct tally {
    struct summary_row row;
    int64_t covered_until_ms;
    const struct timeline *covered_by;
    bool time_unknown;
    bool active; /* in the current step */
    struct tally *next_active;
    size_t slot_count;
    struct summary_value *slots;
    struct node_sum *nodes;
};

struct tallies {
    struct summary_keys keys;
    struct measures measures;
    zhashx_t *by_identity;
    struct tally *active;
    uint64_t uncovered_ns[DOMAIN_COUNT]; /* what the machines' meters lack, over the steps so far */
};

bool tallies_init(struct tallies *tallies, const char *by, struct error *err);
void tallies_clear(struct tallies *tallies);
/* The row that the subject belongs to, which lives as long as `tallies`. NULL when memory ran out. */
struct tally *tallies_find(struct tallies *tallies, enum summary_scope scope, const struct key_subject *subject);
/* Adds to a slot (see struct measures) for the node's present tick. False when memory ran out. */
bool tallies_add(struct tallies *tallies, struct tally *tally, struct node_sum *node, size_t slot, wide_sum value);
/* Hands on the rows that got a value since the last call, if any did, and zeroes them. */
bool tallies_flush(struct tallies *tallies, int64_t end_ms, summary_visitor *visit, void *context, struct error *err);
