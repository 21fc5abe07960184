/* Solves non-negative least squares, for comparison with other solvers. A problem is a line: N, then AᵀA and Aᵀy. */
#include "power/nnls.h"

#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    char line[4096];
    while (fgets(line, sizeof line, stdin)) {
        char *next = line;
        struct nnls_problem problem = {.count = strtoul(next, &next, 10)};
        if (problem.count > NNLS_MAX_UNKNOWNS)
            return 2;
        for (size_t i = 0; i < problem.count * problem.count; i++)
            problem.gram[i / problem.count][i % problem.count] = strtod(next, &next);
        for (size_t i = 0; i < problem.count; i++)
            problem.moments[i] = strtod(next, &next);
        double x[NNLS_MAX_UNKNOWNS];
        nnls_solve(&problem, x);
        for (size_t i = 0; i < problem.count; i++)
            printf("%.17g%c", x[i], i + 1 < problem.count ? ' ' : '\n');
    }
    return 0;
}
