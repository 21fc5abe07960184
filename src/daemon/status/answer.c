/* Describes a running sensor, and judges whether it is losing data. */
#include "answer.h"

#include "problems.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

struct answer {
    const struct status_subject *subject;
    const struct status_notes *notes;
    int64_t recent_ns; /* a loss after this is still going on, for all that one can tell */
    json_object *losses;
    bool losing;
};

static bool is_recent(const struct answer *answer, int64_t time_ns)
{
    return time_ns && time_ns > answer->recent_ns;
}

PRINTF_LIKE(2) static void add_loss(struct answer *answer, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    json_append(answer->losses, json_new_text(text));
    answer->losing = true;
}

static void describe_sampling(struct answer *answer, json_object *reply)
{
    const struct health *health = answer->subject->health;
    uint64_t refused = health->refused_targets;
    uint64_t failing = health->failing_targets;
    bool stalled = health_is_stalled(health, answer->subject->config->period_ms);
    json_set_u64(reply, "ticks", health->ticks);
    json_set_u64(reply, "overruns", health->overruns);
    json_set(reply, "stalled", json_object_new_boolean(stalled));
    json_set_u64(reply, "targets", health->targets);
    json_set_u64(reply, "refused_targets", refused);
    json_set_u64(reply, "failing_targets", failing);
    json_set_u64(reply, "excluded_targets", health->excluded_targets);
    json_set_u64(reply, "missed_targets", health->missed_targets);
    if (stalled)
        add_loss(answer, "sampling has stalled; give the sensor more CPU, or restart it");
    if (is_recent(answer, answer->notes->lost_tick_ns))
        add_loss(answer, "ticks are lost for lack of memory; raise the sensor's memory limit");
    if (refused)
        add_loss(answer,
                 "%" PRIu64 " target%s refused; raise the limit that `sensor check` names, or select fewer targets",
                 refused, refused == 1 ? " is" : "s are");
    if (failing)
        add_loss(answer, "the counters of %" PRIu64 " target%s fail; the problems have the cause", failing,
                 failing == 1 ? "" : "s");
}

static bool is_loss(const struct answer *answer, const struct noted_fault *fault)
{
    bool recent = is_recent(answer, fault->noted_ns);
    return fault->harmless ? fault->ongoing && !recent : fault->ongoing || recent;
}

/* The meters of a domain; or another event of a RAPL group, which is listed only once it has failed. */
static json_object *describe_meter(struct answer *answer, const char *name)
{
    const struct status_notes *notes = answer->notes;
    json_object *faults = json_object_new_array();
    bool failing = false;
    for (const struct noted_fault *fault = notes->faults; fault < notes->faults + notes->fault_count; fault++) {
        if (strcmp(fault->domain, name) != 0 || !is_loss(answer, fault))
            continue;
        failing = true;
        json_object *json = json_object_new_object();
        json_set_u64(json, "socket", fault->socket);
        json_set_text(json, "source", fault->source);
        json_set(json, "ongoing", json_object_new_boolean(fault->ongoing));
        json_set_text(json, "message", fault->message);
        json_append(faults, json);
        add_loss(answer, "the %s meter of %s %s: %s; %s", name, domain_place(domain_named(name), fault->socket).text,
                 fault->ongoing ? "is failing" : "failed a moment ago", fault->message,
                 fault->ongoing ? "check its driver, or whatever feeds it" : "it is being read again");
    }
    json_object *meter = json_object_new_object();
    json_set_text(meter, "domain", name);
    json_set_text(meter, "state", failing ? "failing" : "ok");
    json_set(meter, "faults", faults);
    return meter;
}

static bool has_column(const struct answer *answer, enum role role, enum domain domain)
{
    return schema_find_column(answer->subject->schema, true, role, domain).group >= 0;
}

static bool is_listed(json_object *meters, const char *name)
{
    for (size_t i = 0; meters && i < json_object_array_length(meters); i++)
        if (strcmp(json_text(json_object_array_get_idx(meters, i), "domain"), name) == 0)
            return true;
    return false;
}

static json_object *describe_meters(struct answer *answer)
{
    json_object *meters = json_object_new_array();
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        if (has_column(answer, ROLE_METER, d) || has_column(answer, ROLE_ENERGY, d))
            json_append(meters, describe_meter(answer, energy_domains[d].name));
    for (size_t i = 0; i < answer->notes->fault_count; i++)
        if (!is_listed(meters, answer->notes->faults[i].domain))
            json_append(meters, describe_meter(answer, answer->notes->faults[i].domain));
    return meters;
}

static void set_figure(json_object *json, const char *key, double value)
{
    char text[32];
    snprintf(text, sizeof text, "%.6g", value);
    if (isfinite(value))
        json_set(json, key, json_object_new_double_s(value, text));
}

static json_object *describe_model(const struct answer *answer)
{
    json_object *domains = json_object_new_array();
    for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
        if (!has_column(answer, ROLE_IDLE_ENERGY, d))
            continue;
        const struct domain_basis *latest = &answer->notes->latest.domains[d];
        json_object *json = json_object_new_object();
        json_set_text(json, "domain", energy_domains[d].name);
        json_set_text(json, "method", basis_method(latest));
        set_figure(json, "baseline_watts", basis_baseline_watts(latest));
        set_figure(json, "error_percent", basis_error_percent(&answer->notes->whole.domains[d]));
        json_append(domains, json);
    }
    return domains;
}

static const char *judge_output(struct answer *answer, const struct output_stats *stats)
{
    /* An output that sums ticks drops them seldom, so it is cleared by a write, and not by time alone. */
    if (is_recent(answer, stats->dropped_ns) || (stats->dropped_ns && !stats->written_since_drop)) {
        add_loss(answer, "output %s is dropping ticks; %s, and %s", stats->label,
                 stats->up ? "see why it does not take them" : "bring it back",
                 stats->spool_limit_bytes ? "raise its spool's max_size" : "give it a spool or a larger queue_size");
        return "dropping";
    }
    if (!stats->up)
        return "down";
    bool overdue = stats->waiting_since_ns && !is_recent(answer, stats->waiting_since_ns);
    return overdue || stats->spooled_ticks ? "behind" : "ok";
}

static json_object *describe_outputs(struct answer *answer)
{
    json_object *outputs = json_object_new_array();
    struct output_stats stats;
    for (size_t i = 0; outputs_stats(answer->subject->outputs, i, &stats); i++) {
        json_object *json = json_object_new_object();
        json_set_text(json, "output", stats.label);
        json_set_text(json, "state", judge_output(answer, &stats));
        json_set(json, "up", json_object_new_boolean(stats.up));
        json_set_u64(json, "queued_ticks", stats.queued_ticks);
        json_set_u64(json, "queued_bytes", stats.queued_bytes);
        json_set_u64(json, "queue_limit_bytes", stats.queue_limit_bytes);
        json_set_u64(json, "spooled_ticks", stats.spooled_ticks);
        json_set_u64(json, "spooled_bytes", stats.spooled_bytes);
        json_set_u64(json, "spool_limit_bytes", stats.spool_limit_bytes);
        json_set_u64(json, "written_ticks", stats.written_ticks);
        json_set_u64(json, "dropped_ticks", stats.dropped_ticks);
        json_set_u64(json, "withheld_ticks", stats.withheld_ticks);
        json_append(outputs, json);
    }
    return outputs;
}

void status_answer(const struct status_subject *subject, const struct status_notes *notes, json_object *reply)
{
    const struct config *config = subject->config;
    int64_t now_ns = clock_monotonic_ns();
    struct answer answer = {subject, notes, now_ns - health_patience_ns(config->period_ms),
                            .losses = json_object_new_array()};
    json_set_text(reply, "sensor", config->name);
    json_set_text(reply, "version", SENSOR_VERSION);
    json_set_u64(reply, "pid", (uint64_t)getpid());
    json_set(reply, "timestamp", json_object_new_int64(clock_wall_ns() / NS_PER_MS));
    json_set(reply, "uptime_ms", json_object_new_int64((now_ns - subject->started_ns) / NS_PER_MS));
    json_set_u64(reply, "period_ms", config->period_ms);
    describe_sampling(&answer, reply);
    json_set(reply, "meters", describe_meters(&answer));
    json_set(reply, "model", describe_model(&answer));
    json_set(reply, "outputs", describe_outputs(&answer));
    json_set(reply, "problems", problems_describe());
    json_set(reply, "losses", answer.losses);
    json_set(reply, "losing_data", json_object_new_boolean(answer.losing));
}
