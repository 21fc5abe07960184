/* Searches every known event name: for `sensor events`, and for suggestions. */
#include "resolve.h"
#include "sources/cgroup/probe.h"
#include "sources/rapl/rapl.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>
#include <sensor/base/text.h>
#include <sensor/data/cgroup_events.h>

#include <errno.h>
#include <fnmatch.h>
#include <string.h>

enum {
    MAX_SUGGESTIONS = 3,
    MIN_TYPOS = 2,
};

struct catalog {
    const struct host *host;
    struct rapl *rapl;
    json_object *seen; /* a set of names */
};

static bool catalog_open(struct catalog *catalog, const struct host *host, struct error *err)
{
    *catalog = (struct catalog){.host = host, .rapl = rapl_detect(host, err), .seen = json_object_new_object()};
    return (catalog->rapl && catalog->seen) || error_no_memory(err);
}

static void catalog_close(struct catalog *catalog)
{
    free(catalog->rapl);
    json_object_put(catalog->seen);
}

static void catalog_walk(const struct catalog *catalog, name_visitor *visit, void *context)
{
    for (unsigned d = 0; d < RAPL_DOMAIN_COUNT; d++)
        visit(context, energy_domains[d].event, energy_domains[d].description);
    list_known_names(visit, context);
    for (const struct cgroup_event *event = cgroup_events; event->name; event++) {
        char description[128];
        snprintf(description, sizeof description, "%s (cgroup file)", event->description);
        visit(context, event->name, description);
    }
    list_sysfs_names(catalog->host, visit, context);
    list_libpfm_names(visit, context);
}

static bool catalog_resolve(const struct catalog *catalog, const char *name, struct event *event, struct error *err)
{
    enum domain domain = domain_of_event(name);
    if (domain == DOMAIN_NONE)
        return event_resolve(catalog->host, name, event, err);
    enum source_id source;
    if (!rapl_choose(catalog->rapl, 1U << domain, &source)) {
        rapl_explain(catalog->rapl, catalog->host, 1U << domain, err);
        return error_wrap(err, "cannot count \"%s\"", name);
    }
    rapl_make_event(catalog->rapl, source, domain, name, event);
    return true;
}

/* Whether the name opens here, and comes up for the first time. */
static bool catalog_admit(const struct catalog *catalog, const char *name, struct event *event)
{
    struct error err;
    return !json_object_object_get_ex(catalog->seen, name, NULL) &&
           json_object_object_add(catalog->seen, name, NULL) == 0 && catalog_resolve(catalog, name, event, &err);
}

struct suggestions {
    struct catalog catalog;
    const char *typed;
    size_t distance; /* of those in `names`, or the greatest that is allowed */
    size_t count;
    struct buffer names;
};

/* "msr/tsc/" is also near "tcs". */
static size_t distance_to(const char *typed, const char *name)
{
    size_t whole = text_distance(typed, name);
    const char *slash = strchr(name, '/');
    if (!slash)
        return whole;
    char bare[128];
    snprintf(bare, sizeof bare, "%.*s", (int)strcspn(slash + 1, "/"), slash + 1);
    size_t part = text_distance(typed, bare);
    return part < whole ? part : whole;
}

static void consider(void *context, const char *name, UNUSED const char *description)
{
    struct suggestions *best = context;
    size_t distance = distance_to(best->typed, name);
    struct event event;
    if (distance > best->distance || (distance == best->distance && best->count == MAX_SUGGESTIONS) ||
        !catalog_admit(&best->catalog, name, &event))
        return;
    if (distance < best->distance) {
        buffer_clear(&best->names);
        best->count = 0;
        best->distance = distance;
    }
    buffer_printf(&best->names, "%s\"%s\"", best->count++ ? " or " : "", name);
}

/* The cores' own are "cpu", "cpu_core" and the like, and Arm's "armv8_pmuv3_0" and the like. */
static bool names_another_pmu(const char *name)
{
    return strchr(name, '/') && strncasecmp(name, "cpu", strlen("cpu")) != 0 &&
           strncasecmp(name, "armv", strlen("armv")) != 0;
}

bool event_suggest(const struct host *host, const char *name, struct error *err)
{
    if (err->cause != ENOENT)
        return false;
    struct suggestions best = {.typed = name, .distance = MIN_TYPOS + strlen(name) / 8};
    struct error failure;
    if (catalog_open(&best.catalog, host, &failure))
        catalog_walk(&best.catalog, consider, &best);
    if (best.count && buffer_text(&best.names))
        error_advise(err, "did you mean %s?", best.names.data);
    else if (strchr(name, '.') && cgroup_event_explain_unknown(name, &failure))
        error_advise(err, "see `sensor events cgroup`");
    else if (host->core_pmu_count || names_another_pmu(name))
        error_advise(err, "see `sensor events`");
    else
        error_advise(err, "there is no hardware PMU here; see `sensor events`");
    buffer_free(&best.names);
    catalog_close(&best.catalog);
    return false;
}

bool counters_try_event(const struct host *host, const char *name, struct error *err)
{
    __attribute__((cleanup(catalog_close))) struct catalog catalog;
    struct event event;
    return catalog_open(&catalog, host, err) &&
           (catalog_resolve(&catalog, name, &event, err) || event_suggest(host, name, err));
}

struct listing {
    struct catalog catalog;
    const char *glob;
    json_object *events;
};

static void list(void *context, const char *name, const char *description)
{
    struct listing *listing = context;
    struct event event;
    if ((fnmatch(listing->glob, name, FNM_CASEFOLD) != 0 && fnmatch(listing->glob, description, FNM_CASEFOLD) != 0) ||
        !catalog_admit(&listing->catalog, name, &event))
        return;
    json_object *entry = json_object_new_object();
    json_set_text(entry, "name", name);
    json_set_text(entry, "source", event.resolver);
    json_set_text(entry, "description", description);
    json_set(entry, "by_cgroup", json_object_new_boolean(event.scope != SCOPE_SHARED));
    json_append(listing->events, entry);
}

json_object *counters_list_events(const struct host *host, const char *pattern, struct error *err)
{
    auto_free char *glob = text_format("*%s*", pattern ? pattern : "");
    auto_json json_object *events = json_object_new_array();
    struct listing listing = {.glob = glob, .events = events};
    bool ready = catalog_open(&listing.catalog, host, err) && ((events && listing.glob) || error_no_memory(err));
    bool permitted = ready && counters_permitted(host, err);
    if (ready && (permitted || pattern))
        catalog_walk(&listing.catalog, list, &listing);
    catalog_close(&listing.catalog);
    if (ready && !permitted && !json_object_array_length(events)) {
        error_suffix(err, "`sensor events cgroup` lists the events that need no privilege");
        return NULL;
    }
    if (ready && !permitted)
        log_warning("no counter is listed: %s", err->message);
    return ready ? steal(events) : NULL;
}
