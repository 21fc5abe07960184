/* Two ticks as one. */
#include "unit.h"

#include <sensor/base/error.h>
#include <sensor/data/tick_merge.h>

#include <stdlib.h>
#include <string.h>

enum {
    TARGETS = 4,
    GROUPS = 2,
    CPUS = 4,
    TIME = COLUMN_TIME_ENABLED,
    COUNT = 1,
    LEVEL = 2,
};

/* What a merged tick must hold; a count of 0 is a row that is not there. */
struct expected {
    uint64_t values[TARGETS][GROUPS][CPUS][3];
};

static struct tick *random_tick(struct schema *schema, struct target **targets, unsigned *seed, struct expected *sum)
{
    struct tick *tick = tick_new(schema, TARGETS, row_words(schema, 0) * TARGETS * GROUPS * CPUS);
    tick->timestamp_ms = rand_r(seed);
    tick->interval_ns = 1000;
    for (size_t t = 0; t < TARGETS; t++) {
        tick_add_report(tick, targets[t]);
        for (unsigned i = rand_r(seed) % 3 ? 0 : GROUPS * CPUS; i < GROUPS * CPUS; i++) {
            if (rand_r(seed) % 2)
                continue;
            /* The sockets take the CPUs in turn, so the order of rows is not that of CPUs. */
            unsigned socket = i % CPUS / 2;
            unsigned cpu = i % 2 * 2 + socket;
            uint64_t *values = tick_add_row(tick, i / CPUS, socket, cpu);
            uint64_t *expected = sum->values[t][i / CPUS][cpu];
            values[LEVEL] = 2 * (uint64_t)rand_r(seed);
            expected[LEVEL] = expected[COUNT] ? (expected[LEVEL] + values[LEVEL]) / 2 : values[LEVEL];
            expected[COUNT] += values[COUNT] = 1 + (uint64_t)rand_r(seed);
            values[TIME] = tick->interval_ns;
        }
        tick_drop_empty_report(tick);
    }
    return tick;
}

static void check_merged(const struct tick *tick, const struct expected *expected)
{
    struct expected found = {0};
    for (size_t r = 0; r < tick->report_count; r++) {
        const struct report *report = &tick->reports[r];
        assert_true(!r || strcmp(report[-1].target->spec.name, report->target->spec.name) < 0);
        int last = -1;
        report_for_each_row (tick->schema, report, row) {
            int rank = row->group * 100 + row->socket * 10 + (int)row->cpu;
            assert_true(rank > last);
            last = rank;
            memcpy(found.values[report->target->spec.id][row->group][row->cpu] + COUNT, row->values + COUNT,
                   2 * sizeof(uint64_t));
        }
    }
    assert_memory_equal(&found, expected, sizeof found);
}

static void counts_add_up_levels_are_means_and_all_stays_in_order(UNUSED void **state)
{
    struct schema *schema = schema_new("test");
    struct column level = column_new("level", ROLE_NONE, DOMAIN_NONE);
    level.adds_over_time = false;
    for (size_t g = 0; g < GROUPS; g++) {
        struct schema_group *group = schema_add_group(schema, g ? "b" : "a", false);
        schema_add_column(group, column_new("time_enabled", ROLE_TIME_ENABLED, DOMAIN_NONE));
        schema_add_column(group, column_new("count", ROLE_NONE, DOMAIN_NONE));
        schema_add_column(group, level);
    }
    struct target *targets[TARGETS];
    for (size_t t = 0; t < TARGETS; t++)
        targets[t] = target_new(&(struct target_spec){.id = t, .path = (char[]){'/', (char)('a' + t), '\0'}}, NULL);
    for (unsigned round = 0, seed = 1; round < 300; round++) {
        struct expected expected = {0};
        struct tick *earlier = random_tick(schema, targets, &seed, &expected);
        struct tick *later = random_tick(schema, targets, &seed, &expected);
        struct tick *merged = tick_merge(earlier, later);
        check_merged(merged, &expected);
        assert_int_equal(merged->timestamp_ms, later->timestamp_ms);
        assert_int_equal(merged->interval_ns, earlier->interval_ns + later->interval_ns);
        tick_unref(earlier);
        tick_unref(later);
        tick_unref(merged);
    }
    for (size_t t = 0; t < TARGETS; t++)
        target_unref(targets[t]);
    schema_unref(schema);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_add_up_levels_are_means_and_all_stays_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
