/* What the columns of a recording mean, and how they become the measures of a summary. */
#pragma once

#include <sensor/analysis/summary.h>
#include <sensor/recording/recording.h>

enum {
    /* Energy is summed in 2^-32 microjoules, which both of its units are whole multiples of. */
    ENERGY_FRACTION_BITS = 32,
};

struct meaning {
    const struct recorded_column *column; /* NULL if it has not been met */
    enum role role;
    int domain;               /* -1 for anything but energy */
    enum summary_scope scope; /* of energy on `all` */
    bool on_machine;
    bool on_workloads;
    size_t measure; /* of a counter, once they are laid out */
    wide_sum total; /* of a time column */
};

/* Starts zeroed. A row's sums have a slot for each domain, and then one for each column. */
struct measures {
    struct meaning *meanings; /* by column */
    size_t meaning_count;
    bool has_domain[DOMAIN_COUNT];
    size_t count;
    struct summary_measure *items;
};

void measures_clear(struct measures *measures);
/* Notes that the column has a value. The result, NULL when memory ran out, lives until the next call. */
struct meaning *measures_meet(struct measures *measures, const struct recorded_column *column, bool on_machine);
/* Fixes `items` from the columns met so far. False when memory ran out. */
bool measures_lay_out(struct measures *measures);
/* Turns a row's slots into a value for each measure. */
void measures_fill(const struct measures *measures, const struct summary_value *slots, size_t slot_count,
                   struct summary_value *values);
/* Warns of each group that did not count all of the time. */
void measures_warn(const struct measures *measures);

static inline bool meaning_is_time(const struct meaning *meaning)
{
    return meaning->role == ROLE_TIME_ENABLED || meaning->role == ROLE_TIME_RUNNING;
}
