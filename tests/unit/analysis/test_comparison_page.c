/* The page of a comparison says what its JSON does. */
#include "unit.h"

#include <sensor/analysis/report.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>

#include <fcntl.h>
#include <json-c/json_tokener.h>
#include <string.h>

static const char comparison[] =
    "{'complete': false, 'settings': {'runs': 3, 'warmup': 1, 'seed': 5},"
    " 'metrics': {'pkg_uj': {'title': 'estimated energy', 'unit': 'J', 'scale': 1e-6, 'estimated': true}},"
    " 'commands': ["
    "  {'command': 'a <b>', 'runs': [{'exit_status': 0, 'metrics': {'pkg_uj': 2000000}},"
    "                                {'exit_status': 1, 'metrics': {'pkg_uj': 900000000}},"
    "                                {'exit_status': 0, 'metrics': {'pkg_uj': 4000000}}],"
    "   'summary': {'pkg_uj': {'n': 2, 'mean': 3e6, 'ci95': [1e6, 5e6]}},"
    "   'versus_baseline': {'pkg_uj': {'ratio': 1.5, 'ci95': [1.25, 1.75], 'p': 0.0001}},"
    "   'phases': [{'name': 'load', 'summary': {'pkg_uj': {'n': 1, 'mean': 250000}}}]},"
    "  {'command': 'never ran', 'runs': [], 'summary': {}}],"
    " 'verdict': {'metric': 'pkg_uj', 'text': 'No difference shown.'},"
    " 'gates': [{'failed': true, 'text': 'Over the limit.'}],"
    " 'attribution': {'pkg': {'method': 'learned', 'baseline_watts': 20.1, 'error_percent': 3.2, 'origin': 'file'}}}";

static char *page_of(const char *text)
{
    char path[] = "/tmp/sensor-page-XXXXXX";
    auto_close int fd = mkstemp(path);
    assert_true(fd >= 0);
    auto_json json_object *json = json_tokener_parse(text);
    struct error err;
    bool written = json && report_comparison(json, path, NULL, &err);
    char *page = file_read(AT_FDCWD, path, 1 << 20, NULL, &err);
    unlink(path);
    assert_true(written && page);
    return page;
}

static size_t count_in(const char *page, const char *words)
{
    size_t count = 0;
    for (const char *at = page; (at = strstr(at, words)); at++)
        count++;
    return count;
}

TEST(it_has_the_verdict_the_statistics_and_the_basis)
{
    auto_free char *page = page_of(comparison);
    static const char *const expected[] = {
        "No difference shown.",
        "'alert'>Over the limit.",
        "a &#60;b&#62;",
        "3.00 J ± 2.00 J",
        "250 mJ",
        "1.500 (1.250 to 1.750)",
        "&#60; 0.001",
        "stopped early",
        "learned attribution, baseline 20.1 W, model error 3.2 %, from a saved model",
    };
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        if (!count_in(page, expected[i]))
            fail_msg("the page lacks \"%s\"", expected[i]);
    assert_int_equal(count_in(page, "nan"), 0);
}

TEST(a_failed_run_is_counted_but_not_drawn)
{
    auto_free char *page = page_of(comparison);
    assert_int_equal(count_in(page, "3 runs, of which 1 failed"), 1);
    /* In the wide chart and in the narrow one. */
    assert_int_equal(count_in(page, "<circle"), 2 * 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_has_the_verdict_the_statistics_and_the_basis),
        cmocka_unit_test(a_failed_run_is_counted_but_not_drawn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
