/* A summary by target, ranked and added up across nodes for a page. */
#pragma once

#include "canvas.h"

#include <sensor/analysis/summary.h>

#define NO_MEASURE SIZE_MAX

struct rows {
    const struct summary_row **items;
    size_t count;
};

/* It borrows the step. */
struct overview {
    const struct summary_step *step;
    const struct summary_row **all;
    struct rows scopes[SCOPE_COUNT]; /* the workloads are in the order of overview_weight() */
    size_t node_key;
    size_t target_key;
    size_t name_key;
    unsigned divided_domains; /* a bit for each that workloads have */
    unsigned ranking_domains; /* those of them that add up to a workload's energy */
    size_t activity;          /* the measure that best shows how busy they were, or else the machine; or NO_MEASURE */
    /* Known once the history has been read. */
    size_t node_count;
    double recorded_ns; /* the time in which any node has readings */
};

/* False when memory ran out. */
bool overview_open(struct overview *view, const struct summary_step *step);
void overview_close(struct overview *view);

/* For human_in(): "J", "s" or "". Figures of a measure are in this unit. */
const char *measure_unit(const struct summary_measure *measure);
/* Its role in words, as "CPU time" for any clock, or else its title. */
const char *measure_title(const struct summary_measure *measure);
/* Adds "pkg + dram". */
void domains_add_names(struct buffer *out, unsigned domains);

/* Each of these is NAN if no row has it. */
double rows_sum(const struct overview *view, struct rows rows, size_t measure);
double rows_joules(const struct overview *view, struct rows rows, unsigned domains);
double rows_watts(const struct overview *view, struct rows rows, size_t measure);
void rows_carbon(struct rows rows, double *kwh, double *co2e_grams);
/* What workloads are ranked by: their energy, or else their activity. */
double overview_weight(const struct overview *view, struct rows rows);
/* Of the one row, or of the recording. */
double rows_seconds(const struct overview *view, struct rows rows);
/*
 * How much of the window the rows' figures of a domain cover, or with DOMAIN_NONE all of their figures. Of several
 * workloads it is the least, and of several nodes the mean.
 */
double rows_coverage(const struct overview *view, struct rows rows, enum domain domain);
/* Of all nodes. Its `attribution` is "" if the recording does not tell. */
struct summary_domain overview_basis(const struct overview *view, enum domain domain);
/* Adds a sentence on the basis of each domain's estimates, and on what they lack. */
void overview_add_basis(const struct overview *view, unsigned domains, struct buffer *out);
/* What a person would call the workload, with as much as it takes to tell it from the others. */
struct short_text overview_label(const struct overview *view, const struct summary_row *row);
