/* Plans a run's counting, chooses the back end, and hands each call on to the sources. */
#include "describe.h"
#include "source.h"
#include "sources/cgroup/cgroup_source.h"
#include "sources/gpu/gpu_uses.h"
#include "sources/meters/find.h"
#include "sources/perf/perf_group.h"
#include "sources/planning/placement.h"
#include "sources/planning/planner.h"
#include "sources/rapl/linked_meter.h"
#include "sources/rapl/rapl_watch.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/json.h>
#include <sensor/base/prefetch.h>
#include <sensor/data/cgroup_events.h>

#include <errno.h>
#include <string.h>

enum {
    MAX_NESTING = 8,
    METER_TRIALS = 60,
    METER_TRIAL_US = 5000,
    MAX_STAT_BYTES = 4096,
};

#define RAPL_ROW(id, name) [id] = {&rapl_source, &(name)},
#define COUNTER_ROW(id, name) [id] = {&(name), NULL},
static const struct {
    const struct source_ops *ops;
    const struct rapl_driver *driver;
} sources[] = {RAPL_SOURCES(RAPL_ROW) COUNTER_SOURCES(COUNTER_ROW)};

#ifndef SENSOR_WITH_BPF
static void *refuse_bpf(const struct plan *plan, UNUSED struct counter_traits *traits, struct error *err)
{
    error_format(err, STATUS_UNSUPPORTED, "this build has no BPF back end");
    if (plan->config->backend == BACKEND_BPF)
        error_suffix(err, "set \"backend\" to \"perf\", or build with -DSENSOR_WITH_BPF=ON");
    return NULL;
}

const struct source_ops bpf_source = {.name = "bpf", .open = refuse_bpf};
#endif

struct counters {
    struct plan plan;
    struct placement *placement;
    struct schema *schema;
    struct counter_traits traits;
    bool multiplexed;
    void *runs[SOURCE_COUNT]; /* NULL for a source with no group */
    struct buffer faults;     /* of struct meter_fault */
    struct rapl_watch rapl_watch;
    struct gpu_uses *gpu_uses;
};

struct counter_set {
    void *sets[SOURCE_COUNT];
};

static bool has_group(const struct plan *plan, enum source_id source, bool system)
{
    for (size_t g = 0; g < plan->group_count; g++)
        if (plan->groups[g].source == source && plan->groups[g].system == system)
            return true;
    return false;
}

static void give_container_groups(struct plan *plan, enum source_id source)
{
    for (size_t g = 0; g < plan->group_count; g++)
        if (!plan->groups[g].system && plan->groups[g].source != SOURCE_CGROUP)
            plan->groups[g].source = source;
}

static size_t count_descriptors(const struct plan *plan, bool system)
{
    size_t count = 0;
    for (const struct group *group = plan->groups; group < plan->groups + plan->group_count; group++)
        for (size_t p = 0; group->system == system && group->source != SOURCE_CGROUP && p < group->place_count; p++)
            if (atomic_load(&group->places[p].stamp) && !group_is_rapl(group)) /* meters are open already */
                count += group->event_count;
    return count;
}

static void measure_perf_traits(struct counters *counters)
{
    const struct plan *plan = &counters->plan;
    bool takes_counters = false;
    for (size_t g = 0; g < plan->group_count; g++)
        takes_counters |= !plan->groups[g].system && group_uses_counters(&plan->groups[g]);
    counters->multiplexed = !fit_together(plan, 1, NULL, 0);
    unsigned nesting = takes_counters ? 1 : MAX_NESTING;
    while (nesting < MAX_NESTING && !counters->multiplexed && fit_together(plan, nesting + 1, NULL, 0))
        nesting++;
    counters->traits = (struct counter_traits){
        .includes_inner_targets = !plan->host->counted_process,
        .max_nesting = nesting,
        .descriptors_per_target = count_descriptors(plan, false),
    };
}

static bool open_sources(struct counters *counters, struct error *err)
{
    struct plan *plan = &counters->plan;
    for (enum source_id s = 0; s < SOURCE_COUNT; s++) {
        if (!has_group(plan, s, true) && !has_group(plan, s, false))
            continue;
        struct counter_traits traits = counters->traits;
        if (sources[s].driver)
            counters->runs[s] = rapl_source_open(plan, s, sources[s].driver, err);
        else
            counters->runs[s] = sources[s].ops->open ? sources[s].ops->open(plan, &traits, err) : plan;
        if (counters->runs[s]) {
            counters->traits = traits;
        } else if (s == SOURCE_BPF && plan->config->backend == BACKEND_AUTO) {
            plan_note(plan, LOG_LEVEL_INFO, "using the perf back end: %s", err->message);
            give_container_groups(plan, SOURCE_PERF);
        } else {
            return false;
        }
    }
    for (enum source_id s = 0; s < SOURCE_COUNT; s++)
        counters->traits.tells_of_counts &= !has_group(plan, s, false) || sources[s].ops->set_watch;
    return true;
}

static bool add_schema_group(struct schema *schema, const struct group *group)
{
    struct schema_group *added = schema_add_group(schema, group->name, group->system);
    if (!added || (!group->bare && !schema_add_times(added)))
        return false;
    added->internal = group->internal && !added->reserved;
    for (const struct event *event = group->events; event < group->events + group->event_count; event++) {
        struct column column = column_new(event->name, event->role, event->domain);
        column.excluded_modes = event->excluded_modes;
        column.is_input = event->is_input;
        column.relayed = event->relayed;
        column.scale = event->scale;
        if (event->unit[0])
            memcpy(column.unit, event->unit, sizeof column.unit);
        if (event->scope == SCOPE_FILE)
            column = cgroup_event_column(cgroup_event_find(event->name), event->name);
        if (!schema_add_column(added, column))
            return false;
    }
    return true;
}

static bool build_schema(struct counters *counters, struct error *err)
{
    counters->schema = schema_new(counters->plan.config->name);
    if (!counters->schema)
        return error_no_memory(err);
    for (size_t g = 0; g < counters->plan.group_count; g++)
        if (!add_schema_group(counters->schema, &counters->plan.groups[g]))
            return error_no_memory(err);
    return true;
}

static bool prepare(struct counters *counters, struct error *err)
{
    struct plan *plan = &counters->plan;
    if (!plan_groups(plan, err) || !energy_plan(plan, err) || !build_schema(counters, err))
        return false;
    if (plan->config->is_capture && !fit_twice(plan))
        plan_note(plan, LOG_LEVEL_WARNING,
                  "the PMU has too few counters for these events twice: while a daemon counts them too, the kernel "
                  "multiplexes both, so the daemon's counts and the capture's cover only part of the time; capture "
                  "fewer events to avoid that");
    if (plan->host->counted_process)
        give_container_groups(plan, plan->host->reach == REACH_NOTHING ? SOURCE_RUSAGE : SOURCE_INHERITED);
    else
        give_container_groups(plan, plan->config->backend == BACKEND_PERF ? SOURCE_PERF : SOURCE_BPF);
    counters->placement = placement_open(plan, err);
    if (!counters->placement)
        return false;
    measure_perf_traits(counters);
    return open_sources(counters, err) && gpu_uses_open(&counters->gpu_uses, plan, err);
}

struct counters *counters_open(const struct config *config, struct host *host, const struct hierarchy *hierarchy,
                               struct error *err)
{
    struct counters *counters = allocate(sizeof *counters, err);
    if (!counters)
        return NULL;
    counters->plan.config = config;
    counters->plan.host = host;
    counters->plan.hierarchy = hierarchy;
    if (prepare(counters, err))
        return counters;
    counters_close(counters);
    return NULL;
}

void counters_close(struct counters *counters)
{
    if (!counters)
        return;
    gpu_uses_close(counters->gpu_uses);
    for (enum source_id s = SOURCE_COUNT; s--;)
        if (counters->runs[s] && sources[s].ops->close)
            sources[s].ops->close(counters->runs[s]);
    placement_close(counters->placement);
    schema_unref(counters->schema);
    plan_clear(&counters->plan);
    buffer_free(&counters->faults);
    free(counters);
}

struct schema *counters_schema(const struct counters *counters)
{
    return counters->schema;
}

const struct layout *counters_layout(const struct counters *counters, bool system)
{
    return placement_layout(counters->placement, system);
}

const struct counter_traits *counters_traits(const struct counters *counters)
{
    return &counters->traits;
}

size_t counters_device_count(const struct counters *counters)
{
    return gpu_count(&counters->plan);
}

struct gpu_uses *counters_gpu_uses(const struct counters *counters)
{
    return counters->gpu_uses;
}

size_t counters_own_descriptors(const struct counters *counters)
{
    const struct plan *plan = &counters->plan;
    size_t passing = 0; /* a group, until a BPF map takes it over */
    for (const struct group *group = plan->groups; group < plan->groups + plan->group_count; group++)
        if (group->source == SOURCE_BPF && group->event_count > passing)
            passing = group->event_count;
    return count_descriptors(plan, true) + placement_descriptors(counters->placement) + passing;
}

json_object *counters_describe(const struct counters *counters)
{
    const struct plan *plan = &counters->plan;
    auto_json json_object *object = json_object_new_object();
    auto_json json_object *groups = json_object_new_array();
    auto_json json_object *notes = NULL;
    if (!object || !groups || json_object_deep_copy(plan->notes, &notes, NULL) < 0)
        return NULL;
    for (const struct group *group = plan->groups; group < plan->groups + plan->group_count; group++) {
        if (group->source == SOURCE_METERS)
            continue;
        const struct rapl_driver *driver = sources[group->source].driver;
        json_append(groups, group_describe(plan, group, driver ? driver->name : sources[group->source].ops->name));
    }
    enum source_id backend = SOURCE_PERF;
    for (size_t g = plan->group_count; g--;)
        if (!plan->groups[g].system && plan->groups[g].source != SOURCE_CGROUP)
            backend = plan->groups[g].source;
    json_set_text(object, "backend", sources[backend].ops->name);
    json_set(object, "multiplexed", json_object_new_boolean(counters->multiplexed));
    json_set(object, "groups", steal(groups));
    json_set(object, "meters", meters_describe(plan));
    json_set(object, "notes", steal(notes));
    return steal(object);
}

void counters_begin_tick(struct counters *counters)
{
    bool cpus_changed = placement_update(counters->placement);
    for (enum source_id s = 0; s < SOURCE_COUNT; s++)
        if (counters->runs[s] && sources[s].ops->begin_tick)
            sources[s].ops->begin_tick(counters->runs[s], cpus_changed);
}

void counters_catch_up(struct counters *counters)
{
    for (enum source_id s = 0; s < SOURCE_COUNT; s++)
        if (counters->runs[s] && sources[s].ops->catch_up)
            sources[s].ops->catch_up(counters->runs[s]);
}

size_t counters_end_tick(struct counters *counters, const struct tick_bounds *tick, const struct meter_fault **faults)
{
    gpu_uses_begin(counters->gpu_uses);
    buffer_clear(&counters->faults);
    for (enum source_id s = 0; s < SOURCE_COUNT; s++)
        if (counters->runs[s] && sources[s].ops->end_tick)
            sources[s].ops->end_tick(counters->runs[s], tick, &counters->faults);
    *faults = (const struct meter_fault *)counters->faults.data;
    return counters->faults.length / sizeof **faults;
}

size_t counters_try_meters(struct counters *counters, const struct meter_fault **faults)
{
    bool advanced = false;
    for (int trial = 0; !advanced && trial < METER_TRIALS; trial++) {
        usleep(trial ? METER_TRIAL_US : 0);
        advanced = true;
        for (enum source_id s = 0; s < SOURCE_COUNT; s++)
            if (counters->runs[s] && sources[s].ops->try_meters)
                advanced &= sources[s].ops->try_meters(counters->runs[s]);
    }
    return counters_end_tick(counters, &(struct tick_bounds){.last = true}, faults);
}

bool counters_rapl_appeared(struct counters *counters)
{
    return rapl_watch_look(&counters->rapl_watch, &counters->plan);
}

bool counters_count_rapl_files(const struct counters *counters, size_t *count)
{
    return rapl_watch_count(&counters->plan, count);
}

void counters_collect(struct counters *counters)
{
    for (enum source_id s = 0; s < SOURCE_COUNT; s++)
        if (counters->runs[s] && sources[s].ops->collect)
            sources[s].ops->collect(counters->runs[s]);
}

void counters_note(struct counters *counters, const struct target_change *change)
{
    for (enum source_id s = 0; s < SOURCE_COUNT; s++)
        if (counters->runs[s] && sources[s].ops->note)
            sources[s].ops->note(counters->runs[s], change);
}

void counters_take_omissions(struct counters *counters, omission_visitor *visit, void *context)
{
    if (counters->runs[SOURCE_CGROUP])
        cgroup_source_take_omissions(counters->runs[SOURCE_CGROUP], visit, context);
}

bool counters_try_files(struct counters *counters, const struct target *target, struct error *err)
{
    return !counters->runs[SOURCE_CGROUP] || cgroup_source_try(counters->runs[SOURCE_CGROUP], target, err);
}

bool counters_has_run(const struct counters *counters, const struct target *target, uint64_t time_ns)
{
    static const char key[] = "usage_usec ";
    struct error err;
    auto_close int directory = cgroup_directory_open(counters->plan.hierarchy, target, &err);
    auto_free char *text = directory < 0 ? NULL : file_read(directory, "cpu.stat", MAX_STAT_BYTES, NULL, &err);
    const char *usage = text ? strstr(text, key) : NULL;
    return usage && strtoull(usage + strlen(key), NULL, 10) * 1000 > time_ns;
}

struct counter_set *counter_set_open(struct counters *counters, const struct target *target, struct error *err)
{
    struct counter_set *set = allocate(sizeof *set, err);
    if (!set)
        return NULL;
    for (enum source_id s = 0; s < SOURCE_COUNT; s++) {
        if (has_group(&counters->plan, s, target->spec.kind == TARGET_MACHINE) &&
            !(set->sets[s] = sources[s].ops->set_open(counters->runs[s], target, err))) {
            counter_set_close(set);
            return NULL;
        }
    }
    return set;
}

bool counter_set_read(struct counter_set *set, struct reading *reading, struct error *err)
{
    bool whole = true;
    for (enum source_id s = 0; s < SOURCE_COUNT; s++)
        if (set->sets[s] && !sources[s].ops->set_read(set->sets[s], reading, err))
            whole = false;
    return whole;
}

void counter_set_watch(struct counter_set *set, bool *news)
{
    for (enum source_id s = 0; s < SOURCE_COUNT; s++)
        if (set->sets[s] && sources[s].ops->set_watch)
            sources[s].ops->set_watch(set->sets[s], news);
}

void counters_read_quiet(struct counters *counters, struct reading *reading)
{
    for (enum source_id s = 0; s < SOURCE_COUNT; s++)
        if (counters->runs[s] && sources[s].ops->read_quiet)
            sources[s].ops->read_quiet(counters->runs[s], reading);
}

void counter_set_end(struct counter_set *set)
{
    for (enum source_id s = 0; s < SOURCE_COUNT; s++)
        if (set->sets[s] && sources[s].ops->set_end)
            sources[s].ops->set_end(set->sets[s]);
}

void counter_set_prefetch(const struct counter_set *set)
{
    for (enum source_id s = 0; set && s < SOURCE_COUNT; s++)
        if (set->sets[s])
            prefetch(set->sets[s], 4 * (size_t)CACHE_LINE_BYTES);
}

void counter_set_close(struct counter_set *set)
{
    if (!set)
        return;
    for (enum source_id s = 0; s < SOURCE_COUNT; s++)
        if (set->sets[s] && sources[s].ops->set_close)
            sources[s].ops->set_close(set->sets[s]);
    free(set);
}
