/* Non-negative least squares, on problems small enough to solve by hand. */
#include "power/nnls.h"
#include "unit.h"

#include <math.h>

static void check(struct nnls_problem problem, double first, double second, double gain)
{
    double x[NNLS_MAX_UNKNOWNS];
    assert_true(fabs(nnls_solve(&problem, x) - gain) <= 1e-12 * gain);
    assert_true(fabs(x[0] - first) <= 1e-12 * first);
    assert_true(fabs(x[1] - second) <= 1e-12 * second);
}

/* The columns are (1, 1, 1) and (0, 1, 2). */
TEST(a_line_is_fitted_within_its_bounds)
{
    check((struct nnls_problem){2, {{3, 3}, {3, 5}}, {105, 135}}, 20, 15, 4125); /* 20, 35, 50 */
    check((struct nnls_problem){2, {{3, 3}, {3, 5}}, {6, 4}}, 2, 0, 12);         /* 3, 2, 1 */
    check((struct nnls_problem){2, {{3, 3}, {3, 5}}, {3, 7}}, 0, 1.4, 9.8);      /* -1, 1, 3 */
    check((struct nnls_problem){2, {{3, 3}, {3, 5}}, {-3, -3}}, 0, 0, 0);        /* -1, -1, -1 */
}

TEST(the_scale_of_a_column_does_not_matter)
{
    check((struct nnls_problem){2, {{3, 3e12}, {3e12, 5e24}}, {105, 135e12}}, 20, 15e-12, 4125);
}

TEST(an_empty_or_repeated_column_gets_nothing)
{
    check((struct nnls_problem){2, {{0, 0}, {0, 5}}, {0, 10}}, 0, 2, 20);
    check((struct nnls_problem){2, {{4, 4}, {4, 4}}, {8, 8}}, 2, 0, 16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_is_fitted_within_its_bounds),
        cmocka_unit_test(the_scale_of_a_column_does_not_matter),
        cmocka_unit_test(an_empty_or_repeated_column_gets_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
