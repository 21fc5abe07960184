/* hwpc-sensor's usual groups encode for each CPU family, with libpfm4 forced to that family's table. */
#include "fake_machine.h"

#include <sys/wait.h>

#define ZEN_2 "@epyc\n[devices/system/cpu]\nmodalias cpu:type:x86,ven0002fam0017mod0031:feature:"
#define INTEL_EVENTS                                                                                                   \
    "CPU_CLK_THREAD_UNHALTED:REF_P CPU_CLK_THREAD_UNHALTED:THREAD_P CPU_CLK_UNHALTED:REF_P CPU_CLK_UNHALTED:THREAD_P " \
    "LLC_MISSES INSTRUCTIONS_RETIRED"
#define AMD_EVENTS "CYCLES_NOT_IN_HALT RETIRED_INSTRUCTIONS "

/* Where libpfm lacks a name, the kernel maps 0:0 (cycles) to 0x3c or 0x76, and 0:1 (instructions) to 0xc0. */
static const struct family {
    const char *table;
    const char *machine;
    const char *events;
    const char *opened;
} families[] = {
    {"nhm", "@xeon", INTEL_EVENTS, "4:13c 0:0 4:13c 4:3c 4:412e 4:c0 on 0-7"},
    {"snb", "@xeon", INTEL_EVENTS, "4:13c 0:0 4:13c 4:3c 4:412e 4:c0 on 0-7"},
    {"hsw_ep", "@xeon", INTEL_EVENTS, "4:13c 4:3c 4:13c 4:3c 4:412e 4:c0 on 0-7"},
    {"bdw_ep", "@xeon", INTEL_EVENTS, "4:13c 4:3c 4:13c 4:3c 4:412e 4:c0 on 0-7"},
    {"skx", "@xeon", INTEL_EVENTS, "4:13c 4:3c 4:13c 4:3c 4:412e 4:c0 on 0-7"},
    {"clx", "@xeon", INTEL_EVENTS, "4:13c 4:3c 4:13c 4:3c 4:412e 4:c0 on 0-7"},
    {"icx", "@xeon", INTEL_EVENTS, "4:13c 0:0 4:13c 4:3c 4:412e 4:c0 on 0-7"},
    {"spr", "@xeon", INTEL_EVENTS, "4:13c 0:0 4:13c 4:3c 4:412e 4:c0 on 0-7"},
    {"none", "@xeon", INTEL_EVENTS, "4:13c 0:0 4:13c 0:0 4:412e 0:1 on 0-7"},
    {"ix86arch", "@hybrid", "LLC_MISSES INSTRUCTION_RETIRED", "4:412e 4:c0 on 0-3; 8:412e 8:c0 on 4-7"},
    {"amd64_fam17h_zen2", ZEN_2, AMD_EVENTS "RETIRED_UOPS", "4:76 4:c0 4:c1 on 0-7"},
    {"amd64_fam19h_zen3", "@epyc", AMD_EVENTS "RETIRED_OPS", "4:76 4:c0 4:c1 on 0-7"},
    {"amd64_fam19h_zen4", "@epyc", AMD_EVENTS "RETIRED_OPS", "4:76 4:c0 4:c1 on 0-7"},
    {"none", ZEN_2, AMD_EVENTS "RETIRED_UOPS", "0:0 0:1 4:c1 on 0-7"},
    /* The work inside VMs is counted unless a modifier says otherwise. */
    {"skx", "@xeon", "INST_RETIRED.ANY_P:u INST_RETIRED:ANY_P:mh INST_RETIRED:ANY_P:mg",
     "4:c0-kernel 4:c0-guest 4:c0-host on 0-7"},
};

static const struct family *family;

TEST(the_usual_groups_encode)
{
    build_machine(family->machine, 8);
    char core[256];
    snprintf(core, sizeof core, "container core %s", family->events);
    add_group("socket rapl RAPL_ENERGY_PKG");
    add_group("system msr TSC APERF MPERF");
    add_group(core);
    start();
    assert_holds(opened(machine.all), "11:2 on 0");
    assert_holds(opened(machine.all), "9:0 9:1 9:2 on 0-7");
    assert_string_equal(opened(machine.cgroup), family->opened);
}

static const struct {
    const char *machine;
    const char *event;
    enum role role;
    unsigned excluded_modes;
} spellings[] = {
    {"@xeon", "cycles", ROLE_CYCLES, 0},      {"@xeon", "cycles:u", ROLE_CYCLES, MODE_KERNEL},
    {"@xeon", "cpu/cycles/", ROLE_CYCLES, 0}, {"@xeon", "cpu/event=0xc0/k", ROLE_INSTRUCTIONS, MODE_USER},
    {"@xeon", "r412e", ROLE_CACHE_MISSES, 0}, {"@xeon", "r13c", ROLE_NONE, 0},
    {"@xeon", "r100003c", ROLE_NONE, 0},      {"@xeon", "task-clock", ROLE_CPU_TIME, 0},
    {"@xeon", "page-faults", ROLE_NONE, 0},   {"@hybrid", "instructions", ROLE_INSTRUCTIONS, 0},
    {"@epyc", "r76", ROLE_CYCLES, 0},         {"@epyc", "r3c", ROLE_NONE, 0},
    {"@arm", "CPU_CYCLES", ROLE_CYCLES, 0},   {"@arm", "L2D_CACHE_REFILL", ROLE_CACHE_MISSES, 0},
};

TEST(a_role_comes_from_the_encoding_and_not_from_the_spelling)
{
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        build_machine(spellings[i].machine, 8);
        char core[256];
        snprintf(core, sizeof core, "container core %s", spellings[i].event);
        add_group(core);
        start();
        const struct column *column = &counters_schema(machine.counters)->groups[0].columns[COLUMN_FIRST_EVENT];
        if (column->role != spellings[i].role || column->excluded_modes != spellings[i].excluded_modes)
            fail_msg("%s has the role %d and lacks the modes %u", column->name, column->role, column->excluded_modes);
        destroy_machine(NULL);
    }
}

/* libpfm reads the variable once, so each family has a process. */
int main(void)
{
    int failures = 0;
    for (family = families; family < families + COUNT_OF(families); family++) {
        pid_t child = fork();
        if (child == 0) {
            setenv("LIBPFM_FORCE_PMU", family->table, 1);
            const struct CMUnitTest tests[] = {MACHINE_TEST(the_usual_groups_encode)};
            return cmocka_run_group_tests_name(family->table, tests, NULL, NULL);
        }
        int status = -1;
        if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0) {
            fprintf(stderr, "failed for the table %s\n", family->table);
            failures++;
        }
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_role_comes_from_the_encoding_and_not_from_the_spelling)};
    return failures + cmocka_run_group_tests(tests, NULL, NULL);
}
