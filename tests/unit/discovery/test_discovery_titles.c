/* Target names from templates. */
#include "discovery/titles.h"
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
        auto_free char *wish = title_wish(cases[i][0], &known, "/a\xff");
        assert_string_equal(wish, cases[i][1]);
    }
}

TEST(a_taken_name_gets_a_suffix_until_it_is_released)
{
    struct titles titles = {0};
    const char *first = titles_claim(&titles, "web", "/a");
    const char *second = titles_claim(&titles, "web", "/b");
    const char *same_suffix = titles_claim(&titles, "web", "/b");
    assert_string_equal(first, "web");
    assert_string_not_equal(second, first);
    assert_string_not_equal(second, same_suffix);
    assert_true(title_grants(first, "web") && title_grants(second, "web"));
    assert_false(title_grants(second, "we") || title_grants(first, "web2"));

    titles_release(&titles, first);
    const char *successor = titles_claim(&titles, "web", "/c");
    assert_string_equal(successor, "web");
    titles_release(&titles, successor);
    titles_release(&titles, second);
    titles_release(&titles, same_suffix);
    assert_null(titles.taken);
}

TEST(reserved_names_are_never_given)
{
    static const char *const reserved[] = {"all", "rapl", "global", "/"};
    struct titles titles = {0};
    for (size_t i = 0; i < COUNT_OF(reserved); i++) {
        const char *title = titles_claim(&titles, reserved[i], "/a");
        assert_string_not_equal(title, reserved[i]);
        titles_release(&titles, title);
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
