/* Makes `meter_fault` records: where a fault begins and ends, and now and then in between. */
#include "meter_faults.h"

#include <sensor/base/clock.h>
#include <sensor/base/json.h>

#include <string.h>

enum {
    LOG_BURST = 10,
    REPEAT_MS = 60 * 1000, /* so that a reader who lacks the start of a recording still hears of it */
};

static void record(const struct sampler_setup *setup, const struct meter_fault *fault, int64_t timestamp_ms)
{
    json_object *fields = json_object_new_object();
    json_set_text(fields, "domain", fault->name);
    json_set_u64(fields, "socket", fault->gap.socket);
    json_set_text(fields, "source", fault->source);
    json_set_text(fields, "cause", fault->cause);
    json_set_u64(fields, "from", (uint64_t)fault->from_ms);
    json_set(fields, "ongoing", json_object_new_boolean(fault->ongoing));
    json_set_u64(fields, "covered_ns", fault->gap.covered_ns);
    json_set_text(fields, "message", fault->problem.message);
    setup->on_record(setup->context, "meter_fault", timestamp_ms, fields);
}

static void log_fault(struct meter_faults *faults, const struct meter_fault *fault, const struct tick_bounds *tick)
{
    const struct energy_gap *gap = &fault->gap;
    if (fault->begins)
        log_limited(&faults->log, LOG_BURST, LOG_LEVEL_WARNING, "the %s meter of socket %u: %s; %s", fault->name,
                    gap->socket, fault->problem.message,
                    strcmp(fault->cause, FAULT_FROZEN) == 0 ? "a virtual machine or the firmware may have turned it off"
                    : fault->ongoing                        ? "it is tried again at each tick"
                                                            : "that energy is left out");
    else if (!fault->ongoing)
        log_limited(&faults->log, LOG_BURST, LOG_LEVEL_INFO, "the %s meter of socket %u works again, after %.3f s",
                    fault->name, gap->socket, (double)(tick->to_ms - fault->from_ms) / MS_PER_S);
}

void meter_faults_tell(struct meter_faults *faults, const struct sampler_setup *setup, const struct tick_bounds *tick)
{
    const struct meter_fault *each = NULL;
    size_t count = counters_end_tick(setup->counters, tick, &each);
    bool attributes = schema_has_internal(counters_schema(setup->counters));
    bool repeats = tick->last || tick->to_ms >= faults->repeat_ms;
    if (repeats || !count)
        faults->repeat_ms = tick->to_ms + REPEAT_MS;
    buffer_clear(&faults->gaps);
    for (size_t i = 0; i < count; i++) {
        const struct meter_fault *fault = &each[i];
        log_fault(faults, fault, tick);
        if (fault->begins || !fault->ongoing || fault->gap.covered_ns || repeats)
            record(setup, fault, tick->to_ms);
        if (!fault->whole && fault->gap.domain != DOMAIN_NONE && (fault->attributed || !attributes))
            buffer_add(&faults->gaps, &fault->gap, sizeof fault->gap);
    }
}
