/* Tries the encoders in turn, and accepts an event once it has opened. */
#include "resolve.h"

#include "sources/cgroup/probe.h"
#include "sources/perf/perf_group.h"
#include "topdown.h"

#include <sensor/base/cleanup.h>

#include <inttypes.h>
#include <string.h>

static const struct {
    const char *name;
    encoder *encode;
} encoders[] = {
    {"libpfm4", encode_with_libpfm},   {"generic", encode_generic}, {"sysfs", encode_from_sysfs}, {"raw", encode_raw},
    {"equivalent", encode_equivalent},
};

static bool is_generic_hardware(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
}

static enum event_scope scope_of(const struct perf_event_attr *attr, const struct pmu *pmu)
{
    if (is_generic_hardware(attr) || attr->type == PERF_TYPE_RAW || (pmu && pmu->core))
        return SCOPE_CORE;
    return pmu && pmu->shared ? SCOPE_SHARED : SCOPE_SOFTWARE;
}

/* Arm opens any code and reads zero. For the architecture's common events, sysfs lists those that are implemented. */
static bool is_unimplemented(const struct host *host, unsigned core_type, const struct perf_event_attr *attr)
{
    bool common = (attr->config & ~UINT64_C(0x4000)) < 0x40;
    return host->vendor == VENDOR_ARM && host->core_pmu_count && !is_generic_hardware(attr) && common &&
           !pmu_describes_code(host, host->core_pmus[core_type], attr->config);
}

/* -1 when every CPU that could count it is offline. */
static int cpu_to_try(const struct host *host, unsigned core_type, enum event_scope scope, const struct pmu *pmu)
{
    struct cpu_list cpus;
    if (scope != SCOPE_SHARED || !host_read_cpus(host, &cpus, PMU_DIRECTORY "/%s/cpumask", pmu->name))
        return host_first_cpu(host, core_type);
    for (unsigned cpu = 0; cpu < MAX_CPUS; cpu++)
        if (cpu_list_has(&cpus, cpu))
            return (int)cpu;
    return -1;
}

static bool refused(const struct host *host, enum event_scope scope, const struct perf_event_attr *attr,
                    struct error *err)
{
    int cause = errno;
    if (cause != ENOENT && cause != EINVAL && cause != EOPNOTSUPP && cause != ENODEV) {
        error_set_errno(err, STATUS_UNSUPPORTED, "perf_event_open failed");
        return perf_advise(err);
    }
    if (scope == SCOPE_CORE && !host->core_pmu_count)
        return error_set(err, STATUS_UNSUPPORTED,
                         "this machine has no hardware PMU; in a virtual machine turn on the virtual PMU, or else "
                         "count software events such as cpu-clock, or use \"events\": \"auto\"");
    return error_set(err, STATUS_UNSUPPORTED,
                     "the kernel does not support it here (type %u, config 0x%" PRIx64 ": %s); see `sensor events`",
                     attr->type, (uint64_t)attr->config, strerror(cause));
}

static void take(struct event *event, unsigned core_type, const struct encoding *encoding, const char *resolver)
{
    for (unsigned type = 0; type < MAX_CORE_TYPES; type++) {
        if (type == core_type || event->scope != SCOPE_CORE) {
            event->attrs[type] = encoding->attr;
            event->core_types |= 1U << type;
        }
    }
    if (!event->resolver || encoding->counted_as)
        event->resolver = resolver;
    if (encoding->counted_as)
        snprintf(event->counted_as, sizeof event->counted_as, "%s", encoding->counted_as);
    snprintf(event->unit, sizeof event->unit, "%s", event->role == ROLE_CPU_TIME ? "ns" : encoding->unit);
    event->scale = encoding->scale > 0 ? encoding->scale : 1;
}

/* Sets errno if it does not. */
static bool opens(const struct host *host, const struct perf_event_attr *attr, unsigned cpu)
{
    struct perf_event_attr slots = topdown_slots_for(attr);
    int fds[] = {topdown_is_metric(host, attr) ? perf_trial_open(host, &slots, true, cpu, -1) : -1, -1};
    fds[1] = perf_trial_open(host, attr, fds[0] < 0, cpu, fds[0]);
    bool opened = fds[1] >= 0;
    int cause = errno;
    perf_group_close(fds, COUNT_OF(fds));
    errno = cause;
    return opened;
}

static bool try_encoding(const struct host *host, unsigned core_type, struct encoding *encoding, struct event *event,
                         struct error *err)
{
    struct perf_event_attr *attr = &encoding->attr;
    const struct pmu *pmu = host_pmu_of_type(host, attr->type);
    enum event_scope scope = scope_of(attr, pmu);
    /* On Arm the CPU alone picks the PMU, also before Linux 6.6, which would refuse this form. */
    if (is_generic_hardware(attr) && host->core_pmu_count > 1 && host->vendor != VENDOR_ARM)
        attr->config |= (uint64_t)host->core_pmus[core_type]->type << 32U;
    if (scope == SCOPE_CORE && is_unimplemented(host, core_type, attr))
        return error_set(err, STATUS_UNSUPPORTED, "this CPU does not implement it; see `sensor events`");
    if (host->reach == REACH_USER_CODE && scope != SCOPE_SHARED)
        attr->exclude_kernel = attr->exclude_hv = true;
    int cpu = cpu_to_try(host, core_type, scope, pmu);
    if (cpu < 0 || (event->core_types && scope != SCOPE_CORE))
        return error_set(err, STATUS_UNSUPPORTED, "no CPU that is online can count it");
    if (!opens(host, attr, (unsigned)cpu))
        return refused(host, scope, attr, err);
    event->scope = scope;
    event->pmu = scope == SCOPE_SHARED ? pmu : NULL;
    return true;
}

/* The first encoder that knew the name has the most to say, so `err` is filled only while `explained` is false. */
static void resolve_for_type(const struct host *host, unsigned core_type, struct event *event, bool *explained,
                             struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(encoders); i++) {
        struct encoding encoding = {0};
        struct error failure;
        enum encoder_result result = encoders[i].encode(host, event->name, core_type, &encoding, &failure);
        if (result == ENCODED && try_encoding(host, core_type, &encoding, event, &failure)) {
            event_find_role(host, &encoding.attr, event);
            take(event, core_type, &encoding, encoders[i].name);
            return;
        }
        if (result != NOT_KNOWN && (!*explained || (result == ENCODED && perf_denied(&failure)))) {
            *err = failure;
            *explained = true;
        }
    }
}

bool event_resolve(const struct host *host, const char *name, struct event *event, struct error *err)
{
    *event = (struct event){.domain = DOMAIN_NONE};
    if (strlen(name) >= sizeof event->name)
        return error_set(err, STATUS_INVALID, "the event name \"%.32s...\" is over the limit of %zu bytes", name,
                         sizeof event->name - 1);
    snprintf(event->name, sizeof event->name, "%s", name);
    const struct cgroup_event *file = cgroup_event_find(name);
    if (file)
        return cgroup_event_resolve(file, event, err) || error_wrap(err, "cannot count \"%s\"", name);
    if (cgroup_event_explain_unknown(name, err))
        return error_wrap(err, "cannot count \"%s\"", name);
    bool explained = false;
    for (unsigned type = 0; type < host_core_type_count(host); type++)
        if (!(event->core_types >> type & 1))
            resolve_for_type(host, type, event, &explained, err);
    if (event->core_types)
        return true;
    if (!explain_missing_msr_event(host, name, err) && !explained) {
        error_set(err, STATUS_UNSUPPORTED, "no such event on this machine");
        err->cause = ENOENT;
    }
    return error_wrap(err, "cannot count \"%s\"", name);
}

bool counters_need_perf(const struct config *config)
{
    for (const struct group_config *group = config->groups; group < config->groups + config->group_count; group++) {
        bool counts = group->automatic;
        for (size_t e = 0; e < group->events.count; e++)
            counts |= !cgroup_event_find(group->events.items[e]) &&
                      !cgroup_event_explain_unknown(group->events.items[e], &(struct error){0});
        if (counts && !group->system)
            return true;
    }
    return false;
}

bool counters_permitted(const struct host *host, struct error *err)
{
    const struct cpu *cpu = host->cpus;
    while (!cpu->online)
        cpu++;
    auto_close int fd = perf_member_open(&perf_dummy, true, cpu->number, -1, -1);
    if (fd >= 0)
        return true;
    error_set_errno(err, STATUS_UNSUPPORTED, "cannot count events on CPU %u", cpu->number);
    return perf_advise(err);
}
