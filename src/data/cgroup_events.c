/* The table of events that are read from cgroup files. */
#include <sensor/data/cgroup_events.h>

#include <stdio.h>
#include <strings.h>

// clang-format off
#define PRESSURE(resource, lines, what) \
    {resource ".pressure:" lines, CGROUP_MICROSECONDS, false, "Time in which " what, NULL, V1_SAME}
#define IO(key, quantity, what, v1) {"io.stat:" key, quantity, true, what ", over all block devices", v1, V1_SAME}
#define V1_IO_BYTES(key) "blkio.throttle.io_service_bytes_recursive:" key
#define V1_IO_REQUESTS(key) "blkio.throttle.io_serviced_recursive:" key
#define USE_V1(key, v1) {"memory.stat:" key, CGROUP_BYTES_IN_USE, true, "Bytes of this type of memory", v1, V1_SAME}
#define COUNT_V1(key, v1) {"memory.stat:" key, CGROUP_EVENTS, true, "A count of memory management", v1, V1_SAME}
#define USE(key) USE_V1(key, NULL)
#define COUNT(key) COUNT_V1(key, NULL)
#define TOTAL(key) "memory.stat:total_" key

const struct cgroup_event cgroup_events[] = {
    {"cpu.stat:usage_usec", CGROUP_MICROSECONDS, true, "CPU time", "cpuacct.usage", V1_NANOSECONDS},
    {"cpu.stat:user_usec", CGROUP_MICROSECONDS, true, "CPU time in user mode", "cpuacct.stat:user", V1_CLOCK_TICKS},
    {"cpu.stat:system_usec", CGROUP_MICROSECONDS, true, "CPU time in the kernel", "cpuacct.stat:system",
     V1_CLOCK_TICKS},
    {"cpu.stat:nice_usec", CGROUP_MICROSECONDS, true, "CPU time of niced tasks in user mode", NULL, V1_SAME},
    {"cpu.stat:nr_periods", CGROUP_EVENTS, false, "Periods of the CPU limit", "cpu.stat:nr_periods", V1_SAME},
    {"cpu.stat:nr_throttled", CGROUP_EVENTS, false, "Periods in which the CPU limit was reached",
     "cpu.stat:nr_throttled", V1_SAME},
    {"cpu.stat:throttled_usec", CGROUP_MICROSECONDS, false, "Time held back by the CPU limit",
     "cpu.stat:throttled_time", V1_NANOSECONDS},
    {"cpu.stat:nr_bursts", CGROUP_EVENTS, false, "Periods with a burst over the CPU limit", "cpu.stat:nr_bursts",
     V1_SAME},
    {"cpu.stat:burst_usec", CGROUP_MICROSECONDS, false, "CPU time used in bursts", "cpu.stat:burst_time",
     V1_NANOSECONDS},

    PRESSURE("cpu", "some", "some task waited for a CPU"),
    PRESSURE("cpu", "full", "all active tasks waited for a CPU"),
    PRESSURE("memory", "some", "some task waited for memory"),
    PRESSURE("memory", "full", "all active tasks waited for memory"),
    PRESSURE("io", "some", "some task waited for I/O"),
    PRESSURE("io", "full", "all active tasks waited for I/O"),
    PRESSURE("irq", "full", "interrupts held up its tasks"),

    IO("rbytes", CGROUP_BYTES, "Bytes read", V1_IO_BYTES("Read")),
    IO("wbytes", CGROUP_BYTES, "Bytes written", V1_IO_BYTES("Write")),
    IO("dbytes", CGROUP_BYTES, "Bytes discarded", V1_IO_BYTES("Discard")),
    IO("rios", CGROUP_EVENTS, "Requests to read", V1_IO_REQUESTS("Read")),
    IO("wios", CGROUP_EVENTS, "Requests to write", V1_IO_REQUESTS("Write")),
    IO("dios", CGROUP_EVENTS, "Requests to discard", V1_IO_REQUESTS("Discard")),

    {"pids.current", CGROUP_TASKS, true, "Processes and threads", "pids.current", V1_SAME},

    {"memory.current", CGROUP_BYTES_IN_USE, true, "Memory in use, with the page cache", "memory.usage_in_bytes",
     V1_SAME},
    {"memory.peak", CGROUP_BYTES_IN_USE, false, "The most memory that was ever in use", "memory.max_usage_in_bytes",
     V1_SAME},
    {"memory.swap.current", CGROUP_BYTES_IN_USE, true, "Swap in use", TOTAL("swap"), V1_SAME},
    {"memory.events:low", CGROUP_EVENTS, false, "Reclaims in spite of memory.low", NULL, V1_SAME},
    {"memory.events:high", CGROUP_EVENTS, false, "Times held back by memory.high", NULL, V1_SAME},
    {"memory.events:max", CGROUP_EVENTS, false, "Times that memory.max was reached", NULL, V1_SAME},
    {"memory.events:oom", CGROUP_EVENTS, false, "Times that memory ran out", NULL, V1_SAME},
    {"memory.events:oom_kill", CGROUP_EVENTS, true, "Processes killed for want of memory", NULL, V1_SAME},

    /* The file does not say which of its keys are levels, so a key that is not listed is refused. */
    USE_V1("anon", TOTAL("rss")), USE_V1("file", TOTAL("cache")), USE_V1("shmem", TOTAL("shmem")),
    USE_V1("file_mapped", TOTAL("mapped_file")), USE_V1("file_dirty", TOTAL("dirty")),
    USE_V1("file_writeback", TOTAL("writeback")), USE_V1("swapcached", TOTAL("swapcached")),
    USE_V1("anon_thp", TOTAL("rss_huge")), USE_V1("unevictable", TOTAL("unevictable")),
    USE_V1("inactive_anon", TOTAL("inactive_anon")), USE_V1("active_anon", TOTAL("active_anon")),
    USE_V1("inactive_file", TOTAL("inactive_file")), USE_V1("active_file", TOTAL("active_file")),
    USE("kernel"), USE("kernel_stack"), USE("pagetables"), USE("sec_pagetables"), USE("percpu"), USE("sock"),
    USE("vmalloc"), USE("zswap"), USE("zswapped"), USE("file_thp"), USE("shmem_thp"), USE("hugetlb"), USE("slab"),
    USE("slab_reclaimable"), USE("slab_unreclaimable"),
    COUNT_V1("pgfault", TOTAL("pgfault")), COUNT_V1("pgmajfault", TOTAL("pgmajfault")),
    COUNT_V1("workingset_refault_anon", TOTAL("workingset_refault_anon")),
    COUNT_V1("workingset_refault_file", TOTAL("workingset_refault_file")),
    COUNT("workingset_refault"), COUNT("workingset_activate"), COUNT("workingset_restore"),
    COUNT("workingset_activate_anon"), COUNT("workingset_activate_file"), COUNT("workingset_restore_anon"),
    COUNT("workingset_restore_file"), COUNT("workingset_nodereclaim"), COUNT("pswpin"), COUNT("pswpout"),
    COUNT("pgscan"), COUNT("pgscan_kswapd"), COUNT("pgscan_direct"), COUNT("pgscan_khugepaged"),
    COUNT("pgscan_proactive"), COUNT("pgsteal"), COUNT("pgsteal_kswapd"), COUNT("pgsteal_direct"),
    COUNT("pgsteal_khugepaged"), COUNT("pgsteal_proactive"), COUNT("pgrefill"), COUNT("pgactivate"),
    COUNT("pgdeactivate"), COUNT("pglazyfree"), COUNT("pglazyfreed"), COUNT("pgdemote_kswapd"),
    COUNT("pgdemote_direct"), COUNT("pgdemote_khugepaged"), COUNT("pgdemote_proactive"), COUNT("pgpromote_success"),
    COUNT("swpin_zero"), COUNT("swpout_zero"), COUNT("zswpin"), COUNT("zswpout"), COUNT("zswpwb"),
    COUNT("thp_fault_alloc"), COUNT("thp_collapse_alloc"), COUNT("thp_swpout"), COUNT("thp_swpout_fallback"),
    COUNT("numa_pages_migrated"), COUNT("numa_pte_updates"), COUNT("numa_hint_faults"),
    {0},
};
// clang-format on

static const struct {
    const char *unit;
    bool adds_over_time;
} quantities[] = {
    [CGROUP_EVENTS] = {"events", true},       [CGROUP_MICROSECONDS] = {"us", true}, [CGROUP_BYTES] = {"bytes", true},
    [CGROUP_BYTES_IN_USE] = {"bytes", false}, [CGROUP_TASKS] = {"tasks", false},
};

const struct cgroup_event *cgroup_event_find(const char *name)
{
    for (const struct cgroup_event *event = cgroup_events; event->name; event++)
        if (strcasecmp(name, event->name) == 0)
            return event;
    return NULL;
}

struct column cgroup_event_column(const struct cgroup_event *event, const char *name)
{
    struct column column = column_new(name, ROLE_CGROUP_FILE, DOMAIN_NONE);
    snprintf(column.unit, sizeof column.unit, "%s", quantities[event->quantity].unit);
    column.adds_over_time = quantities[event->quantity].adds_over_time;
    column.adds_over_cgroups = event->adds_over_cgroups;
    return column;
}

enum cgroup_quantity column_quantity(const struct column *column)
{
    for (enum cgroup_quantity q = 0; q < sizeof quantities / sizeof *quantities; q++)
        if (quantities[q].adds_over_time == column->adds_over_time && strcasecmp(quantities[q].unit, column->unit) == 0)
            return q;
    return column->adds_over_time ? CGROUP_EVENTS : CGROUP_TASKS;
}
