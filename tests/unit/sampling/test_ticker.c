/* When ticks are due and how they are stamped, on made-up clocks. */
#include "sampling/ticker.h"
#include "unit.h"

#include <sensor/base/clock.h>

#define EPOCH_MS INT64_C(1700000000000)

/* The wall clock is EPOCH_MS plus `offset_ms` ahead of the monotonic one. */
static struct instant at(int64_t monotonic_ms, int64_t offset_ms)
{
    return (struct instant){monotonic_ms * NS_PER_MS, (monotonic_ms + EPOCH_MS + offset_ms) * NS_PER_MS};
}

static struct ticker started(void)
{
    struct ticker ticker;
    ticker_start(&ticker, 1000, at(300, 0));
    return ticker;
}

TEST(a_slightly_late_wake_keeps_its_stamp_and_moves_no_boundary)
{
    struct ticker ticker = started();
    struct boundary boundary;
    assert_true(ticker_wake(&ticker, at(1090, 0), &boundary));
    assert_int_equal(boundary.timestamp_ms, EPOCH_MS + 1000);
    assert_int_equal(boundary.missed_periods, 0);
    assert_int_equal(ticker.due_ns, 2000 * NS_PER_MS);
}

TEST(after_a_stall_one_tick_on_a_boundary_covers_the_periods_missed)
{
    struct ticker ticker = started();
    struct boundary boundary;
    assert_false(ticker_wake(&ticker, at(4500, 0), &boundary));
    assert_int_equal(ticker.due_ns, 5000 * NS_PER_MS);
    assert_true(ticker_wake(&ticker, at(5000, 0), &boundary));
    assert_int_equal(boundary.timestamp_ms, EPOCH_MS + 5000);
    assert_int_equal(boundary.missed_periods, 4);
    assert_true(ticker_wake(&ticker, at(6000, 0), &boundary));
    assert_int_equal(boundary.missed_periods, 0);
}

TEST(a_machine_that_never_wakes_on_time_still_gets_ticks)
{
    struct ticker ticker = started();
    struct boundary boundary;
    int wakes = 1;
    while (wakes < 100 && !ticker_wake(&ticker, at(ticker.due_ns / NS_PER_MS + 500, 0), &boundary))
        wakes++;
    assert_int_equal(wakes, 4);
    assert_int_equal(boundary.missed_periods, 3);
}

/* Wakes on time at the next boundary, and reads for that long. */
static bool reads_for(struct ticker *ticker, int64_t read_ms, struct boundary *boundary)
{
    int64_t due_ns = ticker->due_ns;
    assert_true(ticker_wake(ticker, at(due_ns / NS_PER_MS, 0), boundary));
    return ticker_keep(ticker, boundary, due_ns, due_ns + read_ms * NS_PER_MS);
}

TEST(reads_that_are_held_up_pass_their_boundary_over_but_never_two_in_a_row)
{
    struct ticker ticker = started();
    struct boundary boundary;
    assert_true(reads_for(&ticker, 5, &boundary));
    assert_true(reads_for(&ticker, 105, &boundary));
    assert_false(reads_for(&ticker, 206, &boundary));
    assert_true(reads_for(&ticker, 900, &boundary));
    assert_int_equal(boundary.timestamp_ms, EPOCH_MS + 4000);
    assert_int_equal(boundary.missed_periods, 1);
}

TEST(reads_that_always_take_long_miss_no_further_boundary)
{
    struct ticker ticker = started();
    struct boundary boundary;
    assert_false(reads_for(&ticker, 600, &boundary));
    assert_true(reads_for(&ticker, 600, &boundary));
    for (int i = 0; i < 5; i++) {
        assert_true(reads_for(&ticker, 600, &boundary));
        assert_int_equal(boundary.missed_periods, 0);
    }
}

TEST(a_clock_step_is_told_even_if_the_reads_are_held_up)
{
    struct ticker ticker = started();
    struct boundary boundary;
    assert_true(ticker_wake(&ticker, at(1000, 60000), &boundary));
    assert_true(ticker_keep(&ticker, &boundary, 1000 * NS_PER_MS, 1500 * NS_PER_MS));
}

TEST(an_interval_is_one_period_within_a_tenth)
{
    struct ticker ticker = started();
    assert_false(ticker_is_one_period(&ticker, 899 * NS_PER_MS));
    assert_true(ticker_is_one_period(&ticker, 900 * NS_PER_MS));
    assert_true(ticker_is_one_period(&ticker, 1100 * NS_PER_MS));
    assert_false(ticker_is_one_period(&ticker, 1101 * NS_PER_MS));
}

TEST(stamps_follow_a_clock_that_is_set_forward_and_ticks_slew_to_its_multiples)
{
    struct ticker ticker = started();
    struct boundary boundary;
    assert_true(ticker_wake(&ticker, at(1000, 60300), &boundary));
    assert_int_equal(boundary.timestamp_ms, EPOCH_MS + 61000);
    assert_int_equal(boundary.clock_step_ns, 60300 * NS_PER_MS);
    for (int i = 0; i < 100; i++) {
        int64_t previous_ns = boundary.due_ns;
        assert_true(ticker_wake(&ticker, at(ticker.due_ns / NS_PER_MS, 60300), &boundary));
        assert_between(boundary.due_ns - previous_ns, 995 * NS_PER_MS, NS_PER_S);
    }
    assert_int_equal(boundary.timestamp_ms * NS_PER_MS, at(boundary.due_ns / NS_PER_MS, 60300).wall_ns);
}

TEST(the_last_tick_is_stamped_when_the_sensor_stops_and_after_the_one_before)
{
    struct ticker ticker = started();
    struct boundary boundary;
    assert_true(ticker_wake(&ticker, at(1000, 0), &boundary));
    assert_int_equal(ticker_finish(&ticker, at(1234, 0)).timestamp_ms, EPOCH_MS + 1234);
    assert_int_equal(ticker_finish(&ticker, at(1000, 0)).timestamp_ms, EPOCH_MS + 1001);
    assert_int_equal(ticker_finish(&ticker, at(1234, -5000)).timestamp_ms, EPOCH_MS + 1234);
}

TEST(stamps_are_rising_multiples_whatever_the_stalls_and_clock_steps)
{
    for (uint64_t round = 0; round < 200; round++) {
        uint64_t seed = round;
        int64_t period_ms = 1 + (int64_t)random_below(&seed, 3000);
        int64_t offset_ms = 0;
        int64_t last_ms = 0;
        struct ticker ticker;
        ticker_start(&ticker, (uint64_t)period_ms, at((int64_t)random_below(&seed, 100000), 0));
        for (int i = 0; i < 200; i++) {
            int64_t now_ms = (ticker.due_ns + NS_PER_MS - 1) / NS_PER_MS;
            if (!random_below(&seed, 5))
                now_ms += (int64_t)random_below(&seed, 10000);
            if (!random_below(&seed, 20))
                offset_ms += (int64_t)random_below(&seed, 200000) - 100000;
            struct boundary boundary;
            bool ticked = ticker_wake(&ticker, at(now_ms, offset_ms), &boundary);
            assert_true(ticker.due_ns > now_ms * NS_PER_MS - period_ms * NS_PER_MS / 200);
            if (!ticked)
                continue;
            assert_int_equal(boundary.timestamp_ms % period_ms, 0);
            assert_true(boundary.timestamp_ms >= last_ms + (int64_t)(boundary.missed_periods + 1) * period_ms);
            last_ms = boundary.timestamp_ms;
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slightly_late_wake_keeps_its_stamp_and_moves_no_boundary),
        cmocka_unit_test(after_a_stall_one_tick_on_a_boundary_covers_the_periods_missed),
        cmocka_unit_test(a_machine_that_never_wakes_on_time_still_gets_ticks),
        cmocka_unit_test(reads_that_are_held_up_pass_their_boundary_over_but_never_two_in_a_row),
        cmocka_unit_test(reads_that_always_take_long_miss_no_further_boundary),
        cmocka_unit_test(a_clock_step_is_told_even_if_the_reads_are_held_up),
        cmocka_unit_test(an_interval_is_one_period_within_a_tenth),
        cmocka_unit_test(stamps_follow_a_clock_that_is_set_forward_and_ticks_slew_to_its_multiples),
        cmocka_unit_test(the_last_tick_is_stamped_when_the_sensor_stops_and_after_the_one_before),
        cmocka_unit_test(stamps_are_rising_multiples_whatever_the_stalls_and_clock_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
