/* The one model of a comparison, learnt from the slices of a made-up machine whose truth is known. */
#include "experiment/compare/pieces.h"
#include "unit.h"

#include <sensor/base/clock.h>

#include <math.h>
#include <string.h>

#define IDLE_W 20.0

enum {
    TURNS = 60,
    BUSY = 0, /* the groups */
    CORE,
    SHARE,
    TOTAL,
    CPU_TIME = 1, /* the metrics */
    MEASURED = 3,
    ESTIMATED,
};

struct machine {
    double cpu_w;
    double other_cpus;
    int64_t marker_ms; /* of each run; with it, the model goes by cycles, of which a busy CPU has one a nanosecond */
    struct schema *schema;
    struct target *targets[2];
    struct turn turns[TURNS];
    struct pieces pieces;
    int64_t now_ms;
};

static void add_clock(struct schema *schema, bool system, enum role role, bool by_cycles)
{
    struct schema_group *group = schema_add_group(schema, "clock", system);
    struct column column = column_new("clock", role, DOMAIN_NONE);
    struct column cycles = column_new("cycles", ROLE_CYCLES, DOMAIN_NONE);
    column.is_input = !by_cycles;
    cycles.is_input = by_cycles;
    group->reserved = system;
    assert_true(schema_add_times(group) && schema_add_column(group, column) && schema_add_column(group, cycles));
}

static void start(struct machine *machine)
{
    machine->schema = schema_new("test");
    add_clock(machine->schema, true, ROLE_BUSY_TIME, machine->marker_ms);
    add_clock(machine->schema, false, ROLE_CPU_TIME, machine->marker_ms);
    for (int system = 0; system < 2; system++)
        assert_true(schema_add_column(schema_add_group(machine->schema, "live", system),
                                      column_new("pkg_uj", ROLE_ENERGY, DOMAIN_PKG)));
    machine->targets[0] = target_new(&(struct target_spec){.path = "/job", .kind = TARGET_JOB}, NULL);
    machine->targets[1] = target_new(&(struct target_spec){.path = "", .name = "all", .kind = TARGET_MACHINE}, NULL);
    machine->pieces = (struct pieces){machine->turns, TURNS, .path = "/job"};
}

/* What the live sensor gave the command is nonsense, and must not show. */
static void pass(struct machine *machine, enum slice_kind kind, size_t turn, int64_t ms, const struct energy_gap *gap)
{
    double cpus = (kind == SLICE_RUN) + machine->other_cpus;
    uint64_t ns = (uint64_t)(ms * NS_PER_MS);
    struct tick *tick = tick_new(machine->schema, 2, 32);
    tick->timestamp_ms = machine->now_ms += ms;
    tick->interval_ns = ns;
    tick_add_report(tick, machine->targets[0]);
    uint64_t own_ns = kind == SLICE_RUN ? ns : 0;
    uint64_t marker_ns = own_ns ? (uint64_t)(machine->marker_ms * NS_PER_MS) : 0;
    uint64_t left_ns = own_ns - marker_ns;
    uint64_t busy_ns = (uint64_t)(cpus * (double)ns);
    memcpy(tick_add_row(tick, CORE, 0, 0), (uint64_t[]){left_ns, left_ns, left_ns, own_ns}, 4 * sizeof ns);
    *tick_add_row(tick, SHARE, 0, 0) = 999999999;
    tick_add_report(tick, machine->targets[1]);
    memcpy(tick_add_row(tick, BUSY, 0, 0), (uint64_t[]){ns, ns, busy_ns, busy_ns}, 4 * sizeof ns);
    *tick_add_row(tick, TOTAL, 0, 0) = gap ? 0 : (uint64_t)((IDLE_W + cpus * machine->cpu_w) * (double)ms * 1000);
    if (gap)
        tick_set_gaps(tick, gap, 1);
    pieces_take(&machine->pieces, &(struct slice){kind, turn, NULL, true, (int64_t)ns, tick, false});
    tick_unref(tick);
    if (!marker_ns)
        return;
    tick = tick_new(machine->schema, 1, 32);
    tick->timestamp_ms = machine->now_ms;
    tick_add_report(tick, machine->targets[0]);
    memcpy(tick_add_row(tick, CORE, 0, 0), (uint64_t[]){marker_ns, marker_ns, marker_ns, 0}, 4 * sizeof ns);
    pieces_take(&machine->pieces, &(struct slice){SLICE_MARKER, turn, NULL, true, (int64_t)marker_ns, tick, false});
    tick_unref(tick);
}

/* Runs of `ms` and of twice that. The meter fails in the first. */
static struct comparison compare(struct machine machine, int64_t ms)
{
    start(&machine);
    for (size_t t = 0; t < TURNS; t++) {
        machine.turns[t] = (struct turn){.command = t % 2, .measured = true};
        pass(&machine, SLICE_REST, t, 100, NULL);
        for (size_t part = 0; part <= t % 2; part++)
            pass(&machine, SLICE_RUN, t, ms, t ? NULL : &(struct energy_gap){.domain = DOMAIN_PKG});
    }
    struct comparison comparison = {0};
    struct config config = {0};
    struct error err;
    const char *record = "{\"host\": {\"topology\": {\"sockets\": {\"0\": \"0-1\"}}}}";
    comparison.start = json_text_load(record, strlen(record), &err);
    assert_true(comparison_add_command(&comparison, "a", "a", NULL) &&
                comparison_add_command(&comparison, "b", "b", NULL) && metrics_define(&comparison, machine.schema));
    struct estimator *estimator = estimator_new(&config, machine.schema, &machine.pieces, &comparison, &err);
    assert_true(estimator && metrics_add_runs(&comparison, &machine.pieces, TURNS, estimator));
    estimator_free(estimator);
    pieces_clear(&machine.pieces);
    target_unref(machine.targets[0]);
    target_unref(machine.targets[1]);
    schema_unref(machine.schema);
    return comparison;
}

TEST(every_run_is_charged_its_work_and_neither_the_baseline_nor_other_load)
{
    const struct {
        int64_t ms;
        double other_cpus;
    } cases[] = {{50, 0}, {400, 0}, {400, 0.2}};
    for (size_t i = 0; i < 3; i++) {
        struct comparison comparison = compare((struct machine){15, .other_cpus = cases[i].other_cpus}, cases[i].ms);
        assert_true(fabs(basis_baseline_watts(&comparison.basis.domains[DOMAIN_PKG]) - IDLE_W) < 0.1);
        assert_null(comparison.warnings);
        const double *faulty = comparison.commands[0].runs[0].values;
        assert_true(isnan(faulty[MEASURED]) && isnan(faulty[ESTIMATED]));
        for (size_t t = 1; t < TURNS; t++) {
            const double *values = comparison.commands[t % 2].runs[t / 2].values;
            double us = (double)cases[i].ms * 1000 * (double)(1 + t % 2);
            assert_true(fabs(values[MEASURED] / (us * (IDLE_W + 15 + 15 * cases[i].other_cpus)) - 1) < 1e-5);
            assert_true(fabs(values[ESTIMATED] / (us * 15) - 1) < 0.01);
        }
        comparison_clear(&comparison);
    }
}

TEST(a_marker_is_left_out_of_joules_that_go_by_cycles)
{
    struct comparison comparison = compare((struct machine){15, .marker_ms = 100}, 400);
    const double *values = comparison.commands[0].runs[1].values;
    assert_true(fabs(values[CPU_TIME] - 300e6) < 2);
    assert_true(fabs(values[ESTIMATED] / (300e3 * 15) - 1) < 0.01);
    comparison_clear(&comparison);
}

TEST(a_meter_that_does_not_follow_the_load_is_found_out)
{
    struct comparison comparison = compare((struct machine){.cpu_w = 0}, 400);
    assert_true(comparison.work_is_free);
    assert_non_null(comparison.warnings);
    comparison_clear(&comparison);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_run_is_charged_its_work_and_neither_the_baseline_nor_other_load),
        cmocka_unit_test(a_marker_is_left_out_of_joules_that_go_by_cycles),
        cmocka_unit_test(a_meter_that_does_not_follow_the_load_is_found_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
