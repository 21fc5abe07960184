/* Which differences between a group's two times are multiplexing. */
#include "unit.h"

#include <sensor/data/multiplexing.h>

TEST(slack_is_not_multiplexing)
{
    static const struct {
        uint64_t enabled_ns;
        uint64_t running_ns;
        bool multiplexed;
    } cases[] = {
        {0, 0, false},
        {100, 101, false},
        {100000, 98000, false},
        {1000000000, 999600000, false},
        {1000000000, 996000000, true},
        {2000000, 1000000, true},
        {1000, 0, true},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_int_equal(times_show_multiplexing(cases[i].enabled_ns, cases[i].running_ns), cases[i].multiplexed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(slack_is_not_multiplexing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
