/* The sums under way, one row for each scope and set of keys. */
#pragma once

#include "filter.h"
#include "notes.h"

struct row_table {
    const struct summary_request *request;
    struct summary_nodes nodes;
    struct summary_keys keys;
    struct summary_filter filter;
    struct measures measures;
    zhashx_t *by_identity;
    struct open_row *active;             /* those that have a report in the present step */
    uint64_t uncovered_ns[DOMAIN_COUNT]; /* what the machines' meters lack, over the steps so far */
    unsigned scopes_met;                 /* a bit for each that has had a row, wanted or not */
    bool showed_failure;                 /* a row that was handed on is of a failed run */
};

bool row_table_init(struct row_table *table, const struct summary_request *request, struct error *err);
void row_table_clear(struct row_table *table);
/* Forgets the rows and their sums, before another playback. */
void row_table_rewind(struct row_table *table);
/* The sum that the subject belongs to, which lives as long as the rows. NULL when memory ran out. */
struct node_sum *row_table_find(struct row_table *table, enum summary_scope scope, struct summary_node *node,
                                const struct key_subject *subject);
/* A hint that row_table_cover() will soon be called with this sum. */
void row_table_prefetch(const struct node_sum *node);
/* Notes that the sum gets a report of this tick. */
void row_table_cover(struct row_table *table, const struct node_sum *node, const struct tick *tick,
                     const struct report *report);
/* sum_discount_frozen() for every sum of the tick's node. */
void row_table_discount_frozen(struct row_table *table, const struct summary_node *node, const struct tick *tick);
/* Hands on the wanted rows that got a report since the last call, if any did, and empties them. */
bool row_table_flush(struct row_table *table, int64_t end_ms, summary_visitor *visit, void *context, struct error *err);
