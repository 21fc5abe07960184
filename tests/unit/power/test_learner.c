/* The learner, on seeded synthetic machines whose true model is known. */
#include "unit.h"

#include <sensor/base/cleanup.h>
#include <sensor/power/model.h>

#include <math.h>

#define SEEDS 5
#define COUNTERS (1U << TERM_CYCLES | 1U << TERM_INSTRUCTIONS | 1U << TERM_CACHE_MISSES)
#define CPU_TIME (1U << TERM_CPU_TIME)
#define HOUR 3600.0

#define assert_near(value, expected, part) check_near(#value, __LINE__, (value), (expected), (part))
#define for_each_seed(seed) for (uint64_t(seed) = 1; (seed) <= SEEDS; (seed)++)

struct machine {
    struct meter_model truth;
    double period_s;
    double meter_noise; /* relative, as are the next two */
    double load_noise;
    double counter_noise;
    double step_s;      /* in which busy time is counted */
    double fault_share; /* of the ticks */
    uint64_t seed;
    double uncounted_s;
    struct learner *learner;
};

struct mix {
    double instructions; /* for each cycle */
    double misses;
};

static const struct mix mixes[] = {{2.8, 1e-5}, {1.5, 3e-4}, {0.9, 1e-3}, {0.3, 4e-3}};

static const struct machine small = {
    .truth = {.terms = CPU_TIME, .idle_w = 20, .weights_j[TERM_CPU_TIME] = 15e-9},
    .period_s = 0.25,
    .meter_noise = 0.01,
    .step_s = 0.01,
};

static const struct machine server = {
    .truth = {.terms = COUNTERS, .idle_w = 30, .awake_w = 20, .knee_rate = 2e9, .weights_j = {1e-9, 0.5e-9, 150e-9}},
    .period_s = 1,
    .meter_noise = 0.02,
    .load_noise = 0.05,
};

static void check_near(const char *what, int line, double value, double expected, double part)
{
    if (!(fabs(value - expected) <= part * expected))
        fail_msg("line %d: %s is %g, not within %g %% of %g", line, what, value, 100 * part, expected);
}

static double uniform(struct machine *machine)
{
    return (double)(random_next(&machine->seed) >> 11U) * 0x1p-53;
}

/* A factor around 1 with that standard deviation. */
static double noise(struct machine *machine, double deviation)
{
    return fmax(0, 1 + deviation * sqrt(-2 * log(1 - uniform(machine))) * cos(2 * M_PI * uniform(machine)));
}

static struct machine start(struct machine machine, uint64_t seed, double idle_w, bool forgets)
{
    machine.seed = seed;
    machine.learner = learner_new(&(struct learner_options){machine.truth.terms, idle_w, forgets});
    assert_non_null(machine.learner);
    return machine;
}

static struct power_sample activity(double cpus, struct mix mix)
{
    double cycles = cpus * 2.5e9;
    return (struct power_sample){.rates = {cycles, cycles * mix.instructions, cycles * mix.misses, cpus * 1e9}};
}

static void run(struct machine *machine, double seconds, double cpus, struct mix mix)
{
    static const double faults[] = {0, 1e-3, 0.1, 2, 5, 70, NAN, INFINITY, -1};
    for (long tick = lround(seconds / machine->period_s); tick > 0; tick--) {
        struct power_sample sample = activity(cpus * noise(machine, machine->load_noise), mix);
        sample.seconds = machine->period_s;
        sample.watts = model_predict_w(&machine->truth, sample.rates) * noise(machine, machine->meter_noise);
        if (uniform(machine) < machine->fault_share)
            sample.watts *= faults[random_below(&machine->seed, COUNT_OF(faults))];
        if (machine->step_s > 0) {
            machine->uncounted_s += sample.rates[TERM_CPU_TIME] * 1e-9 * sample.seconds;
            double counted_s = fmax(0, floor(machine->uncounted_s / machine->step_s - uniform(machine)));
            machine->uncounted_s -= counted_s * machine->step_s;
            sample.rates[TERM_CPU_TIME] = counted_s * machine->step_s * 1e9 / sample.seconds;
        }
        sample.rates[TERM_CPU_TIME] *= noise(machine, machine->counter_noise);
        learner_add(machine->learner, &sample);
    }
}

/* Loads from `least` to 2 CPUs, with nothing between whole CPUs. */
static void run_ladder(struct machine *machine, double seconds, int least)
{
    for (int step = 0; step < seconds / 2; step++)
        run(machine, 2, least + step % (3 - least) + 0.01, mixes[0]);
}

static void run_workloads(struct machine *machine, int count, size_t mix_count)
{
    for (int i = 0; i < count; i++)
        run(machine, 3, 0.02 + 16 * pow(uniform(machine), 3), mixes[random_below(&machine->seed, mix_count)]);
}

static struct meter_model finish(struct machine *machine)
{
    struct meter_model model;
    assert_true(learner_fit(machine->learner, &model));
    learner_free(machine->learner);
    assert_int_equal(model.terms, machine->truth.terms);
    return model;
}

static double work_w(const struct meter_model *model, double cpus, struct mix mix)
{
    struct power_sample sample = activity(cpus, mix);
    return model_predict_w(model, sample.rates) - model_baseline_w(model, sample.rates);
}

/* What a job of one CPU gets of the true power, alone and beside another, is its marginal cost. */
static void check_small(const struct meter_model *model, const struct machine *machine)
{
    assert_true(model->determined);
    for (int cpus = 1; cpus <= 2; cpus++) {
        struct power_sample sample = activity(cpus, mixes[0]);
        double above_w = model_predict_w(&machine->truth, sample.rates) - model_baseline_w(model, sample.rates);
        assert_near(above_w / cpus, 15, 0.05);
    }
}

static void check_server(const struct meter_model *model)
{
    assert_true(model->determined);
    assert_near(model->idle_w, 30, 0.05);
    assert_near(model->idle_w + model->awake_w, 50, 0.04);
    for (size_t i = 0; i < COUNT_OF(mixes); i++)
        assert_near(work_w(model, 1, mixes[i]), work_w(&server.truth, 1, mixes[i]), 0.07);
}

TEST(half_a_minute_of_varied_load_gives_the_marginal_cost_at_any_period)
{
    static const double periods_s[] = {0.01, 0.05, 0.1, 0.25, 1};
    for (size_t i = 0; i < COUNT_OF(periods_s); i++) {
        for_each_seed(seed)
        {
            struct machine machine = start(small, seed, NAN, true);
            machine.period_s = periods_s[i];
            machine.meter_noise = 0.01 / sqrt(periods_s[i]);
            run_ladder(&machine, 30, 0);
            struct meter_model model = finish(&machine);
            check_small(&model, &machine);
            assert_true(model.awake_w == 0);
            assert_int_equal(model.ticks, lround(30 / periods_s[i]));
        }
    }
}

TEST(with_two_levels_of_load_the_step_does_not_take_the_work)
{
    for_each_seed(seed)
    {
        struct machine machine = start(small, seed, seed % 2 ? NAN : 20, true);
        machine.counter_noise = 0.04;
        machine.meter_noise = 0;
        for (int i = 0; i < 10; i++)
            run(&machine, 3, i % 2 + 0.01, mixes[0]);
        struct meter_model model = finish(&machine);
        check_small(&model, &machine);
    }
}

TEST(a_machine_that_never_idles_has_a_baseline_too)
{
    for_each_seed(seed)
    {
        struct machine machine = start(small, seed, NAN, true);
        run_ladder(&machine, 60, 1);
        struct meter_model model = finish(&machine);
        check_small(&model, &machine);
        assert_true(fabs(model.idle_w - 20) < model.baseline_doubt_w);
    }
}

TEST(the_weights_the_step_and_the_error_are_recovered)
{
    for_each_seed(seed)
    {
        struct machine machine = start(server, seed, NAN, seed % 2);
        run_workloads(&machine, 600, COUNT_OF(mixes));
        struct meter_model model = finish(&machine);
        check_server(&model);
        assert_near(model.knee_rate, 2e9, 0.2);
        assert_near(model.error, 0.02 * sqrt(2 / M_PI), 0.25);
        for (size_t term = 0; term <= TERM_CACHE_MISSES; term++)
            assert_near(model.weights_j[term], server.truth.weights_j[term], 0.2);
    }
}

TEST(terms_that_only_repeat_the_cycles_get_no_weight)
{
    for_each_seed(seed)
    {
        struct machine machine = start(server, seed, NAN, true);
        run_workloads(&machine, 100, 1);
        struct meter_model model = finish(&machine);
        assert_near(model.weights_j[TERM_CYCLES] * 2.5e9, work_w(&server.truth, 1, mixes[0]), 0.05);
        assert_true(model.weights_j[TERM_INSTRUCTIONS] == 0 && model.weights_j[TERM_CACHE_MISSES] == 0);
    }
}

TEST(a_fixed_idle_power_stays_and_the_rest_is_fitted)
{
    struct machine machine = start(server, 1, 30, true);
    assert_true(learner_has_options(machine.learner, &(struct learner_options){COUNTERS, 30, true}));
    assert_false(learner_has_options(machine.learner, &(struct learner_options){COUNTERS, NAN, true}));
    run_workloads(&machine, 300, COUNT_OF(mixes));
    struct meter_model model = finish(&machine);
    assert_true(model.idle_w == 30);
    check_server(&model);
}

TEST(a_constant_load_determines_nothing_and_gets_all_the_power)
{
    static const struct {
        double period_s, load_noise, counter_noise, seconds;
    } cases[] = {{0.25, 0, 0, 60}, {0.25, 0.1, 0, 600}, {0.25, 0, 0.15, HOUR}, {0.01, 0.3, 0.3, 60}, {1, 0, 0, 1}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for_each_seed(seed)
        {
            struct machine machine = start(small, seed, NAN, seed % 2);
            machine.period_s = cases[i].period_s;
            machine.load_noise = cases[i].load_noise;
            machine.counter_noise = cases[i].counter_noise;
            run(&machine, cases[i].seconds, 2, mixes[0]);
            struct meter_model model = finish(&machine);
            assert_false(model.determined);
            if (cases[i].load_noise == 0) {
                assert_true(model.idle_w == 0 && isinf(model.baseline_doubt_w));
                assert_near(work_w(&model, 2, mixes[0]), 50, fmax(0.05, cases[i].counter_noise));
            }
        }
    }
}

TEST(an_idle_machine_determines_nothing_and_draws_its_baseline)
{
    for_each_seed(seed)
    {
        struct machine machine = start(small, seed, NAN, true);
        machine.load_noise = 1;
        machine.meter_noise = seed % 2 ? 0 : 0.02;
        run(&machine, 600, seed == 1 ? 0 : 0.03, mixes[0]);
        struct meter_model model = finish(&machine);
        assert_false(model.determined);
        assert_near(model.idle_w + model.awake_w, 20, 0.05);
        assert_true(model.weights_j[TERM_CPU_TIME] > 0);
    }
}

TEST(a_meter_that_ignores_the_load_is_all_baseline)
{
    struct machine machine = start(small, 1, NAN, true);
    machine.truth.weights_j[TERM_CPU_TIME] = 0;
    run_ladder(&machine, 30, 0);
    struct meter_model model = finish(&machine);
    assert_true(model.determined);
    assert_near(model.idle_w, 20, 0.01);
    assert_true(model.weights_j[TERM_CPU_TIME] > 0);
}

TEST(a_few_ticks_give_a_model_but_no_error)
{
    struct machine machine = start(small, 1, NAN, false);
    struct meter_model model;
    assert_false(learner_fit(machine.learner, &model));
    machine.period_s = 2;
    run_ladder(&machine, 6, 0);
    model = finish(&machine);
    assert_true(!model.determined && isnan(model.error));
    assert_near(model.idle_w, 20, 0.05);

    machine = start(small, 1, NAN, false);
    machine.period_s = 0.1;
    run(&machine, 0.1, 2, mixes[0]);
    model = finish(&machine);
    assert_near(work_w(&model, 2, mixes[0]), 50, 0.15);
}

TEST(faults_of_the_meter_do_not_move_the_model)
{
    for_each_seed(seed)
    {
        struct machine machine = start(server, seed, NAN, true);
        machine.fault_share = 0.1;
        run_workloads(&machine, 600, COUNT_OF(mixes));
        struct meter_model model = finish(&machine);
        check_server(&model);

        machine = start(small, seed, NAN, true);
        machine.fault_share = 0.1;
        run_ladder(&machine, 30, 0);
        model = finish(&machine);
        check_small(&model, &machine);
    }
}

TEST(a_meter_that_moves_in_steps_gives_its_mean)
{
    static const int steps_ms[] = {30, 90, 1000};
    for (size_t i = 0; i < COUNT_OF(steps_ms); i++) {
        struct machine machine = start(small, 1, NAN, true);
        double unread_j = 0;
        double read_j = 0;
        for (int ms = 0; ms < 60000; ms++) {
            struct power_sample sample = activity(fmod(floor(ms / 4000.0), 3), mixes[0]);
            unread_j += model_predict_w(&small.truth, sample.rates) / 1000;
            if ((ms + 1) % steps_ms[i] == 0) {
                read_j += unread_j;
                unread_j = 0;
            }
            if ((ms + 1) % 250 == 0) {
                sample.seconds = 0.25;
                sample.watts = read_j / sample.seconds;
                learner_add(machine.learner, &sample);
                read_j = 0;
            }
        }
        struct meter_model model = finish(&machine);
        check_small(&model, &machine);
        assert_near(model.idle_w, 20, 0.03);
    }
}

TEST(days_of_one_load_leave_what_varied_load_taught)
{
    for_each_seed(seed)
    {
        struct machine machine = start(small, seed, NAN, true);
        run_ladder(&machine, 30, 0);
        machine.period_s = 1;
        machine.counter_noise = 0.02;
        run(&machine, 48 * HOUR, (double)(seed % 3), mixes[0]);
        struct meter_model model = finish(&machine);
        check_small(&model, &machine);

        machine = start(server, seed, NAN, true);
        run_workloads(&machine, 600, COUNT_OF(mixes));
        run(&machine, 48 * HOUR, 12, mixes[seed % COUNT_OF(mixes)]);
        model = finish(&machine);
        check_server(&model);
    }
}

static double idle_after_change(double before_s, double after_s, bool forgets)
{
    struct machine machine = start(small, 1, NAN, forgets);
    machine.period_s = 2;
    run_ladder(&machine, before_s, 0);
    machine.truth.idle_w = 30;
    run_ladder(&machine, after_s, 0);
    return finish(&machine).idle_w;
}

TEST(a_change_of_the_machine_is_followed_in_days_and_not_in_minutes)
{
    assert_near(idle_after_change(240 * HOUR, 0.5 * HOUR, true), 20, 0.02);
    assert_near(idle_after_change(240 * HOUR, 72 * HOUR, true), 30, 0.02);
    assert_near(idle_after_change(240 * HOUR, 72 * HOUR, false), 20, 0.05);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(half_a_minute_of_varied_load_gives_the_marginal_cost_at_any_period),
        cmocka_unit_test(with_two_levels_of_load_the_step_does_not_take_the_work),
        cmocka_unit_test(a_machine_that_never_idles_has_a_baseline_too),
        cmocka_unit_test(the_weights_the_step_and_the_error_are_recovered),
        cmocka_unit_test(terms_that_only_repeat_the_cycles_get_no_weight),
        cmocka_unit_test(a_fixed_idle_power_stays_and_the_rest_is_fitted),
        cmocka_unit_test(a_constant_load_determines_nothing_and_gets_all_the_power),
        cmocka_unit_test(an_idle_machine_determines_nothing_and_draws_its_baseline),
        cmocka_unit_test(a_meter_that_ignores_the_load_is_all_baseline),
        cmocka_unit_test(a_few_ticks_give_a_model_but_no_error),
        cmocka_unit_test(faults_of_the_meter_do_not_move_the_model),
        cmocka_unit_test(a_meter_that_moves_in_steps_gives_its_mean),
        cmocka_unit_test(days_of_one_load_leave_what_varied_load_taught),
        cmocka_unit_test(a_change_of_the_machine_is_followed_in_days_and_not_in_minutes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
