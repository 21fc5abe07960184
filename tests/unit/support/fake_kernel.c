/* Opens, reads and advances the simulated events. */
#include "fake_kernel.h"

#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct fake_kernel fake;

bool fake_is_open(int fd)
{
    if (!fake.events[fd].time_ns)
        return false;
    char path[32];
    char link[32] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (readlink(path, link, sizeof link - 1) < 0 || !strstr(link, "eventfd"))
        fake.events[fd].time_ns = 0;
    return fake.events[fd].time_ns != 0;
}

static size_t fake_counters_used(int leader)
{
    size_t used = 0;
    for (int fd = 0; fd < FAKE_FDS; fd++)
        used += fake.events[fd].leader == leader && fake.events[fd].takes_counter && fake_is_open(fd);
    return used;
}

static const struct cpu *cpu_of(const struct fake_event *event)
{
    const struct cpu *cpu = fake.host->cpus;
    while (cpu->number != event->cpu)
        cpu++;
    return cpu;
}

/* Follows perf_init_event() and the PMUs' own checks. Returns an errno value, or 0. */
static int fake_judge(struct fake_event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    const struct cpu *cpu = cpu_of(event);
    if (!cpu->online)
        return ENODEV;
    if (attr->type == PERF_TYPE_SOFTWARE)
        return 0;
    const struct pmu *pmu = host_pmu_of_type(fake.host, attr->type);
    if (pmu && !pmu->core) {
        bool excludes = attr->exclude_user || attr->exclude_kernel || attr->exclude_hv || attr->exclude_guest;
        return excludes || (pmu->shared && event->cgroup) ? EINVAL : 0;
    }
    if (!fake.host->core_pmu_count)
        return ENOENT;
    uint64_t type = attr->type;
    if (type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE)
        type = attr->config >> 32U ? attr->config >> 32U : PERF_TYPE_RAW;
    if (type != fake.host->core_pmus[cpu->core_type]->type &&
        !(type == PERF_TYPE_RAW && fake.host->vendor == VENDOR_ARM))
        return ENOENT;
    /* As intel_pmu_hw_config(): a top-down metric opens only behind "slots". */
    bool metric = attr->type == PERF_TYPE_RAW && (attr->config == 0x8000 || attr->config == 0x8300);
    if (metric && (event->leader < 0 || fake.events[event->leader].attr.config != 0x400))
        return EINVAL;
    event->takes_counter = true;
    return event->leader >= 0 && fake_counters_used(event->leader) == fake.counters ? EINVAL : 0;
}

int kernel_event_open(const struct perf_event_attr *attr, unsigned cpu, int cgroup_fd, int leader_fd)
{
    struct fake_event event = {.attr = *attr, .cpu = cpu, .cgroup = cgroup_fd >= 0, .leader = leader_fd, .time_ns = 1};
    int refusal = fake.refusal ? fake.refusal : fake_judge(&event);
    errno = refusal;
    int fd = refusal ? -1 : eventfd(0, EFD_CLOEXEC);
    if (fd >= 0) {
        event.leader = leader_fd < 0 ? fd : leader_fd;
        fake.events[fd] = event;
    }
    return fd;
}

bool kernel_event_enable(int fd)
{
    fake.events[fd].attr.disabled = false;
    return true;
}

ssize_t kernel_event_read(int fd, void *counts, size_t size)
{
    const struct fake_event *event = &fake.events[fd];
    fake.reads++;
    errno = EIO;
    if ((int)event->cpu == fake.unreadable_cpu)
        return -1;
    struct perf_group_counts group = {.time_enabled = event->time_ns};
    group.time_running = fake_counters_used(fd) > fake.counters - fake.taken ? 0 : event->time_ns;
    for (int member = fd; member < FAKE_FDS; member++)
        if (member == fd || (!event->dead && fake.events[member].leader == fd && fake_is_open(member)))
            group.values[group.count++] = fake.events[member].value;
    errno = ENOSPC;
    if (size < perf_group_read_size(group.count))
        return -1;
    memcpy(counts, &group, perf_group_read_size(group.count));
    return (ssize_t)perf_group_read_size(group.count);
}

static uint64_t rate_of(const struct fake_event *event)
{
    for (const struct fake_rate *rate = fake.rates; rate < fake.rates + fake.rate_count; rate++) {
        const struct perf_event_attr *attr = &rate->attrs[cpu_of(event)->core_type];
        if (attr->type == event->attr.type && attr->config == event->attr.config)
            return rate->by_cpu[event->cpu];
    }
    return 0;
}

void fake_advance(void)
{
    for (int fd = 0; fd < FAKE_FDS; fd++) {
        struct fake_event *event = &fake.events[fd];
        if (fake_is_open(fd) && !event->dead && !fake.events[event->leader].attr.disabled) {
            event->value += rate_of(event);
            event->time_ns += 1000000;
        }
    }
}

void fake_unplug(unsigned cpu, unsigned successor)
{
    for (struct fake_event *event = fake.events; event < fake.events + FAKE_FDS; event++) {
        const struct pmu *pmu = host_pmu_of_type(fake.host, event->attr.type);
        if (event->cpu == cpu && pmu && pmu->shared)
            event->cpu = successor;
        else if (event->cpu == cpu)
            event->dead = true;
    }
}
