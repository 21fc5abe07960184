/* The division of the GPUs' energy, as it comes out in ticks. */
#include "made_ticks.h"

#include <sensor/base/clock.h>
#include <sensor/config/config.h>
#include <sensor/power/accel.h>

#include <stdlib.h>

enum {
    DEVICES = 3,
    TARGETS = 4,
};
enum {
    METER,
    USE,
    USE_TOTAL,
    SHARES,
    TOTALS
};

/* One device in one tick of a second. */
struct input {
    bool measured;
    uint64_t energy_uj;
    uint64_t known_ns;
    uint64_t all_busy_ns;
    uint64_t busy_ns[TARGETS];
    uint64_t covered_ns; /* 0 for the tick's time */
};

struct output {
    bool measured;
    bool divided;
    uint64_t total_uj[3];
    uint64_t share_uj[TARGETS];
};

struct rig {
    struct config config;
    uint64_t idle_uw[DEVICES];
    struct schema *schema;
    struct step step;
    struct target *targets[TARGETS + 1];
};

static void add_group(struct schema *schema, const char *name, bool system, enum role first, enum role second)
{
    char title[64];
    struct schema_group *group = schema_add_group(schema, name, system);
    assert_true(schema_add_column(group, column_of_energy(title, first, DOMAIN_ACCEL)));
    assert_true(!second || schema_add_column(group, column_of_energy(title, second, DOMAIN_ACCEL)));
}

static struct rig *rig_new(uint64_t idle_uw)
{
    struct rig *rig = calloc(1, sizeof *rig);
    rig->idle_uw[0] = idle_uw * DEVICES;
    rig->config.idle[DOMAIN_ACCEL] = (struct idle_power){.count = 1, .power_uw = rig->idle_uw};
    rig->schema = schema_new("test");
    add_group(rig->schema, "meter", true, ROLE_ENERGY, ROLE_NONE);
    add_group(rig->schema, GROUP_ACCEL_USE, false, ROLE_DEVICE_BUSY, ROLE_NONE);
    add_group(rig->schema, GROUP_ACCEL_USE_TOTAL, true, ROLE_DEVICE_BUSY, ROLE_DEVICE_KNOWN);
    static const char *const paths[] = {"/a", "/b", "/c", "/d", TARGET_ALL};
    for (size_t t = 0; t <= TARGETS; t++)
        rig->targets[t] = target_new(
            &(struct target_spec){.path = paths[t], .kind = t < TARGETS ? TARGET_CONTAINER : TARGET_MACHINE}, NULL);
    struct error err;
    struct step_setup setup = {.config = &rig->config, .schema = rig->schema, .device_count = DEVICES};
    assert_true(accel_step.open(&rig->step, &setup, &err));
    return rig;
}

static void rig_free(struct rig *rig)
{
    step_close(&accel_step, &rig->step);
    schema_unref(rig->schema);
    for (size_t t = 0; t <= TARGETS; t++)
        target_unref(rig->targets[t]);
    free(rig);
}

static struct tick *tick_of(const struct rig *rig, const struct input inputs[DEVICES])
{
    struct tick *tick = tick_new(rig->schema, TARGETS + 1, 256);
    tick->interval_ns = NS_PER_S;
    for (size_t t = 0; t < TARGETS; t++) {
        tick_add_report(tick, rig->targets[t]);
        for (unsigned d = 0; d < DEVICES; d++)
            if (inputs[d].busy_ns[t])
                *tick_add_row(tick, USE, d, 0) = inputs[d].busy_ns[t];
    }
    tick_add_report(tick, rig->targets[TARGETS]);
    struct energy_gap gaps[DEVICES];
    size_t gap_count = 0;
    for (unsigned d = 0; d < DEVICES; d++) {
        if (inputs[d].measured)
            *tick_add_row(tick, METER, d, 0) = inputs[d].energy_uj;
        if (!inputs[d].measured || inputs[d].covered_ns)
            gaps[gap_count++] =
                (struct energy_gap){DOMAIN_ACCEL, d, .covered_ns = inputs[d].measured ? inputs[d].covered_ns : 0};
    }
    for (unsigned d = 0; d < DEVICES; d++)
        if (inputs[d].known_ns)
            memcpy(tick_add_row(tick, USE_TOTAL, d, 0), (uint64_t[]){inputs[d].all_busy_ns, inputs[d].known_ns}, 16);
    tick_set_gaps(tick, gaps, gap_count);
    return tick;
}

static void divide_all(struct rig *rig, const struct input inputs[DEVICES], struct output outputs[DEVICES])
{
    struct tick *tick = accel_step.apply(&rig->step, tick_of(rig, inputs));
    memset(outputs, 0, DEVICES * sizeof *outputs);
    for (size_t r = 0; r < tick->report_count; r++) {
        report_for_each_row (tick->schema, &tick->reports[r], row) {
            struct output *output = &outputs[row->socket];
            output->measured |= row->group == TOTALS;
            output->divided |= row->group == SHARES;
            if (row->group == TOTALS)
                memcpy(output->total_uj, row->values, sizeof output->total_uj);
            if (row->group == SHARES)
                output->share_uj[r] = row->values[0];
        }
    }
    tick_unref(tick);
}

static struct output divide(struct rig *rig, struct input input)
{
    struct output outputs[DEVICES];
    divide_all(rig, (struct input[DEVICES]){[1] = input}, outputs);
    assert_false(outputs[0].measured || outputs[0].divided || outputs[2].measured);
    return outputs[1];
}

static void assert_parts(struct output output, uint64_t idle, uint64_t unattributed, uint64_t a, uint64_t b)
{
    assert_int_equal(output.total_uj[1], idle);
    assert_int_equal(output.total_uj[2], unattributed);
    assert_int_equal(output.share_uj[0], a);
    assert_int_equal(output.share_uj[1], b);
}

TEST(what_is_above_idle_goes_by_use_and_other_processes_leave_theirs_unattributed)
{
    struct rig *rig = rig_new(200);
    assert_parts(divide(rig, (struct input){true, 1000, NS_PER_S, 40, {20, 10}, 0}), 200, 200, 400, 200);
    assert_parts(divide(rig, (struct input){true, 1000, NS_PER_S, 0, {0}, 0}), 200, 800, 0, 0);
    assert_parts(divide(rig, (struct input){true, 150, NS_PER_S, 40, {40}, 0}), 150, 0, 0, 0);
    rig_free(rig);
}

TEST(a_step_of_a_coarse_counter_bears_the_idle_power_since_the_step_before)
{
    struct rig *rig = rig_new(200);
    for (int still = 1; still <= 3; still++) {
        for (int i = 0; i < still; i++)
            assert_parts(divide(rig, (struct input){true, 0, NS_PER_S, 10, {10}, 0}), 0, 0, 0, 0);
        assert_parts(divide(rig, (struct input){true, 1000, NS_PER_S, 10, {10}, 0}), 400, 0, 600, 0);
        assert_parts(divide(rig, (struct input){true, 1000, NS_PER_S, 10, {10}, 0}), 200, 0, 800, 0);
    }
    rig_free(rig);
}

TEST(the_time_for_which_the_use_is_not_known_is_not_divided)
{
    struct rig *rig = rig_new(0);
    assert_parts(divide(rig, (struct input){true, 1000, NS_PER_S / 4, 10, {10}, 0}), 0, 750, 250, 0);
    struct output unknown = divide(rig, (struct input){true, 1000, 0, 0, {0}, 0});
    assert_parts(unknown, 0, 1000, 0, 0);
    assert_false(unknown.divided);
    rig_free(rig);
}

TEST(a_late_reading_goes_to_those_that_ran_in_the_time_that_it_covers)
{
    struct rig *rig = rig_new(100);
    for (int i = 0; i < 3; i++)
        assert_false(divide(rig, (struct input){false, 0, NS_PER_S, 10, {10}, 0}).divided);
    assert_parts(divide(rig, (struct input){true, 4400, NS_PER_S, 10, {0, 10}, 4 * NS_PER_S}), 400, 0, 3000, 1000);
    assert_parts(divide(rig, (struct input){true, 1100, NS_PER_S, 10, {0, 10}, 0}), 100, 0, 0, 1000);
    rig_free(rig);
}

TEST(a_late_reading_of_other_ticks_gives_only_this_ticks_part)
{
    struct rig *rig = rig_new(0);
    assert_parts(divide(rig, (struct input){true, 5000, NS_PER_S, 10, {10}, 5 * NS_PER_S}), 0, 4000, 1000, 0);
    for (int i = 0; i < 9; i++)
        divide(rig, (struct input){false, 0, NS_PER_S, 10, {10}, 0});
    assert_parts(divide(rig, (struct input){true, 2000, NS_PER_S, 10, {0, 10}, 2 * NS_PER_S}), 0, 1000, 0, 1000);
    rig_free(rig);
}

static uint64_t any_size(uint64_t *seed)
{
    return random_next(seed) >> random_below(seed, 64) >> 1U;
}

TEST(the_parts_add_up_exactly_and_no_target_gets_energy_without_use)
{
    for (uint64_t seed = 1; seed <= 20; seed++) {
        uint64_t random = seed;
        struct rig *rig = rig_new(any_size(&random) >> 20U);
        bool used[DEVICES][TARGETS] = {0};
        for (int round = 0; round < 200; round++) {
            struct input inputs[DEVICES];
            for (size_t d = 0; d < DEVICES; d++) {
                inputs[d] = (struct input){.measured = random_below(&random, 3), .energy_uj = any_size(&random)};
                inputs[d].known_ns = random_below(&random, 4) * NS_PER_S / 2;
                inputs[d].all_busy_ns = any_size(&random);
                inputs[d].covered_ns = random_below(&random, 8) * NS_PER_S / 2;
                for (size_t t = 0; t < TARGETS; t++)
                    used[d][t] |= (inputs[d].busy_ns[t] = random_below(&random, 2) * any_size(&random)) != 0;
            }
            struct output outputs[DEVICES];
            divide_all(rig, inputs, outputs);
            for (size_t d = 0; d < DEVICES; d++) {
                __uint128_t sum = (__uint128_t)outputs[d].total_uj[1] + outputs[d].total_uj[2];
                for (size_t t = 0; t < TARGETS; t++) {
                    sum += outputs[d].share_uj[t];
                    assert_true(used[d][t] || !outputs[d].share_uj[t]);
                    used[d][t] &= !inputs[d].measured;
                }
                assert_int_equal(outputs[d].measured, inputs[d].measured);
                assert_int_equal(outputs[d].total_uj[0], inputs[d].measured ? inputs[d].energy_uj : 0);
                assert_true(sum == outputs[d].total_uj[0]);
            }
        }
        rig_free(rig);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_above_idle_goes_by_use_and_other_processes_leave_theirs_unattributed),
        cmocka_unit_test(a_step_of_a_coarse_counter_bears_the_idle_power_since_the_step_before),
        cmocka_unit_test(the_time_for_which_the_use_is_not_known_is_not_divided),
        cmocka_unit_test(a_late_reading_goes_to_those_that_ran_in_the_time_that_it_covers),
        cmocka_unit_test(a_late_reading_of_other_ticks_gives_only_this_ticks_part),
        cmocka_unit_test(the_parts_add_up_exactly_and_no_target_gets_energy_without_use),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
