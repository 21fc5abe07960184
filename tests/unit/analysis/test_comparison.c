/* Verdicts, gates and warnings, on runs that are made up. */
#include "analysis/compare/results.h"
#include "unit.h"

#include <sensor/base/json.h>

#include <string.h>

enum {
    TRIALS = 1000
};

static double uniform(uint64_t *seed)
{
    return ((double)(random_next(seed) >> 11U) + 0.5) * 0x1p-53;
}

static double normal(uint64_t *seed)
{
    return sqrt(-2 * log(uniform(seed))) * cos(2 * M_PI * uniform(seed));
}

static double narrow_noise(uint64_t *seed)
{
    return 1e9 * (1 + 0.05 * normal(seed));
}

static double lopsided_noise(uint64_t *seed)
{
    return 1e9 * exp(0.5 * normal(seed));
}

static double noise_with_outliers(uint64_t *seed)
{
    return narrow_noise(seed) * (uniform(seed) < 0.1 ? 3 : 1);
}

static struct comparison commands(size_t count)
{
    struct comparison comparison = {.complete = true};
    assert_true(comparison_add_metric(&comparison, "elapsed_ns", "elapsed time", METRIC_ELAPSED, DOMAIN_NONE));
    for (size_t c = 0; c < count; c++) {
        char name[] = {(char)('a' + c), '\0'};
        assert_true(comparison_add_command(&comparison, name, name, NULL));
    }
    return comparison;
}

static void add_run(struct comparison *comparison, size_t command, int exit_status, double value)
{
    double *values = comparison_values(comparison, comparison_add_run(comparison, command, exit_status), WHOLE_RUN);
    for (size_t m = 0; m < comparison->metric_count; m++)
        values[m] = value;
}

static void add_runs(struct comparison *comparison, size_t command, size_t runs, double factor,
                     double (*draw)(uint64_t *), uint64_t *seed)
{
    while (runs--)
        add_run(comparison, command, 0, factor * draw(seed));
}

struct alarms {
    size_t gates;
    size_t verdicts;
};

static struct alarms count_alarms(size_t count, size_t runs, double factor, double limit, double (*draw)(uint64_t *))
{
    uint64_t seed = 16;
    struct alarms alarms = {0};
    for (size_t trial = 0; trial < TRIALS; trial++) {
        struct comparison comparison = commands(count);
        struct gate gate = {"elapsed_ns", limit};
        comparison.gates = &gate;
        comparison.gate_count = 1;
        for (size_t c = 0; c < count; c++)
            add_runs(&comparison, c, runs, c ? factor : 1, draw, &seed);
        auto_buffer struct buffer text = {0};
        alarms.gates += comparison_gate_status(&comparison) == STATUS_ABOVE_LIMIT;
        alarms.verdicts += verdict_of(&comparison, &text).least != NO_INDEX || strstr(buffer_text(&text), "uses less");
        comparison_clear(&comparison);
    }
    return alarms;
}

TEST(on_samples_of_one_distribution_the_gate_fires_at_most_5_percent_of_the_time)
{
    double (*const draws[])(uint64_t *) = {narrow_noise, lopsided_noise, noise_with_outliers};
    const size_t shapes[][2] = {{2, 2}, {2, 5}, {2, 30}, {6, 10}};
    for (size_t d = 0; d < 3; d++) {
        for (size_t s = 0; s < 4; s++) {
            struct alarms alarms = count_alarms(shapes[s][0], shapes[s][1], 1, 0, draws[d]);
            assert_between(alarms.gates, 1, TRIALS / 20);
            /* A verdict is two-sided, so it takes all of its 5 %, give or take the noise of these trials. */
            assert_between(alarms.verdicts, 1, TRIALS * 7 / 100);
        }
    }
}

TEST(the_gate_fires_above_its_limit_and_not_at_it)
{
    assert_between(count_alarms(2, 30, 1.2, 10, narrow_noise).gates, TRIALS * 99 / 100, TRIALS);
    assert_between(count_alarms(2, 30, 1.2, 20, narrow_noise).gates, 1, TRIALS / 20);
}

TEST(the_interval_of_a_ratio_holds_the_truth_and_agrees_with_the_test)
{
    uint64_t seed = 5;
    size_t held = 0;
    for (size_t trial = 0; trial < TRIALS; trial++) {
        double truth = exp(0.3 * normal(&seed));
        double values[2][8];
        for (size_t i = 0; i < 8; i++) {
            values[0][i] = narrow_noise(&seed);
            values[1][i] = truth * 1e9 * (1 + 0.2 * normal(&seed));
        }
        struct sample reference = sample_of(values[0], 5);
        struct sample sample = sample_of(values[1], 8);
        struct ratio ratio = ratio_of(&sample, &reference, ALPHA);
        assert_int_equal(ratio.low > 1 || ratio.high < 1, welch_p(&sample, &reference) < ALPHA);
        held += ratio.low <= truth && truth <= ratio.high;
    }
    assert_between(held, TRIALS * 93 / 100, TRIALS * 97 / 100);
}

TEST(students_t_is_that_of_the_tables)
{
    const double table[][3] = {
        {0.05, 1, 12.7062047}, {0.05, 29, 2.0452296}, {0.01, 5, 4.0321430}, {0.05, 1e5, 1.9599877}};
    for (size_t i = 0; i < 4; i++)
        assert_true(fabs(student_t(table[i][0], table[i][1]) - table[i][2]) < 1e-6);
    assert_true(student_p(0, 7) == 1);
}

TEST(a_gate_judges_values_that_never_vary_and_a_reference_of_zero)
{
    const struct {
        double first, second;
        enum status status;
    } cases[] = {{7, 7, STATUS_OK},          {7, 8, STATUS_ABOVE_LIMIT}, {0, 0, STATUS_OK},
                 {0, 1, STATUS_ABOVE_LIMIT}, {1, 0, STATUS_OK},          {1, NAN, STATUS_FAILED}};
    for (size_t i = 0; i < 6; i++) {
        struct comparison comparison = commands(2);
        comparison.gates = &(struct gate){"Elapsed_NS", 5};
        comparison.gate_count = 1;
        for (size_t run = 0; run < 6; run++)
            add_run(&comparison, run % 2, 0, run % 2 ? cases[i].second : cases[i].first);
        assert_int_equal(comparison_gate_status(&comparison), cases[i].status);
        comparison_clear(&comparison);
    }
}

TEST(a_verdict_names_a_winner_only_if_it_beats_every_other_command)
{
    const struct {
        size_t count;
        double means[3];
        const char *text;
    } cases[] = {
        {2, {200, 100}, "In elapsed time, 'b' uses less: 'a' uses 2.00 times as much (95 % interval 1.96 to 2.04)."},
        {2, {100, 101}, "In elapsed time, there is no difference shown between 'a' and 'b'."},
        {3, {300, 100, 200}, "'b' uses the least: the next, 'c', uses 2.00 times"},
        {3, {100, 200, 101}, "no difference shown between 'a' and 'c', but 'a' uses less than 'b'."},
        /* Alone, the pair of 100 and 103 would differ: p is 0.021. */
        {2, {100, 103}, "'a' uses less"},
        {3, {100, 103, 103}, "no difference shown between 'a' and 'b' or 1 other command."},
    };
    for (size_t i = 0; i < 6; i++) {
        struct comparison comparison = commands(cases[i].count);
        for (size_t c = 0; c < cases[i].count; c++)
            for (int step = -1; step <= 1; step++)
                add_run(&comparison, c, 0, cases[i].means[c] + step);
        add_run(&comparison, 0, 1, 1e6);
        auto_buffer struct buffer text = {0};
        verdict_of(&comparison, &text);
        if (!strstr(buffer_text(&text), cases[i].text))
            fail_msg("%s", text.data);
        comparison_clear(&comparison);
    }
}

/* Clears the comparison. */
static void assert_warns(struct comparison *comparison, const char *expected)
{
    comparison_review(comparison);
    auto_buffer struct buffer kinds = {0};
    for (size_t i = 0; comparison->warnings && i < json_object_array_length(comparison->warnings); i++)
        buffer_add_text(&kinds, json_text(json_object_array_get_idx(comparison->warnings, i), "kind"));
    assert_string_equal(buffer_text(&kinds), expected);
    comparison_clear(comparison);
}

TEST(each_warning_has_its_cause_and_steady_runs_get_none)
{
    const struct {
        double first, step, last, other_cpus;
        const char *kinds;
    } cases[] = {
        {1, 0, 1, 0.05, ""},        {1, 0, 2, 0, "outliers"},         {1, 0.02, 1.4, 0, "drift"},
        {1, 0, 1, 1, "other_load"}, {0.01, 0, 0.01, 0, "short_runs"},
    };
    for (size_t i = 0; i < 5; i++) {
        uint64_t seed = 3;
        struct comparison comparison = commands(1);
        assert_true(comparison_add_metric(&comparison, "machine_pkg_uj", "energy", METRIC_MEASURED_ENERGY, DOMAIN_PKG));
        for (int run = 0; run < 20; run++)
            add_runs(&comparison, 0, 1, cases[i].first + run * cases[i].step, narrow_noise, &seed);
        add_run(&comparison, 0, 0, 1e9 * cases[i].last);
        comparison.other_cpus = cases[i].other_cpus;
        assert_warns(&comparison, cases[i].kinds);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(on_samples_of_one_distribution_the_gate_fires_at_most_5_percent_of_the_time),
        cmocka_unit_test(the_gate_fires_above_its_limit_and_not_at_it),
        cmocka_unit_test(the_interval_of_a_ratio_holds_the_truth_and_agrees_with_the_test),
        cmocka_unit_test(students_t_is_that_of_the_tables),
        cmocka_unit_test(a_gate_judges_values_that_never_vary_and_a_reference_of_zero),
        cmocka_unit_test(a_verdict_names_a_winner_only_if_it_beats_every_other_command),
        cmocka_unit_test(each_warning_has_its_cause_and_steady_runs_get_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
