/* Which target the BPF back end gives each cgroup's counts to. */
#include "unit.h"

#ifdef SENSOR_WITH_BPF

#include "sources/bpf/accounts.h"

#include <sensor/base/cleanup.h>

#include <fcntl.h>
#include <sys/stat.h>

/* The ids of cgroups, none of which is the base directory's inode. */
#define OUTER (base_id + 1)
#define INNER (base_id + 2)
#define AGAIN (base_id + 3)

static struct accounts accounts;
static char base[64];
static uint64_t base_id;
static int64_t now_ns;

static int set_up(void **state __attribute__((unused)))
{
    struct error err;
    struct stat status = {0};
    snprintf(base, sizeof base, "/tmp/sensor-accounts-XXXXXX");
    assert_true(mkdtemp(base) && stat(base, &status) == 0);
    base_id = status.st_ino;
    now_ns = 1;
    accounts_init(&accounts, 1);
    assert_true(cgroup_tree_scan(&accounts.tree, base, now_ns, &err));
    return 0;
}

static int tear_down(void **state __attribute__((unused)))
{
    accounts_release(&accounts);
    return rmdir(base);
}

static void make(uint64_t id, uint64_t parent_id, const char *name)
{
    assert_true(cgroup_tree_note_made(&accounts.tree, id, parent_id, name, now_ns));
}

static void unmake(uint64_t id)
{
    cgroup_tree_note_removed(&accounts.tree, id, now_ns);
}

static void run(uint64_t id, uint64_t count)
{
    accounts_charge(&accounts, id, 1, &count);
    assert_false(accounts.lost);
}

static void note(uint64_t id, enum target_change_kind kind)
{
    accounts_note(&accounts, &(struct target_spec){.cgroup_id = id}, kind);
}

static void tick_after(int64_t delay_ns)
{
    now_ns += delay_ns;
    accounts_settle(&accounts, now_ns);
}

static struct account *open_spec(struct target_spec spec)
{
    struct cgroup_node *node = accounts_find(&accounts, &spec);
    assert_non_null(node);
    struct account *account = account_open(&accounts, node, &spec);
    assert_non_null(account);
    return account;
}

#define OPEN(id, ...) open_spec((struct target_spec){.cgroup_id = (id), .path = __VA_ARGS__})

static uint64_t close_with_total(struct account *account)
{
    uint64_t total = account->sums ? account->sums->words[1] : 0;
    assert_true(!account->sums || (account->sums->count == 1 && account->sums->words[0] == 1));
    account_close(&accounts, account);
    return total;
}

TEST(a_new_cgroup_waits_for_its_target_even_inside_an_enclosing_one)
{
    struct account *rest = OPEN(base_id, "/", .encloses = true);
    make(OUTER, base_id, "a");
    make(INNER, OUTER, "b");
    run(OUTER, 1);
    run(INNER, 10);
    tick_after(TREE_GRACE_NS - 1);
    struct account *outer = OPEN(OUTER, "/a");
    tick_after(TREE_GRACE_NS);
    assert_int_equal(close_with_total(outer), 11);
    assert_int_equal(close_with_total(rest), 0);
}

TEST(a_new_cgroup_that_gets_no_target_goes_to_the_enclosing_one)
{
    struct account *rest = OPEN(base_id, "/", .encloses = true);
    make(OUTER, base_id, "a");
    run(OUTER, 1);
    tick_after(TREE_GRACE_NS);
    assert_int_equal(close_with_total(OPEN(OUTER, "/a")), 0);
    assert_int_equal(close_with_total(rest), 1);
}

TEST(a_containers_sub_cgroup_is_charged_in_the_same_tick)
{
    make(OUTER, base_id, "a");
    struct account *outer = OPEN(OUTER, "/a");
    make(INNER, OUTER, "b");
    note(INNER, TARGET_COVERED);
    run(INNER, 10);
    tick_after(1);
    assert_int_equal(close_with_total(outer), 10);
}

TEST(a_whole_target_gets_nothing_of_a_cgroup_that_discovery_is_yet_to_judge)
{
    make(OUTER, base_id, "a");
    struct account *outer = OPEN(OUTER, "/a");
    make(INNER, OUTER, "b");
    make(AGAIN, INNER, "c");
    note(AGAIN, TARGET_COVERED);
    run(INNER, 1);
    run(AGAIN, 10);
    unmake(OUTER);
    tick_after(1);
    struct account *inner = OPEN(INNER, "/a/b");
    tick_after(1);
    assert_int_equal(close_with_total(inner), 11);
    assert_int_equal(close_with_total(outer), 0);
}

TEST(a_target_that_ends_gets_the_counts_that_were_waiting)
{
    struct account *rest = OPEN(base_id, "/", .encloses = true);
    make(OUTER, base_id, "a");
    run(OUTER, 1);
    rest->ending = true;
    tick_after(1);
    assert_int_equal(close_with_total(rest), 1);
}

TEST(the_first_process_of_a_parent_waits_for_its_target)
{
    struct account *rest = OPEN(base_id, "/", .encloses = true);
    make(OUTER, base_id, "a");
    close_with_total(OPEN(OUTER, "/a"));
    note(OUTER, TARGET_VACANT);
    tick_after(TREE_GRACE_NS);
    run(OUTER, 1);
    tick_after(TREE_GRACE_NS);
    assert_int_equal(close_with_total(OPEN(OUTER, "/a", .encloses = true)), 1);
    assert_int_equal(close_with_total(rest), 0);
}

TEST(a_parent_that_gets_a_process_inherits_nothing_from_an_excluded_child)
{
    struct account *rest = OPEN(base_id, "/", .encloses = true);
    make(OUTER, base_id, "a");
    make(INNER, OUTER, "b");
    run(INNER, 10);
    unmake(INNER);
    run(OUTER, 1);
    struct account *outer = OPEN(OUTER, "/a", .encloses = true);
    tick_after(TREE_GRACE_NS);
    assert_int_equal(close_with_total(outer), 1);
    assert_int_equal(close_with_total(rest), 10);
}

TEST(a_target_that_a_reload_adds_is_not_charged_its_past)
{
    make(OUTER, base_id, "a");
    make(INNER, OUTER, "b");
    run(OUTER, 1);
    run(INNER, 10);
    tick_after(1);
    struct account *outer = OPEN(OUTER, "/a", .existed = true);
    note(INNER, TARGET_COVERED);
    run(INNER, 100);
    tick_after(1);
    assert_int_equal(close_with_total(outer), 100);
}

TEST(a_parent_that_opens_late_takes_nothing_from_a_container_that_is_yet_to_open)
{
    struct account *rest = OPEN(base_id, "/", .encloses = true);
    make(OUTER, base_id, "docker");
    make(INNER, OUTER, "container");
    make(AGAIN, OUTER, "ignored");
    run(INNER, 1);
    run(AGAIN, 10);
    struct account *parent = OPEN(OUTER, "/docker", .fallback = true, .existed = true);
    run(INNER, 100);
    run(AGAIN, 1000);
    tick_after(1);
    assert_int_equal(close_with_total(OPEN(INNER, "/docker/container")), 101);
    tick_after(TREE_GRACE_NS);
    assert_int_equal(close_with_total(parent), 1000);
    assert_int_equal(close_with_total(rest), 10);
}

TEST(a_target_that_opens_late_inherits_nothing_from_an_earlier_life)
{
    make(OUTER, base_id, "a");
    run(OUTER, 1);
    unmake(OUTER);
    make(AGAIN, base_id, "a");
    struct account *account = OPEN(AGAIN, "/a", .existed = true);
    tick_after(TREE_GRACE_NS);
    assert_int_equal(close_with_total(account), 0);
}

TEST(a_cgroup_opened_again_charges_only_its_newest_account)
{
    make(OUTER, base_id, "a");
    struct account *before = OPEN(OUTER, "/a");
    run(OUTER, 1);
    make(INNER, OUTER, "b");
    run(INNER, 10);
    struct account *after = OPEN(OUTER, "/a", .encloses = true);
    run(OUTER, 100);
    struct account *inner = OPEN(INNER, "/a/b");
    tick_after(1);
    assert_int_equal(close_with_total(before), 1);
    run(OUTER, 1000);
    assert_int_equal(close_with_total(inner), 10);
    assert_int_equal(close_with_total(after), 1100);
}

TEST(a_cgroup_that_vanished_is_found_by_its_path)
{
    make(OUTER, base_id, "a");
    make(INNER, OUTER, "b");
    run(INNER, 10);
    unmake(INNER);
    unmake(OUTER);
    assert_null(accounts_find(&accounts, &(struct target_spec){.path = "/b"}));
    assert_int_equal(close_with_total(OPEN(0, "/a/b")), 10);
}

TEST(an_unseen_life_of_a_path_goes_to_its_successor)
{
    make(OUTER, base_id, "a");
    run(OUTER, 1);
    unmake(OUTER);
    make(AGAIN, base_id, "a");
    run(AGAIN, 10);
    struct account *account = OPEN(AGAIN, "/a", .fallback = true);
    tick_after(1);
    assert_int_equal(close_with_total(account), 11);
}

TEST(removed_cgroups_are_forgotten_once_nothing_needs_them)
{
    make(OUTER, base_id, "a");
    make(INNER, OUTER, "b");
    struct account *inner = OPEN(INNER, "/a/b");
    unmake(INNER);
    unmake(OUTER);
    tick_after(TREE_GRACE_NS);
    assert_non_null(cgroup_tree_find(&accounts.tree, OUTER));
    close_with_total(inner);
    assert_null(cgroup_tree_find(&accounts.tree, INNER));
    assert_null(cgroup_tree_find(&accounts.tree, OUTER));
}

TEST(a_scan_finds_cgroups_deeper_than_a_path_can_name)
{
    enum {
        DEPTH = 30
    };
    char name[200];
    snprintf(name, sizeof name, "%0199d", 0);
    int fds[DEPTH + 1] = {open(base, O_RDONLY | O_DIRECTORY)};
    for (size_t i = 0; i < DEPTH; i++) {
        assert_int_equal(mkdirat(fds[i], name, 0700) | mkdirat(fds[i], "sibling", 0700), 0);
        fds[i + 1] = openat(fds[i], name, O_RDONLY | O_DIRECTORY);
    }
    struct error err;
    struct stat deepest;
    assert_int_equal(fstat(fds[DEPTH], &deepest), 0);
    assert_true(cgroup_tree_scan(&accounts.tree, base, now_ns, &err));
    struct account *all = OPEN(base_id, "/");
    run(deepest.st_ino, 7);
    tick_after(TREE_GRACE_NS);
    assert_int_equal(close_with_total(all), 7);

    for (size_t i = DEPTH; i-- > 0;) {
        close(fds[i + 1]);
        assert_int_equal(unlinkat(fds[i], name, AT_REMOVEDIR) | unlinkat(fds[i], "sibling", AT_REMOVEDIR), 0);
    }
    close(fds[0]);
    assert_true(cgroup_tree_scan(&accounts.tree, base, now_ns, &err));
    tick_after(TREE_GRACE_NS);
    assert_null(cgroup_tree_find(&accounts.tree, deepest.st_ino));
}

TEST(a_tally_keeps_each_cpu_once_and_in_order)
{
    uint64_t expected[40][2] = {0};
    struct tally *tallies[2] = {0};
    uint64_t seed = 1;
    for (uint64_t i = 1; i <= 100; i++) {
        size_t cpu = random_below(&seed, COUNT_OF(expected));
        assert_true(tally_add(&tallies[i % 2], cpu, (uint64_t[]){1, i}, 2));
        expected[cpu][0]++;
        expected[cpu][1] += i;
    }
    assert_true(tally_move(&tallies[0], &tallies[1], 2));
    assert_null(tallies[1]);
    size_t index = 0;
    for (size_t cpu = 0; cpu < COUNT_OF(expected); cpu++) {
        if (!expected[cpu][0])
            continue;
        const uint64_t *entry = tally_entry(tallies[0], index++, 2);
        assert_int_equal(entry[0], cpu);
        assert_memory_equal(entry + 1, expected[cpu], sizeof expected[cpu]);
    }
    assert_int_equal(index, tallies[0]->count);
    free(tallies[0]);
}

TEST(every_count_is_charged_exactly_once_whatever_happens)
{
    uint64_t seed = 8;
    uint64_t next_id = base_id + 1;
    uint64_t counted = 0;
    uint64_t charged = 0;
    struct account *rest = OPEN(base_id, "/", .encloses = true);
    struct account *opened[8] = {0};
    for (int turn = 0; turn < 50000; turn++) {
        uint64_t id = next_id - 1 - random_below(&seed, 12);
        const struct cgroup_node *node = cgroup_tree_find(&accounts.tree, id);
        struct account **slot = &opened[random_below(&seed, COUNT_OF(opened))];
        uint64_t action = random_below(&seed, 6);
        bool heads = random_below(&seed, 2);
        if (action == 0 || !node) {
            make(next_id++, node && heads ? id : base_id, random_below(&seed, 2) ? "a" : "b");
        } else if (action == 1 && id != base_id) {
            unmake(id);
        } else if (action == 2) {
            tick_after((int64_t)random_below(&seed, TREE_GRACE_NS / 2));
        } else if (action == 3 && *slot) {
            charged += close_with_total(steal(*slot));
        } else if (action == 3) {
            *slot = OPEN(id, node->path ? node->path : "/a", .encloses = heads, .existed = turn % 3 == 0);
        } else if (action == 4 && heads) {
            note(id, turn % 2 ? TARGET_COVERED : TARGET_VACANT);
        } else {
            run(id, 1);
            counted++;
        }
    }
    tick_after(1);
    tick_after(TREE_GRACE_NS);
    for (size_t i = 0; i < COUNT_OF(opened); i++)
        charged += opened[i] ? close_with_total(opened[i]) : 0;
    assert_between(charged, counted / 100, counted);
    assert_int_equal(charged + close_with_total(rest), counted);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_new_cgroup_waits_for_its_target_even_inside_an_enclosing_one),
        CASE(a_new_cgroup_that_gets_no_target_goes_to_the_enclosing_one),
        CASE(a_containers_sub_cgroup_is_charged_in_the_same_tick),
        CASE(a_whole_target_gets_nothing_of_a_cgroup_that_discovery_is_yet_to_judge),
        CASE(a_target_that_ends_gets_the_counts_that_were_waiting),
        CASE(the_first_process_of_a_parent_waits_for_its_target),
        CASE(a_parent_that_gets_a_process_inherits_nothing_from_an_excluded_child),
        CASE(a_target_that_a_reload_adds_is_not_charged_its_past),
        CASE(a_parent_that_opens_late_takes_nothing_from_a_container_that_is_yet_to_open),
        CASE(a_target_that_opens_late_inherits_nothing_from_an_earlier_life),
        CASE(a_cgroup_opened_again_charges_only_its_newest_account),
        CASE(a_cgroup_that_vanished_is_found_by_its_path),
        CASE(an_unseen_life_of_a_path_goes_to_its_successor),
        CASE(removed_cgroups_are_forgotten_once_nothing_needs_them),
        CASE(a_scan_finds_cgroups_deeper_than_a_path_can_name),
        CASE(a_tally_keeps_each_cpu_once_and_in_order),
        CASE(every_count_is_charged_exactly_once_whatever_happens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#else

TEST(this_build_has_no_bpf_back_end)
{
    skip();
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(this_build_has_no_bpf_back_end)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#endif
