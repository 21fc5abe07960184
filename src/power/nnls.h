/* Non-negative least squares, for a few unknowns. */
#pragma once

#include <stddef.h>

enum {
    NNLS_MAX_UNKNOWNS = 6
};

/* The normal equations of A x = y. */
struct nnls_problem {
    size_t count;
    double gram[NNLS_MAX_UNKNOWNS][NNLS_MAX_UNKNOWNS]; /* AᵀA */
    double moments[NNLS_MAX_UNKNOWNS];                 /* Aᵀy */
};

/*
 * Finds the x ≥ 0 with the least |A x − y|², and returns by how much that is less than |y|². Columns may have any
 * scale. One that is empty, or that the others in use add up to, gets 0.
 */
double nnls_solve(const struct nnls_problem *problem, double x[NNLS_MAX_UNKNOWNS]);
