/* Means, intervals and tests, from the incomplete beta function up. */
#include "statistics.h"

#include <math.h>
#include <stdlib.h>

#define TINY 1e-300
#define PRECISION 1e-15

enum {
    MAX_TERMS = 10000,
    BISECTIONS = 60,
    MAX_LOG_T = 40,
};

/* I_x(a, b) by its continued fraction (DLMF 8.17.22), which converges quickly below the mean. `rest` is 1 - x. */
static double beta_below_mean(double a, double b, double x, double rest)
{
    double fraction = 1;
    double upper = 1;
    double lower = 0;
    for (unsigned n = 1; n < MAX_TERMS; n++) {
        double m = n >> 1U;
        double term = x * (n & 1U ? -(a + m) * (a + b + m) : m * (b - m)) / ((a + n - 1) * (a + n));
        upper = 1 + term / upper;
        lower = 1 + term * lower;
        upper = fabs(upper) < TINY ? TINY : upper;
        lower = 1 / (fabs(lower) < TINY ? TINY : lower);
        fraction *= upper * lower;
        if (fabs(upper * lower - 1) < PRECISION)
            break;
    }
    return exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log(rest)) / (a * fraction);
}

double student_p(double t, double degrees)
{
    double a = degrees / 2;
    double b = 0.5;
    double x = degrees / (degrees + t * t);
    double rest = t * t / (degrees + t * t);
    return x < (a + 1) / (a + b + 2) ? beta_below_mean(a, b, x, rest) : 1 - beta_below_mean(b, a, rest, x);
}

double student_t(double p, double degrees)
{
    double low = -MAX_LOG_T;
    double high = MAX_LOG_T;
    for (int i = 0; i < BISECTIONS; i++) {
        double middle = (low + high) / 2;
        *(student_p(exp(middle), degrees) > p ? &low : &high) = middle;
    }
    return exp(low);
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

struct sample sample_of(double *values, size_t count)
{
    if (!count)
        return (struct sample){0, NAN, NAN, NAN, NAN, NAN};
    qsort(values, count, sizeof *values, by_value);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    double mean = sum / (double)count;
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += pow(values[i] - mean, 2);
    return (struct sample){
        .count = count,
        .mean = mean,
        .stddev = count > 1 ? sqrt(squares / (double)(count - 1)) : NAN,
        .median = (values[(count - 1) / 2] + values[count / 2]) / 2,
        .min = values[0],
        .max = values[count - 1],
    };
}

static double variance_of_mean(const struct sample *sample)
{
    return sample->stddev * sample->stddev / (double)sample->count;
}

/* Welch and Satterthwaite's, for the sum of two variances. */
static double degrees_of(double a, const struct sample *of_a, double b, const struct sample *of_b)
{
    return (a + b) * (a + b) / (a * a / (double)(of_a->count - 1) + b * b / (double)(of_b->count - 1));
}

double sample_margin(const struct sample *sample, double alpha)
{
    return sample->count < 2 ? NAN : student_t(alpha, (double)(sample->count - 1)) * sqrt(variance_of_mean(sample));
}

double welch_p(const struct sample *a, const struct sample *b)
{
    if (a->count < 2 || b->count < 2)
        return NAN;
    double of_a = variance_of_mean(a);
    double of_b = variance_of_mean(b);
    if (of_a + of_b == 0)
        return a->mean == b->mean;
    return student_p((a->mean - b->mean) / sqrt(of_a + of_b), degrees_of(of_a, a, of_b, b));
}

/* For a reference whose own interval reaches 0, where Fieller's has no upper end. */
static struct ratio by_delta_method(const struct sample *sample, const struct sample *reference, double alpha)
{
    double value = sample->mean / reference->mean;
    double own = sample->mean > 0 ? variance_of_mean(sample) / pow(sample->mean, 2) : 0;
    double other = variance_of_mean(reference) / pow(reference->mean, 2);
    double factor = exp(student_t(alpha, degrees_of(own, sample, other, reference)) * sqrt(own + other));
    return (struct ratio){value, value / factor, value * factor};
}

struct ratio ratio_of(const struct sample *sample, const struct sample *reference, double alpha)
{
    double value = sample->mean / reference->mean;
    if (sample->count < 2 || reference->count < 2)
        return (struct ratio){value, NAN, NAN};
    if (reference->mean == 0)
        return (struct ratio){value, sample->mean > sample_margin(sample, alpha) ? INFINITY : 0, INFINITY};
    double own = variance_of_mean(sample);
    double other = variance_of_mean(reference);
    if (own + other == 0)
        return (struct ratio){value, value, value};
    /* With the degrees of freedom of Welch's test, the interval holds 1 just when that test shows no difference. */
    double t = student_t(alpha, degrees_of(own, sample, other, reference)) / reference->mean;
    double firmness = 1 - t * t * other;
    if (firmness <= 0)
        return by_delta_method(sample, reference, alpha);
    double margin = t * sqrt(firmness * own + value * value * other);
    return (struct ratio){value, fmax(0, (value - margin) / firmness), (value + margin) / firmness};
}
