/* Chooses for each GPU what reads its use, and says at the start where that cannot be known. */
#include "gpu_uses.h"

#include "drm_use.h"
#include "nvml_use.h"
#include "sources/meters/meter_type.h"
#include "sources/planning/planner.h"

#include <sensor/base/cleanup.h>
#include <sensor/sources/gpu_use.h>

#include <sys/param.h>

/* No driver samples faster, and a process must be met before it ends. */
#define MIN_INTERVAL_NS (100 * NS_PER_MS)
#define MAX_INTERVAL_NS (250 * NS_PER_MS)
#define FIRST_LOOK_PATIENCE_NS NS_PER_S

static bool start_watches(struct gpu_uses *uses, const struct plan *plan, const struct process_view *view,
                          struct error *err)
{
    int64_t interval_ns = MIN(MAX_INTERVAL_NS, MAX(MIN_INTERVAL_NS, (int64_t)plan->config->period_ms * NS_PER_MS));
    auto_free const char **addresses = allocate(uses->count * sizeof *addresses, err);
    if (!addresses)
        return false;
    size_t drm_count = 0;
    for (const struct found_meter *meter = plan->meters; meter < plan->meters + plan->meter_count; meter++) {
        if (meter->domain != DOMAIN_ACCEL)
            continue;
        struct watched_gpu *gpu = &uses->gpus[meter->index];
        if (meter->type != &nvml_meter) {
            gpu->place = drm_count;
            addresses[drm_count++] = meter->address;
            continue;
        }
        void *state = nvml_use_new(meter->state, err);
        if (!state || !(gpu->watch = use_watch_start(&nvml_use_reader, state, 1, view, interval_ns, err)))
            return false;
    }
    if (!drm_count)
        return true;
    /* One walk of /proc serves all the others. */
    void *state = drm_use_new(plan->host, addresses, drm_count, err);
    struct use_watch *watch = state ? use_watch_start(&drm_use_reader, state, drm_count, view, interval_ns, err) : NULL;
    for (size_t d = 0; d < uses->count; d++)
        uses->gpus[d].watch = uses->gpus[d].watch ? uses->gpus[d].watch : watch;
    return watch != NULL;
}

static void note_unknown(struct gpu_uses *uses, struct plan *plan)
{
    int64_t deadline_ns = clock_monotonic_ns() + FIRST_LOOK_PATIENCE_NS;
    for (size_t d = 0; d < uses->count; d++)
        if (uses->gpus[d].watch)
            use_watch_await(uses->gpus[d].watch, deadline_ns);
    gpu_uses_take(uses);
    for (size_t d = 0; d < uses->count; d++) {
        const struct gpu_use *use = &uses->gpus[d].use;
        uses->gpus[d].noted_cause = use_remark(use);
        if (use->problem.status)
            plan_note(plan, LOG_LEVEL_WARNING, use->cause ? USE_UNKNOWN_FORMAT : USE_DOUBT_FORMAT, d,
                      use->problem.message);
    }
}

bool gpu_use_needs_ptrace(const struct config *config, const struct host *host)
{
    bool allowed = !config->meters.only_listed;
    for (size_t i = 0; i < config->meters.count; i++)
        allowed |= config->meters.listed[i].type == METER_HWMON;
    return allowed && config->energy != ENERGY_OFF && config_has_targets(config) && hwmon_has_gpu(host);
}

size_t gpu_count(const struct plan *plan)
{
    size_t count = 0;
    for (size_t m = 0; m < plan->meter_count; m++)
        count += plan->meters[m].domain == DOMAIN_ACCEL;
    return count;
}

static bool has_targets(const struct plan *plan)
{
    for (size_t g = 0; g < plan->group_count; g++)
        if (!plan->groups[g].system)
            return true;
    return plan->hierarchy != NULL;
}

static bool open_view(struct process_view *view, const struct plan *plan, struct error *err)
{
    if (!plan->hierarchy)
        return error_set(err, STATUS_UNSUPPORTED,
                         "the command has no cgroup by which to know its processes; run as root");
    return process_pids_are_hosts(err) && process_view_open(view, plan->hierarchy, err);
}

bool gpu_uses_open(struct gpu_uses **uses, struct plan *plan, struct error *err)
{
    size_t count = gpu_count(plan);
    if (!count || !has_targets(plan))
        return true;
    if (!(*uses = allocate(sizeof **uses + count * sizeof *(*uses)->gpus, err)))
        return false;
    (*uses)->count = count;
    struct process_view view;
    struct gpu_use blind = {.cause = USE_HIDDEN};
    bool sees = open_view(&view, plan, &blind.problem);
    for (size_t d = 0; !sees && d < count; d++)
        (*uses)->gpus[d].use = blind;
    if (sees && !start_watches(*uses, plan, &view, err))
        return false;
    note_unknown(*uses, plan);
    return true;
}

void gpu_uses_begin(struct gpu_uses *uses)
{
    if (!uses || uses->begun)
        return;
    uses->begun = true;
    gpu_uses_take(uses);
}

void gpu_uses_take(struct gpu_uses *uses)
{
    for (size_t d = 0; d < uses->count; d++)
        if (uses->gpus[d].watch)
            use_watch_take(uses->gpus[d].watch, uses->gpus[d].place, &uses->gpus[d].use);
}

void gpu_uses_close(struct gpu_uses *uses)
{
    for (size_t d = 0; uses && d < uses->count; d++) {
        if (!uses->gpus[d].place)
            use_watch_stop(uses->gpus[d].watch);
        gpu_use_clear(&uses->gpus[d].use);
    }
    free(uses);
}
