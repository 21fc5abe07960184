/* Decides on which CPUs each group is counted, at start and after hotplug. */
#include "placement.h"

#include "sources/perf/kernel.h"
#include "sources/perf/perf_group.h"
#include "sources/rapl/rapl.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>

enum {
    SENTINEL_EVENTS = 2,
    LINES_PER_MINUTE = 8,
};

/*
 * The kernel breaks up every group of a CPU that goes offline, for good. A disabled group of two is a sentinel for
 * that: it costs the CPU nothing, reads without interrupting it, and shows a visit offline however short.
 */
struct cpu_watch {
    int sentinel[SENTINEL_EVENTS];
    bool online;
    unsigned epoch; /* rises each time the CPU comes online */
};

struct placement {
    struct plan *plan;
    bool uses_perf;
    struct layout layouts[2]; /* by `system` */
    struct log_limit log;
    size_t late_cpu_count;
    struct cpu_watch watches[]; /* one for each of host.cpus */
};

static bool sentinel_open(struct cpu_watch *watch, unsigned cpu)
{
    watch->sentinel[0] = perf_member_open(&perf_dummy, true, cpu, -1, -1);
    if (watch->sentinel[0] >= 0)
        watch->sentinel[1] = perf_member_open(&perf_dummy, false, cpu, -1, watch->sentinel[0]);
    int cause = errno;
    if (watch->sentinel[1] < 0)
        perf_group_close(watch->sentinel, SENTINEL_EVENTS);
    errno = cause;
    return watch->sentinel[0] >= 0;
}

static bool sentinel_fell(const struct cpu_watch *watch)
{
    struct perf_group_counts counts;
    return watch->sentinel[0] >= 0 &&
           kernel_event_read(watch->sentinel[0], &counts, sizeof counts) == (ssize_t)perf_group_read_size(1);
}

/* A CPU that sysfs lists may not take events yet. It then counts as offline until the next look. */
static bool watch_start(struct placement *placement, size_t i)
{
    struct cpu_watch *watch = &placement->watches[i];
    const struct cpu *cpu = &placement->plan->host->cpus[i];
    watch->online = cpu->online && (!placement->uses_perf || sentinel_open(watch, cpu->number) || errno != ENODEV);
    watch->epoch += watch->online;
    return watch->online;
}

static bool first_in_socket(const struct host *host, const bool *chosen, size_t i)
{
    for (size_t earlier = 0; earlier < i; earlier++)
        if (chosen[earlier] && host->cpus[earlier].socket == host->cpus[i].socket)
            return false;
    return true;
}

/* The CPUs of a socket share its RAPL entry, also those that first come online later. */
static void share_socket_slots(const struct host *host, struct group *group)
{
    for (size_t i = 0; i < group->place_count; i++) {
        struct place *place = &group->places[i];
        for (size_t other = 0; place->index == NO_SLOT && host->cpus[i].located && other < group->place_count;
             other++) {
            if (group->places[other].index != NO_SLOT && host->cpus[other].socket == host->cpus[i].socket) {
                place->offset = group->places[other].offset;
                place->index = group->places[other].index;
            }
        }
    }
}

static void stamp_group(const struct placement *placement, struct group *group)
{
    const struct host *host = placement->plan->host;
    if (group->keys)
        return;
    struct cpu_list cpumask;
    if (group->source == SOURCE_PERF_RAPL
            ? !perf_rapl_cpus(host, &cpumask)
            : group->pmu && !host_read_cpus(host, &cpumask, PMU_DIRECTORY "/%s/cpumask", group->pmu->name))
        return;
    if (group_is_rapl(group))
        share_socket_slots(host, group);
    bool chosen[MAX_CPUS];
    for (size_t i = 0; i < group->place_count; i++) {
        const struct cpu *cpu = &host->cpus[i];
        const struct cpu_watch *watch = &placement->watches[i];
        chosen[i] = watch->online && group->places[i].index != NO_SLOT && (group->core_types >> cpu->core_type & 1) &&
                    (!group->pmu || cpu_list_has(&cpumask, cpu->number)) &&
                    (!group->one_cpu_per_socket || first_in_socket(host, chosen, i));
        atomic_store(&group->places[i].stamp, chosen[i] ? watch->epoch * MAX_CORE_TYPES + cpu->core_type : 0);
    }
}

static int compare_slots(const void *left, const void *right)
{
    const struct slot *a = left;
    const struct slot *b = right;
    if (a->group != b->group)
        return a->group - b->group;
    return a->socket != b->socket ? a->socket - b->socket : (int)a->cpu - (int)b->cpu;
}

/* A CPU that has never been online has no socket yet, so its slots find their rank only now. */
static void sort_slots(const struct plan *plan, struct layout *layout)
{
    const struct host *host = plan->host;
    uint16_t sockets[MAX_CPUS];
    for (size_t i = 0; i < host->cpu_count; i++)
        sockets[host->cpus[i].number] = (uint16_t)host->cpus[i].socket;
    bool moved = false;
    for (struct slot *slot = layout->slots; slot < layout->slots + layout->slot_count; slot++) {
        if (!plan->groups[slot->group].keys && slot->socket != sockets[slot->cpu]) {
            slot->socket = sockets[slot->cpu];
            moved = true;
        }
    }
    if (moved)
        qsort(layout->slots, layout->slot_count, sizeof *layout->slots, compare_slots);
}

static void restamp(struct placement *placement)
{
    struct plan *plan = placement->plan;
    for (size_t g = 0; g < plan->group_count; g++)
        stamp_group(placement, &plan->groups[g]);
    for (size_t i = 0; i < COUNT_OF(placement->layouts); i++)
        sort_slots(plan, &placement->layouts[i]);
    atomic_fetch_add(&plan->generation, 1);
}

static bool lay_out(struct placement *placement, size_t g)
{
    const struct host *host = placement->plan->host;
    struct group *group = &placement->plan->groups[g];
    struct layout *layout = &placement->layouts[group->system];
    size_t count = group->keys ? group->key_count : host->cpu_count;
    struct slot *slots = reallocarray(layout->slots, layout->slot_count + count, sizeof *slots);
    if (!slots)
        return false;
    layout->slots = slots;
    group->places = calloc(count, sizeof *group->places);
    if (!group->places)
        return false;
    group->place_count = count;
    size_t first_slot = layout->slot_count;
    for (size_t i = 0; i < count; i++) {
        struct place *place = &group->places[i];
        struct entry_key key = group->keys ? group->keys[i] : (struct entry_key){0, host->cpus[i].number};
        place->cpu = key.cpu;
        place->index = NO_SLOT;
        if ((group_is_rapl(group) && !host_leads_socket(host, &host->cpus[i])) ||
            (group->whole_machine && layout->slot_count > first_slot))
            continue;
        place->index = (uint32_t)layout->slot_count;
        place->offset = (uint32_t)layout->value_count;
        slots[layout->slot_count++] = (struct slot){(uint16_t)g, key.socket, key.cpu, place->index, place->offset};
        layout->value_count += group_column_count(group);
    }
    return true;
}

struct placement *placement_open(struct plan *plan, struct error *err)
{
    const struct host *host = plan->host;
    struct placement *placement = allocate(sizeof *placement + host->cpu_count * sizeof *placement->watches, err);
    if (!placement)
        return NULL;
    placement->plan = plan;
    for (size_t g = 0; g < plan->group_count; g++)
        placement->uses_perf |= host->reach == REACH_MACHINE && group_opens_events(&plan->groups[g]);
    for (size_t i = 0; i < host->cpu_count; i++) {
        placement->watches[i] = (struct cpu_watch){.sentinel = {-1, -1}};
        watch_start(placement, i);
    }
    for (size_t g = 0; g < plan->group_count; g++) {
        if (!lay_out(placement, g)) {
            placement_close(placement);
            error_no_memory(err);
            return NULL;
        }
    }
    restamp(placement);
    return placement;
}

void placement_close(struct placement *placement)
{
    if (!placement)
        return;
    for (size_t i = 0; i < placement->plan->host->cpu_count; i++)
        perf_group_close(placement->watches[i].sentinel, SENTINEL_EVENTS);
    for (size_t i = 0; i < COUNT_OF(placement->layouts); i++)
        free(placement->layouts[i].slots);
    free(placement);
}

const struct layout *placement_layout(const struct placement *placement, bool system)
{
    return &placement->layouts[system];
}

size_t placement_descriptors(const struct placement *placement)
{
    return placement->uses_perf ? SENTINEL_EVENTS * host_online_cpu_count(placement->plan->host) : 0;
}

static void log_change(struct placement *placement, const struct cpu_list *cpus, const char *what)
{
    if (!cpu_list_count(cpus))
        return;
    auto_buffer struct buffer text = {0};
    cpu_list_format(cpus, &text);
    if (buffer_text(&text))
        log_limited(&placement->log, LINES_PER_MINUTE, LOG_LEVEL_INFO, "CPU %s %s", text.data, what);
}

static void warn_of_uncounted(struct placement *placement, size_t sockets_before)
{
    const struct plan *plan = placement->plan;
    if (plan->host->late_cpu_count > placement->late_cpu_count)
        log_warning("%zu CPUs were added to the machine after the start, and are not counted; restart the sensor",
                    plan->host->late_cpu_count);
    placement->late_cpu_count = plan->host->late_cpu_count;
    if (plan->rapl && sockets_before && host_socket_count(plan->host) > sockets_before)
        log_warning("a socket came online after the start, and has no RAPL entry; restart the sensor");
}

bool placement_update(struct placement *placement)
{
    struct host *host = placement->plan->host;
    size_t sockets_before = 0;
    for (size_t i = 0; i < host->cpu_count && !sockets_before; i++)
        if (!host->cpus[i].located)
            sockets_before = host_socket_count(host);
    struct error err;
    if (!host_refresh(host, &err))
        log_limited(&placement->log, 1, LOG_LEVEL_WARNING, "%s", err.message);
    warn_of_uncounted(placement, sockets_before);

    struct cpu_list left = {0};
    struct cpu_list returned = {0};
    for (size_t i = 0; i < host->cpu_count; i++) {
        struct cpu_watch *watch = &placement->watches[i];
        if (watch->online && (!host->cpus[i].online || sentinel_fell(watch))) {
            perf_group_close(watch->sentinel, SENTINEL_EVENTS);
            watch->online = false;
            cpu_list_add(&left, host->cpus[i].number);
        }
        if (watch->online && placement->uses_perf && watch->sentinel[0] < 0) /* descriptors had run out */
            sentinel_open(watch, host->cpus[i].number);
        if (!watch->online && watch_start(placement, i))
            cpu_list_add(&returned, host->cpus[i].number);
    }
    if (!cpu_list_count(&left) && !cpu_list_count(&returned))
        return false;
    log_change(placement, &left, "went offline");
    log_change(placement, &returned, "came online; counting there from now on");
    restamp(placement);
    return true;
}
