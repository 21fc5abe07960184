/* Intel's top-down groups, under a kernel that opens a metric only in a group that "slots" leads. */
#include "fake_machine.h"

#define METRICS "events/topdown-retiring event=0x00,umask=0x80\nevents/topdown-be-bound event=0x00,umask=0x83\n"
#define ICE_LAKE "@xeon\n[bus/event_source/devices/cpu]\nevents/slots event=0x00,umask=0x4\n" METRICS
#define ALDER_LAKE                                                                                                     \
    "@hybrid\n[bus/event_source/devices/cpu_core]\n" METRICS                                                           \
    "[bus/event_source/devices/cpu_atom]\nevents/topdown-retiring event=0xc2"

TEST(a_group_opens_behind_slots_in_any_order_and_spelling)
{
    build_machine(ICE_LAKE, 8);
    add_group("container a slots topdown-retiring topdown-be-bound");
    start();
    assert_string_equal(opened(machine.cgroup), "4:400 4:8000 4:8300 on 0-7");
    stop_counting();
    add_group("container a cycles cpu/topdown-retiring/ cpu/event=0,umask=4/ r8300");
    start();
    assert_string_equal(opened(machine.cgroup), "4:400 0:0 4:8000 4:8300 on 0-7");
    assert_holds(columns(), "a(cpu/event=0,umask=4/ cycles cpu/topdown-retiring/ r8300)");
}

TEST(a_group_after_another_is_not_taken_to_be_multiplexed)
{
    build_machine(ICE_LAKE, 8);
    add_group("system machine cycles");
    add_group("container a slots topdown-retiring");
    start();
    assert_holds(record(), "\"multiplexed\":false");
}

TEST(a_metric_without_slots_is_told_to_add_it)
{
    build_machine(ICE_LAKE, 8);
    assert_refused("container a cycles topdown-retiring", "counts only beside \"slots\"");
}

TEST(a_hybrid_cpu_counts_them_on_the_cores_that_can)
{
    build_machine(ALDER_LAKE, 8);
    add_group("container a topdown-retiring slots");
    start();
    assert_string_equal(opened(machine.cgroup), "4:400 4:8000 on 0-3");
    stop_counting();
    add_group("container a topdown-retiring");
    start();
    assert_string_equal(opened(machine.cgroup), "8:c2 on 4-7");
}

int main(void)
{
    setenv("LIBPFM_FORCE_PMU", "none", 1);
    const struct CMUnitTest tests[] = {
        MACHINE_TEST(a_group_opens_behind_slots_in_any_order_and_spelling),
        MACHINE_TEST(a_group_after_another_is_not_taken_to_be_multiplexed),
        MACHINE_TEST(a_metric_without_slots_is_told_to_add_it),
        MACHINE_TEST(a_hybrid_cpu_counts_them_on_the_cores_that_can),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
