/* Lawson and Hanson's active set method, on the normal equations. */
#include "nnls.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

/* A column is dependent if the others leave less than this part of its squared length. */
#define LEAST_PIVOT 1e-11
/* A gradient below this part of its terms is an error of rounding. */
#define LEAST_GRADIENT 1e-12

enum {
    MAX_ROUNDS = 8 * NNLS_MAX_UNKNOWNS
};

/* Plain least squares over a set of unknowns. False if their columns are dependent. */
static bool solve_set(const struct nnls_problem *problem, unsigned set, double x[NNLS_MAX_UNKNOWNS])
{
    struct nnls_problem left = *problem;
    for (size_t i = 0; i < left.count; i++) {
        if (!(set >> i & 1U))
            continue;
        if (!(left.gram[i][i] > LEAST_PIVOT * problem->gram[i][i]))
            return false;
        for (size_t row = 0; row < left.count; row++) {
            double factor = row == i ? 0 : left.gram[row][i] / left.gram[i][i];
            for (size_t column = 0; column < left.count; column++)
                left.gram[row][column] -= factor * left.gram[i][column];
            left.moments[row] -= factor * left.moments[i];
        }
    }
    for (size_t i = 0; i < left.count; i++)
        x[i] = set >> i & 1U ? left.moments[i] / left.gram[i][i] : 0;
    return true;
}

/* The unknown outside `skipped` along which the error falls fastest, or -1 if it falls along none. */
static int steepest(const struct nnls_problem *problem, unsigned skipped, const double *x)
{
    int best = -1;
    double best_slope = 0;
    for (size_t i = 0; i < problem->count; i++) {
        double gradient = problem->moments[i];
        for (size_t j = 0; j < problem->count; j++)
            gradient -= problem->gram[i][j] * x[j];
        if (skipped >> i & 1U || !(gradient > LEAST_GRADIENT * fabs(problem->moments[i])))
            continue;
        double slope = gradient / sqrt(problem->gram[i][i]);
        if (slope > best_slope) {
            best_slope = slope;
            best = (int)i;
        }
    }
    return best;
}

/* Moves x towards `goal` until an unknown reaches 0. Returns that unknown, or -1 if x got there. */
static int advance(size_t count, double *x, const double *goal)
{
    int blocking = -1;
    double step = 1;
    for (size_t i = 0; i < count; i++) {
        if (goal[i] < 0 && x[i] / (x[i] - goal[i]) <= step) {
            step = x[i] / (x[i] - goal[i]);
            blocking = (int)i;
        }
    }
    for (size_t i = 0; i < count; i++)
        x[i] = (int)i == blocking ? 0 : fmax(0, x[i] + step * (goal[i] - x[i]));
    return blocking;
}

double nnls_solve(const struct nnls_problem *problem, double x[NNLS_MAX_UNKNOWNS])
{
    memset(x, 0, NNLS_MAX_UNKNOWNS * sizeof *x);
    unsigned set = 0;
    unsigned useless = 0;
    for (int round = 0, next; round < MAX_ROUNDS && (next = steepest(problem, set | useless, x)) >= 0; round++) {
        double goal[NNLS_MAX_UNKNOWNS] = {0};
        unsigned bit = 1U << (unsigned)next;
        if (!solve_set(problem, set | bit, goal) || goal[next] <= 0) {
            useless |= bit;
            continue;
        }
        set |= bit;
        useless = 0;
        for (int blocking; (blocking = advance(problem->count, x, goal)) >= 0;) {
            set &= ~(1U << (unsigned)blocking);
            if (!solve_set(problem, set, goal))
                break;
        }
    }
    double gain = 0;
    for (size_t i = 0; i < problem->count; i++)
        gain += x[i] * problem->moments[i];
    return gain;
}
