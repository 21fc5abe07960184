/* Mean power: each meter's joules over the time for which that meter was recorded. */
#pragma once

#include "summary_measures.h"
#include "summary_timeline.h"

/* What one row has, in the present step, of one domain of one socket. */
struct meter_sum {
    wide_sum energy;
    uint64_t covered_ns;
    int64_t tick_ms;  /* the latest tick that it had a value in */
    uint64_t tick_ns; /* that tick's part of `covered_ns` */
};

/* What one row has of one node. A row's are a list, which starts as NULL. */
struct node_sum {
    struct node_sum *next;
    const struct timeline *timeline;
    int64_t tick_ms;
    uint64_t reported_ns; /* the time in which the row had any value from this node */
    size_t socket_count;
    struct meter_sum (*meters)[DOMAIN_COUNT]; /* by socket */
};

/* Adds it if it is new. NULL when memory ran out. */
struct node_sum *node_sums_find(struct node_sum **list, const struct timeline *timeline);
void node_sums_free(struct node_sum *list);
/* For the next step. */
void node_sums_reset(struct node_sum *list);

/* Notes that the row has a value in the node's present tick. */
void node_sum_report(struct node_sum *node);
/* Adds energy of the present tick, which covers `covered_ns` however often it is called. False when memory ran out. */
bool node_sum_add(struct node_sum *node, unsigned socket, size_t domain, wide_sum energy, uint64_t covered_ns);
/* A counter was found to have stood still since `from_ms`, so the ticks since then measured nothing. */
void node_sums_uncover(struct node_sum *list, const struct timeline *timeline, unsigned socket, size_t domain,
                       int64_t from_ms);

struct domain_power {
    bool measured;         /* at some time, by some meter */
    double scale;          /* from the joules recorded to those of all the time in which the row was reported */
    uint64_t uncovered_ns; /* the most that one of its meters lacks of that time */
};

struct domain_power node_sums_power(const struct node_sum *list, size_t domain);
