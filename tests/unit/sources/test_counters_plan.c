/* What is opened, and on which CPUs, for five simulated machines. libpfm4 knows none of their CPUs here. */
#include "fake_machine.h"

#define INTEL_CORE                                                                                                     \
    "container core CPU_CLK_THREAD_UNHALTED:REF_P CPU_CLK_THREAD_UNHALTED:THREAD_P LLC_MISSES INSTRUCTIONS_RETIRED"

TEST(a_xeon_counts_the_usual_groups)
{
    build_machine("@xeon", 7);
    add_group("system rapl RAPL_ENERGY_PKG RAPL_ENERGY_DRAM");
    add_group("system msr TSC APERF MPERF");
    add_group(INTEL_CORE);
    start();
    assert_string_equal(opened(machine.all), "11:2 on 0-1; 11:3 on 0-1; 9:0 9:1 9:2 on 0-7");
    assert_string_equal(opened(machine.cgroup), "4:13c 0:0 4:412e 0:1 on 0-7");
    assert_holds(record(), "{\"name\":\"LLC_MISSES\",\"resolved_by\":\"equivalent\",\"counted_as\":\"r412e\"");
    assert_int_equal(counters_traits(machine.counters)->descriptors_per_target, 32);
    assert_int_equal(counters_traits(machine.counters)->max_nesting, 1);
}

TEST(sysfs_terms_raw_codes_and_modifiers_encode_as_the_formats_say)
{
    build_machine("@xeon", 7);
    add_group("socket a cpu/mem-loads,ldlat=30/ cpu/event=0xb7,umask=1,offcore_rsp=0x10001/u r1c2:k 0x1c3");
    add_group("socket b cpu/event=0xc0,inv,cmask=16/H CPU/config=7/ MEM-LOADS cycles:G");
    start();
    assert_string_equal(opened(machine.all), "4:1cd:1e 4:1b7:10001-kernel-hv 4:1c2-user-hv 4:1c3 on 0-1; "
                                             "4:108000c0-guest 4:7 4:1cd:3 0:0-host on 0-1");
}

TEST(uncore_events_follow_their_cpumask)
{
    build_machine("@xeon", 7);
    add_group("system memory uncore_imc_1/cas_count_read/");
    start();
    assert_string_equal(opened(machine.all), "15:304 on 0-1");
    assert_holds(record(), "\"unit\":\"MiB\",\"scale\":6.103515625e-05");
    stop_counting();
    describe("@epyc");
    host_close(steal(machine.host));
    add_group("socket l3 amd_l3/event=4,umask=0xff,enallslices/");
    start();
    assert_string_equal(opened(machine.all), "13:40000000ff04 on 0,2,4,6");
}

TEST(what_cannot_be_counted_is_refused_with_a_remedy)
{
    build_machine("@xeon", 7);
    assert_refused("container a RAPL_ENERGY_PKG", "move it to a \"system\" group, and set \"energy\": true");
    assert_refused("container a uncore_imc_0/cas_count_read/", "cannot split it by cgroup");
    assert_refused("socket a RAPL_ENERGY_PKG cycles", "give each a group of its own");
    assert_refused("system a RAPL_ENERGY_PKG TSC", "give each a group of its own");
    assert_refused("system a uncore_imc_0/cas_count_read/ uncore_imc_1/cas_count_read/", "different PMUs");
    assert_refused("system a cas_count_read", "name one, as in uncore_imc_0/cas_count_read/");
    assert_refused("system a RAPL_ENERGY_GPU", "it has RAPL_ENERGY_PKG, RAPL_ENERGY_DRAM");
    assert_refused("system a RAPL_ENERGY_PGK", "did you mean \"RAPL_ENERGY_PKG\"?");
    assert_refused("system a LLC_MISES", "did you mean \"LLC_MISSES\"?");
    assert_refused("system a msr/apref/", "did you mean \"msr/aperf/\"?");
    assert_refused("system a RETIRED_OPS", "an event of other processors");
    assert_refused("system a cpu/event=0x100/", "does not fit in its 8 bits");
    assert_refused("system a cpu/event=-1/", "expected a number");
    assert_refused("system a cpu/../type/", "no event or term");
    assert_refused("system a cycles:x", "expected the modifiers");
    assert_refused("system a cpu_thermal_margin", "a level and not a count");
    fake.refusal = EACCES;
    assert_refused("container core", "CAP_PERFMON");
    assert_refused("system rapl RAPL_ENERGY_PKG", "CAP_PERFMON");
}

TEST(an_oversized_group_is_told_how_many_events_fit)
{
    build_machine("@xeon", 4);
    assert_refused("container a r1 r2 r3 r4 r5 r6",
                   "only the first 4 of its 6 events fit on the PMU at once, and \"r5\"");
    fake.taken = 1;
    assert_refused("container a r1 r2 r3 r4", "first 3 of its 4 events fit on the PMU at once, and \"r4\" does not; "
                                              "something else holds a counter");
}

TEST(a_hybrid_cpu_gets_one_group_for_each_core_type)
{
    build_machine("@hybrid", 8);
    add_group(INTEL_CORE " mem-stores cpu-clock");
    add_group("socket small cpu_atom/event=0x71/");
    add_group("system rapl");
    start();
    assert_string_equal(opened(machine.cgroup), "4:13c 0:400000000 4:412e 0:400000001 4:2cd 1:0 on 0-3; "
                                                "8:13c 0:800000000 8:412e 0:800000001 8:6d0 1:0 on 4-7");
    assert_string_equal(opened(machine.all), "11:2 on 0; 11:1 on 0; 11:4 on 0; 8:71 on 4");
    stop_counting();
    add_group("container large cycles slots");
    start();
    assert_string_equal(opened(machine.cgroup), "0:400000000 4:400 on 0-3");
    assert_holds(record(), "is not counted on the CPUs of cpu_atom");
    stop_counting();
    assert_refused("container a cpu_core/slots/ cpu_atom/mem-stores/", "another type of core");
}

TEST(an_epyc_has_no_dram_column_and_no_intel_event)
{
    build_machine("@epyc", 6);
    add_group("system rapl RAPL_ENERGY_PKG RAPL_ENERGY_DRAM");
    add_group("container core CYCLES_NOT_IN_HALT RETIRED_INSTRUCTIONS RETIRED_OPS cpu/event=0x28f,umask=3/");
    start();
    assert_holds(columns(), "rapl(RAPL_ENERGY_PKG) core(");
    assert_string_equal(opened(machine.all), "11:2 on 0,4");
    assert_string_equal(opened(machine.cgroup), "0:0 0:1 4:c1 4:20000038f on 0-7");
    stop_counting();
    assert_refused("container a LLC_MISSES", "none that counts the same");
    assert_refused("container a CPU_CLK_UNHALTED:REF_P", "none that counts the same");
    assert_refused("container a RETIRED_UOPS", "did you mean \"RETIRED_OPS\"?");
}

TEST(a_zhaoxin_gets_generic_events_and_none_of_intels_codes)
{
    build_machine("@xeon\n[devices/system/cpu]\nmodalias cpu:type:x86,ven000Afam0007mod003B:feature:,0000", 7);
    add_group("container core");
    start();
    assert_string_equal(opened(machine.cgroup), "0:0 0:1 0:3 on 0-7");
    stop_counting();
    assert_refused("container a LLC_MISSES", "an event of other processors");
}

static void assert_refused_without_blaming_the_hardware_pmu(const char *group, const char *reason)
{
    assert_refused(group, reason);
    assert_null(strstr(machine.err.message, "hardware PMU"));
}

TEST(what_another_pmu_lacks_is_not_blamed_on_the_hardware_pmu)
{
    build_machine("@vm", 0);
    assert_refused_without_blaming_the_hardware_pmu("system a APERF", "\"msr\" PMU lacks it");
    assert_refused_without_blaming_the_hardware_pmu("system a msr/mperf/", "\"msr\" PMU lacks it");
    assert_refused_without_blaming_the_hardware_pmu("system a cstate_pkg/c6-residency/", "no PMU \"cstate_pkg\"");
    assert_refused("system a cpu/event=0x3c/", "no hardware PMU");
    host_close(steal(machine.host));
    describe("[bus/event_source/devices]\nmsr/type none");
    assert_refused_without_blaming_the_hardware_pmu("system a TSC", "\"msr\" PMU, which only x86 has");
    assert_refused_without_blaming_the_hardware_pmu("system a msr/smi/", "\"msr\" PMU, which only x86 has");
}

TEST(an_arm_server_counts_on_sparse_cpus_and_still_reports_the_machine)
{
    build_machine("@arm", 7);
    add_default_groups();
    start();
    assert_string_equal(columns(), "core(CPU_CYCLES INST_RETIRED LL_CACHE_MISS_RD L2D_CACHE_REFILL) "
                                   "machine(cpu-clock context-switches page-faults)");
    assert_string_equal(opened(machine.cgroup), "8:11 8:8 8:37 8:17 on 0-1,4-5,64-65");
    stop_counting();
    add_group("socket a INST_RETIRED r4100");
    start();
    counts("INST_RETIRED", [0] = 100, [1] = 5, [64] = 300);
    counts("r4100", [0] = 1, [1] = 5, [64] = 3);
    fake_advance();
    assert_string_equal(entries(machine.all), "36/0=100,1 8442/64=300,3");
    stop_counting();
    assert_refused("container a r3a", "does not implement it");
}

TEST(a_bare_vm_counts_software_events_and_says_what_is_missing)
{
    build_machine("@vm", 0);
    add_default_groups();
    machine.config.energy = ENERGY_WHERE_POSSIBLE;
    start();
    assert_string_equal(columns(), "msr(TSC) core(cpu-clock context-switches page-faults)");
    assert_string_equal(opened(machine.all), "9:0 on 0-1");
    assert_string_equal(opened(machine.cgroup), "1:0 1:3 1:2 on 0-1");
    assert_holds(record(), "\"notes\":[\"this machine has no RAPL (so no energy), no APERF and MPERF, no hardware PMU");
    assert_false(schema_has_internal(counters_schema(machine.counters)));
    stop_counting();
    machine.config.default_groups = false;
    assert_refused("system rapl", "nothing to count");
    assert_refused("system rapl RAPL_ENERGY_PKG", "modprobe");
    assert_refused(INTEL_CORE, "no hardware PMU");
    machine.config.energy = ENERGY_ON;
    assert_refused("container core", "cannot attribute energy: this machine has no RAPL");
}

/* GROUP.COLUMN of each column that attribution reads as activity, on `all` and then on cgroups. */
static const char *energy_inputs(void)
{
    buffer_clear(&machine.text);
    const struct schema *schema = counters_schema(machine.counters);
    for (int system = 1; system >= 0; system--) {
        buffer_add_text(&machine.text, system ? "all:" : "; cgroups:");
        for (const struct schema_group *group = schema->groups; group < schema->groups + schema->group_count; group++) {
            assert_int_equal(!group_is_shown(group), strncmp(group->name, "energy_", strlen("energy_")) == 0);
            for (const struct column *column = group->columns; column < group->columns + group->column_count; column++)
                if (group->system == system && column->is_input && column->role != ROLE_METER)
                    buffer_printf(&machine.text, " %s.%s", group->name, column->name);
        }
    }
    return buffer_text(&machine.text);
}

TEST(auto_fits_the_free_counters_and_leaves_room_for_attribution)
{
    build_machine("@xeon", 6);
    fake.taken = 1;
    add_default_groups();
    start();
    assert_holds(columns(), "core(CPU_CLK_UNHALTED:THREAD_P INSTRUCTIONS_RETIRED LLC_MISSES CPU_CLK_UNHALTED:REF_P)");
    stop_counting();
    machine.config.energy = ENERGY_ON;
    add_default_groups();
    start();
    assert_holds(columns(), "core(CPU_CLK_UNHALTED:THREAD_P INSTRUCTIONS_RETIRED LLC_MISSES) ");
    assert_string_equal(energy_inputs(),
                        "all: energy_activity.CPU_CLK_UNHALTED:THREAD_P energy_activity.LLC_MISSES; "
                        "cgroups: core.CPU_CLK_UNHALTED:THREAD_P core.INSTRUCTIONS_RETIRED core.LLC_MISSES");
    assert_holds(record(), "\"multiplexed\":false");
}

TEST(attribution_falls_back_to_cpu_time_rather_than_multiplex)
{
    build_machine("@xeon", 4);
    machine.config.energy = ENERGY_ON;
    add_group("container core instructions cycles:u");
    start();
    assert_string_equal(energy_inputs(), "all: energy_activity.cycles energy_busy_time.busy_time; "
                                         "cgroups: core.instructions energy_activity.cycles energy_activity.cpu-clock");
    assert_holds(record(), "\"multiplexed\":false");
    stop_counting();
    /* A clock in a multiplexed group runs only part of the time. */
    add_group("container a cycles r1 r2 cpu-clock");
    add_group("container b r3 r4");
    start();
    assert_string_equal(energy_inputs(), "all: energy_busy_time.busy_time; cgroups: energy_activity.cpu-clock");
    assert_holds(record(), "\"multiplexed\":true");
}

TEST(a_model_takes_the_counters_that_are_free_and_the_proportional_method_does_not)
{
    build_machine("@xeon", 8);
    machine.config.energy = ENERGY_ON;
    add_group("container core cycles");
    start();
    assert_string_equal(energy_inputs(),
                        "all: energy_activity.cycles energy_activity.cache-misses energy_activity.instructions; "
                        "cgroups: core.cycles energy_activity.cache-misses energy_activity.instructions");
    assert_holds(record(), "\"multiplexed\":false");
    stop_counting();
    machine.config.attribution = ATTRIBUTION_PROPORTIONAL;
    add_group("container core cycles");
    start();
    assert_null(strstr(energy_inputs(), "instructions"));
}

TEST(nesting_goes_as_deep_as_the_counters_allow)
{
    build_machine("@xeon", 7);
    add_group("system all cycles");
    add_group("container core cycles instructions cpu-clock");
    start();
    assert_int_equal(counters_traits(machine.counters)->max_nesting, 3);
}

TEST(a_capture_is_warned_if_it_and_a_daemon_do_not_fit_on_the_pmu_together)
{
    build_machine("@xeon", 6);
    machine.config.is_capture = true;
    add_group("system all r1");
    add_group("container core r2 r3 cpu-clock");
    start();
    assert_null(strstr(record(), "multiplexes both"));
    stop_counting();
    add_group("system all r1 r4");
    add_group("container core r2 r3");
    start();
    assert_holds(record(), "multiplexes both");
}

int main(void)
{
    setenv("LIBPFM_FORCE_PMU", "none", 1);
    const struct CMUnitTest tests[] = {
        MACHINE_TEST(a_xeon_counts_the_usual_groups),
        MACHINE_TEST(sysfs_terms_raw_codes_and_modifiers_encode_as_the_formats_say),
        MACHINE_TEST(uncore_events_follow_their_cpumask),
        MACHINE_TEST(what_cannot_be_counted_is_refused_with_a_remedy),
        MACHINE_TEST(an_oversized_group_is_told_how_many_events_fit),
        MACHINE_TEST(a_hybrid_cpu_gets_one_group_for_each_core_type),
        MACHINE_TEST(an_epyc_has_no_dram_column_and_no_intel_event),
        MACHINE_TEST(a_zhaoxin_gets_generic_events_and_none_of_intels_codes),
        MACHINE_TEST(what_another_pmu_lacks_is_not_blamed_on_the_hardware_pmu),
        MACHINE_TEST(an_arm_server_counts_on_sparse_cpus_and_still_reports_the_machine),
        MACHINE_TEST(a_bare_vm_counts_software_events_and_says_what_is_missing),
        MACHINE_TEST(auto_fits_the_free_counters_and_leaves_room_for_attribution),
        MACHINE_TEST(attribution_falls_back_to_cpu_time_rather_than_multiplex),
        MACHINE_TEST(a_model_takes_the_counters_that_are_free_and_the_proportional_method_does_not),
        MACHINE_TEST(a_capture_is_warned_if_it_and_a_daemon_do_not_fit_on_the_pmu_together),
        MACHINE_TEST(nesting_goes_as_deep_as_the_counters_allow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
