/* What a row of a summary covers and rests on. */
#pragma once

#include "measures.h"
#include "nodes.h"

#include <sensor/base/clock.h>
#include <sensor/data/basis.h>

/* A late reading's own time, and the ticks that it covers, are read from the clock a moment apart. */
#define NOTABLE_LACK_NS (5 * NS_PER_MS)

/* What run records say of the ticks in a sum, for one domain. */
struct recorded_sum {
    unsigned activities; /* of struct recorded_basis, in the ticks that were divided proportionally */
    bool idle_changed;
    bool fitted;
    uint64_t idle_uw;
    double fit_error_ns; /* the error that the records of fitted models give, times the time */
    double fit_ns;
};

/* What one row has of one node, in the present step. */
struct node_sum {
    struct sum sum;
    struct basis basis;
    struct recorded_sum recorded[DOMAIN_COUNT];
    double carbon_uj;      /* the energy, times the intensity of its tick; NAN if one is unknown */
    double inner_uj;       /* of SCOPE_OTHER: what the meters inside the node's read in the time that it covers */
    int64_t inner_lack_ns; /* and the time that they lack */
    int64_t basis_ms;      /* the last tick in `basis` */
    struct summary_node *node;
    struct open_row *row;
    struct node_sum *next;
};

/* Adds the basis of a tick, once however many of its reports the sum gets. */
void node_sum_add_basis(struct node_sum *sum, const struct tick *tick, const struct basis *basis);
/* Empties it for the next step. */
void node_sum_reset(struct node_sum *sum);

struct row_subject {
    const struct summary_request *request;
    const struct measures *measures;
    struct summary_nodes *nodes; /* with their step closed */
    const struct node_sum *sums;
    bool of_own_nodes; /* no other node could have added to it */
    int exit_status;   /* of the runs in it */
};

/* Fills in the row's coverage, basis, carbon and notes, once it has its sums. False when memory ran out. */
bool summary_row_explain(struct summary_row *row, const struct row_subject *subject);
