/* A meter's thread and account, over a counter that answers only when the test lets it. */
#include "sources/meters/reader.h"
#include "unit.h"

#include <semaphore.h>
#include <stdatomic.h>

#define PERIOD_NS NS_PER_MS

static sem_t asked, answered, closed;
static _Atomic uint64_t counter_uj;

static bool read_counter(UNUSED void *state, struct meter_value *value, struct error *err)
{
    sem_post(&asked);
    sem_wait(&answered);
    value->value = counter_uj;
    return value->value || error_set(err, STATUS_FAILED, "it fell off the bus");
}

static void close_counter(UNUSED void *state)
{
    sem_post(&closed);
}

static const struct meter_type slow_meter = {NULL, read_counter, close_counter};

/* Returns once the value has been taken, and the next read hangs. 0 fails the read. */
static void answer(uint64_t value_uj)
{
    counter_uj = value_uj;
    sem_post(&answered);
    sem_wait(&asked);
}

static struct reader *start(void)
{
    sem_init(&asked, 0, 0);
    sem_init(&answered, 0, 0);
    sem_init(&closed, 0, 0);
    struct found_meter found = {DOMAIN_ACCEL, 3, METER_COUNTER, .type = &slow_meter, .timeout_ns = 3600 * NS_PER_S};
    struct error err;
    struct reader *reader = reader_start(&found, PERIOD_NS, &err);
    assert_non_null(reader);
    sem_wait(&asked);
    answer(1000);
    assert_int_equal(reader_begin(reader), 0);
    return reader;
}

/* The reader is stopped in the middle of a read, and its state lives until that returns. */
static void stop(struct reader *reader)
{
    reader_stop(reader, 0);
    assert_int_equal(sem_trywait(&closed), -1);
    sem_post(&answered);
    sem_wait(&closed);
}

static void assert_tick(struct reader *reader, bool has_reading, uint64_t total_uj, const char *cause, bool ongoing)
{
    uint64_t taken_uj;
    assert_int_equal(reader_take(reader, &taken_uj), has_reading);
    assert_int_equal(taken_uj, total_uj);
    auto_buffer struct buffer faults = {0};
    reader_end_tick(reader, &(struct tick_bounds){1, 2, false}, &faults);
    const struct meter_fault *fault = (const struct meter_fault *)faults.data;
    assert_int_equal(faults.length, sizeof *fault);
    assert_string_equal(fault->cause, cause);
    assert_int_equal(fault->gap.socket, 3);
    assert_int_equal(fault->gap.covered_ns > 0, has_reading);
    assert_int_equal(fault->ongoing, ongoing);
}

TEST(ticks_go_on_during_a_read_and_its_energy_comes_late_and_whole)
{
    struct reader *reader = start();
    assert_tick(reader, false, 0, FAULT_LATE, true);
    assert_tick(reader, false, 0, FAULT_LATE, true);
    answer(8000);
    assert_tick(reader, true, 7000, FAULT_LATE, false);
    stop(reader);
}

TEST(a_failed_read_loses_nothing_and_a_reset_loses_only_its_step)
{
    struct reader *reader = start();
    answer(0);
    assert_tick(reader, false, 0, FAULT_UNREADABLE, true);
    answer(5000);
    assert_tick(reader, true, 4000, FAULT_UNREADABLE, false);
    answer(10);
    answer(30);
    assert_tick(reader, true, 4020, FAULT_IMPOSSIBLE, false);
    stop(reader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ticks_go_on_during_a_read_and_its_energy_comes_late_and_whole),
        cmocka_unit_test(a_failed_read_loses_nothing_and_a_reset_loses_only_its_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
