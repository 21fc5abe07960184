/* An outer reading less an inner one. */
#include "sampling/reading.h"
#include "unit.h"

TEST(what_an_outer_reading_does_not_hold_is_taken_from_the_next)
{
    const struct layout layout = {.value_count = 1};
    int64_t overlap = 0;
    uint64_t inner = 10;
    uint64_t outer = 7;
    overlap_add(&overlap, &(struct reading){.values = &inner}, +1, &layout);
    overlap_subtract(&overlap, &(struct reading){.values = &outer}, &layout);
    assert_int_equal(outer, 0);
    outer = 5;
    overlap_subtract(&overlap, &(struct reading){.values = &outer}, &layout);
    assert_int_equal(outer, 2);
    assert_int_equal(overlap, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_an_outer_reading_does_not_hold_is_taken_from_the_next),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
