/* Passes a meter's reads through its guard, and says in which ticks it was at fault. */
#include "meter.h"

#include <sensor/base/cleanup.h>

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

void meter_init(struct meter *meter, enum domain domain, unsigned index, const char *source, double units_per_j)
{
    *meter = (struct meter){domain, index, energy_domains[domain].name, source, .guard.units_per_j = units_per_j};
    if (domain != DOMAIN_NONE)
        meter->guard.limit_w = domain == DOMAIN_PSYS || domain == DOMAIN_NODE ? NODE_LIMIT_W : SOCKET_LIMIT_W;
}

uint64_t meter_perf_units(uint64_t energy_uj)
{
    return (energy_uj / MICRO_PER_UNIT << 32U) +
           ((energy_uj % MICRO_PER_UNIT << 32U) + MICRO_PER_UNIT / 2) / MICRO_PER_UNIT;
}

static void add_values(struct buffer *out, const struct meter_sample *sample)
{
    for (size_t i = 0; i < sample->count; i++)
        buffer_printf(out, "%s%" PRIu64, i ? " and " : "", sample->values[i]);
}

static void note_refusal(struct meter *meter, enum guard_verdict verdict, const struct meter_sample *before,
                         const struct meter_sample *sample, int64_t elapsed_ns)
{
    auto_buffer struct buffer step = {0};
    buffer_printf(&step, "%s read ", meter->source);
    add_values(&step, before);
    buffer_printf(&step, " and, %.3f s later, ", (double)elapsed_ns / NS_PER_S);
    add_values(&step, sample);
    const char *text = buffer_text(&step) ? step.data : "it took a step";
    if (verdict == GUARD_IMPOSSIBLE)
        meter_note_fault(meter, FAULT_IMPOSSIBLE, "%s, which is not possible: the counter was reset, or is faulty",
                         text);
    else
        meter_note_fault(meter, FAULT_UNWATCHED, "%s, which is too long to tell how often the counter wrapped", text);
}

bool meter_judge(struct meter *meter, const struct meter_sample *sample, int64_t now_ns, int64_t stopped_ns,
                 int64_t suspended_ns)
{
    struct guard *guard = &meter->guard;
    if (suspended_ns) {
        guard_forget(guard);
        meter_note_fault(meter, FAULT_SUSPEND, "the machine was suspended for %.3f s", (double)suspended_ns / NS_PER_S);
    }
    if (!sample->count)
        return false;
    struct meter_sample before = guard->last;
    int64_t elapsed_ns = now_ns - guard->last_ns;
    stopped_ns = before.count ? MIN(stopped_ns, elapsed_ns) : 0;
    enum guard_verdict verdict = guard_take(guard, sample, now_ns - stopped_ns);
    guard->last_ns = now_ns;
    if (verdict == GUARD_IMPOSSIBLE || verdict == GUARD_UNWATCHED)
        note_refusal(meter, verdict, &before, sample, elapsed_ns);
    else if (stopped_ns || (verdict == GUARD_STARTED && !meter->cause))
        meter_note_fault(meter, FAULT_OFFLINE, "its counter stopped, as when its CPUs go offline");
    return verdict == GUARD_COUNTED;
}

void meter_take_account(struct meter *meter, int64_t now_ns)
{
    meter->read = (struct meter_account){meter->guard.total, meter->guard.covered_ns, now_ns};
}

static bool is_frozen(const struct meter *meter, bool last_tick)
{
    const struct guard *guard = &meter->guard;
    return meter->frozen_ns && !meter->failing && meter->read.total == meter->settled.total &&
           guard->still_ns >= (last_tick && !guard->advanced ? meter->never_started_ns : meter->frozen_ns);
}

bool meter_end_tick(struct meter *meter, const struct tick_bounds *tick, struct meter_fault *fault)
{
    uint64_t covered_ns = meter->read.covered_ns - meter->settled.covered_ns;
    uint64_t elapsed_ns = (uint64_t)(meter->read.at_ns - meter->settled.at_ns);
    bool covered = llabs((int64_t)(covered_ns - elapsed_ns)) <= meter->jitter_ns;
    /* A standstill must not hide what else went wrong in this tick. */
    bool frozen = covered && is_frozen(meter, tick->last);
    if (!meter->advanced_ms)
        meter->advanced_ms = tick->from_ms;
    if (!meter->recorded_cause)
        meter->fault_from_ms = frozen ? meter->advanced_ms : tick->from_ms;
    bool ongoing = frozen || meter->failing;
    bool whole = covered && !ongoing;
    /* Time that another fault has already left out does not belong to a standstill. */
    if (meter->read.total != meter->settled.total || !whole)
        meter->advanced_ms = tick->to_ms;
    meter->settled = meter->read;
    if (whole && !meter->recorded_cause)
        return false;

    if (frozen) {
        covered_ns = 0;
        meter_note_fault(meter, FAULT_FROZEN, "its counter in %s does not advance, so its 0 W is no measurement",
                         meter->source);
    }
    *fault = (struct meter_fault){
        .gap = {meter->domain, meter->index, covered_ns, frozen && !meter->recorded_cause ? meter->fault_from_ms : 0},
        .name = meter->name,
        .source = meter->source,
        .attributed = meter->attributed,
        .cause = meter->cause,
        .from_ms = meter->fault_from_ms,
        .begins = !whole && (!meter->recorded_cause || strcmp(meter->cause, meter->recorded_cause) != 0),
        .ongoing = ongoing,
        .whole = whole,
        .problem = meter->problem,
    };
    meter->recorded_cause = ongoing ? meter->cause : NULL;
    return true;
}
