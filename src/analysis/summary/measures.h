/* How the columns of a recording become the measures of a summary. */
#pragma once

#include <sensor/analysis/summary.h>
#include <sensor/base/buffer.h>

/* Starts zeroed. */
struct measures {
    struct buffer groups;   /* by group: a reference to the first schema in which it had a row, or NULL */
    struct buffer counters; /* the columns of those groups, but for energy */
    unsigned domains;       /* a bit for each that those groups have */
    unsigned attributed;    /* and for each of those that is divided among targets */
    bool has_machine_energy;
    bool has_idle;
    const char *withheld; /* an event that some row lacks, as it does not add up over its targets; or NULL */
    size_t count;
    struct summary_measure *items; /* NULL until they are laid out */
};

/* Where a node's sum stands in its row. */
struct node_share {
    bool several;    /* the row has other nodes too */
    uint64_t row_ns; /* 0 if it is not known */
};

void measures_clear(struct measures *measures);
/* Notes the groups that the tick has rows of. False when memory ran out. */
bool measures_meet(struct measures *measures, const struct tick *tick);
/* Fixes `items` from the groups met so far. False when memory ran out. */
bool measures_lay_out(struct measures *measures);
/* Adds a sum's counters to a row's value for each measure. */
void measures_add_counters(struct measures *measures, const struct sum *sum, const struct node_share *share,
                           struct summary_value *values);
/* Warns of each group that did not count all of the time, in the sums that were added. */
void measures_warn(const struct measures *measures);
