/* Makes the sampler's run records. */
#include "records.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

enum {
    FAULT_LOG_BURST = 10,
    FAULT_REPEAT_MS = 60 * 1000, /* so that a reader who lacks the start of a recording still hears of it */
    MAX_UNCOUNTED_NAME_BYTES = 64 * 1024,
};

static void record(const struct records *records, const char *type, json_object *fields)
{
    records->setup->on_record(records->setup->context, type, records->timestamp_ms, fields);
}

static void record_fault(const struct records *records, const struct meter_fault *fault)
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
    record(records, "meter_fault", fields);
}

static void log_fault(struct records *records, const struct meter_fault *fault)
{
    struct domain_place place = domain_place(fault->gap.domain, fault->gap.socket);
    if (strcmp(fault->cause, FAULT_LATE) == 0) /* a slow meter is late all the time, and loses nothing */
        log_debug("the %s meter of %s: %s", fault->name, place.text, fault->problem.message);
    else if (fault->begins)
        log_limited(&records->fault_log, FAULT_LOG_BURST, LOG_LEVEL_WARNING, "the %s meter of %s: %s; %s", fault->name,
                    place.text, fault->problem.message,
                    strcmp(fault->cause, FAULT_FROZEN) == 0 ? "a virtual machine or the firmware may have turned it off"
                    : strcmp(fault->cause, FAULT_STALE) == 0 ? "that time is not measured"
                    : fault->ongoing                         ? "it is tried again at each tick"
                                                             : "that energy is left out");
    else if (!fault->ongoing)
        log_limited(&records->fault_log, FAULT_LOG_BURST, LOG_LEVEL_INFO,
                    "the %s meter of %s works again, after %.3f s", fault->name, place.text,
                    (double)(records->timestamp_ms - fault->from_ms) / MS_PER_S);
}

static void record_skipped(struct records *records, const struct meter_fault *fault)
{
    log_limited(&records->skipped_log, 2, LOG_LEVEL_WARNING, "the %s meter skipped %" PRIu64 " bad line%s: %s",
                fault->name, fault->skipped, fault->skipped == 1 ? "" : "s", fault->problem.message);
    json_object *fields = json_object_new_object();
    json_set_text(fields, "domain", fault->name);
    json_set_text(fields, "source", fault->source);
    json_set_u64(fields, "count", fault->skipped);
    json_set_text(fields, "message", fault->problem.message);
    record(records, "bad_lines", fields);
}

static void record_suspend(const struct records *records, int64_t suspended_ns)
{
    log_warning("the machine was suspended for %.3f s; the tick at %" PRId64 " lacks the machine's own counters",
                (double)suspended_ns / NS_PER_S, records->timestamp_ms);
    json_object *fields = json_object_new_object();
    json_set_u64(fields, "suspended_ns", (uint64_t)suspended_ns);
    record(records, "suspend", fields);
}

/* A meter's fault is recorded where it begins and ends, and now and then in between. */
void records_at_boundary(struct records *records, const struct boundary *boundary, bool last)
{
    struct tick_bounds bounds = {records->timestamp_ms, boundary->timestamp_ms, last};
    records->timestamp_ms = boundary->timestamp_ms;
    int64_t suspended_ns = suspend_watch_look(&records->suspends);
    if (suspended_ns)
        record_suspend(records, suspended_ns);
    const struct meter_fault *faults = NULL;
    size_t count = counters_end_tick(records->setup->counters, &bounds, &faults);
    bool attributes = schema_has_internal(records->setup->final_schema);
    bool repeats = last || records->timestamp_ms >= records->repeat_ms;
    if (repeats || !count)
        records->repeat_ms = records->timestamp_ms + FAULT_REPEAT_MS;
    buffer_clear(&records->gaps);
    for (size_t i = 0; i < count; i++) {
        const struct meter_fault *fault = &faults[i];
        if (fault->skipped) {
            record_skipped(records, fault);
            continue;
        }
        log_fault(records, fault);
        if (fault->begins || !fault->ongoing || fault->gap.covered_ns || repeats)
            record_fault(records, fault);
        if (!fault->whole && fault->gap.domain != DOMAIN_NONE && (fault->attributed || !attributes))
            buffer_add(&records->gaps, &fault->gap, sizeof fault->gap);
    }
}

/* A tick's uncounted targets share one record, so that churn cannot flood the records. */
void records_add_uncounted(struct records *records, const struct target *target, const char *cause)
{
    if (!records->uncounted_count++)
        records->uncounted = json_object_new_array();
    records->uncounted_name_bytes += strlen(target->name_json);
    if (records->uncounted_name_bytes > MAX_UNCOUNTED_NAME_BYTES)
        return;
    json_object *entry = json_object_new_object();
    json_set_text(entry, "target", target->spec.name);
    json_set_text(entry, "cause", cause);
    json_append(records->uncounted, entry);
}

static void record_overrun(struct records *records, uint64_t missed, uint64_t interval_ns, int64_t read_ns)
{
    records->setup->health->overruns++;
    records->setup->health->missed_periods += missed;
    bool begun_late = records->setup->resumes && !records->setup->health->ticks;
    log_limited(&records->overrun_log, 5, begun_late ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING,
                "overrun: the tick at %" PRId64 " covers %" PRIu64 " ms, after %" PRIu64
                " missed periods, and took %.1f ms to read; give the sensor more CPU, or lengthen the period",
                records->timestamp_ms, interval_ns / NS_PER_MS, missed, (double)read_ns / NS_PER_MS);
    json_object *fields = json_object_new_object();
    json_set_u64(fields, "interval_ns", interval_ns);
    json_set_u64(fields, "missed_periods", missed);
    json_set_u64(fields, "read_ns", (uint64_t)read_ns);
    record(records, "overrun", fields);
}

static void record_clock_step(const struct records *records, int64_t step_ns)
{
    log_warning("the wall clock was set by %+.3f s; %s", (double)step_ns / NS_PER_S,
                step_ns > 0 ? "timestamps follow it"
                            : "timestamps never go back, and stay ahead of it until the sensor is restarted");
    json_object *fields = json_object_new_object();
    json_set(fields, "step_ns", json_object_new_int64(step_ns));
    record(records, "clock_step", fields);
}

void records_at_tick(struct records *records, const struct boundary *boundary, bool overrun, uint64_t interval_ns,
                     int64_t read_ns)
{
    if (boundary->clock_step_ns)
        record_clock_step(records, boundary->clock_step_ns);
    if (overrun)
        record_overrun(records, boundary->missed_periods, interval_ns, read_ns);
    if (!records->uncounted_count)
        return;
    json_object *fields = json_object_new_object();
    json_set_u64(fields, "count", records->uncounted_count);
    json_set(fields, "targets", steal(records->uncounted));
    records->uncounted_count = records->uncounted_name_bytes = 0;
    record(records, "uncounted", fields);
}

void records_first_tick(const struct records *records, uint64_t interval_ns)
{
    json_object *fields = json_object_new_object();
    json_set_u64(fields, "interval_ns", interval_ns);
    record(records, "interval", fields);
}

void records_lost_tick(const struct records *records)
{
    log_error("lost the tick at %" PRId64 ": out of memory", records->timestamp_ms);
    json_object *fields = json_object_new_object();
    json_set_text(fields, "reason", "out_of_memory");
    json_set(fields, "first_timestamp", json_object_new_int64(records->timestamp_ms));
    json_set(fields, "last_timestamp", json_object_new_int64(records->timestamp_ms));
    json_set_u64(fields, "count", 1);
    json_set(fields, "uncertain", json_object_new_boolean(false));
    record(records, "drop", fields);
}

void records_stop(const struct records *records, uint64_t interval_ns)
{
    const struct health *health = records->setup->health;
    json_object *fields = json_object_new_object();
    json_set_u64(fields, "interval_ns", interval_ns);
    json_set_u64(fields, "ticks", health->ticks);
    json_set_u64(fields, "overruns", health->overruns);
    json_set_u64(fields, "missed_targets", health->missed_targets);
    json_set_u64(fields, "refused_targets", health->refused_targets);
    json_set_u64(fields, "multiplexed_rows", health->multiplexed_rows);
    json_set_u64(fields, "read_mean_ns", health->read_total_ns / MAX(1, health->ticks));
    json_set_u64(fields, "read_max_ns", health->read_max_ns);
    json_set_u64(fields, "skew_mean_ns", health->skew_total_ns / MAX(1, health->ticks));
    json_set_u64(fields, "skew_max_ns", health->skew_max_ns);
    struct own_cost cost = own_cost_now();
    json_set_u64(fields, "elapsed_ns", (uint64_t)(cost.at_ns - records->cost_at_begin.at_ns));
    json_set_u64(fields, "cpu_time_ns", cost.cpu_time_ns - records->cost_at_begin.cpu_time_ns);
    json_set_u64(fields, "wakeups", cost.wakeups - records->cost_at_begin.wakeups);
    json_set_u64(fields, "setup_cpu_time_ns", records->cost_at_begin.cpu_time_ns - records->setup->earlier_cpu_ns);
    record(records, "stop", fields);
}
