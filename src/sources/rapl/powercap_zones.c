/* Finds RAPL's zones in powercap. Their numbers mean nothing: each is known by its name and its parent's. */
#include "rapl.h"

#include <sensor/base/cleanup.h>
#include <sensor/host/privileges.h>

#include <errno.h>
#include <fcntl.h>
#include <string.h>

/* AMD's zones have this name too. Those of intel-rapl-mmio repeat the package. */
#define ZONE_PREFIX "intel-rapl:"

struct zone_search {
    const struct host *host;
    struct zones *zones;
};

/* "package-1", or "package-1-die-0". */
static bool parse_package(const char *name, unsigned *socket, unsigned *die)
{
    if (strncmp(name, "package-", strlen("package-")) != 0)
        return false;
    char *rest;
    *socket = (unsigned)strtoul(name + strlen("package-"), &rest, 10);
    *die = strncmp(rest, "-die-", strlen("-die-")) == 0 ? (unsigned)strtoul(rest + strlen("-die-"), NULL, 10) : 0;
    return true;
}

/* For the errno value of a failure to read `path`, which is in powercap. Only the first is kept. */
static void note_obstacle(const struct zone_search *search, const char *zone, const char *path)
{
    struct error *obstacle = &search->zones->obstacle;
    if (obstacle->status)
        return;
    error_set_errno(obstacle, STATUS_UNSUPPORTED, "cannot read the powercap zone%s%s%s %s/" POWERCAP_DIRECTORY "/%s",
                    zone ? " \"" : "", zone ? zone : "", zone ? "\"," : "", search->host->root, path);
    if (obstacle->cause == EACCES || obstacle->cause == EPERM)
        error_advise(obstacle,
                     "access is denied: %s; or an administrator can run `chmod a+r %s/" POWERCAP_DIRECTORY
                     "/" ZONE_PREFIX "*/energy_uj`, which until the next boot lets every user read the machine's "
                     "power, and so infer what others compute, even their secret keys (CVE-2020-8694)",
                     privileges_remedy("run as root, or grant CAP_DAC_READ_SEARCH"), search->host->root);
    else
        error_advise(obstacle, "it is hidden, as container runtimes mask /sys/devices/virtual/powercap; mount the "
                               "host's /sys elsewhere in the container, and set \"sysfs_root\" to that");
}

static bool identify(const struct zone_search *search, const char *directory, struct zone *zone)
{
    const struct host *host = search->host;
    int top_length = (int)(strchrnul(directory + strlen(ZONE_PREFIX), ':') - directory);
    auto_free char *name = host_read(host, POWERCAP_DIRECTORY "/%s/name", directory);
    auto_free char *top = name ? host_read(host, POWERCAP_DIRECTORY "/%.*s/name", top_length, directory) : NULL;
    if (!top) {
        note_obstacle(search, NULL, directory);
        return false;
    }
    name[strcspn(name, "-")] = '\0';
    for (zone->domain = 0; strcmp(name, energy_domains[zone->domain].zone) != 0;)
        if (++zone->domain == RAPL_DOMAIN_COUNT)
            return false;
    /* On AMD "core" is the energy of a single core. */
    return zone->domain == DOMAIN_PSYS || (parse_package(top, &zone->socket, &zone->die) &&
                                           (host->vendor != VENDOR_AMD || zone->domain != DOMAIN_CORES));
}

/* On AMD every die repeats its package. Elsewhere two drivers may each offer the same die. */
static bool is_repeated(const struct zone_search *search, const struct zone *zone)
{
    for (const struct zone *other = search->zones->each; other < search->zones->each + search->zones->count; other++)
        if (zone->domain != DOMAIN_PSYS && other->domain == zone->domain && other->socket == zone->socket &&
            (other->die == zone->die || search->host->vendor == VENDOR_AMD))
            return true;
    return false;
}

/* A counter that opens is there, even if it has no number just now. */
static bool opens(const struct zone_search *search, const struct zone *zone)
{
    char path[128];
    snprintf(path, sizeof path, POWERCAP_DIRECTORY "/%s/energy_uj", zone->directory);
    auto_close int fd = openat(search->host->root_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        note_obstacle(search, energy_domains[zone->domain].zone, path + strlen(POWERCAP_DIRECTORY "/"));
    return fd >= 0;
}

static bool add_zone(void *context, const char *directory)
{
    const struct zone_search *search = context;
    struct zones *zones = search->zones;
    struct zone zone = {0};
    if (strncmp(directory, ZONE_PREFIX, strlen(ZONE_PREFIX)) != 0 || strlen(directory) >= sizeof zone.directory ||
        !identify(search, directory, &zone) || is_repeated(search, &zone))
        return true;
    snprintf(zone.directory, sizeof zone.directory, "%s", directory);
    if (!opens(search, &zone))
        zones->denied_domains |= 1U << zone.domain;
    if (!host_read_u64(search->host, &zone.range_uj, POWERCAP_DIRECTORY "/%s/max_energy_range_uj", directory))
        zone.range_uj = 0;
    struct zone *each = reallocarray(zones->each, zones->count + 1, sizeof *each);
    if (!each)
        return false;
    zones->each = each;
    each[zones->count++] = zone;
    return true;
}

static int compare_dies(const void *a, const void *b)
{
    return (int)((const struct zone *)a)->die - (int)((const struct zone *)b)->die;
}

bool powercap_find_zones(const struct host *host, struct zones *zones)
{
    struct zone_search search = {host, zones};
    if (faccessat(host->root_fd, POWERCAP_DIRECTORY, R_OK | X_OK, AT_EACCESS) < 0 && errno == EACCES)
        note_obstacle(&search, NULL, "");
    if (!host_list(host, POWERCAP_DIRECTORY, add_zone, &search))
        return false;
    if (zones->count)
        qsort(zones->each, zones->count, sizeof *zones->each, compare_dies);
    return true;
}
