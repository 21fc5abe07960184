/* Sums of ticks: counts, levels, the parts of targets, and the gaps of meters. */
#include "unit.h"

#include <sensor/base/clock.h>
#include <sensor/data/sum.h>
#include <sensor/data/tick_merge.h>

#include <stdlib.h>
#include <string.h>

#define SECOND ((uint64_t)NS_PER_S)

enum {
    TARGETS = 6,
    CPUS = 4,
    COUNT = COLUMN_FIRST_EVENT,
    LEVEL,
    ENERGY,
};

static struct schema *schema;
static struct target *targets[TARGETS];

static void begin(void)
{
    schema = schema_new("node");
    struct schema_group *group = schema_add_group(schema, "core", false);
    struct column level = column_new("level", ROLE_NONE, DOMAIN_NONE);
    level.adds_over_time = false;
    assert_true(schema_add_times(group) && schema_add_column(group, column_new("count", ROLE_NONE, DOMAIN_NONE)) &&
                schema_add_column(group, level) &&
                schema_add_column(group, column_new("pkg_uj", ROLE_ENERGY, DOMAIN_PKG)));
    for (size_t t = 0; t < TARGETS; t++)
        targets[t] =
            target_new(&(struct target_spec){.path = (char[]){'/', (char)('a' + t), 0}, .kind = TARGET_UNIT}, NULL);
}

static void end(struct tick *tick)
{
    tick_unref(tick);
    for (size_t t = 0; t < TARGETS; t++)
        target_unref(targets[t]);
    schema_unref(schema);
}

/* `rows` has a bit for each target and CPU. Every row has that value. */
static void add(struct tick_sum *sum, unsigned second, unsigned rows, uint64_t value, const struct energy_gap *gap)
{
    struct tick *tick = tick_new(schema, TARGETS, (size_t)TARGETS * CPUS * row_words(schema, 0) + gap_words(1));
    tick->timestamp_ms = (int64_t)second * MS_PER_S;
    tick->interval_ns = SECOND;
    for (unsigned t = 0; t < TARGETS; t++) {
        tick_add_report(tick, targets[t]);
        for (unsigned cpu = 0; cpu < CPUS; cpu++)
            if (rows >> (t * CPUS + cpu) & 1)
                memcpy(tick_add_row(tick, 0, 0, cpu), (uint64_t[]){SECOND, SECOND / 2, value, value, value},
                       5 * sizeof value);
        tick_drop_empty_report(tick);
    }
    tick_set_gaps(tick, gap, gap != NULL);
    assert_true(tick_sum_add(sum, tick));
    tick_unref(tick);
}

TEST(whatever_rows_come_and_go_each_is_summed_exactly_and_in_order)
{
    unsigned short random[3] = {7, 8, 9};
    for (unsigned round = 0; round < 200; round++) {
        begin();
        struct tick_sum sum = {0};
        uint64_t counts[TARGETS][CPUS] = {0};
        uint64_t lived_ns[TARGETS] = {0};
        unsigned ticks = 1 + round % 7;
        for (unsigned second = 1; second <= ticks; second++) {
            unsigned rows = (unsigned)nrand48(random);
            rows &= (unsigned)nrand48(random);
            uint64_t value = 1 + ((uint64_t)nrand48(random) << 28U);
            add(&sum, second, rows, value, NULL);
            for (unsigned bit = 0; bit < TARGETS * CPUS; bit++) {
                counts[bit / CPUS][bit % CPUS] += (rows >> bit & 1) * value;
                lived_ns[bit / CPUS] += bit % CPUS == 0 && (rows >> bit & 0xfU) ? SECOND : 0;
            }
        }
        struct tick *tick = tick_sum_take(&sum);
        assert_int_equal(tick->interval_ns, ticks * SECOND);
        int last = -1;
        for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++) {
            int t = report->target->spec.name[1] - 'a';
            assert_int_equal(report_interval_ns(tick, report), lived_ns[t]);
            assert_true(report->part.offset_ns + report->part.length_ns <= tick->interval_ns);
            report_for_each_row (schema, report, row) {
                assert_true(t * CPUS + (int)row->cpu > last && row->values[COUNT]);
                last = t * CPUS + (int)row->cpu;
                assert_int_equal(row->values[COLUMN_TIME_ENABLED], 2 * row->values[COLUMN_TIME_RUNNING]);
                counts[t][row->cpu] -= row->values[COUNT];
            }
        }
        assert_true(values_are_zero((const uint64_t *)counts, (size_t)TARGETS * CPUS));
        end(tick);
    }
}

TEST(a_small_level_gets_its_mean_over_the_ticks_that_had_it)
{
    begin();
    struct tick_sum sum = {0};
    for (unsigned second = 1; second <= 100; second++)
        add(&sum, second, second <= 60, second <= 10 ? 1 : 2, NULL);
    struct tick *tick = tick_sum_take(&sum);
    assert_int_equal(((const struct row *)tick->reports[0].words)->values[LEVEL], 2);
    end(tick);
}

static uint64_t covered_ns(const struct tick *tick, size_t first, size_t count, uint64_t *reported_ns)
{
    struct sum sum = {0};
    for (size_t r = first; r < first + count; r++)
        assert_true(sum_add_energy(&sum, tick, &tick->reports[r], ROLE_ENERGY));
    uint64_t result = sum_covered_ns(&sum, DOMAIN_PKG);
    *reported_ns = sum.reported_ns;
    sum_clear(&sum);
    return result;
}

TEST(a_target_lacks_only_the_part_of_a_fault_in_which_it_lived)
{
    begin();
    struct tick_sum sum = {0};
    /* Ticks 5 and 6 have no reading, and 7 has theirs too. /a lives in 1-3, /b in 3-5 and /c in 9-10. */
    for (unsigned second = 1; second <= 10; second++) {
        struct energy_gap gap = {DOMAIN_PKG, .covered_ns = second == 7 ? 3 * SECOND : 0};
        unsigned rows =
            (second <= 3 ? 0x1U : 0) | (second >= 3 && second <= 5 ? 0x10U : 0) | (second >= 9 ? 0x100U : 0);
        add(&sum, second, rows, 1, second >= 5 && second <= 7 ? &gap : NULL);
    }
    struct tick *tick = tick_sum_take(&sum);
    assert_int_equal(tick->gaps[0].covered_ns, 10 * SECOND);
    uint64_t reported_ns = 0;
    assert_int_equal(covered_ns(tick, 0, 1, &reported_ns), 3 * SECOND);
    assert_int_equal(covered_ns(tick, 1, 1, &reported_ns), 2 * SECOND);
    assert_int_equal(reported_ns, 3 * SECOND);
    assert_int_equal(covered_ns(tick, 0, 3, &reported_ns), 6 * SECOND);
    assert_int_equal(reported_ns, 7 * SECOND);
    end(tick);
}

TEST(a_meter_found_frozen_gives_back_the_time_in_which_it_stood_still)
{
    begin();
    struct tick_sum sum = {0};
    for (unsigned second = 1; second <= 10; second++) {
        struct energy_gap gap = {DOMAIN_PKG, .frozen_since_ms = second == 8 ? 3 * MS_PER_S : 0};
        add(&sum, second, 1, second <= 3, second >= 8 ? &gap : NULL);
    }
    struct tick *tick = tick_sum_take(&sum);
    assert_int_equal(tick->gaps[0].covered_ns, 3 * SECOND);
    assert_int_equal(tick->gaps[0].unshared_ns, 7 * SECOND);
    end(tick);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whatever_rows_come_and_go_each_is_summed_exactly_and_in_order),
        cmocka_unit_test(a_small_level_gets_its_mean_over_the_ticks_that_had_it),
        cmocka_unit_test(a_target_lacks_only_the_part_of_a_fault_in_which_it_lived),
        cmocka_unit_test(a_meter_found_frozen_gives_back_the_time_in_which_it_stood_still),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
