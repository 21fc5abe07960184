/* Reading on simulated machines: dies, failures and hotplug. Each test says what its events count. */
#include "fake_machine.h"
#include "sources/meters/meter.h"

#define SECOND_DIES "[devices/system/cpu]\ncpu{2,3,6,7}/topology/die_id 1\n"
#define TWO_DIES SECOND_DIES "[bus/event_source/devices/power]\ncpumask 0-3"
#define ZONE(number, name)                                                                                             \
    "[class/powercap/intel-rapl:" number "]\nname " name "\nmax_energy_range_uj 262143328850\nenergy_uj 0\n"
#define ENERGY(number, joules) "[class/powercap/intel-rapl:" number "]\nenergy_uj " joules "000000\n"
#define WITHOUT_POWER_PMU "[bus/event_source/devices/power]\ntype none\n"

#define PKG "power/energy-pkg/"
#define DRAM "power/energy-ram/"
#define PSYS "power/energy-psys/"

static const char *tick(struct subject subject)
{
    fake_advance();
    counters_begin_tick(machine.counters);
    return entries(subject);
}

/* Ends a tick: "DOMAIN/SOCKET CAUSE" for each meter that is at fault. */
static const char *faults(void)
{
    const struct meter_fault *each = NULL;
    size_t count = counters_end_tick(machine.counters, &(struct tick_bounds){0}, &each);
    buffer_clear(&machine.text);
    for (size_t i = 0; i < count; i++)
        buffer_printf(&machine.text, "%s%s/%u %s", i ? ", " : "", each[i].name, each[i].gap.socket, each[i].cause);
    return buffer_text(&machine.text);
}

static void add_to_events(unsigned cpu, uint64_t config, uint64_t step)
{
    for (int fd = 0; fd < FAKE_FDS; fd++)
        if (fake.events[fd].cpu == cpu && fake.events[fd].attr.config == config)
            fake.events[fd].value += step;
}

TEST(a_read_is_one_call_for_each_group_and_cpu)
{
    build_machine("@vm", 0);
    add_group("container a cpu-clock page-faults TSC");
    add_group("container b context-switches");
    start();
    counts("cpu-clock", 1000, 3000);
    counts("page-faults", 5, 7);
    counts("TSC", 200, 400);
    counts("context-switches", 10, 30);
    fake_advance();
    fake_advance();
    fake.reads = 0;
    assert_string_equal(entries(machine.cgroup), "0/0=2000,10,400 0/1=6000,14,800 0/0=20 0/1=60");
    assert_int_equal(fake.reads, 4);
    assert_string_equal(entries(machine.cgroup), "0/0=0,0,0 0/1=0,0,0 0/0=0 0/1=0");
}

TEST(a_failed_read_leaves_its_entry_out_and_loses_nothing)
{
    build_machine("@vm", 0);
    add_group("container a cpu-clock page-faults");
    start();
    counts("cpu-clock", 1000, 3000);
    counts("page-faults", 5, 7);
    fake.unreadable_cpu = 0;
    assert_string_equal(tick(machine.cgroup), "! 0/1=3000,7");
    fake.unreadable_cpu = -1;
    assert_string_equal(tick(machine.cgroup), "0/0=2000,10 0/1=3000,7");
}

TEST(a_counter_that_was_reset_gives_no_spike)
{
    build_machine("@vm", 0);
    add_group("socket a TSC");
    start();
    counts("TSC", 100);
    assert_string_equal(tick(machine.all), "0/0=100");
    for (int fd = 0; fd < FAKE_FDS; fd++)
        fake.events[fd].value = 7;
    assert_string_equal(entries(machine.all), "!");
    assert_string_equal(tick(machine.all), "0/0=100");
}

TEST(a_count_that_steps_back_below_zero_gives_no_spike)
{
    build_machine("@vm", 0);
    add_group("socket a TSC");
    start();
    counts("TSC", 100);
    add_to_events(0, 0, -UINT64_C(5000));
    assert_string_equal(tick(machine.all), "!");
    assert_string_equal(tick(machine.all), "0/0=100");
}

TEST(a_rapl_register_that_was_reset_or_leaps_is_left_out)
{
    build_machine("@xeon", 7);
    add_group("system rapl RAPL_ENERGY_PKG");
    start();
    counts(PKG, 40, 70);
    const uint64_t steps[] = {-(UINT64_C(50000) << 32U), UINT64_C(131000) << 32U};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        add_to_events(1, 2, steps[i]);
        assert_string_equal(tick(machine.all), "0/0=40");
        assert_string_equal(faults(), "pkg/1 impossible");
        assert_string_equal(tick(machine.all), "0/0=40 1/1=70");
        assert_string_equal(faults(), "");
    }
}

TEST(a_cpumask_of_every_cpu_counts_each_package_once)
{
    const char *const machines[] = {"@xeon\n", "@xeon\n" SECOND_DIES};
    for (size_t i = 0; i < COUNT_OF(machines); i++) {
        if (i)
            destroy_machine(NULL);
        build_machine(machines[i], 7);
        describe("[bus/event_source/devices/power]\ncpumask 0-7");
        add_group("system rapl RAPL_ENERGY_PKG");
        start();
        counts(PKG, 40, 70, 40, 70, 40, 70, 40, 70);
        assert_string_equal(opened(machine.all), "11:2 on 0-1");
        assert_string_equal(tick(machine.all), "0/0=40 1/1=70");
    }
}

TEST(psys_is_read_on_whichever_socket_has_it)
{
    build_machine("@xeon\n[bus/event_source/devices/power]\nevents/energy-psys event=0x05", 7);
    add_group("system platform RAPL_ENERGY_PSYS");
    start();
    add_to_events(1, 5, 700);
    assert_string_equal(entries(machine.all), "0/0=700");
}

TEST(automatic_events_leave_out_a_psys_that_does_not_advance)
{
    build_machine("@xeon\n[devices/system/cpu]\ncpu{1,3,5,7}/topology/physical_package_id 0\n"
                  "[bus/event_source/devices/power]\ncpumask 0\nevents/energy-psys event=0x05",
                  7);
    add_group("system rapl");
    start();
    assert_string_equal(columns(), "rapl(RAPL_ENERGY_PKG RAPL_ENERGY_DRAM)");
    assert_holds(record(), "leaves out psys, which does not advance");
}

TEST(dies_are_summed_and_a_socket_is_whole_or_absent)
{
    build_machine("@xeon\n" TWO_DIES, 7);
    add_group("socket rapl RAPL_ENERGY_PKG RAPL_ENERGY_DRAM TSC");
    start();
    counts(PKG, 1000, 2000, 100, 200);
    counts(DRAM, 10, 30, 1, 3);
    counts("TSC", 5, 7, 5, 7);
    assert_string_equal(tick(machine.all), "0/0=1100,11,5 1/1=2200,33,7");
    fake.unreadable_cpu = 2;
    assert_string_equal(tick(machine.all), "1/1=2200,33,7");
    assert_string_equal(faults(), "pkg/0 unreadable, dram/0 unreadable");
    fake.unreadable_cpu = -1;
    assert_string_equal(tick(machine.all), "0/0=2200,22,10 1/1=2200,33,7");
}

TEST(amd_dies_repeat_the_package_and_are_not_summed)
{
    build_machine("@epyc\n" SECOND_DIES "[bus/event_source/devices/power]\ncpumask 0,2,4,6", 6);
    add_group("system rapl");
    start();
    counts(PKG, [0] = 40, [2] = 40, [4] = 70, [6] = 70);
    assert_string_equal(tick(machine.all), "0/0=40 1/4=70");
}

TEST(psys_is_given_once)
{
    build_machine("@xeon\n" TWO_DIES "\nevents/energy-psys event=0x05", 7);
    assert_refused("system rapl RAPL_ENERGY_PKG RAPL_ENERGY_PSYS", "one value for the machine");
    add_group("system platform RAPL_ENERGY_PSYS");
    add_group("system rapl");
    start();
    counts(PKG, 1000, 2000, 100, 200);
    counts(DRAM, 10, 30, 1, 3);
    counts(PSYS, 9000, 9000, 9000, 9000);
    assert_string_equal(columns(), "platform(RAPL_ENERGY_PSYS) rapl(RAPL_ENERGY_PKG RAPL_ENERGY_DRAM)");
    assert_string_equal(tick(machine.all), "0/0=9000 0/0=1100,11 1/1=2200,33");
}

TEST(a_cpu_that_left_and_returned_between_ticks_counts_again)
{
    build_machine("@vm", 0);
    add_group("container a cpu-clock page-faults");
    add_group("system b cpu-clock");
    start();
    counts("cpu-clock", 1000, 3000);
    counts("page-faults", 5, 7);
    fake_advance();
    fake_unplug(1, 0);
    assert_string_equal(tick(machine.cgroup), "0/0=2000,10 0/1=3000,7");
    assert_string_equal(entries(machine.all), "0/0=2000 0/1=3000");
    assert_string_equal(tick(machine.cgroup), "0/0=1000,5 0/1=3000,7");
    assert_string_equal(entries(machine.all), "0/0=1000 0/1=3000");
}

TEST(reopening_is_tried_again_until_it_works)
{
    build_machine("@vm", 0);
    add_group("container a cpu-clock");
    start();
    counts("cpu-clock", 1000, 3000);
    fake_unplug(1, 0);
    counters_begin_tick(machine.counters);
    fake.refusal = EMFILE;
    assert_string_equal(entries(machine.cgroup), "! 0/0=0 0/1=0");
    fake.refusal = 0;
    assert_string_equal(tick(machine.cgroup), "0/0=1000");
    assert_string_equal(tick(machine.cgroup), "0/0=1000 0/1=3000");
}

TEST(a_socket_keeps_its_rapl_entry_when_its_first_cpu_goes)
{
    build_machine("@xeon", 7);
    add_group("system rapl RAPL_ENERGY_PKG");
    add_group("socket msr TSC");
    start();
    counts(PKG, [0] = 40, [1] = 70, [3] = 700);
    counts("TSC", [0] = 1, [1] = 5, [3] = 9);
    fake_advance();
    fake_unplug(1, 3);
    describe("[devices/system/cpu]\nonline 0,2-7\n[bus/event_source/devices/power]\ncpumask 0,3");
    assert_string_equal(tick(machine.all), "0/0=80 1/1=770 0/0=2 1/1=5");
    assert_string_equal(tick(machine.all), "0/0=40 1/1=700 0/0=1 1/3=9");
}

TEST(a_cpu_that_was_offline_at_the_start_finds_its_socket_and_type)
{
    build_machine("@hybrid\n[devices/system/cpu]\nonline 0,4\n", 8);
    add_group("container a mem-stores");
    start();
    counts("mem-stores", [0] = 10, [1] = 11, [4] = 14, [5] = 15);
    assert_string_equal(tick(machine.cgroup), "0/0=10 0/4=14");
    describe("[devices/system/cpu]\nonline 0,1,4,5\ncpu1/topology/physical_package_id 1");
    assert_string_equal(tick(machine.cgroup), "0/0=10 0/4=14");
    assert_string_equal(tick(machine.cgroup), "0/0=10 0/4=14 0/5=15 1/1=11");
}

TEST(powercap_zones_are_known_by_name_and_dies_are_summed)
{
    build_machine("@xeon\n" WITHOUT_POWER_PMU ZONE("0", "package-1-die-0") ZONE("0:0", "dram") ZONE("0:1", "core")
                      ZONE("1", "psys") ZONE("2", "package-0-die-0") ZONE("2:0", "dram") ZONE("3", "package-1-die-1")
                          ZONE("3:0", "dram") ZONE("4", "psys-1"),
                  7);
    add_group("system platform RAPL_ENERGY_PSYS");
    add_group("system rapl");
    start();
    assert_string_equal(columns(), "platform(RAPL_ENERGY_PSYS) rapl(RAPL_ENERGY_PKG RAPL_ENERGY_DRAM)");
    describe(ENERGY("0", "1") ENERGY("3", "2") ENERGY("2", "1") ENERGY("3:0", "1") ENERGY("1", "2") ENERGY("4", "2"));
    assert_string_equal(tick(machine.all), "0/0=8589934592 0/0=4294967296,0 1/1=12884901888,4294967296");
    describe(ENERGY("0", "2") ENERGY("3:0", "x"));
    assert_string_equal(tick(machine.all), "0/0=0 0/0=0,0");
    assert_string_equal(faults(), "dram/1 unreadable");
    describe(ENERGY("3:0", "1"));
    assert_string_equal(tick(machine.all), "0/0=0 0/0=0,0 1/1=4294967296,0");
}

TEST(amd_dies_need_not_start_at_zero_in_each_package)
{
    build_machine("@epyc\n" WITHOUT_POWER_PMU ZONE("0", "package-0-die-0") ZONE("1", "package-0-die-1")
                      ZONE("2", "package-1-die-4") ZONE("3", "package-1-die-5"),
                  6);
    add_group("system rapl");
    start();
    describe(ENERGY("0", "1") ENERGY("1", "1") ENERGY("2", "2") ENERGY("3", "2"));
    assert_string_equal(tick(machine.all), "0/0=4294967296 1/4=8589934592");
}

TEST(powercap_psys_may_be_of_the_second_socket)
{
    build_machine("@xeon\n" WITHOUT_POWER_PMU ZONE("0", "psys") ZONE("1", "psys-1"), 7);
    add_group("system platform RAPL_ENERGY_PSYS");
    start();
    describe(ENERGY("1", "1"));
    assert_string_equal(tick(machine.all), "0/0=4294967296");
}

TEST(a_socket_without_a_zone_has_no_entry)
{
    build_machine("@xeon\n" WITHOUT_POWER_PMU ZONE("0", "package-1"), 7);
    add_group("system rapl");
    start();
    assert_string_equal(tick(machine.all), "1/1=0");
    assert_string_equal(faults(), "pkg/0 offline");
}

TEST(amd_core_zone_is_one_core_and_is_left_out)
{
    build_machine("@epyc\n" ZONE("0", "package-0") ZONE("0:0", "core") ZONE("1", "package-1") ZONE("1:0", "core"), 6);
    add_group("system rapl");
    start();
    assert_string_equal(columns(), "rapl(RAPL_ENERGY_PKG)");
    assert_holds(record(), "\"source\":\"perf\"");
}

TEST(microjoules_become_perf_units_to_the_nearest)
{
    assert_int_equal(meter_perf_units(1), 4295);
    assert_int_equal(meter_perf_units(2500000), UINT64_C(10737418240));
    /* Past 2^32 J the total wraps, and differences still hold. */
    uint64_t edge_uj = (UINT64_C(1) << 32U) * 1000000;
    assert_int_equal(meter_perf_units(edge_uj + 500000) - meter_perf_units(edge_uj - 500000), UINT64_C(1) << 32U);
}

TEST(cpu_lists_survive_printing_and_parsing)
{
    uint64_t seed = 9;
    struct cpu_list parsed;
    struct error err;
    for (int run = 0; run < 100; run++) {
        struct cpu_list list = {0};
        for (uint64_t n = random_below(&seed, 60); n > 0; n--)
            cpu_list_add(&list, (unsigned)(run % 2 ? random_below(&seed, 70) : MAX_CPUS - 1 - random_below(&seed, 70)));
        auto_buffer struct buffer text = {0};
        cpu_list_format(&list, &text);
        assert_true(cpu_list_parse(buffer_text(&text), &parsed, &err));
        assert_memory_equal(&parsed, &list, sizeof list);
    }
    const char *const malformed[] = {"3-1", "0,", ",0", "-1", "1-", "8192", "0-99999999999999999999", "a", "1 2"};
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_false(cpu_list_parse(malformed[i], &parsed, &err));
}

int main(void)
{
    setenv("LIBPFM_FORCE_PMU", "none", 1);
    const struct CMUnitTest tests[] = {
        MACHINE_TEST(a_read_is_one_call_for_each_group_and_cpu),
        MACHINE_TEST(a_failed_read_leaves_its_entry_out_and_loses_nothing),
        MACHINE_TEST(a_counter_that_was_reset_gives_no_spike),
        MACHINE_TEST(dies_are_summed_and_a_socket_is_whole_or_absent),
        MACHINE_TEST(amd_dies_repeat_the_package_and_are_not_summed),
        MACHINE_TEST(psys_is_given_once),
        MACHINE_TEST(a_cpu_that_left_and_returned_between_ticks_counts_again),
        MACHINE_TEST(reopening_is_tried_again_until_it_works),
        MACHINE_TEST(a_socket_keeps_its_rapl_entry_when_its_first_cpu_goes),
        MACHINE_TEST(a_cpu_that_was_offline_at_the_start_finds_its_socket_and_type),
        MACHINE_TEST(powercap_zones_are_known_by_name_and_dies_are_summed),
        MACHINE_TEST(a_count_that_steps_back_below_zero_gives_no_spike),
        MACHINE_TEST(a_rapl_register_that_was_reset_or_leaps_is_left_out),
        MACHINE_TEST(a_cpumask_of_every_cpu_counts_each_package_once),
        MACHINE_TEST(psys_is_read_on_whichever_socket_has_it),
        MACHINE_TEST(automatic_events_leave_out_a_psys_that_does_not_advance),
        MACHINE_TEST(amd_dies_need_not_start_at_zero_in_each_package),
        MACHINE_TEST(powercap_psys_may_be_of_the_second_socket),
        MACHINE_TEST(a_socket_without_a_zone_has_no_entry),
        MACHINE_TEST(amd_core_zone_is_one_core_and_is_left_out),
        cmocka_unit_test(microjoules_become_perf_units_to_the_nearest),
        cmocka_unit_test(cpu_lists_survive_printing_and_parsing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
