/* Energy attribution, as it comes out in ticks. */
#include "made_readings.h"

#include <sensor/base/clock.h>
#include <sensor/power/attribution.h>

#include <string.h>

#define JOULE (UINT64_C(1) << 32U)

enum {
    DOMAINS = 2,
    MAX_SOCKETS = 4,
    MAX_TARGETS = 12,
};
enum {
    RAPL,
    MACHINE,
    CORE,
    ENERGY,
    ENERGY_TOTAL,
    ENERGY_MODEL
};

struct node {
    unsigned sockets;
    unsigned cores;
    struct config config;
    uint64_t idle_uw[MAX_SOCKETS];
    struct made_layout system;
    struct made_layout cgroup;
    struct schema *schema;
    struct step step;
    struct power_model model; /* with no meter, all are divided in proportion */
    struct target *all;
    struct reading machine;
    struct target *targets[MAX_TARGETS];
    struct reading readings[MAX_TARGETS];
    struct energy_gap gap; /* of the next tick, if it names a domain */
};

/* One tick, by socket and domain. */
struct split {
    bool reported[MAX_SOCKETS];
    uint64_t predicted_uj[MAX_SOCKETS][DOMAINS];
    struct {
        uint64_t measured_uj, idle_uj, unattributed_uj;
    } total[MAX_SOCKETS][DOMAINS];
    uint64_t target_uj[MAX_TARGETS][MAX_SOCKETS][DOMAINS];
};

/* Socket numbers have gaps, and CPU numbers alternate between sockets. */
static void add_slots(struct node *node, struct made_layout *layout, size_t group, unsigned cores)
{
    for (unsigned s = 0; s < node->sockets; s++)
        for (unsigned c = 0; c < cores; c++)
            made_slot(layout, node->schema, group, 2 * s, c * node->sockets + s);
}

static struct node *node_new(unsigned sockets, unsigned cores)
{
    struct node *node = calloc(1, sizeof *node);
    *node = (struct node){.sockets = sockets, .cores = cores};
    struct schema *schema = node->schema = schema_new("test");
    add_slots(node, &node->system, made_group(schema, "rapl", true, DOMAINS), 1);
    add_slots(node, &node->system, made_group(schema, "machine", true, DOMAINS), cores);
    add_slots(node, &node->cgroup, made_group(schema, "core", false, DOMAINS), cores);
    for (int d = 0; d < DOMAINS; d++) {
        schema->groups[RAPL].columns[COLUMN_FIRST_EVENT + d].role = ROLE_METER;
        schema->groups[RAPL].columns[COLUMN_FIRST_EVENT + d].domain = d ? DOMAIN_DRAM : DOMAIN_PKG;
        for (size_t g = MACHINE; g <= CORE; g++)
            schema->groups[g].columns[COLUMN_FIRST_EVENT + d].role = d ? ROLE_CACHE_MISSES : ROLE_CYCLES;
    }
    node->gap.domain = DOMAIN_NONE;
    node->config = (struct config){.idle = {{true, sockets, node->idle_uw}}};
    struct error err;
    const uint16_t ids[MAX_SOCKETS] = {0, 2, 4, 6};
    struct step_setup setup = {&node->config, schema, ids, .socket_count = sockets};
    assert_true(attribution_open(&node->step, &setup, &(struct attribution_options){&node->model, NULL}, &err));

    node->all = target_new(&(struct target_spec){.path = "", .name = TARGET_ALL, .kind = TARGET_MACHINE}, NULL);
    reading_init(&node->machine, &node->system.layout);
    for (size_t t = 0; t < MAX_TARGETS; t++) {
        char path[] = {'/', (char)('a' + t), '\0'};
        node->targets[t] = target_new(&(struct target_spec){.id = t, .path = path, .kind = TARGET_CONTAINER}, NULL);
        reading_init(&node->readings[t], &node->cgroup.layout);
    }
    return node;
}

static void node_free(struct node *node)
{
    for (size_t t = 0; t < MAX_TARGETS; t++) {
        target_unref(node->targets[t]);
        reading_free(&node->readings[t]);
    }
    reading_free(&node->machine);
    target_unref(node->all);
    attribution_step.close(node->step.state);
    schema_unref(node->step.schema);
    power_model_clear(&node->model);
    schema_unref(node->schema);
    free(node);
}

static uint64_t *rapl_of(struct node *node, unsigned socket)
{
    return made_entry(&node->machine, &node->system.slots[socket], 1, 1);
}

static uint64_t *machine_on(struct node *node, unsigned socket, unsigned core)
{
    return made_entry(&node->machine, &node->system.slots[node->sockets + socket * node->cores + core], 1, 1);
}

static uint64_t *target_on(struct node *node, size_t target, unsigned socket, unsigned core, uint64_t enabled_ns,
                           uint64_t running_ns)
{
    return made_entry(&node->readings[target], &node->cgroup.slots[socket * node->cores + core], enabled_ns,
                      running_ns);
}

static void add_report(struct node *node, struct tick *tick, struct target *target, const struct reading *reading,
                       bool with_room)
{
    bool system = target == node->all;
    made_report(tick, target, reading, system ? &node->system.layout : &node->cgroup.layout);
    tick->word_count += with_room ? report_room(node->schema, node->step.schema, system, node->sockets) : 0;
}

/*
 * Attributes a tick of the targets whose bits are set in `alive`, and clears every reading. If the first target is
 * among them the tick has room, as from the sampler; if not it has none, as from a recording.
 */
static struct split attribute(struct node *node, unsigned alive, uint64_t interval_ns)
{
    struct tick *raw = tick_new(node->schema, MAX_TARGETS + 1, 8 * (size_t)MADE_MAX_SLOTS * MAX_TARGETS);
    raw->interval_ns = interval_ns;
    for (size_t t = 0; t < MAX_TARGETS; t++)
        if (alive >> t & 1U)
            add_report(node, raw, node->targets[t], &node->readings[t], alive & 1U);
    add_report(node, raw, node->all, &node->machine, alive & 1U);
    tick_set_gaps(raw, &node->gap, node->gap.domain != DOMAIN_NONE);
    uintptr_t values = (uintptr_t)raw->words;
    struct tick *tick = attribution_step.apply(&node->step, raw);
    assert_int_equal((uintptr_t)tick->words == values, alive & 1U);
    struct split split = {0};
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++) {
        report_for_each_row (tick->schema, report, row) {
            unsigned s = row->socket / 2U;
            if (row->group == ENERGY)
                memcpy(split.target_uj[report->target->spec.id][s], row->values, sizeof split.target_uj[0][0]);
            if (row->group == ENERGY_MODEL)
                memcpy(split.predicted_uj[s], row->values, sizeof split.predicted_uj[s]);
            if (row->group == ENERGY_TOTAL) {
                memcpy(split.total[s], row->values, sizeof split.total[s]);
                split.reported[s] = true;
            }
            assert_true(row->group < ENERGY || row->cpu == s);
        }
    }
    tick_unref(tick);
    reading_clear(&node->machine, &node->system.layout);
    for (size_t t = 0; t < MAX_TARGETS; t++)
        reading_clear(&node->readings[t], &node->cgroup.layout);
    return split;
}

/* 10 W idle, 10 W for being awake from 1000 cycles a second on, 10 mJ a cycle and 1 J a miss. */
static void add_model(struct node *node, unsigned socket, enum domain domain)
{
    node->config.idle[domain].count = 0;
    power_model_add(&node->model, socket, domain)->model =
        (struct meter_model){.terms = 1U << TERM_CYCLES | 1U << TERM_CACHE_MISSES,
                             .idle_w = 10,
                             .awake_w = 10,
                             .knee_rate = 1000,
                             .weights_j = {[TERM_CYCLES] = 0.01, [TERM_CACHE_MISSES] = 1}};
}

TEST(a_model_takes_out_its_baseline_and_divides_the_rest_by_its_weights)
{
    struct node *node = node_new(2, 1);
    add_model(node, 0, DOMAIN_PKG);
    for (unsigned s = 0; s < 2; s++) {
        rapl_of(node, s)[0] = 45 * JOULE;
        machine_on(node, s, 0)[0] = 500;
        machine_on(node, s, 0)[1] = 10;
        target_on(node, 0, s, 0, 1, 1)[0] = 300;
        target_on(node, 1, s, 0, 1, 1)[0] = 100;
        target_on(node, 1, s, 0, 1, 1)[1] = 9;
    }
    struct split split = attribute(node, 3, NS_PER_S);
    assert_int_equal(split.predicted_uj[0][0], 30000000);
    assert_int_equal(split.total[0][0].idle_uj, 15000000);
    assert_int_equal(split.target_uj[0][0][0], 6000000);
    assert_int_equal(split.target_uj[1][0][0], 20000000);
    assert_int_equal(split.total[0][0].unattributed_uj, 4000000);
    /* The other domain and the other socket have no model. */
    assert_int_equal(split.predicted_uj[0][1] + split.predicted_uj[1][0], 0);
    assert_int_equal(split.target_uj[0][1][0], 27000000);
    node_free(node);
}

TEST(what_is_above_idle_is_split_by_share_of_the_machine)
{
    struct node *node = node_new(1, 2);
    node->idle_uw[0] = 20000000;
    rapl_of(node, 0)[0] = 50 * JOULE;
    rapl_of(node, 0)[1] = 4 * JOULE;
    machine_on(node, 0, 0)[0] = machine_on(node, 0, 1)[0] = 400;
    machine_on(node, 0, 0)[1] = 8;
    target_on(node, 0, 0, 0, 1, 1)[0] = 300;
    target_on(node, 1, 0, 1, 1, 1)[0] = 100;
    target_on(node, 1, 0, 1, 1, 1)[1] = 6;
    struct split split = attribute(node, 7, NS_PER_S / 2);
    assert_int_equal(split.total[0][0].idle_uj, 10000000);
    assert_int_equal(split.target_uj[0][0][0], 15000000);
    assert_int_equal(split.target_uj[1][0][0], 5000000);
    assert_int_equal(split.target_uj[2][0][0], 0);
    assert_int_equal(split.total[0][0].unattributed_uj, 20000000);
    assert_int_equal(split.total[0][1].idle_uj, 0);
    assert_int_equal(split.target_uj[1][0][1], 3000000);
    node_free(node);
}

TEST(multiplexed_counts_are_scaled_and_targets_never_get_more_than_was_measured)
{
    struct node *node = node_new(1, 1);
    rapl_of(node, 0)[0] = 8 * JOULE;
    machine_on(node, 0, 0)[0] = 50;
    target_on(node, 0, 0, 0, 9, 3)[0] = 100;
    target_on(node, 1, 0, 0, 9, 9)[0] = 100;
    struct split split = attribute(node, 3, NS_PER_S);
    assert_int_equal(split.target_uj[0][0][0], 6000000);
    assert_int_equal(split.target_uj[1][0][0], 2000000);
    assert_int_equal(split.total[0][0].unattributed_uj, 0);
    node_free(node);
}

TEST(a_socket_whose_rapl_read_failed_has_no_energy_rows)
{
    struct node *node = node_new(2, 1);
    rapl_of(node, 1)[0] = JOULE;
    target_on(node, 0, 0, 0, 1, 1)[0] = target_on(node, 0, 1, 0, 1, 1)[0] = 5;
    struct split split = attribute(node, 1, NS_PER_S);
    assert_false(split.reported[0]);
    assert_int_equal(split.target_uj[0][0][0], 0);
    assert_int_equal(split.target_uj[0][1][0], 1000000);
    node_free(node);
}

/* 100 J over ten ticks, of which the meter read only the last, at an idle power of 20 W. */
static struct split read_late(uint64_t earlier_activity, uint64_t last_activity)
{
    struct node *node = node_new(1, 1);
    node->idle_uw[0] = 20000000;
    node->gap = (struct energy_gap){.domain = DOMAIN_PKG};
    for (int tick = 0; tick < 9; tick++) {
        target_on(node, 0, 0, 0, 1, 1)[0] = earlier_activity;
        attribute(node, 3, NS_PER_S / 10);
    }
    node->gap.covered_ns = NS_PER_S;
    rapl_of(node, 0)[0] = 100 * JOULE;
    target_on(node, 1, 0, 0, 1, 1)[0] = last_activity;
    struct split split = attribute(node, 3, NS_PER_S / 10);
    node_free(node);
    return split;
}

TEST(a_late_reading_charges_a_target_only_for_its_own_tick)
{
    const struct {
        uint64_t earlier_activity, last_activity, charged_uj;
    } cases[] = {{100, 100, 8000000}, {0, 100, 8000000}, {1100, 100, 800000}};
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct split split = read_late(cases[i].earlier_activity, cases[i].last_activity);
        assert_int_equal(split.total[0][0].idle_uj, 20000000);
        assert_int_equal(split.target_uj[0][0][0], 0);
        assert_int_equal(split.target_uj[1][0][0], cases[i].charged_uj);
        assert_int_equal(split.total[0][0].unattributed_uj, 80000000 - cases[i].charged_uj);
    }
}

TEST(a_microjoule_from_powercap_is_reported_as_one)
{
    struct node *node = node_new(1, 1);
    rapl_of(node, 0)[0] = JOULE / 1000000; /* 4294 of 4294.97 */
    assert_int_equal(attribute(node, 0, NS_PER_S).total[0][0].measured_uj, 1);
    node_free(node);
}

static uint64_t any_size(uint64_t *seed, unsigned bits)
{
    uint64_t shift = 64 - bits + random_below(seed, bits);
    return random_next(seed) >> shift;
}

/* Returns, by target, the sockets on which it ran. Reads fail, groups are multiplexed, and sums pass the machine's. */
static void load_randomly(struct node *node, uint64_t *seed, unsigned ran[MAX_TARGETS])
{
    for (unsigned s = 0; s < node->sockets; s++) {
        for (unsigned c = 0; c < node->cores; c++) {
            for (size_t d = 0; random_below(seed, 20) && d < DOMAINS; d++)
                machine_on(node, s, c)[d] = any_size(seed, 48);
            for (size_t t = 0; t < MAX_TARGETS; t++) {
                if (random_below(seed, 4))
                    continue;
                uint64_t enabled_ns = any_size(seed, 40);
                uint64_t running_ns = random_below(seed, 2) ? enabled_ns : random_below(seed, enabled_ns + 1);
                for (size_t d = 0; d < DOMAINS; d++)
                    target_on(node, t, s, c, enabled_ns, running_ns)[d] = any_size(seed, 48);
                ran[t] |= 1U << s;
            }
        }
    }
}

static void check_conservation(const struct split *split, unsigned s, size_t d, const unsigned ran[MAX_TARGETS])
{
    /* In 128 bits, so that a part that wrapped below zero cannot cancel out. */
    __uint128_t parts_uj = (__uint128_t)split->total[s][d].idle_uj + split->total[s][d].unattributed_uj;
    for (size_t t = 0; t < MAX_TARGETS; t++) {
        parts_uj += split->target_uj[t][s][d];
        assert_true((ran[t] >> s & 1U) || !split->target_uj[t][s][d]);
    }
    assert_true(parts_uj == split->total[s][d].measured_uj);
}

TEST(every_tick_conserves_energy_and_the_ticks_add_up_to_the_counter)
{
    for (uint64_t round = 0; round < 150; round++) {
        uint64_t seed = round;
        unsigned sockets = 1 + (unsigned)random_below(&seed, MAX_SOCKETS);
        struct node *node = node_new(sockets, 1 + (unsigned)random_below(&seed, 8));
        for (unsigned s = 0; s < sockets; s++)
            node->idle_uw[s] = any_size(&seed, 30);
        for (unsigned s = 0; round % 2 && s < sockets; s++)
            add_model(node, 2 * s, s % 2 ? DOMAIN_DRAM : DOMAIN_PKG);
        __uint128_t counted[MAX_SOCKETS][DOMAINS] = {0};
        uint64_t reported_uj[MAX_SOCKETS][DOMAINS] = {0};
        for (int tick = 0; tick < 30; tick++) {
            unsigned ran[MAX_TARGETS] = {0};
            load_randomly(node, &seed, ran);
            /* Up to many times the range of a powercap counter, as after several wraps in one period. */
            for (unsigned s = 0; s < sockets; s++)
                for (size_t d = 0; d < DOMAINS; d++)
                    counted[s][d] += rapl_of(node, s)[d] = any_size(&seed, 60);
            unsigned alive = (unsigned)random_next(&seed);
            node->gap = (struct energy_gap){random_below(&seed, 2) ? DOMAIN_PKG : DOMAIN_NONE, 0,
                                            .covered_ns = any_size(&seed, 46)};
            struct split split = attribute(node, alive, any_size(&seed, 46));
            for (unsigned i = 0; i < sockets * DOMAINS; i++) {
                unsigned s = i / DOMAINS;
                size_t d = i % DOMAINS;
                check_conservation(&split, s, d, ran);
                reported_uj[s][d] += split.total[s][d].measured_uj;
                assert_int_equal(reported_uj[s][d], (uint64_t)((counted[s][d] * 1000000 + JOULE / 2) / JOULE));
            }
        }
        node_free(node);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_takes_out_its_baseline_and_divides_the_rest_by_its_weights),
        cmocka_unit_test(what_is_above_idle_is_split_by_share_of_the_machine),
        cmocka_unit_test(multiplexed_counts_are_scaled_and_targets_never_get_more_than_was_measured),
        cmocka_unit_test(a_socket_whose_rapl_read_failed_has_no_energy_rows),
        cmocka_unit_test(a_late_reading_charges_a_target_only_for_its_own_tick),
        cmocka_unit_test(a_microjoule_from_powercap_is_reported_as_one),
        cmocka_unit_test(every_tick_conserves_energy_and_the_ticks_add_up_to_the_counter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
