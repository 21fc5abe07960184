/* Rows of a tick: raw, scaled, thinned and summed. */
#include "made_readings.h"

#include <sensor/base/buffer.h>
#include <sensor/data/step.h>

#include <inttypes.h>

/* Two sockets of three CPUs. CPU 0 is unread, 1 idle, 2 busy and multiplexed by half; all of socket 1 is idle. */
static void assert_rows(struct reshape_options options, bool second_is_busy, const char *expected)
{
    struct schema *schema = schema_new("test");
    struct made_layout made = {0};
    made_group(schema, "core", false, 1);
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
    struct tick *tick = tick_new(schema, 1, 6 * row_words(schema, 0));
    made_report(tick, target, &reading, &made.layout);
    struct step step = {0};
    struct error err;
    assert_true(reshape_step.open(&step, &(struct step_setup){.schema = schema, .shape = options}, &err));
    if (step.schema)
        tick = reshape_step.apply(&step, tick);
    assert_int_equal(tick->schema->groups[0].scaled, options.scale_multiplexed);
    if (options.omit_idle_cpus || options.sum_per_socket)
        assert_int_equal(tick->size_bytes,
                         sizeof *tick + sizeof(struct report) + tick->reports[0].word_count * sizeof(uint64_t));
    auto_buffer struct buffer text = {0};
    report_for_each_row (schema, &tick->reports[0], row)
        buffer_printf(&text, "%u/%u:%" PRIu64 ",%" PRIu64 " ", row->socket, row->cpu, row->values[COLUMN_TIME_ENABLED],
                      row->values[COLUMN_FIRST_EVENT]);
    assert_string_equal(buffer_text(&text), expected);
    tick_unref(tick);
    target_unref(target);
    reading_free(&reading);
    free(step.state);
    schema_unref(step.schema);
    schema_unref(schema);
}

TEST(values_are_raw_and_a_failed_read_leaves_its_cpu_out)
{
    assert_rows((struct reshape_options){0}, false, "0/1:0,0 0/2:10,100 1/3:0,0 1/4:0,0 1/5:0,0 ");
}

TEST(omitting_idle_cpus_keeps_one_entry_per_socket)
{
    assert_rows((struct reshape_options){.omit_idle_cpus = true}, false, "0/2:10,100 1/3:0,0 ");
}

TEST(a_sum_stands_under_the_lowest_cpu_that_was_read)
{
    assert_rows((struct reshape_options){.sum_per_socket = true}, true, "0/1:17,101 1/3:0,0 ");
    assert_rows((struct reshape_options){.sum_per_socket = true, .omit_idle_cpus = true}, false, "0/1:10,100 1/3:0,0 ");
}

TEST(each_cpu_is_scaled_before_the_sum)
{
    assert_rows((struct reshape_options){.sum_per_socket = true, .scale_multiplexed = true}, true,
                "0/1:17,201 1/3:0,0 ");
}

TEST(a_report_of_internal_rows_alone_is_dropped)
{
    struct schema *schema = schema_new("test");
    made_group(schema, "core", false, 1);
    struct step step = {0};
    struct error err;
    assert_true(reshape_step.open(&step, &(struct step_setup){.schema = schema}, &err));
    assert_null(step.schema);
    made_group(schema, "hidden", false, 1);
    schema->groups[1].internal = true;
    assert_true(reshape_step.open(&step, &(struct step_setup){.schema = schema}, &err));

    struct tick *tick = tick_new(schema, 2, 3 * row_words(schema, 0));
    for (size_t t = 0; t < 2; t++) {
        struct target *target = target_new(&(struct target_spec){.path = t ? "/b" : "/a"}, NULL);
        tick_add_report(tick, target);
        target_unref(target);
        for (size_t g = 1 - t; g < 2; g++)
            memset(tick_add_row(tick, g, 0, 0), 0, 3 * sizeof(uint64_t));
    }
    tick = reshape_step.apply(&step, tick);
    assert_int_equal(tick->report_count, 1);
    assert_string_equal(tick->reports[0].target->spec.name, "/b");
    assert_int_equal(tick->reports[0].word_count, row_words(schema, 0));
    tick_unref(tick);
    free(step.state);
    schema_unref(step.schema);
    schema_unref(schema);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_raw_and_a_failed_read_leaves_its_cpu_out),
        cmocka_unit_test(omitting_idle_cpus_keeps_one_entry_per_socket),
        cmocka_unit_test(a_sum_stands_under_the_lowest_cpu_that_was_read),
        cmocka_unit_test(each_cpu_is_scaled_before_the_sum),
        cmocka_unit_test(a_report_of_internal_rows_alone_is_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
