/* Fits a model of a given shape to points, and tries it on points that it has not seen. */
#pragma once

#include "learner.h"

struct point {
    double watts;
    double rates[TERM_COUNT];
    double seconds; /* that it stands for */
    double weight;  /* in the fit */
    unsigned fold;
};

struct points {
    struct point *items; /* at least one, in rising order of load */
    size_t count;
    enum term load_term;
    double median_w;
    double high_load; /* the highest that lasted a while */
};

struct shape {
    unsigned terms;
    bool awake;    /* it has the step, if the points can tell that from the work */
    double idle_w; /* NAN to fit it */
};

/*
 * Gives the baseline, the weights, `error`, and in `baseline_doubt_w` what noise alone leaves open. Returns the error
 * on points held out, by their weight in the fit; NAN if they are too few.
 */
double regress(const struct points *points, const struct shape *shape, struct meter_model *model);
