/* RAPL through perf: one event for each counter that a socket really has. */
#include "linked_meter.h"
#include "rapl.h"
#include "sources/perf/kernel.h"
#include "sources/perf/perf_group.h"

#include <sensor/base/cleanup.h>

#include <sys/param.h>

enum {
    TRIAL_READS = 20
};

/* An event's enabled time and the clock are read a moment apart. */
#define STOPPED_NS (5 * NS_PER_MS)

static uint64_t die_of(const struct host *host, unsigned cpu)
{
    uint64_t die = 0;
    return host_read_u64(host, &die, "devices/system/cpu/cpu%u/topology/die_id", cpu) ? die : 0;
}

/*
 * A PMU that has a counter for each die lists one CPU of each. One that lists two CPUs of a die is listing the CPUs
 * that can read the package's one counter. AMD's dies never have their own.
 */
static void add_socket(const struct host *host, const struct cpu_list *cpumask, unsigned socket, struct cpu_list *cpus)
{
    unsigned listed[MAX_METER_COUNTERS];
    uint64_t dies[MAX_METER_COUNTERS];
    size_t count = 0;
    bool one_counter = host->vendor == VENDOR_AMD;
    for (const struct cpu *cpu = host->cpus; cpu < host->cpus + host->cpu_count; cpu++) {
        if (!cpu->online || cpu->socket != socket || !cpu_list_has(cpumask, cpu->number))
            continue;
        uint64_t die = die_of(host, cpu->number);
        for (size_t i = 0; i < count; i++)
            one_counter |= dies[i] == die;
        one_counter |= count == MAX_METER_COUNTERS;
        if (count && one_counter)
            break;
        dies[count] = die;
        listed[count++] = cpu->number;
    }
    for (size_t i = 0; i < (one_counter ? MIN(1, count) : count); i++)
        cpu_list_add(cpus, listed[i]);
}

bool perf_rapl_cpus(const struct host *host, struct cpu_list *cpus)
{
    struct cpu_list cpumask;
    if (!host_read_cpus(host, &cpumask, PMU_DIRECTORY "/" RAPL_PMU "/cpumask"))
        return false;
    *cpus = (struct cpu_list){0};
    for (const struct cpu *cpu = host->cpus; cpu < host->cpus + host->cpu_count; cpu++)
        if (host_leads_socket(host, cpu))
            add_socket(host, &cpumask, cpu->socket, cpus);
    return true;
}

static bool connect_meter(struct linked_meter *meter, struct error *err)
{
    const struct host *host = meter->host;
    struct cpu_list cpus;
    if (!perf_rapl_cpus(host, &cpus))
        return error_set_errno(err, STATUS_FAILED, "cannot read the cpumask of the PMU \"" RAPL_PMU "\"");
    struct meter_link *link = &meter->link;
    size_t most = meter->event->role == ROLE_METER ? MAX_METER_COUNTERS : 1;
    for (const struct cpu *cpu = host->cpus; cpu < host->cpus + host->cpu_count && link->count < most; cpu++) {
        if (!cpu_list_has(&cpus, cpu->number) || (cpu->socket != meter->socket && !meter->whole_machine))
            continue;
        int fd = perf_member_open(&meter->event->attrs[cpu->core_type], false, cpu->number, -1, -1);
        if (fd < 0) {
            error_set_errno(err, STATUS_FAILED, "cannot count \"%s\" on CPU %u", meter->event->name, cpu->number);
            return perf_advise(err);
        }
        link->marks[link->count] = 0;
        link->fds[link->count++] = fd;
    }
    return true;
}

/* The kernel moves an event from a CPU that goes offline to another of its socket. With the last, its times stop. */
static bool read_meter(struct linked_meter *meter, int64_t elapsed_ns, struct error *err)
{
    struct meter_link *link = &meter->link;
    uint64_t enabled_ns[MAX_METER_COUNTERS];
    for (size_t i = 0; i < link->count; i++) {
        struct perf_group_counts counts;
        errno = ENODATA;
        if (kernel_event_read(link->fds[i], &counts, perf_group_read_size(1)) != (ssize_t)perf_group_read_size(1))
            return error_set_errno(err, STATUS_FAILED, "cannot read \"%s\" from perf", meter->event->name);
        meter->sample.values[i] = counts.values[0];
        enabled_ns[i] = counts.time_enabled;
    }
    for (size_t i = 0; i < link->count; i++) {
        int64_t lag_ns = elapsed_ns - (int64_t)(enabled_ns[i] - link->marks[i]);
        bool counts = !meter->account.guard.leader || meter->account.guard.leader == i + 1;
        if (counts && meter->cpus_changed && lag_ns > STOPPED_NS)
            meter->stopped_ns = MAX(meter->stopped_ns, lag_ns);
        link->marks[i] = enabled_ns[i];
    }
    return true;
}

const struct rapl_driver perf_rapl_driver = {
    .name = "perf",
    .units_per_j = 1 / J_PER_RAPL_UNIT,
    .counts_from_zero = true,
    .connect = connect_meter,
    .read = read_meter,
};

bool perf_rapl_advances(const struct host *host, const struct event *event)
{
    struct linked_meter meter;
    linked_meter_init(&meter, &perf_rapl_driver, host, event, host->cpus[0].socket);
    linked_meter_connect(&meter);
    for (int i = 0; i < TRIAL_READS && !meter.account.guard.advanced; i++) {
        linked_meter_read(&meter);
        linked_meter_judge(&meter, clock_monotonic_ns(), 0);
        usleep(NS_PER_MS / NS_PER_US);
    }
    linked_meter_disconnect(&meter);
    return meter.account.guard.advanced;
}
