/* Runs the counters on a machine of tests/data/machines, under the kernel of fake_kernel.h. */
#pragma once

#include "fake_kernel.h"
#include "sources/events/resolve.h"
#include "unit.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/log.h>

#include <string.h>

enum {
    MAX_TEST_GROUPS = 6,
    MAX_TEST_VALUES = 512,
};

struct subject {
    struct counter_set *set;
    bool system;
};

extern struct fake_machine {
    char root[64];
    char directory[128];
    struct config config;
    struct group_config groups[MAX_TEST_GROUPS];
    char group_texts[MAX_TEST_GROUPS][512];
    char *event_names[MAX_TEST_GROUPS][16];
    struct hierarchy hierarchy;
    struct host *host;
    struct counters *counters;
    struct subject all;
    struct subject cgroup;
    struct error err;
    struct buffer text;
} machine;

/* Takes lines in the format of tests/data/machines. */
void describe(const char *lines);
void build_machine(const char *description, size_t counters);
/* "SORT NAME EVENT...": the sort is "system", "socket" (one CPU for each) or "container". No event means "auto". */
void add_group(const char *words);
void add_default_groups(void);
void start(void);
/* What an event counts in each fake_advance(), by CPU. It follows start(). */
#define counts(name, ...) set_rate(name, (const uint64_t[FAKE_CPUS]){__VA_ARGS__})

void set_rate(const char *name, const uint64_t by_cpu[FAKE_CPUS]);
/* Also forgets the groups, so that others can be tried. */
void stop_counting(void);
void assert_holds(const char *text, const char *part);
void assert_refused(const char *group, const char *reason);
int destroy_machine(void **state);
#define MACHINE_TEST(name) cmocka_unit_test_teardown(name, destroy_machine)

/* What the kernel has open for the machine or the cgroup: "TYPE:CONFIG ... on CPUS" for each sort of group. */
const char *opened(struct subject subject);
/* Reads once: "SOCKET/CPU=VALUE,..." for each entry, in the order of the layout, and "!" if the read failed. */
const char *entries(struct subject subject);
/* "GROUP(EVENT ...)" for each group. */
const char *columns(void);
/* What goes into runs.jsonl. */
const char *record(void);
