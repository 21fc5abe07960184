/* An outer reading less an inner one. */
#include "sampling/reading.h"
#include "unit.h"

TEST(what_an_outer_reading_cannot_pay_is_taken_from_the_next)
{
    const struct layout layout = {.value_count = 1};
    int64_t debt = 0;
    uint64_t inner = 10;
    uint64_t outer = 7;
    debt_add(&debt, &(struct reading){.values = &inner}, +1, &layout);
    debt_collect(&debt, &(struct reading){.values = &outer}, &layout);
    assert_int_equal(outer, 0);
    outer = 5;
    debt_collect(&debt, &(struct reading){.values = &outer}, &layout);
    assert_int_equal(outer, 2);
    assert_int_equal(debt, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_an_outer_reading_cannot_pay_is_taken_from_the_next),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
