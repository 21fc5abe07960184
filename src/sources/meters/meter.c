/* Reads one meter through its guard, and says in which ticks it was at fault. */
#include "meter.h"

#include <sensor/base/cleanup.h>

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

/* RAPL advances about once a millisecond. A run that is over sooner is judged by the shorter time. */
#define FROZEN_NS (2 * NS_PER_S)
#define NEVER_ADVANCED_NS (100 * NS_PER_MS)

void meter_init(struct meter *meter, const struct meter_driver *driver, const struct host *host,
                const struct event *event, unsigned socket)
{
    *meter = (struct meter){.driver = driver, .host = host, .event = event, .socket = socket};
    meter->whole_machine = meter->guard.alternatives = event->domain == DOMAIN_PSYS;
    meter->guard.units_per_j = driver->units_per_j;
    if (event->role == ROLE_METER)
        meter->guard.limit_w = meter->whole_machine ? NODE_LIMIT_W : SOCKET_LIMIT_W;
}

void meter_disconnect(struct meter *meter)
{
    for (struct meter_link *link = &meter->link; link->count; link->count--) {
        cleanup_close(&link->fds[link->count - 1]);
        free(steal(link->paths[link->count - 1]));
    }
}

void meter_connect(struct meter *meter)
{
    meter_disconnect(meter);
    meter->cpus_changed = false;
    struct error err;
    const char *cause = FAULT_UNREADABLE;
    bool linked = meter->driver->connect(meter, &err);
    if (linked && meter->link.count < MAX(1, meter->whole_machine ? 1 : meter->most_counters)) {
        cause = FAULT_OFFLINE;
        linked = error_set(&err, STATUS_FAILED, "%s has no counter for %s, as when its CPUs are offline",
                           meter->driver->name, meter->link.count ? "one of its dies" : "it");
    }
    if (meter->driver->counts_from_zero) {
        bool follows = linked && !meter->failing && meter->guard.last.count == meter->link.count;
        meter->guard.last = (struct meter_sample){.count = follows ? meter->link.count : 0};
    }
    if (linked) {
        meter->most_counters = MAX(meter->most_counters, meter->link.count);
        return;
    }
    meter_disconnect(meter);
    meter->cause = cause;
    meter->problem = err;
}

void meter_read(struct meter *meter)
{
    meter->sample.count = 0;
    meter->stopped_ns = 0;
    if (!meter->link.count)
        return;
    struct error err;
    if (!meter->driver->read(meter, clock_monotonic_ns() - meter->guard.last_ns, &err)) {
        meter->cause = FAULT_UNREADABLE;
        meter->problem = err;
        return;
    }
    meter->sample.count = meter->link.count;
    memcpy(meter->sample.ranges, meter->link.ranges, meter->link.count * sizeof *meter->link.ranges);
}

#define note_fault(meter, fault, ...)                                                                                  \
    ((meter)->cause = (fault), error_format(&(meter)->problem, STATUS_FAILED, __VA_ARGS__))

static void add_values(struct buffer *out, const struct meter_sample *sample)
{
    for (size_t i = 0; i < sample->count; i++)
        buffer_printf(out, "%s%" PRIu64, i ? " and " : "", sample->values[i]);
}

static void note_refusal(struct meter *meter, enum guard_verdict verdict, const struct meter_sample *before,
                         int64_t elapsed_ns)
{
    auto_buffer struct buffer step = {0};
    buffer_printf(&step, "%s read ", meter->driver->name);
    add_values(&step, before);
    buffer_printf(&step, " and, %.3f s later, ", (double)elapsed_ns / NS_PER_S);
    add_values(&step, &meter->sample);
    const char *text = buffer_text(&step) ? step.data : "it took a step";
    if (verdict == GUARD_IMPOSSIBLE)
        note_fault(meter, FAULT_IMPOSSIBLE, "%s, which is not possible: the counter was reset, or is faulty", text);
    else
        note_fault(meter, FAULT_UNWATCHED, "%s, which is too long to tell how often the counter wrapped", text);
}

void meter_judge(struct meter *meter, int64_t now_ns, int64_t suspended_ns)
{
    struct guard *guard = &meter->guard;
    if (suspended_ns) {
        guard_forget(guard);
        note_fault(meter, FAULT_SUSPEND, "the machine was suspended for %.3f s", (double)suspended_ns / NS_PER_S);
    }
    meter->failing = !meter->sample.count;
    if (meter->failing)
        return;
    struct meter_sample before = guard->last;
    int64_t elapsed_ns = now_ns - guard->last_ns;
    int64_t stopped_ns = before.count ? MIN(meter->stopped_ns, elapsed_ns) : 0;
    enum guard_verdict verdict = guard_take(guard, &meter->sample, now_ns - stopped_ns);
    guard->last_ns = now_ns;
    if (verdict == GUARD_IMPOSSIBLE || verdict == GUARD_UNWATCHED)
        note_refusal(meter, verdict, &before, elapsed_ns);
    else if (stopped_ns || (verdict == GUARD_STARTED && !meter->cause))
        note_fault(meter, FAULT_OFFLINE, "its counter stopped, as when its CPUs go offline");
}

/* A built-in GPU that sleeps draws nothing, and its counter rightly stands still. */
static bool is_frozen(const struct meter *meter, bool last_tick)
{
    const struct guard *guard = &meter->guard;
    return meter->event->role == ROLE_METER && meter->event->domain != DOMAIN_GPU && !meter->failing &&
           meter->read.total == meter->settled.total &&
           guard->still_ns >= (last_tick && !guard->advanced ? NEVER_ADVANCED_NS : FROZEN_NS);
}

bool meter_end_tick(struct meter *meter, const struct tick_bounds *tick, struct meter_fault *fault)
{
    uint64_t covered_ns = meter->read.covered_ns - meter->settled.covered_ns;
    uint64_t elapsed_ns = (uint64_t)(meter->read.at_ns - meter->settled.at_ns);
    bool frozen = is_frozen(meter, tick->last);
    if (!meter->advanced_ms)
        meter->advanced_ms = tick->from_ms;
    if (!meter->recorded_cause)
        meter->fault_from_ms = frozen ? meter->advanced_ms : tick->from_ms;
    bool ongoing = frozen || meter->failing;
    bool whole = covered_ns == elapsed_ns && !ongoing;
    /* Time that another fault has already left out does not belong to a standstill. */
    if (meter->read.total != meter->settled.total || !whole)
        meter->advanced_ms = tick->to_ms;
    meter->settled = meter->read;
    if (whole && !meter->recorded_cause)
        return false;

    if (frozen) {
        covered_ns = 0;
        note_fault(meter, FAULT_FROZEN, "its counter in %s does not advance, so its 0 W is no measurement",
                   meter->driver->name);
    }
    *fault = (struct meter_fault){
        .gap = {meter->event->domain, meter->socket, covered_ns,
                frozen && !meter->recorded_cause ? meter->fault_from_ms : 0},
        .name = meter->event->role == ROLE_METER ? energy_domains[meter->event->domain].name : meter->event->name,
        .source = meter->driver->name,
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
