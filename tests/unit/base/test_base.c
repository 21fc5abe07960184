/* Untrusted bytes as text, and numbers as people type them. */
#include "unit.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/parse.h>
#include <sensor/base/paths.h>
#include <sensor/base/text.h>

#include <json-c/json_tokener.h>
#include <string.h>

TEST(bytes_that_are_no_printable_text_are_spelled_out)
{
    static const char *const cases[][2] = {
        {"caf\xc3\xa9 \xf0\x9f\x99\x82", "caf\xc3\xa9 \xf0\x9f\x99\x82"},
        {"a\x1b[2J\n", "a\\x1b[2J\\x0a"},
        {"\xc2\x9b", "\\xc2\\x9b"},
        {"\xc0\xaf", "\\xc0\\xaf"},
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"},
        {"\xe2\x82", "\\xe2\\x82"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        auto_free char *text = text_printable(cases[i][0]);
        assert_string_equal(text, cases[i][1]);
    }
}

TEST(any_bytes_come_back_from_json_as_their_printable_text)
{
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        char bytes[12] = {0};
        for (size_t i = random_below(&seed, sizeof bytes); i--;)
            bytes[i] = (char)(1 + random_below(&seed, 255));
        auto_free char *text = text_printable(bytes);
        auto_free char *again = text_printable(text);
        assert_string_equal(again, text);
        auto_buffer struct buffer json = {0};
        text_add_json(&json, text);
        json_tokener *tokener = json_tokener_new();
        json_tokener_set_flags(tokener, JSON_TOKENER_VALIDATE_UTF8);
        json_object *parsed = json_tokener_parse_ex(tokener, buffer_text(&json), -1);
        assert_non_null(parsed);
        assert_string_equal(json_object_get_string(parsed), text);
        json_object_put(parsed);
        json_tokener_free(tokener);
    }
}

TEST(durations_and_sizes_are_read_or_refused)
{
    static const struct {
        bool (*parse)(const char *, uint64_t *, struct error *);
        const char *text;
        uint64_t value; /* 0 for a refusal */
    } cases[] = {
        {parse_duration_ms, "250ms", 250},
        {parse_duration_ms, " 30 S ", 30000},
        {parse_duration_ms, "1.5m", 90000},
        {parse_duration_ms, "7d", 604800000},
        {parse_duration_ms, "2", 2000},
        {parse_duration_ms, "1.001", 1001},
        {parse_duration_ms, "-1s", 0},
        {parse_duration_ms, "1,5s", 0},
        {parse_duration_ms, "nan", 0},
        {parse_duration_ms, "99999999999999999999d", 0},
        {parse_size_bytes, "64k", 65536},
        {parse_size_bytes, "2GiB", UINT64_C(2) << 30U},
        {parse_size_bytes, "10 MB", UINT64_C(10) << 20U},
        {parse_size_bytes, "1 parsec", 0},
        {parse_u64, " 42 ", 42},
        {parse_u64, "18446744073709551616", 0},
        {parse_u64, "-1", 0},
        {parse_u64, "", 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        uint64_t value = 0;
        bool read = cases[i].parse(cases[i].text, &value, &err);
        if (read != (cases[i].value != 0) || (read && value != cases[i].value))
            fail_msg("\"%s\" gave %s", cases[i].text, read ? "another value" : err.message);
    }
}

TEST(paths_nest_by_whole_components)
{
    assert_string_equal(path_below("/a/b", "/a"), "/b");
    assert_string_equal(path_below("/a", "/a"), "");
    assert_string_equal(path_below("/a", "/"), "/a");
    assert_string_equal(path_below("/a", ""), "/a");
    assert_null(path_below("/ab", "/a"));
    assert_null(path_below("/a", "/a/b"));
    assert_true(path_is_inside("/a/b", "/a") && path_is_inside("/a", "/"));
    assert_false(path_is_inside("/a", "/a") || path_is_inside("/", "/") || path_is_inside("/ab", "/a"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_that_are_no_printable_text_are_spelled_out),
        cmocka_unit_test(any_bytes_come_back_from_json_as_their_printable_text),
        cmocka_unit_test(durations_and_sizes_are_read_or_refused),
        cmocka_unit_test(paths_nest_by_whole_components),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
