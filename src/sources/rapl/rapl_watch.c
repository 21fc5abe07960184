/* Counts RAPL's files, and detects its domains again once their number has changed and come to rest. */
#include "rapl_watch.h"

#include "rapl.h"

#include <sensor/base/cleanup.h>

#include <fcntl.h>
#include <strings.h>

struct file_count {
    const struct host *host;
    size_t count;
};

static bool count_event(void *context, UNUSED const char *name)
{
    ((struct file_count *)context)->count++;
    return true;
}

static bool count_zone(void *context, const char *name)
{
    struct file_count *files = context;
    char path[PATH_MAX];
    snprintf(path, sizeof path, POWERCAP_DIRECTORY "/%s/energy_uj", name);
    files->count += faccessat(files->host->root_fd, path, R_OK, AT_EACCESS) == 0;
    return true;
}

static unsigned domains_wanted(const struct plan *plan)
{
    const struct config *config = plan->config;
    unsigned wanted = config->energy == ENERGY_OFF ? 0 : DIVIDED_DOMAINS;
    for (const struct group_config *group = config->groups; group < config->groups + config->group_count; group++) {
        if (group->automatic && strcasecmp(group->name, "rapl") == 0)
            wanted |= RAPL_ALL_DOMAINS;
        for (size_t e = 0; e < group->events.count; e++) {
            enum domain domain = domain_of_event(group->events.items[e]);
            wanted |= domain == DOMAIN_NONE ? 0 : 1U << domain;
        }
    }
    return wanted;
}

static unsigned domains_readable(const struct rapl *rapl)
{
    return rapl ? rapl->perf_domains | rapl->powercap_domains : 0;
}

static unsigned domains_missing(const struct plan *plan)
{
    return domains_wanted(plan) & ~domains_readable(plan->rapl);
}

bool rapl_watch_count(const struct plan *plan, size_t *count)
{
    if (!domains_missing(plan))
        return false;
    struct file_count files = {.host = plan->host};
    host_list(plan->host, POWERCAP_DIRECTORY, count_zone, &files);
    host_list(plan->host, PMU_DIRECTORY "/" RAPL_PMU "/events", count_event, &files);
    *count = files.count;
    return true;
}

bool rapl_watch_look(struct rapl_watch *watch, const struct plan *plan)
{
    size_t count = 0;
    if (!rapl_watch_count(plan, &count))
        return false;
    bool at_rest = count == watch->seen;
    watch->seen = count;
    if (!at_rest || count == watch->detected)
        return false;

    struct error err;
    struct host *host = host_open(plan->host->root, &err);
    auto_free struct rapl *rapl = host ? rapl_detect(host, &err) : NULL;
    if (rapl)
        watch->detected = count;
    host_close(host);
    return domains_missing(plan) & domains_readable(rapl);
}
