/* What this machine makes of a config: it opens all that a run would, and closes it again. */
#include "check_volume.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/daemon/check_report.h>
#include <sensor/daemon/startup.h>
#include <sensor/discovery/discovery.h>

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/capability.h>

struct found_targets {
    size_t count;
    struct target *sample; /* borrowed */
};

static bool has_capability(cap_t held, cap_value_t capability)
{
    cap_flag_value_t value = CAP_CLEAR;
    return held && cap_get_flag(held, capability, CAP_EFFECTIVE, &value) == 0 && value == CAP_SET;
}

static bool check_permission(struct check_report *report, const struct host *host, bool needed)
{
    cap_t held = cap_get_proc();
    const char *capability = has_capability(held, CAP_PERFMON)     ? "CAP_PERFMON"
                             : has_capability(held, CAP_SYS_ADMIN) ? "CAP_SYS_ADMIN"
                                                                   : "neither CAP_PERFMON nor CAP_SYS_ADMIN";
    cap_free(held);
    char state[128];
    int paranoia;
    if (host_perf_paranoia(&paranoia))
        snprintf(state, sizeof state, "%s, perf_event_paranoid %d", capability, paranoia);
    else
        snprintf(state, sizeof state, "%s, no perf_event_paranoid", capability);
    struct error err;
    if (counters_permitted(host, &err)) {
        report_add(report, "permission", VERDICT_OK, "%s", state);
        return true;
    }
    error_wrap(&err, "%s", state);
    if (needed)
        return report_failure(report, "permission", &err);
    report_add(report, "permission", VERDICT_WARNING, "%s", err.message);
    return true;
}

static void check_pmu(struct check_report *report, const struct host *host)
{
    size_t sockets = host_socket_count(host);
    report_add(report, "cpus", VERDICT_OK, "%zu online of %zu, in %zu socket%s", host_online_cpu_count(host),
               host->cpu_count, sockets, sockets == 1 ? "" : "s");
    auto_buffer struct buffer names = {0};
    for (size_t i = 0; i < host->core_pmu_count; i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", host->core_pmus[i]->name);
    if (names.length && buffer_text(&names))
        report_add(report, "pmu", VERDICT_OK, "%s", names.data);
    else
        report_add(report, "pmu", VERDICT_WARNING,
                   "no hardware PMU, so only software events; in a virtual machine, turn on the virtual PMU");
}

static void check_rapl(struct check_report *report, const struct host *host)
{
    struct error err;
    auto_json json_object *rapl = counters_describe_rapl(host, &err);
    if (!rapl) {
        report_add(report, "rapl", VERDICT_WARNING, "%s", err.message);
        return;
    }
    auto_buffer struct buffer names = {0};
    json_object *domains = json_object_object_get(rapl, "domains");
    for (size_t i = 0; i < json_object_array_length(domains); i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", json_object_get_string(json_object_array_get_idx(domains, i)));
    report_add(report, "rapl", VERDICT_OK, "%s through %s", buffer_text(&names) ? names.data : "",
               json_text(rapl, "source"));
}

/* A run stops at the first event that fails. This names them all. */
static void explain_failure(struct check_report *report, const struct config *config, const struct host *host,
                            const struct error *first)
{
    bool told = false;
    for (const struct group_config *group = config->groups; group < config->groups + config->group_count; group++) {
        for (size_t e = 0; e < group->events.count; e++) {
            const char *name = group->events.items[e];
            struct error err;
            if (counters_try_event(host, name, &err)) {
                report_add(report, "event", VERDICT_OK, "%s: %s opens by itself", group->name, name);
                continue;
            }
            error_wrap(&err, "group \"%s\"", group->name);
            bool is_first = strcmp(err.message, first->message) == 0;
            told |= is_first;
            if (domain_of_event(name) != DOMAIN_NONE && !is_first) /* a run may just leave that domain out */
                report_add(report, "event", VERDICT_WARNING, "%s", err.message);
            else
                report_failure(report, "event", &err);
        }
    }
    if (!told)
        report_failure(report, "counting", first);
}

static void report_event(struct check_report *report, json_object *group, json_object *event)
{
    auto_buffer struct buffer how = {0};
    json_object *encodings = json_object_object_get(event, "encodings");
    for (size_t i = 0; encodings && i < json_object_array_length(encodings); i++) {
        json_object *encoding = json_object_array_get_idx(encodings, i);
        buffer_printf(&how, "%s %s, ", json_text(encoding, "pmu"), json_text(encoding, "config"));
    }
    report_add(report, "event", VERDICT_OK, "%s: %s (%sby %s) for %s, on CPUs %s", json_text(group, "name"),
               json_text(event, "name"), buffer_text(&how) ? how.data + strspn(how.data, " ") : "",
               json_text(event, "resolved_by"),
               strcmp(json_text(group, "scope"), "system") == 0 ? "the machine" : "each target",
               json_text(group, "cpus"));
}

static void report_plan(struct check_report *report, const struct config *config, json_object *plan)
{
    json_object *groups = json_object_object_get(plan, "groups");
    for (size_t g = 0; g < json_object_array_length(groups); g++) {
        json_object *group = json_object_array_get_idx(groups, g);
        json_object *events = json_object_object_get(group, "events");
        for (size_t e = 0; e < json_object_array_length(events); e++)
            report_event(report, group, json_object_array_get_idx(events, e));
    }
    json_object *meters = json_object_object_get(plan, "meters");
    for (size_t i = 0; meters && i < json_object_array_length(meters); i++) {
        json_object *meter = json_object_array_get_idx(meters, i);
        const char *domain = json_text(meter, "domain");
        unsigned index = (unsigned)json_object_get_int(json_object_object_get(meter, "index"));
        report_add(report, "meter", VERDICT_OK, "%s of %s through %s: %s", domain,
                   domain_place(domain_named(domain), index).text, json_text(meter, "source"),
                   json_text(meter, "name"));
    }
    json_object *notes = json_object_object_get(plan, "notes");
    for (size_t i = 0; i < json_object_array_length(notes); i++)
        report_add(report, "note", VERDICT_WARNING, "%s", json_object_get_string(json_object_array_get_idx(notes, i)));
    if (json_object_get_boolean(json_object_object_get(plan, "multiplexed")))
        report_add(report, "counting", VERDICT_WARNING, "the groups do not fit on the PMU together, and take turns; %s",
                   config->scale_multiplexed ? "their counts will be estimates"
                                             : "drop events, or set \"scale_multiplexed\": true");
}

static void count_target(void *context, struct target *target)
{
    struct found_targets *found = context;
    found->count++;
    if (!found->sample || strcmp(found->sample->spec.path, "/") == 0)
        found->sample = target;
}

static bool try_target(struct counters *counters, const struct target *target, struct error *err)
{
    struct counter_set *set = counter_set_open(counters, target, err);
    bool opened = set != NULL;
    counter_set_close(set);
    if (opened || err->cause == ENOENT)
        return true;
    err->status = STATUS_UNSUPPORTED;
    return error_wrap(err, "%s", target->spec.name);
}

static void report_budget(struct check_report *report, const struct budget *budget, size_t targets)
{
    report_add(report, "descriptors", VERDICT_OK,
               "%" PRIu64 ", with %" PRIu64 " for each of %zu targets; the limit is %" PRIu64,
               budget->limits.used_descriptors + budget->descriptors_per_target * targets,
               budget->descriptors_per_target, targets, budget->limits.descriptors);
    const char *bound = "";
    uint64_t capacity = budget_capacity(budget, targets, &bound);
    if (capacity < targets)
        report_add(report, "limits", VERDICT_WARNING, "only %" PRIu64 " of %zu targets fit %s", capacity, targets,
                   bound);
}

struct lacking_files {
    struct counters *counters;
    size_t count;
    struct error first;
};

static void try_files(void *context, struct target *target)
{
    struct lacking_files *lacking = context;
    struct error later;
    lacking->count += !counters_try_files(lacking->counters, target, lacking->count ? &later : &lacking->first);
}

static void check_files(struct check_report *report, struct counters *counters, const struct snapshot *snapshot)
{
    struct lacking_files lacking = {.counters = counters};
    const struct target machine = {.spec = {.path = "", .name = TARGET_ALL, .kind = TARGET_MACHINE}};
    if (!counters_try_files(counters, &machine, &lacking.first))
        report_add(report, "files", VERDICT_WARNING, "%s", lacking.first.message);
    if (snapshot)
        snapshot_visit(snapshot, try_files, &lacking);
    if (lacking.count)
        report_add(report, "files", VERDICT_WARNING, "missing for %zu target%s; %s", lacking.count,
                   lacking.count == 1 ? "" : "s", lacking.first.message);
}

static void check_targets(struct check_report *report, struct config *config, const struct startup *startup)
{
    struct error err;
    struct snapshot *snapshot = startup->hierarchy ? snapshot_take(config, startup->hierarchy, &err) : NULL;
    struct found_targets found = {0};
    if (snapshot)
        snapshot_visit(snapshot, count_target, &found);
    if ((startup->hierarchy && !snapshot) || (found.sample && !try_target(startup->counters, found.sample, &err)))
        report_failure(report, "counting", &err);
    else if (snapshot && !counters_need_perf(config) && !schema_has_internal(counters_schema(startup->counters)))
        report_add(report, "targets", found.count ? VERDICT_OK : VERDICT_WARNING, "%zu now; see `sensor targets`",
                   found.count);
    else if (snapshot)
        report_add(report, "targets", found.count ? VERDICT_OK : VERDICT_WARNING,
                   "%zu now, through the %s back end; see `sensor targets`", found.count,
                   json_text(report->counters, "backend"));
    check_files(report, startup->counters, snapshot);
    report_budget(report, &startup->budget, found.count);
    check_volume(report, config, startup, snapshot);
    snapshot_free(snapshot);
}

static void check_meters(struct check_report *report, struct counters *counters)
{
    const struct meter_fault *faults = NULL;
    size_t count = counters_try_meters(counters, &faults);
    for (size_t i = 0; i < count; i++)
        report_add(report, "meter", VERDICT_WARNING, "%s of %s: %s", faults[i].name,
                   domain_place(faults[i].gap.domain, faults[i].gap.socket).text, faults[i].problem.message);
}

/* Says what the machine has, whatever the config makes of it. False if no counter of the config could open. */
static bool check_host(struct check_report *report, const struct config *config)
{
    struct error err;
    struct host *host = host_open(config->sysfs_root, &err);
    if (!host)
        return report_failure(report, "cpus", &err);
    report->host = host_describe(host);
    bool permitted = check_permission(report, host, counters_need_perf(config)); /* powercap and cgroup files do not */
    check_pmu(report, host);
    check_rapl(report, host);
    host_close(host);
    return permitted;
}

void check_machine(struct check_report *report, struct config *config)
{
    static const char *const subjects[] = {
        [STARTUP_HIERARCHY] = "cgroups", [STARTUP_HOST] = "cpus",        [STARTUP_PRIVILEGES] = "permission",
        [STARTUP_BUDGET] = "limits",     [STARTUP_SAMPLER] = "counting",
    };
    bool possible = check_host(report, config);
    config->meters.only_tried = true;
    struct health health = {0};
    struct startup startup;
    struct error err;
    bool opened = startup_open(&startup, (struct sampler_setup){.config = config, .health = &health},
                               (struct startup_options){0}, &err);
    report->cgroups = startup_describe_cgroups(&startup);
    if (startup.hierarchy)
        report_add(report, "cgroups", VERDICT_OK, "v%d, below %s", startup.hierarchy->version, startup.hierarchy->base);
    if (startup.counters && (report->counters = counters_describe(startup.counters)))
        report_plan(report, config, report->counters);
    if (opened) {
        check_meters(report, startup.counters);
        check_targets(report, config, &startup);
    } else if (possible && startup.stage == STARTUP_COUNTERS) {
        explain_failure(report, config, startup.host, &err);
    } else if (possible || startup.stage == STARTUP_HIERARCHY) {
        report_failure(report, subjects[startup.stage], &err);
    }
    startup_close(&startup);
}
