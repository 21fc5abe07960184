/* The guard of meters, against counters whose true energy the test knows. */
#include "sources/meters/guard.h"
#include "unit.h"

#define UJ_PER_J UINT64_C(1000000)
#define USUAL_RANGE_UJ UINT64_C(262143328850)

static struct guard microjoule_guard(void)
{
    return (struct guard){.limit_w = SOCKET_LIMIT_W, .units_per_j = 1e6};
}

static enum guard_verdict take(struct guard *guard, uint64_t value, uint64_t range, int64_t at_ms)
{
    return guard_take(guard, &(struct meter_sample){1, {value}, {range}}, at_ms * NS_PER_MS);
}

TEST(each_sort_of_step_gets_its_verdict)
{
    const struct {
        uint64_t before_uj, now_uj, range_uj;
        int64_t elapsed_ms;
        enum guard_verdict verdict;
        uint64_t counted_uj;
    } cases[] = {
        {5, 6000005, USUAL_RANGE_UJ, 100, GUARD_COUNTED, 6000000},
        {USUAL_RANGE_UJ - 2, 3, USUAL_RANGE_UJ, 100, GUARD_COUNTED, 5},
        {0, 4400 * UJ_PER_J, USUAL_RANGE_UJ, 100, GUARD_COUNTED, 4400 * UJ_PER_J},
        {0, 4401 * UJ_PER_J, USUAL_RANGE_UJ, 100, GUARD_IMPOSSIBLE, 0},
        {50006 * UJ_PER_J, 0, USUAL_RANGE_UJ, 1000, GUARD_IMPOSSIBLE, 0},  /* a reset */
        {6000000, 5999000, 65532610987, 1000, GUARD_IMPOSSIBLE, 0},        /* a step back */
        {9, 8, 0, 1000, GUARD_IMPOSSIBLE, 0},                              /* no range is known */
        {8, 9, 0, 3600000, GUARD_COUNTED, 1},                              /* nor does one hide a wrap */
        {UINT64_MAX - 1, 3, 0, 100, GUARD_COUNTED, 5},                     /* perf's count, back up through 0 */
        {USUAL_RANGE_UJ + 9, 1, USUAL_RANGE_UJ, 100, GUARD_IMPOSSIBLE, 0}, /* from past the range */
        {0, 9000 * UJ_PER_J, USUAL_RANGE_UJ, 60000, GUARD_COUNTED, 9000 * UJ_PER_J},
        {0, 9000 * UJ_PER_J, USUAL_RANGE_UJ, 70000, GUARD_UNWATCHED, 0},   /* it could have gone all round */
        {150000 * UJ_PER_J, 0, USUAL_RANGE_UJ, 60000, GUARD_UNWATCHED, 0}, /* a wrap, or a reset */
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct guard guard = microjoule_guard();
        assert_int_equal(take(&guard, cases[i].before_uj, cases[i].range_uj, 0), GUARD_STARTED);
        assert_int_equal(take(&guard, cases[i].now_uj, cases[i].range_uj, cases[i].elapsed_ms), cases[i].verdict);
        assert_int_equal(guard.total, cases[i].counted_uj);
        assert_int_equal(take(&guard, cases[i].now_uj + 1, cases[i].range_uj, cases[i].elapsed_ms + 1), GUARD_COUNTED);
        assert_int_equal(guard.total, cases[i].counted_uj + 1);
    }
}

/* Dies whose registers the test draws on. */
struct hardware {
    struct meter_sample registers;
    uint64_t units_per_j;
    uint64_t true_total;
};

static void draw(struct hardware *hardware, uint64_t *seed, int64_t elapsed_ns)
{
    struct meter_sample *dies = &hardware->registers;
    uint64_t most = (uint64_t)((__uint128_t)SOCKET_LIMIT_W * hardware->units_per_j * (uint64_t)elapsed_ns / NS_PER_S);
    for (size_t i = 0; i < dies->count; i++) {
        uint64_t step = random_below(seed, most / dies->count) >> (random_below(seed, 2) * random_below(seed, 30));
        hardware->true_total += step;
        dies->values[i] = dies->ranges[i] ? (dies->values[i] + step) % dies->ranges[i] : dies->values[i] + step;
    }
}

/* A reset, a small step back, a leap or noise. */
static void break_register(struct meter_sample *dies, uint64_t *seed)
{
    size_t i = random_below(seed, dies->count);
    uint64_t size = random_next(seed) >> random_below(seed, 64);
    const uint64_t values[] = {0, dies->values[i] - 1000, dies->values[i] + size, size};
    dies->values[i] = values[random_below(seed, 4)];
    if (dies->ranges[i])
        dies->values[i] %= dies->ranges[i];
}

static void run_series(uint64_t seed, bool with_faults)
{
    bool perf = random_below(&seed, 3) == 0;
    struct hardware hardware = {.units_per_j = perf ? UINT64_C(1) << 32U : UJ_PER_J};
    struct meter_sample *dies = &hardware.registers;
    dies->count = 1 + random_below(&seed, 4);
    for (size_t i = 0; i < dies->count; i++) {
        dies->ranges[i] = perf ? 0 : 40 * UJ_PER_J + (random_below(&seed, USUAL_RANGE_UJ) >> random_below(&seed, 12));
        dies->values[i] = perf ? 0 : random_below(&seed, dies->ranges[i]);
    }
    struct guard guard = {.limit_w = SOCKET_LIMIT_W, .units_per_j = (double)hardware.units_per_j};
    int64_t now_ns = 0;
    guard_take(&guard, dies, now_ns);
    int64_t period_ns = guard_read_period_ns(&guard, dies);
    assert_true(period_ns <= 10 * NS_PER_S);

    for (int read = 0; read < 300; read++) {
        int64_t elapsed_ns = NS_PER_US + (int64_t)random_below(&seed, (uint64_t)(period_ns - NS_PER_US));
        uint64_t true_before = hardware.true_total;
        uint64_t reported_before = guard.total;
        draw(&hardware, &seed, elapsed_ns);
        bool fault = with_faults && random_below(&seed, 5) == 0;
        if (fault)
            break_register(dies, &seed);
        guard_take(&guard, dies, now_ns += elapsed_ns);
        uint64_t reported = guard.total - reported_before;
        if (fault)
            assert_true((double)reported / guard.units_per_j <= 4000.001 * ((double)elapsed_ns / NS_PER_S + 1));
        else
            assert_int_equal(reported, hardware.true_total - true_before);
    }
    if (!with_faults)
        assert_int_equal(guard.covered_ns, now_ns);
}

TEST(without_a_fault_the_joules_are_the_true_ones_through_any_wraps)
{
    for (uint64_t seed = 0; seed < 300; seed++)
        run_series(seed, false);
}

TEST(a_fault_adds_at_most_the_bound_of_one_read_and_spoils_no_other)
{
    for (uint64_t seed = 0; seed < 300; seed++)
        run_series(seed, true);
}

TEST(a_power_counts_for_just_the_time_that_it_was_valid_however_often_it_is_integrated)
{
    for (int64_t step_ns = 999983; step_ns < 5 * NS_PER_S; step_ns *= 7) {
        struct guard guard = microjoule_guard();
        guard_integrate(&guard, NS_PER_S);
        assert_true(guard_hold(&guard, 123456789, 4 * NS_PER_S));
        for (int64_t now_ns = NS_PER_S; now_ns < 10 * NS_PER_S; now_ns += step_ns)
            guard_integrate(&guard, now_ns);
        assert_false(guard_hold(&guard, 4001 * UJ_PER_J, 20 * NS_PER_S));
        guard_integrate(&guard, 15 * NS_PER_S);
        assert_int_equal(guard.total, 3 * 123456789);
        assert_int_equal(guard.covered_ns, 3 * NS_PER_S);
    }
}

TEST(a_coarse_counter_may_step_by_what_it_missed_while_it_stood_still)
{
    for (uint64_t step_j = 24000; step_j <= 24001; step_j++) {
        struct guard guard = microjoule_guard();
        guard.coarse_ns = 4 * NS_PER_S;
        for (int64_t at_ms = 0; at_ms < 9000; at_ms += 1000)
            take(&guard, 0, 0, at_ms);
        assert_int_equal(take(&guard, step_j * UJ_PER_J, 0, 9000), step_j == 24000 ? GUARD_COUNTED : GUARD_IMPOSSIBLE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_sort_of_step_gets_its_verdict),
        cmocka_unit_test(without_a_fault_the_joules_are_the_true_ones_through_any_wraps),
        cmocka_unit_test(a_fault_adds_at_most_the_bound_of_one_read_and_spoils_no_other),
        cmocka_unit_test(a_power_counts_for_just_the_time_that_it_was_valid_however_often_it_is_integrated),
        cmocka_unit_test(a_coarse_counter_may_step_by_what_it_missed_while_it_stood_still),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
