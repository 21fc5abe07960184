/* Target names from templates. */
#include "discovery/target_names.h"
#include "unit.h"

#include <sensor/base/cleanup.h>

#include <string.h>

TEST(a_template_falls_back_to_the_path_unless_it_gives_safe_text)
{
    static const char *const cases[][2] = {
        {"{namespace}/{pod_name}", "shop/web"},
        {"pod {pod_name}!", "pod web!"},
        {"{namespace}/{image}", "/a\\xff"},
        {"{namespace}{label_empty}", "/a\\xff"},
        {"{label_sum}", "/a\\xff"},
        {"x{label_sum}", "x=1+1"},
        {NULL, "/a\\xff"},
    };
    auto_metadata struct metadata known = {0};
    assert_true(metadata_set(&known, "namespace", "shop") && metadata_set(&known, "pod_name", "web") &&
                metadata_set(&known, "label_empty", "") && metadata_set(&known, "label_sum", "=1+1"));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_free char *wanted = target_name_wanted(cases[i][0], &known, "/a\xff");
        assert_string_equal(wanted, cases[i][1]);
    }
}

TEST(a_taken_name_gets_a_suffix_until_it_is_released)
{
    struct target_names names = {0};
    const char *first = target_names_claim(&names, "web", "/a");
    const char *second = target_names_claim(&names, "web", "/b");
    const char *same_suffix = target_names_claim(&names, "web", "/b");
    assert_string_equal(first, "web");
    assert_string_not_equal(second, first);
    assert_string_not_equal(second, same_suffix);
    assert_true(target_name_matches(first, "web") && target_name_matches(second, "web"));
    assert_false(target_name_matches(second, "we") || target_name_matches(first, "web2"));

    target_names_release(&names, first);
    const char *successor = target_names_claim(&names, "web", "/c");
    assert_string_equal(successor, "web");
    target_names_release(&names, successor);
    target_names_release(&names, second);
    target_names_release(&names, same_suffix);
    assert_null(names.taken);
}

TEST(reserved_names_are_never_given)
{
    static const char *const reserved[] = {"all", "rapl", "global", "/"};
    struct target_names names = {0};
    for (size_t i = 0; i < COUNT_OF(reserved); i++) {
        const char *name = target_names_claim(&names, reserved[i], "/a");
        assert_string_not_equal(name, reserved[i]);
        target_names_release(&names, name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_template_falls_back_to_the_path_unless_it_gives_safe_text),
        cmocka_unit_test(a_taken_name_gets_a_suffix_until_it_is_released),
        cmocka_unit_test(reserved_names_are_never_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
