/* The ledger of cgroup files against a model of the kernel, and the parsing of the files. */
#include "unit.h"

#include "sources/cgroup/ledger.h"

#include <sensor/base/cleanup.h>

#include <string.h>

enum {
    USAGE,
    PRESSURE,
    MEMORY,
    PROBES,
    CGROUPS = 6,
};

static const char *const paths[CGROUPS] = {"/", "/a", "/a/b", "/a/b/c", "/a/bc", "/d"};
static const int parents[CGROUPS] = {-1, 0, 1, 2, 1, 0};

static struct model {
    uint64_t own[CGROUPS][PROBES];
    bool removed[CGROUPS];
    struct probe probes[PROBES];
    struct span span;
    struct ledger ledger;
    struct account *accounts[CGROUPS];
    uint64_t paid[CGROUPS][COLUMN_FIRST_EVENT + PROBES];
} model;

static uint64_t file_of(int cgroup, size_t probe)
{
    uint64_t total = model.own[cgroup][probe];
    for (int c = cgroup + 1; c < CGROUPS; c++)
        total += parents[c] == cgroup ? file_of(c, probe) : 0;
    return total;
}

static bool read_model(UNUSED void *context, const struct target *target, struct figure *figures)
{
    for (size_t p = 0; p < PROBES; p++)
        figures[p] = (struct figure){.value = file_of((int)target->spec.cgroup_id, p)};
    return !model.removed[target->spec.cgroup_id];
}

static void expect_account(int c, bool born)
{
    struct target *target = target_new(
        &(struct target_spec){.cgroup_id = (uint64_t)c, .path = paths[c], .born = born, .existed = !born}, NULL);
    assert_non_null(model.accounts[c] = ledger_open(&model.ledger, target));
    target_unref(target);
}

static void open_account(int c, bool born)
{
    expect_account(c, born);
    ledger_look(&model.ledger, model.accounts[c]);
}

static void pay(int c)
{
    ledger_look(&model.ledger, model.accounts[c]);
    assert_true(ledger_pay_out(&model.ledger, model.accounts[c], 0, model.paid[c]) || model.removed[c]);
}

static void close_account(int c)
{
    pay(c);
    ledger_close(&model.ledger, steal(model.accounts[c]));
}

static void begin(void)
{
    static const char *const names[PROBES] = {"cpu.stat:usage_usec", "cpu.pressure:some", "memory.current"};
    model = (struct model){.span.count = PROBES};
    for (size_t p = 0; p < PROBES; p++)
        model.probes[p] = (struct probe){.event = cgroup_event_find(names[p]), .is_level = p == MEMORY};
    model.ledger = (struct ledger){model.probes, PROBES, &model.span, 1, .read = read_model};
    assert_true(ledger_init(&model.ledger));
    open_account(0, false);
}

static void end(void)
{
    for (int c = CGROUPS; c--;)
        if (model.accounts[c])
            close_account(c);
    assert_null(model.ledger.by_path);
    ledger_clear(&model.ledger);
}

static int owner_of(int c)
{
    return c <= 0 || model.accounts[c] ? c : owner_of(parents[c]);
}

TEST(all_work_goes_once_to_the_nearest_target_as_targets_come_and_go)
{
    for (unsigned first_seed = 1; first_seed <= 200; first_seed++) {
        uint64_t seed = first_seed;
        uint64_t usage[CGROUPS] = {0};
        uint64_t pressure[CGROUPS] = {0};
        begin();
        for (int step = 0; step < 200; step++) {
            int c = (int)random_below(&seed, CGROUPS);
            uint64_t action = random_below(&seed, 6);
            uint64_t amount = random_below(&seed, 1000);
            if (action == 0 && c) {
                if (model.accounts[c])
                    close_account(c);
                else
                    open_account(c, false);
            } else if (action == 1 && model.accounts[c]) {
                pay(c);
                uint64_t memory = 0;
                for (int each = 0; each < CGROUPS; each++)
                    memory += owner_of(each) == c ? model.own[each][MEMORY] : 0;
                assert_int_equal(model.paid[c][COLUMN_FIRST_EVENT + MEMORY], memory);
            } else {
                model.own[c][USAGE] += amount;
                model.own[c][PRESSURE] += amount;
                model.own[c][MEMORY] = amount;
                usage[owner_of(c)] += amount;
                for (int around = c; around >= 0; around = parents[around])
                    pressure[around] += model.accounts[around] ? amount : 0;
            }
        }
        end();
        for (int c = 0; c < CGROUPS; c++) {
            assert_int_equal(model.paid[c][COLUMN_FIRST_EVENT + USAGE], usage[c]);
            assert_int_equal(model.paid[c][COLUMN_FIRST_EVENT + PRESSURE], pressure[c]);
        }
    }
}

TEST(a_new_cgroup_gets_its_past_but_for_what_its_outer_target_has_reported)
{
    begin();
    model.own[1][USAGE] = 30;
    pay(0);
    model.own[1][USAGE] += 12;
    open_account(1, true);
    end();
    assert_int_equal(model.paid[0][COLUMN_FIRST_EVENT + USAGE], 30);
    assert_int_equal(model.paid[1][COLUMN_FIRST_EVENT + USAGE], 12);
}

TEST(a_past_that_was_reported_is_not_given_again_through_a_new_target_in_between)
{
    for (int looked = 0; looked < 2; looked++) {
        begin();
        model.own[2][USAGE] = 30;
        pay(0);
        model.own[2][USAGE] += 12;
        (looked ? open_account : expect_account)(1, true);
        open_account(2, true);
        end();
        assert_int_equal(model.paid[0][COLUMN_FIRST_EVENT + USAGE], 30);
        assert_int_equal(model.paid[1][COLUMN_FIRST_EVENT + USAGE], 0);
        assert_int_equal(model.paid[2][COLUMN_FIRST_EVENT + USAGE], 12);
    }
}

static void remove_cgroup(int c)
{
    model.removed[c] = true;
    for (int inner = c + 1; inner < CGROUPS; inner++)
        if (parents[inner] == c)
            remove_cgroup(inner);
}

TEST(nothing_counts_twice_when_cgroups_are_noticed_late_and_vanish_unread)
{
    for (unsigned first_seed = 1; first_seed <= 2000; first_seed++) {
        uint64_t seed = first_seed;
        begin();
        for (int step = 0, noticed = 0; step < 40; step++) {
            int c = (int)random_below(&seed, CGROUPS);
            uint64_t action = random_below(&seed, 12);
            if (action < 3 && noticed + 1 < CGROUPS)
                (action ? open_account : expect_account)(++noticed, true);
            else if (action == 3 && c)
                remove_cgroup(c);
            else if (action < 7 && model.accounts[c])
                pay(c);
            else if (!model.removed[c])
                model.own[c][USAGE] += random_below(&seed, 1000);
        }
        model.own[0][USAGE] += 1000000; /* from which the root makes up for what it was given early */
        end();
        uint64_t paid = 0;
        for (int c = 0; c < CGROUPS; c++)
            paid += model.paid[c][COLUMN_FIRST_EVENT + USAGE];
        assert_int_equal(paid, file_of(0, USAGE));
    }
}

TEST(a_count_that_steps_back_costs_one_entry)
{
    begin();
    model.own[0][USAGE] = 50;
    pay(0);
    model.own[0][USAGE] = 20;
    ledger_look(&model.ledger, model.accounts[0]);
    assert_false(ledger_pay_out(&model.ledger, model.accounts[0], 0, model.paid[0]));
    model.own[0][USAGE] = 27;
    end();
    assert_int_equal(model.paid[0][COLUMN_FIRST_EVENT + USAGE], 57);
}

TEST(each_layout_of_file_is_parsed)
{
    static const struct {
        const char *key;
        const char *text;
        int64_t value; /* -1 for none */
        enum file_layout layout;
    } cases[] = {
        {"", "4096\n", 4096, LAYOUT_NUMBER},
        {"", "max\n", -1, LAYOUT_NUMBER},
        {"file", "inactive_file 1\nfile_mapped 2\nfile 3\n", 3, LAYOUT_KEYS},
        {"nr_throttled", "usage_usec 1\n", -1, LAYOUT_KEYS},
        {"full", "some avg10=1.00 total=5\nfull avg10=0.50 total=2\n", 2, LAYOUT_PRESSURE},
        {"full", "some avg10=1.00 total=5\n", -1, LAYOUT_PRESSURE},
        {"rios", "8:0 rbytes=9 rios=2\n7:0 \n7:1 8:16 rbytes=1 rios=5\n", 7, LAYOUT_DEVICES},
        {"rios", "", 0, LAYOUT_DEVICES},
        {"Read", "8:0 Read 4\n8:0 Total 6\n8:16 Read 3\nTotal 9\n", 7, LAYOUT_DEVICE_LINES},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct probe probe = {.key = cases[i].key, .layout = cases[i].layout, .multiplier = 1, .divisor = 1};
        uint64_t value = 0;
        assert_int_equal(probe_parse(&probe, cases[i].text, &value) ? (int64_t)value : -1, cases[i].value);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_work_goes_once_to_the_nearest_target_as_targets_come_and_go),
        cmocka_unit_test(a_new_cgroup_gets_its_past_but_for_what_its_outer_target_has_reported),
        cmocka_unit_test(a_past_that_was_reported_is_not_given_again_through_a_new_target_in_between),
        cmocka_unit_test(nothing_counts_twice_when_cgroups_are_noticed_late_and_vanish_unread),
        cmocka_unit_test(a_count_that_steps_back_costs_one_entry),
        cmocka_unit_test(each_layout_of_file_is_parsed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
