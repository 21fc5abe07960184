/* Rows of a tick: raw, scaled, thinned and summed; and an outer reading less an inner one. */
#include "made_readings.h"
#include "sampling/packer.h"

#include <sensor/base/buffer.h>

#include <inttypes.h>

/* Two sockets of three CPUs. CPU 0 is unread, 1 idle, 2 busy and multiplexed by half; all of socket 1 is idle. */
static void assert_rows(struct config config, bool second_is_busy, const char *expected)
{
    struct schema *schema = schema_new("test");
    struct made_layout none = {0};
    struct made_layout made = {0};
    made_group(schema, "core", false, 1);
    schema->groups[0].scaled = config.scale_multiplexed;
    for (unsigned cpu = 0; cpu < 6; cpu++)
        made_slot(&made, schema, 0, cpu / 3, cpu);
    struct reading reading;
    reading_init(&reading, &made.layout);
    for (unsigned cpu = 1; cpu < 6; cpu++)
        made_entry(&reading, &made.slots[cpu], 0, 0);
    *made_entry(&reading, &made.slots[2], 10, 5) = 100;
    if (second_is_busy)
        *made_entry(&reading, &made.slots[1], 7, 7) = 1;

    struct target *target = target_new(&(struct target_spec){.path = "/a", .kind = TARGET_CONTAINER}, NULL);
    struct tick *tick =
        packer_pack(&(struct packer){&config, schema, &none.layout, &made.layout, NULL},
                    &(struct harvest){.count = 1, .targets = &target, .readings = (struct reading *[]){&reading}});
    auto_buffer struct buffer text = {0};
    report_for_each_row (schema, &tick->reports[0], row)
        buffer_printf(&text, "%u/%u:%" PRIu64 ",%" PRIu64 " ", row->socket, row->cpu, row->values[COLUMN_TIME_ENABLED],
                      row->values[COLUMN_FIRST_EVENT]);
    assert_string_equal(buffer_text(&text), expected);
    tick_unref(tick);
    target_unref(target);
    reading_free(&reading);
    schema_unref(schema);
}

TEST(values_are_raw_and_a_failed_read_leaves_its_cpu_out)
{
    assert_rows((struct config){0}, false, "0/1:0,0 0/2:10,100 1/3:0,0 1/4:0,0 1/5:0,0 ");
}

TEST(omitting_idle_cpus_keeps_one_entry_per_socket)
{
    assert_rows((struct config){.omit_idle_cpus = true}, false, "0/2:10,100 1/3:0,0 ");
}

TEST(a_sum_stands_under_the_lowest_cpu_that_was_read)
{
    assert_rows((struct config){.sum_per_socket = true}, true, "0/1:17,101 1/3:0,0 ");
    assert_rows((struct config){.sum_per_socket = true, .omit_idle_cpus = true}, false, "0/1:10,100 1/3:0,0 ");
}

TEST(each_cpu_is_scaled_before_the_sum)
{
    assert_rows((struct config){.sum_per_socket = true, .scale_multiplexed = true}, true, "0/1:17,201 1/3:0,0 ");
}

TEST(what_an_outer_reading_cannot_pay_is_taken_from_the_next)
{
    const struct layout layout = {.value_count = 1};
    int64_t debt = 0;
    uint64_t inner = 10;
    uint64_t outer = 7;
    debt_add(&debt, &(struct reading){.values = &inner}, +1, &layout);
    debt_collect(&debt, &(struct reading){.values = &outer}, &layout);
    assert_int_equal(outer, 0);
    outer = 5;
    debt_collect(&debt, &(struct reading){.values = &outer}, &layout);
    assert_int_equal(outer, 2);
    assert_int_equal(debt, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_raw_and_a_failed_read_leaves_its_cpu_out),
        cmocka_unit_test(omitting_idle_cpus_keeps_one_entry_per_socket),
        cmocka_unit_test(a_sum_stands_under_the_lowest_cpu_that_was_read),
        cmocka_unit_test(each_cpu_is_scaled_before_the_sum),
        cmocka_unit_test(what_an_outer_reading_cannot_pay_is_taken_from_the_next),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
