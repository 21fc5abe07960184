/* Allow and deny lists. */
#include "unit.h"

#include <sensor/base/cleanup.h>
#include <sensor/config/selection.h>

#include <json-c/json_tokener.h>
#include <string.h>

/* Single quotes spare the escapes; json-c accepts them. */
static struct selection *load(const char *text, struct error *err)
{
    auto_json json_object *json = json_tokener_parse(text);
    assert_non_null(json);
    return selection_load(json, err);
}

/* `pairs` is like "kind=container namespace=prod". */
static bool admits(const char *select, const char *pairs)
{
    struct error err;
    struct selection *selection = load(select, &err);
    if (!selection)
        fail_msg("%s: %s", select, err.message);
    auto_metadata struct metadata known = {0};
    auto_free char *copy = strdup(pairs);
    for (char *rest = copy, *pair = NULL; (pair = strsep(&rest, " ")) && *pair;) {
        const char *key = strsep(&pair, "=");
        assert_true(metadata_set(&known, key, pair));
    }
    bool verdict = selection_admits(selection, &known);
    selection_free(selection);
    return verdict;
}

TEST(lists_give_the_documented_verdicts)
{
    static const struct {
        const char *select;
        const char *known;
        bool admitted;
    } rows[] = {
        {"{}", "", true},
        {"{'allow': [], 'deny': []}", "kind=unit", true},
        {"{'allow': [{'namespace': 'prod', 'label_app': 'web*'}]}", "namespace=prod label_app=web-1", true},
        {"{'allow': [{'namespace': 'prod', 'label_app': 'web*'}]}", "namespace=prod label_app=db", false},
        {"{'allow': [{'namespace': 'prod', 'label_app': 'web*'}]}", "label_app=web", false},
        {"{'allow': [{'namespace': 'prod'}, {'kind': 'vm'}]}", "kind=vm", true},
        {"{'allow': {'namespace': ['a', 'b']}}", "namespace=b", true},
        {"{'allow': {'namespace': 'prod'}}", "namespace=production", false},
        {"{'allow': {'kind': 'container'}, 'deny': {'image': '*/pause:*'}}", "kind=container image=a/b/pause:3", false},
        {"{'deny': {'image': '*'}}", "kind=unit", true},
        {"{'deny': {'namespace': null}}", "kind=unit", false},
        {"{'allow': {'label_x': [null, 'on']}}", "label_x=off", false},
        {"{'allow': {'label_x': '*'}}", "label_x=", true},
        {"{'allow': {'annotation_a.b/c': true}}", "annotation_a.b/c=true", true},
        {"{'allow': {'job_id': 12}}", "job_id=12", true},
        {"{'allow': {'label_version': 1.10}}", "label_version=1.10", true},
        {"{'allow': {'name': 'ssh*'}}", "unit=sshd.service", true},
        {"{'allow': {'name': 'web'}}", "container_name=app pod_name=web", true},
        {"{'allow': {'unit': 'a\\\\x2db.service'}}", "unit=a\\x2db.service", true},
        {"{'ALLOW': {'Pod-Name': 'a', 'QoS': 'BestEffort', 'Label_App': 'x'}}", "pod_name=a qos=besteffort label_App=x",
         true},
        {"{'allow': {'label_app': 'x'}}", "label_App=x", false},
        {"{'allow': {'label_app': 'X'}}", "label_app=x", false},
        {"{'allow': {'tenant': 'a'}}", "tenant=a", true},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (admits(rows[i].select, rows[i].known) != rows[i].admitted)
            fail_msg("%s on %s", rows[i].select, rows[i].known);
}

TEST(a_malformed_list_is_refused_with_its_place)
{
    static const char *const rows[][2] = {
        {"{'alow': []}", "allow"},
        {"{'allow': ['prod']}", "entry 1: expected an object"},
        {"{'deny': [{'kind': 'vm'}, {}]}", "entry 2: expected an object with at least one key"},
        {"{'deny': {'labels': {'app': 'web'}}}", "\"label_app\": \"web\""},
        {"{'deny': {'kind': []}}", "kind: an empty list"},
        {"{'deny': {'label_': 'x'}}", "after the prefix"},
        {"{'deny': {'label_*': 'x'}}", "only values may be patterns"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct error err;
        assert_null(load(rows[i][0], &err));
        assert_int_equal(err.status, STATUS_INVALID);
        if (!strstr(err.message, rows[i][1]))
            fail_msg("%s: %s", rows[i][0], err.message);
    }
}

TEST(only_keys_from_a_look_up_make_a_target_wait)
{
    static const char *const rows[] = {"{'allow': {'kind': 'vm', 'qos': 'x', 'tenant': 'a'}}",
                                       "{'deny': {'name': 'a'}}", "{'allow': {'label_a': 'b'}}",
                                       "{'deny': {'annotation_a': null}}"};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct error err;
        struct selection *selection = load(rows[i], &err);
        assert_int_equal(selection_needs_names(selection), i > 0);
        selection_free(selection);
    }
}

TEST(denying_an_entry_admits_just_what_allowing_it_does_not)
{
    static const char *const patterns[] = {"'a'", "'*'", "'a*b'", "null", "['b', null]", "'?b'"};
    static const char *const values[] = {"a", "b", "ab", ""};
    uint64_t seed = 3;
    for (int round = 0; round < 500; round++) {
        const char *first = patterns[random_below(&seed, COUNT_OF(patterns))];
        const char *second = patterns[random_below(&seed, COUNT_OF(patterns))];
        char allow[128];
        char deny[128];
        char known[64];
        snprintf(allow, sizeof allow, "{'allow': {'image': %s, 'name': %s}}", first, second);
        snprintf(deny, sizeof deny, "{'deny': {'image': %s, 'name': %s}}", first, second);
        snprintf(known, sizeof known, "%s=%s %s=%s", random_below(&seed, 3) ? "image" : "x",
                 values[random_below(&seed, 4)], random_below(&seed, 3) ? "unit" : "y", values[random_below(&seed, 4)]);
        assert_true(admits(allow, known) != admits(deny, known));
    }
}

TEST(many_stars_do_not_backtrack_without_end)
{
    char known[1100] = "label_x=";
    memset(known + strlen(known), 'a', 1024);
    assert_false(admits("{'allow': {'label_x': '*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*b'}}", known));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_give_the_documented_verdicts),
        cmocka_unit_test(a_malformed_list_is_refused_with_its_place),
        cmocka_unit_test(only_keys_from_a_look_up_make_a_target_wait),
        cmocka_unit_test(denying_an_entry_admits_just_what_allowing_it_does_not),
        cmocka_unit_test(many_stars_do_not_backtrack_without_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
