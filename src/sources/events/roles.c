/* Tells what an event measures from its encoding, however its name was spelt. */
#include "resolve.h"

#include <sensor/base/cleanup.h>

/* The bits of an x86 event select that choose no event: user, kernel, interrupt and enable. */
#define X86_CONTROL_BITS UINT64_C(0x530000)

static const struct {
    uint32_t type; /* PERF_TYPE_RAW stands for any PMU of the cores */
    enum cpu_vendor vendor;
    uint64_t config;
    enum role role;
} encodings[] = {
    {PERF_TYPE_SOFTWARE, VENDOR_OTHER, PERF_COUNT_SW_CPU_CLOCK, ROLE_CPU_TIME},
    {PERF_TYPE_SOFTWARE, VENDOR_OTHER, PERF_COUNT_SW_TASK_CLOCK, ROLE_CPU_TIME},
    {PERF_TYPE_HARDWARE, VENDOR_OTHER, PERF_COUNT_HW_CPU_CYCLES, ROLE_CYCLES},
    {PERF_TYPE_HARDWARE, VENDOR_OTHER, PERF_COUNT_HW_INSTRUCTIONS, ROLE_INSTRUCTIONS},
    {PERF_TYPE_HARDWARE, VENDOR_OTHER, PERF_COUNT_HW_CACHE_MISSES, ROLE_CACHE_MISSES},
    {PERF_TYPE_RAW, VENDOR_INTEL, 0x003c, ROLE_CYCLES},
    {PERF_TYPE_RAW, VENDOR_INTEL, 0x0200, ROLE_CYCLES}, /* on its fixed counter */
    {PERF_TYPE_RAW, VENDOR_INTEL, 0x00c0, ROLE_INSTRUCTIONS},
    {PERF_TYPE_RAW, VENDOR_INTEL, 0x0100, ROLE_INSTRUCTIONS}, /* likewise */
    {PERF_TYPE_RAW, VENDOR_INTEL, 0x412e, ROLE_CACHE_MISSES},
    {PERF_TYPE_RAW, VENDOR_AMD, 0x0076, ROLE_CYCLES},
    {PERF_TYPE_RAW, VENDOR_AMD, 0x00c0, ROLE_INSTRUCTIONS},
    {PERF_TYPE_RAW, VENDOR_AMD, 0x0964, ROLE_CACHE_MISSES}, /* the kernel's cache-misses on Zen */
    {PERF_TYPE_RAW, VENDOR_ARM, 0x11, ROLE_CYCLES},
    {PERF_TYPE_RAW, VENDOR_ARM, 0x08, ROLE_INSTRUCTIONS},
    {PERF_TYPE_RAW, VENDOR_ARM, 0x37, ROLE_CACHE_MISSES}, /* LL_CACHE_MISS_RD */
    {PERF_TYPE_RAW, VENDOR_ARM, 0x17, ROLE_CACHE_MISSES}, /* L2D_CACHE_REFILL, for cores that lack the other */
};

void event_find_role(const struct host *host, const struct perf_event_attr *attr, struct event *event)
{
    bool raw = event->scope == SCOPE_CORE && attr->type != PERF_TYPE_HARDWARE && attr->type != PERF_TYPE_HW_CACHE;
    /* The upper half of a generic event names the type of core. */
    uint64_t config = raw ? attr->config & ~X86_CONTROL_BITS : (uint32_t)attr->config;
    for (size_t i = 0; i < COUNT_OF(encodings); i++)
        if (encodings[i].type == (raw ? PERF_TYPE_RAW : attr->type) && encodings[i].config == config &&
            (!raw || encodings[i].vendor == host->vendor))
            event->role = encodings[i].role;
    if (event->role != ROLE_CPU_TIME) /* clocks ignore modifiers */
        event->excluded_modes = (attr->exclude_user ? MODE_USER : 0U) | (attr->exclude_kernel ? MODE_KERNEL : 0U) |
                                (attr->exclude_host ? MODE_HOST : 0U);
}
