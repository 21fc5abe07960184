/* Finds RAPL's domains, and chooses between perf and powercap. */
#include "rapl.h"

#include "sources/events/resolve.h"
#include "sources/perf/perf_group.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>

static bool detect_powercap(const struct host *host, struct rapl *rapl)
{
    struct zones zones = {0};
    bool found = powercap_find_zones(host, &zones);
    size_t counts[RAPL_DOMAIN_COUNT] = {0};
    for (size_t z = 0; z < zones.count; z++)
        counts[zones.each[z].domain]++;
    free(zones.each);
    /* A column needs a value on every socket. */
    for (unsigned d = 0; d < RAPL_DOMAIN_COUNT; d++)
        if (counts[d] && (d == DOMAIN_PSYS || counts[d] == counts[DOMAIN_PKG]))
            rapl->powercap_domains |= 1U << d;
    rapl->powercap_domains &= ~zones.denied_domains;
    rapl->denied_domains = zones.denied_domains;
    rapl->denial = zones.obstacle;
    return found;
}

struct rapl *rapl_detect(const struct host *host, struct error *err)
{
    struct rapl *rapl = calloc(1, sizeof *rapl);
    if (!rapl || !detect_powercap(host, rapl)) {
        free(rapl);
        error_no_memory(err);
        return NULL;
    }
    /* The kernel's own description, never libpfm's, which encodes domains that do not exist and lacks new CPUs. */
    for (unsigned d = 0; d < RAPL_DOMAIN_COUNT; d++) {
        struct error failure;
        if (event_resolve(host, energy_domains[d].perf_event, &rapl->perf_events[d], &failure)) {
            rapl->perf_domains |= 1U << d;
        } else if (perf_denied(&failure)) {
            rapl->denied_domains |= 1U << d;
            if (host->reach == REACH_MACHINE || !rapl->denial.status) /* powercap is the lesser grant */
                rapl->denial = failure;
        }
    }
    unsigned readable = rapl->perf_domains | rapl->powercap_domains;
    /* A zone whose very name is hidden could be of any domain. */
    if (rapl->denial.status && !readable && !rapl->denied_domains)
        rapl->denied_domains = RAPL_ALL_DOMAINS;
    rapl->denied_domains &= ~readable;
    return rapl;
}

unsigned rapl_choose(const struct rapl *rapl, unsigned wanted, enum source_id *source)
{
    unsigned perf = rapl->perf_domains & wanted;
    unsigned powercap = rapl->powercap_domains & wanted;
    *source = __builtin_popcount(powercap) > __builtin_popcount(perf) ? SOURCE_POWERCAP : SOURCE_PERF_RAPL;
    return *source == SOURCE_POWERCAP ? powercap : perf;
}

void rapl_make_event(const struct rapl *rapl, enum source_id source, enum domain domain, const char *name,
                     struct event *event)
{
    if (source == SOURCE_PERF_RAPL)
        *event = rapl->perf_events[domain];
    else
        *event = (struct event){.scope = SCOPE_SHARED, .core_types = ~0U, .resolver = "powercap"};
    snprintf(event->name, sizeof event->name, "%s", name);
    snprintf(event->unit, sizeof event->unit, "J");
    event->scale = J_PER_RAPL_UNIT;
    event->role = ROLE_METER;
    event->domain = domain;
}

bool rapl_explain(const struct rapl *rapl, const struct host *host, unsigned wanted, struct error *err)
{
    if (rapl->denied_domains & wanted) {
        *err = rapl->denial;
        return false;
    }
    auto_buffer struct buffer others = {0};
    for (unsigned d = 0; d < RAPL_DOMAIN_COUNT; d++)
        if ((rapl->perf_domains | rapl->powercap_domains) >> d & 1)
            buffer_printf(&others, "%s%s", others.length ? ", " : "", energy_domains[d].event);
    if (others.length && buffer_text(&others))
        return error_set(err, STATUS_UNSUPPORTED, "this machine's RAPL lacks that domain; it has %s", others.data);
    error_set(err, STATUS_UNSUPPORTED, "this machine has no RAPL, in the \"power\" PMU or in %s/" POWERCAP_DIRECTORY,
              host->root);
    if (host->vendor == VENDOR_ARM)
        return error_advise(err, "only Intel and AMD processors have it");
    return error_advise(err, "virtual machines rarely do; on bare metal run `modprobe rapl` or `modprobe "
                             "intel_rapl_msr`, and in a container mount the host's /sys and set \"sysfs_root\"");
}

json_object *counters_describe_rapl(const struct host *host, struct error *err)
{
    auto_free struct rapl *rapl = rapl_detect(host, err);
    if (!rapl)
        return NULL;
    enum source_id source;
    unsigned found = rapl_choose(rapl, RAPL_ALL_DOMAINS, &source);
    if (!found) {
        rapl_explain(rapl, host, RAPL_ALL_DOMAINS, err);
        return NULL;
    }
    auto_json json_object *object = json_object_new_object();
    auto_json json_object *domains = json_object_new_array();
    if (!object || !domains) {
        error_no_memory(err);
        return NULL;
    }
    for (unsigned d = 0; d < RAPL_DOMAIN_COUNT; d++)
        if (found >> d & 1)
            json_append(domains, json_new_text(energy_domains[d].name));
    json_set_text(object, "source", source == SOURCE_POWERCAP ? "powercap" : "perf");
    json_set(object, "domains", steal(domains));
    return steal(object);
}
