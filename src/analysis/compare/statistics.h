/* Student's and Welch's statistics of samples that are never negative. NAN stands for what they cannot say. */
#pragma once

#include <stddef.h>

/* The chance of a false alarm that every interval and test allows. */
#define ALPHA 0.05

struct sample {
    size_t count;
    double mean;
    double stddev;
    double median;
    double min;
    double max;
};

struct ratio {
    double value;
    double low;
    double high;
};

/* Sorts the values. */
struct sample sample_of(double *values, size_t count);
/* Half the width of the mean's interval. */
double sample_margin(const struct sample *sample, double alpha);
/* Two-sided. */
double welch_p(const struct sample *a, const struct sample *b);
/* Of the means, with Fieller's interval. It is infinite if only the reference is 0. */
struct ratio ratio_of(const struct sample *sample, const struct sample *reference, double alpha);

/* The chance that Student's t lies further from 0 than this; and the reverse. */
double student_p(double t, double degrees);
double student_t(double p, double degrees);
