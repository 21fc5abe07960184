/* Which directories are targets: by example, and in any order of events. */
#include "discovery/describe.h"
#include "discovery/tree.h"
#include "unit.h"

#include <sensor/base/cleanup.h>

#include <json-c/json_tokener.h>
#include <string.h>

/*
 * A directory's name says what it is: c a container, j a job, u a unit, g a cgroup with a rule, i ignored, and any
 * other letter plain. After that, '*' gives it processes and '!' has selection exclude it.
 */
static const char *const rule_texts[] = {
    "[{'pattern': '/c(?<container_id>[^/]*)$', 'kind': 'container', 'metadata': {'runtime': 'r'}},"
    " {'pattern': '/j(?<job_id>[^/]*)$', 'kind': 'job'}, {'pattern': '/u(?<unit>[^/]*)$', 'kind': 'unit'},"
    " {'pattern': '/g[^/]*$'}, {'pattern': '/i[^/]*$', 'action': 'ignore'},"
    " {'pattern': '/p(?<pod_uid>[^/]+)$', 'action': 'describe'},"
    " {'pattern': '/(?<container_name>cnamed)$', 'action': 'describe'}]",
    "[{'pattern': '/u[^/]*$', 'kind': 'vm'}, {'pattern': '/[ci][^/]*$', 'kind': 'unit'},"
    " {'pattern': '/j[^/]*$', 'action': 'ignore'}]",
};

static struct rule_set *rule_sets[COUNT_OF(rule_texts)];
static struct rule_matcher *matcher;

static bool name_has(const struct directory *directory, char sign)
{
    return directory->parent && strchr(strrchr(directory->path, '/'), sign);
}

static bool probe(void *context, const struct directory *directory)
{
    (void)context;
    return name_has(directory, '*');
}

/* `context` points to whether '!' is in force. */
static bool admits(void *context, struct directory *directory)
{
    return !*(bool *)context || !name_has(directory, '!');
}

/* Remembers what was announced, in a member that belongs to the tree's users. */
static void decided(void *context, struct directory *directory, enum outcome before)
{
    (void)context;
    (void)before;
    directory->inode = directory_is_counted(directory) ? directory->role : 0;
}

static void leaving(void *context, struct directory *directory)
{
    (void)context;
    assert_null(directory->first_child);
}

static bool excluding = true;

static void plant(struct tree *tree, const struct rule_set *rules, unsigned max_nesting, bool rest, const char *own_job)
{
    *tree = (struct tree){.matcher = matcher,
                          .max_nesting = max_nesting,
                          .own_job = own_job,
                          .hooks = {admits, decided, leaving, &excluding},
                          .probe = probe};
    assert_true(tree_init(tree, rules, rest));
}

static struct directory *make(struct tree *tree, const char *path)
{
    struct directory *found = tree_find(tree, path);
    if (found)
        return found;
    auto_free char *parent = strndup(path, (size_t)(strrchr(path, '/') - path));
    return tree_add(tree, make(tree, parent), path);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* The targets in order, with '-' after an outer. */
static void assert_targets(const struct tree *tree, const char *expected)
{
    char names[16][64];
    size_t count = 0;
    for (const struct directory *each = tree->root; each; each = tree_next(each))
        if (directory_is_counted(each))
            snprintf(names[count++], sizeof names[0], "%s%s", directory_path(each),
                     each->role == ROLE_OUTER ? "-" : "");
    qsort(names, count, sizeof names[0], compare_texts);
    auto_buffer struct buffer all = {0};
    for (size_t i = 0; i < count; i++)
        buffer_printf(&all, "%s%s", i ? " " : "", names[i]);
    assert_string_equal(buffer_text(&all), expected);
}

TEST(targets_follow_the_invariants)
{
    static const struct {
        const char *paths;
        const char *targets;
        unsigned max_nesting;
        bool rest;
        const char *own_job;
    } cases[] = {
        {"/x /y/z", "/x /y/z", 2, false, NULL},
        {"/c/u/x /c/g", "/c", 2, false, NULL},
        {"/u/x/y", "/u", 2, false, NULL},
        {"/g/u", "/g", 2, false, NULL},
        {"/u/x/u /u/y", "/u/x/u /u/y", 2, false, NULL},
        {"/u/g /g/g", "/g/g /u/g", 2, false, NULL},
        {"/c/x/j/x /c/u/x /c/y", "/c/u /c/x/j /c/y", 2, false, NULL},
        {"/u*/c /x*/y", "/u*- /u*/c /x*- /x*/y", 2, false, NULL},
        {"/u*/c /x*/y", "/u*/c /x*/y", 1, false, NULL},
        {"/u*/c*/j", "/u*- /u*/c*/j", 2, false, NULL},
        {"/u*/c*/j", "/u*- /u*/c*- /u*/c*/j", 3, false, NULL},
        {"/u*/c", "/- /u*/c", 2, true, NULL},
        {"/c", "/c", 1, true, NULL},
        {"/i/c /c!/x /x/i", "", 2, false, NULL},
        {"/i/c /c! /x", "/- /x", 2, true, NULL},
        {"/u*/c /u*/c! /x*/y /x*/i", "/u*/c /x*/y", 3, false, NULL},
        {"/u*/x*/i /u*/c", "/u*/c", 3, false, NULL},
        {"/c/i/c", "/c", 2, false, NULL},
        {"/i/own/x /i/c", "/i/own", 2, false, "/i/own"},
        {"/u*/own", "/u*- /u*/own", 2, false, "/u*/own"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct tree tree;
        plant(&tree, rule_sets[0], cases[i].max_nesting, cases[i].rest, cases[i].own_job);
        auto_free char *paths = strdup(cases[i].paths);
        for (char *rest = paths; rest; tree_decide(&tree))
            make(&tree, strsep(&rest, " "));
        assert_targets(&tree, cases[i].targets);
        tree_clear(&tree);
    }
}

TEST(metadata_is_inherited_but_for_sorts_of_its_own)
{
    static const char *const cases[][2] = {
        {"/u1/p2/c3", "container_id=3 kind=container pod_uid=2 rule=rule-1 runtime=r unit=1 "},
        {"/cnamed/u1", "container_id=named container_name=cnamed kind=unit rule=rule-3 runtime=r unit=1 "},
        {"/cnamed/c2", "container_id=2 kind=container rule=rule-1 runtime=r "},
        {"/p1/c1/p2/j3", "container_id=1 job_id=3 kind=job pod_uid=2 rule=rule-2 "},
        {"/j1/x", "job_id=1 kind=cgroup rule=leaf "},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct tree tree;
        plant(&tree, rule_sets[0], 2, false, NULL);
        auto_metadata struct metadata metadata = {0};
        assert_true(describe_metadata(&tree, make(&tree, cases[i][0]), &metadata));
        auto_buffer struct buffer all = {0};
        for (size_t k = 0; k < metadata.count; k++)
            buffer_printf(&all, "%s=%s ", metadata.pairs[k].key, metadata.pairs[k].value);
        assert_string_equal(buffer_text(&all), cases[i][1]);
        tree_clear(&tree);
    }
}

/* Follows a process in this directory up through the targets that the kernel counts it in. */
static void assert_counted_once_or_explained(const struct tree *tree, const struct directory *directory)
{
    unsigned wholes = 0;
    unsigned outers = 0;
    bool left_out = false;
    bool explained = false;
    for (const struct directory *above = directory; above; above = above->parent) {
        left_out = left_out || above->role == ROLE_IGNORED || above->outcome == OUTCOME_EXCLUDED;
        if (!directory_is_counted(above))
            continue;
        if (above->role == ROLE_WHOLE) {
            assert_int_equal(wholes + outers, 0);
            assert_true(!left_out || above->outcome == OUTCOME_COUNTED_WITH_IGNORED);
            wholes++;
        } else {
            assert_true(!left_out || !above->parent);
            outers++;
        }
    }
    explained = left_out || directory->outcome == OUTCOME_TOO_NESTED || directory->outcome == OUTCOME_INSEPARABLE;
    assert_true(wholes + outers <= tree->max_nesting);
    if (directory->parent && (!directory->first_child || name_has(directory, '*')))
        assert_true(wholes || directory_is_counted(directory) || explained);
}

static void assert_same_as_if_found_at_once(const struct tree *tree)
{
    struct tree fresh;
    plant(&fresh, tree->rules, tree->max_nesting, tree->rest_of_machine, NULL);
    for (const struct directory *each = tree->root; each; each = tree_next(each))
        make(&fresh, each->path);
    tree_decide(&fresh);
    for (const struct directory *each = tree->root; each; each = tree_next(each)) {
        const struct directory *twin = tree_find(&fresh, each->path);
        assert_int_equal(each->role, twin->role);
        assert_int_equal(each->outcome, twin->outcome);
        assert_int_equal(each->inode, twin->inode);
        assert_counted_once_or_explained(tree, each);
    }
    tree_clear(&fresh);
}

static struct directory *pick(const struct tree *tree, uint64_t *seed)
{
    struct directory *picked = NULL;
    uint64_t seen = 0;
    for (struct directory *each = tree->root; each; each = tree_next(each))
        if (random_below(seed, ++seen) == 0)
            picked = each;
    return picked;
}

static void change_at_random(struct tree *tree, uint64_t *seed)
{
    static const char *const signs[] = {"", "", "", "*", "*", "*", "!", "*!"};
    struct directory *directory = pick(tree, seed);
    uint64_t choice = random_below(seed, 20);
    if (choice < 12) {
        char path[1024];
        snprintf(path, sizeof path, "%s/%c%s", directory->path, "ccjuugixxxy"[random_below(seed, 11)],
                 signs[random_below(seed, COUNT_OF(signs))]);
        make(tree, path);
    } else if (choice < 18) {
        if (directory->parent)
            tree_remove(tree, directory);
    } else if (choice == 18) {
        tree_set_rules(tree, rule_sets[random_below(seed, COUNT_OF(rule_sets))], random_below(seed, 2));
    } else {
        excluding = !excluding;
        for (struct directory *each = tree->root; each;) {
            bool due = name_has(each, '!') && !each->stale;
            if (due)
                tree_refresh(each);
            each = due ? tree->root : tree_next(each);
        }
    }
}

TEST(any_sequence_of_changes_counts_work_once_and_ends_as_a_fresh_scan_would)
{
    for (uint64_t round = 0; round < 60; round++) {
        uint64_t seed = round;
        struct tree tree;
        plant(&tree, rule_sets[0], 1 + (unsigned)round % 4, false, NULL);
        for (int step = 0; step < 100; step++) {
            for (uint64_t changes = 1 + random_below(&seed, 3); changes > 0; changes--)
                change_at_random(&tree, &seed);
            tree_decide(&tree);
            assert_same_as_if_found_at_once(&tree);
        }
        tree_clear(&tree);
    }
    excluding = true;
}

static int load_rules(void **state)
{
    (void)state;
    struct error err;
    auto_json json_object *fallbacks = json_tokener_parse("['leaf', 'parent']");
    for (size_t i = 0; i < COUNT_OF(rule_texts); i++) {
        auto_json json_object *rules = json_tokener_parse(rule_texts[i]);
        if (!rules || !(rule_sets[i] = rule_set_load(rules, NULL, fallbacks, &err)))
            return -1;
    }
    matcher = rule_matcher_new("");
    return matcher ? 0 : -1;
}

static int free_rules(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(rule_sets); i++)
        rule_set_free(rule_sets[i]);
    rule_matcher_free(matcher);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(targets_follow_the_invariants),
        cmocka_unit_test(metadata_is_inherited_but_for_sorts_of_its_own),
        cmocka_unit_test(any_sequence_of_changes_counts_work_once_and_ends_as_a_fresh_scan_would),
    };
    return cmocka_run_group_tests(tests, load_rules, free_rules);
}
