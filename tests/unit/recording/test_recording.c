/* The pure parts of the reader of recordings. */
#include "formats/spreadsheet.h"
#include "recording/heap.h"
#include "unit.h"

#include <sensor/base/cleanup.h>

#include <string.h>

TEST(numbers_are_read_as_spreadsheets_spell_them)
{
    static const struct {
        const char *text;
        uint64_t value;
    } cases[] = {
        {"0", 0},
        {"18446744073709551615", UINT64_MAX},
        {"18446744073709551615.00", UINT64_MAX},
        {"1,234,567", 1234567},
        {"1.234.567,00", 1234567},
        {"1\u202f234", 1234},
        {"1,000", 1000},
        {"1.234", 1234},
        {"12.0", 12},
        {"0.000", 0},
        {"1.234567E+06", 1234567},
        {"0.00E+00", 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        uint64_t value = 1;
        assert_true(spreadsheet_number(cases[i].text, ',', &value, &err));
        assert_int_equal(value, cases[i].value);
    }
}

TEST(a_doubtful_number_is_refused_with_its_cause)
{
    static const char *const cases[][2] = {
        {"1.79822E+12", "lost digits"}, {"1,79822E+12", "lost digits"}, {"1e9", "lost digits"},
        {"1.000", "two ways"},          {"1,000", "two ways"},          {"18446744073709551616", "64 bits"},
        {"-1", "whole number"},         {"1.5", "whole number"},        {"12,34,567", "whole number"},
        {"#N/A", "whole number"},       {"1e-3", "whole number"},       {"", "empty"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        uint64_t value = 0;
        assert_false(spreadsheet_number(cases[i][0], ';', &value, &err));
        assert_non_null(strstr(err.message, cases[i][1]));
    }
}

TEST(the_heap_yields_every_entry_in_order)
{
    uint64_t seed = 3;
    struct heap heap = {0};
    uint64_t sum = 0;
    for (int i = 0; i < 5000; i++) {
        struct heap_entry entry = {(int64_t)random_below(&seed, 50), random_below(&seed, 1000), NULL};
        sum += entry.rank;
        assert_true(heap_push(&heap, entry));
    }
    for (struct heap_entry last = {0}; heap.count;) {
        struct heap_entry next = heap_pop(&heap);
        assert_true(next.time_ms > last.time_ms || (next.time_ms == last.time_ms && next.rank >= last.rank));
        sum -= next.rank;
        last = next;
    }
    assert_int_equal(sum, 0);
    free(heap.entries);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_read_as_spreadsheets_spell_them),
        cmocka_unit_test(a_doubtful_number_is_refused_with_its_cause),
        cmocka_unit_test(the_heap_yields_every_entry_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
