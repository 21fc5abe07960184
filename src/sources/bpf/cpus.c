/* Opens each container group once on each CPU for the BPF program, follows hotplug, and flushes the CPUs. */
#include "cpus.h"

#include "sources/perf/perf_group.h"

#include <errno.h>
#include <stdlib.h>

static void add_group(struct cpus *cpus, const struct group *group)
{
    struct charge_settings *settings = &cpus->settings;
    for (size_t i = 0; i < group->place_count; i++) {
        const struct place *place = &group->places[i];
        cpus->stations[cpus->station_count++] = (struct station){
            .group = group,
            .place = place,
            .first_event = settings->event_count,
            .first_column = settings->column_count,
        };
        if (place->cpu >= cpus->limit)
            cpus->limit = place->cpu + 1;
    }
    settings->leaders |= UINT64_C(1) << settings->event_count;
    settings->event_count += (uint32_t)group->event_count;
    settings->column_count += COLUMN_FIRST_EVENT + (uint32_t)group->event_count;
}

bool cpus_init(struct cpus *cpus, const struct plan *plan, struct error *err)
{
    *cpus = (struct cpus){.settings.cgroup_version = (uint32_t)plan->hierarchy->version, .limit = 1};
    cpus->stations = calloc(plan->group_count * plan->host->cpu_count, sizeof *cpus->stations);
    cpus->whole = calloc(plan->group_count * plan->host->cpu_count, sizeof *cpus->whole);
    if (!cpus->stations || !cpus->whole)
        return error_no_memory(err);
    for (size_t i = 0; i < plan->group_count; i++) {
        const struct group *group = &plan->groups[i];
        if (group->source != SOURCE_BPF)
            continue;
        if (cpus->settings.event_count + group->event_count > CHARGE_MAX_EVENTS)
            return error_set(err, STATUS_UNSUPPORTED,
                             "the container groups have over %d events; remove some, or set \"backend\" to \"perf\"",
                             CHARGE_MAX_EVENTS);
        add_group(cpus, group);
    }
    cpus->watches = calloc(cpus->limit, sizeof *cpus->watches);
    if (!cpus->watches)
        return error_no_memory(err);
    for (size_t i = 0; i < cpus->station_count; i++) {
        struct station *station = &cpus->stations[i];
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): add_group() gave each of these a place
        station->next_on_cpu = cpus->watches[station->place->cpu].stations;
        cpus->watches[station->place->cpu].stations = station;
    }
    return true;
}

void cpus_release(struct cpus *cpus)
{
    free(cpus->stations);
    free(cpus->whole);
    free(cpus->watches);
}

static bool flush(struct cpus *cpus, struct program *program, unsigned cpu, struct error *err)
{
    struct cpu_watch *watch = &cpus->watches[cpu];
    struct flush_request request = {.ledger = cpus->ledger, .events = watch->events};
    uint32_t trouble = 0;
    if (!program_flush(program, cpu, request, &trouble, err)) {
        watch->trouble |= FLUSH_FAILED_READ;
        return false;
    }
    watch->trouble |= trouble;
    cpus->lost_charges += trouble & FLUSH_LOST_CHARGES;
    cpus->lost_notices |= (trouble & FLUSH_LOST_NOTICES) != 0;
    return true;
}

/* An offline CPU counts nothing, and its groups are opened again before it does: that is no failure. */
static bool is_offline(const struct error *err)
{
    return err->cause == ENXIO || err->cause == ENODEV;
}

static uint64_t events_of(const struct station *station)
{
    return (uint64_t)((((__uint128_t)1 << station->group->event_count) - 1) << station->first_event);
}

static bool open_events(const struct cpus *cpus, const struct station *station, unsigned stamp, struct program *program,
                        struct error *err)
{
    const struct group *group = station->group;
    unsigned cpu = station->place->cpu;
    int fds[MAX_GROUP_EVENTS];
    if (!perf_group_open(group, cpu, stamp_core_type(stamp), -1, cpus->settings.pinned, fds, err))
        return false;
    bool handed = true;
    for (unsigned i = 0; handed && i < group->event_count; i++)
        handed = program_set_counter(program, cpu, station->first_event + i, fds[i], err);
    perf_group_close(fds, group->event_count);
    return handed;
}

static bool follow_place(struct cpus *cpus, struct station *station, struct program *program, struct error *err)
{
    unsigned stamp = atomic_load(&station->place->stamp);
    if (stamp == station->stamp)
        return true;
    unsigned cpu = station->place->cpu;
    struct cpu_watch *watch = &cpus->watches[cpu];
    /* The program lets go of the old events first, or it would subtract their last values from the new ones'. */
    station->stamp = 0;
    watch->events &= ~events_of(station);
    if (!flush(cpus, program, cpu, err))
        return false;
    if (stamp == 0)
        return true;
    if (!open_events(cpus, station, stamp, program, err))
        return false;
    station->stamp = stamp;
    watch->events |= events_of(station);
    return flush(cpus, program, cpu, err);
}

bool cpus_follow_plan(struct cpus *cpus, struct program *program, struct error *err)
{
    bool followed = true;
    for (size_t i = 0; i < cpus->station_count; i++) {
        struct error failure;
        if (!follow_place(cpus, &cpus->stations[i], program, &failure) && !is_offline(&failure)) {
            *err = failure;
            followed = false;
        }
    }
    return followed;
}

bool cpus_turn_ledger(struct cpus *cpus, struct program *program, bool with_root, struct error *err)
{
    bool turned = true;
    cpus->ledger ^= 1;
    for (unsigned cpu = 0; cpu < cpus->limit; cpu++) {
        struct error failure;
        if (!with_root && program_turn_resting(program, cpu, cpus->ledger))
            continue;
        if (!flush(cpus, program, cpu, &failure) && !is_offline(&failure)) {
            *err = failure;
            turned = false;
        }
    }
    return turned;
}

static void add_whole(struct cpus *cpus, uint32_t index)
{
    struct place_span *end = cpus->whole + cpus->whole_count;
    if (cpus->whole_count && end[-1].first + end[-1].count == index)
        end[-1].count++;
    else
        cpus->whole[cpus->whole_count++] = (struct place_span){index, 1};
}

bool cpus_end_tick(struct cpus *cpus, struct error *err)
{
    bool read = true;
    cpus->whole_count = 0;
    for (size_t i = 0; i < cpus->station_count; i++) {
        struct station *station = &cpus->stations[i];
        uint32_t trouble = cpus->watches[station->place->cpu].trouble;
        bool counting = station->stamp != 0 && station->stamp == atomic_load(&station->place->stamp);
        if (counting && !(trouble & (FLUSH_FAILED_READ | FLUSH_LOST_CHARGES)))
            add_whole(cpus, station->place->index);
        if (!(trouble & FLUSH_FAILED_READ))
            continue;
        station->stamp = 0;
        if (counting)
            read = error_set(err, STATUS_FAILED,
                             "the counters of CPU %u could not be read or were reset, so part of its tick is not "
                             "counted; opening them again",
                             station->place->cpu);
    }
    for (unsigned cpu = 0; cpu < cpus->limit; cpu++)
        cpus->watches[cpu].trouble = 0;
    return read;
}
