/* Gives the use of each cgroup to the innermost target around it, and puts that into the tick. */
#include <sensor/sources/gpu_use.h>

#include "gpu_uses.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>
#include <sensor/base/paths.h>

#include <string.h>

enum {
    LOG_BURST = 10,
    MAX_RECENT = 4096,
};

/* A target that had use a moment ago. If it is gone, what is still to come of that use must not go to one around it. */
struct recent {
    struct target *target;
    int64_t used_ms;
};

struct use_step {
    struct step_setup setup; /* only its uses and its way to record outlive the opening */
    size_t first_group;
    struct buffer busy_ns; /* by report and device */
    struct buffer recent;  /* of struct recent */
    struct log_limit log;
    bool begun;
    const char *causes[]; /* by device, as last recorded */
};

static bool add_group(struct schema *schema, const char *name, bool system)
{
    char title[64];
    struct schema_group *group = schema_add_group(schema, name, system);
    return group && schema_add_column(group, column_of_energy(title, ROLE_DEVICE_BUSY, DOMAIN_ACCEL)) &&
           (!system || schema_add_column(group, column_of_energy(title, ROLE_DEVICE_KNOWN, DOMAIN_ACCEL)));
}

static bool open_step(struct step *step, const struct step_setup *setup, struct error *err)
{
    if (!setup->gpu_uses)
        return true;
    struct use_step *state = step->state =
        allocate(sizeof *state + setup->gpu_uses->count * sizeof *state->causes, err);
    if (!state)
        return false;
    *state = (struct use_step){*setup, .first_group = setup->schema->group_count};
    return ((step->schema = schema_copy(setup->schema)) && add_group(step->schema, GROUP_ACCEL_USE, false) &&
            add_group(step->schema, GROUP_ACCEL_USE_TOTAL, true)) ||
           error_no_memory(err);
}

static struct recent *recent_end(const struct use_step *state)
{
    return state->recent.data ? (struct recent *)(state->recent.data + state->recent.length) : NULL;
}

static void forget_until(struct use_step *state, int64_t until_ms)
{
    struct recent *end = recent_end(state);
    state->recent.length = 0;
    for (struct recent *each = (struct recent *)state->recent.data, *kept = each; each != end; each++) {
        if (each->used_ms <= until_ms) {
            target_unref(each->target);
            continue;
        }
        *kept++ = *each;
        state->recent.length += sizeof *kept;
    }
}

static void close_step(void *context)
{
    struct use_step *state = context;
    forget_until(state, INT64_MAX);
    buffer_free(&state->recent);
    buffer_free(&state->busy_ns);
    free(state);
}

static void remember(struct use_step *state, struct target *target, int64_t timestamp_ms)
{
    for (struct recent *each = (struct recent *)state->recent.data; each != recent_end(state); each++) {
        if (strcmp(each->target->spec.path, target->spec.path) == 0) {
            each->used_ms = timestamp_ms;
            return;
        }
    }
    if (state->recent.length < MAX_RECENT * sizeof(struct recent) &&
        buffer_reserve(&state->recent, sizeof(struct recent)))
        buffer_add(&state->recent, &(struct recent){target_ref(target), timestamp_ms}, sizeof(struct recent));
}

/* 0 unless the target holds the cgroup; more for a target further in. */
static size_t closeness(const struct target *target, const char *cgroup)
{
    const char *path = target->spec.path;
    return target->spec.kind != TARGET_MACHINE && path_below(cgroup, path) ? strlen(path) : 0;
}

/* NULL for none. */
static const struct report *report_of(const struct use_step *state, const struct tick *tick, const char *cgroup)
{
    const struct report *found = NULL;
    size_t best = 0;
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++) {
        size_t close = closeness(report->target, cgroup);
        found = close > best ? report : found;
        best = close > best ? close : best;
    }
    for (const struct recent *each = (struct recent *)state->recent.data; each != recent_end(state); each++)
        if (closeness(each->target, cgroup) > best)
            return NULL;
    return found;
}

/* The looks do not fall on the boundaries, so their mean is taken for the tick's. */
static uint64_t in_tick(const struct tick *tick, const struct gpu_use *use, uint64_t time_ns)
{
    return use->elapsed_ns ? (uint64_t)((__uint128_t)time_ns * tick->interval_ns / use->elapsed_ns) : 0;
}

static void tell_change(struct use_step *state, size_t device, int64_t timestamp_ms)
{
    const struct watched_gpu *gpu = &state->setup.gpu_uses->gpus[device];
    const char *cause = use_remark(&gpu->use);
    const char *logged = state->begun ? state->causes[device] : gpu->noted_cause;
    if (cause && (!logged || strcmp(cause, logged) != 0))
        log_limited(&state->log, LOG_BURST, LOG_LEVEL_WARNING, gpu->use.cause ? USE_UNKNOWN_FORMAT : USE_DOUBT_FORMAT,
                    device, gpu->use.problem.message);
    else if (logged && !cause)
        log_limited(&state->log, LOG_BURST, LOG_LEVEL_INFO, "the energy of GPU %zu is now divided by its use", device);
    if (strcmp(cause ? cause : "", state->causes[device] ? state->causes[device] : "") == 0)
        return;
    state->causes[device] = cause;
    json_object *fields = json_object_new_object();
    json_set_u64(fields, "device", device);
    json_set(fields, "known", json_object_new_boolean(!gpu->use.cause));
    json_set_text(fields, "cause", cause);
    json_set_text(fields, "message", cause ? gpu->use.problem.message : NULL);
    state->setup.on_record(state->setup.context, "gpu_use", timestamp_ms, fields);
}

static void add_rows(const struct use_step *state, struct tick *tick, struct report *report, const uint64_t *busy_ns)
{
    const struct gpu_uses *uses = state->setup.gpu_uses;
    for (unsigned d = 0; d < uses->count; d++) {
        const struct gpu_use *use = &uses->gpus[d].use;
        if (busy_ns[d])
            *report_add_row(tick->schema, report, state->first_group, d, 0) = busy_ns[d];
        if (report->target->spec.kind != TARGET_MACHINE || !use->known_ns)
            continue;
        uint64_t *values = report_add_row(tick->schema, report, state->first_group + 1, d, 0);
        values[0] = in_tick(tick, use, use->busy_ns);
        values[1] = in_tick(tick, use, use->known_ns);
    }
}

static struct tick *apply(const struct step *step, struct tick *tick)
{
    struct use_step *state = step->state;
    struct gpu_uses *uses = state->setup.gpu_uses;
    gpu_uses_take(uses);
    size_t size = (tick->report_count + 1) * uses->count * sizeof(uint64_t);
    buffer_clear(&state->busy_ns);
    uint64_t *busy_ns = (uint64_t *)buffer_reserve(&state->busy_ns, size);
    if (!busy_ns) {
        tick_unref(tick);
        return NULL;
    }
    memset(busy_ns, 0, size);
    for (size_t d = 0; d < uses->count; d++) {
        const struct gpu_use *use = &uses->gpus[d].use;
        tell_change(state, d, tick->timestamp_ms);
        for (size_t i = 0; i < use->share_count; i++) {
            const struct report *report = report_of(state, tick, use->shares[i].cgroup);
            if (!report)
                continue;
            busy_ns[(size_t)(report - tick->reports) * uses->count + d] += in_tick(tick, use, use->shares[i].busy_ns);
            remember(state, report->target, tick->timestamp_ms);
        }
    }
    state->begun = true;
    forget_until(state, tick->timestamp_ms - USE_MAX_AGE_NS / NS_PER_MS);
    tick = tick_extend(tick, step->schema, uses->count);
    for (size_t r = 0; tick && r < tick->report_count; r++)
        add_rows(state, tick, &tick->reports[r], busy_ns + r * uses->count);
    return tick;
}

const struct step_ops gpu_use_step = {.open = open_step, .apply = apply, .close = close_step};
