/* RAPL through powercap: a file for each die of a socket, found again by its zone's name when it is made anew. */
#include "linked_meter.h"
#include "rapl.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/parse.h>
#include <sensor/base/text.h>

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

static bool link_zone(struct linked_meter *meter, const struct zone *zone, struct error *err)
{
    struct meter_link *link = &meter->link;
    auto_free char *path = text_format(POWERCAP_DIRECTORY "/%s/energy_uj", zone->directory);
    if (!path)
        return error_no_memory(err);
    int fd = openat(meter->host->root_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        error_set_errno(err, STATUS_FAILED, "cannot open %s/%s", meter->host->root, path);
        cleanup_close(&fd);
        return false;
    }
    link->ranges[link->count] = zone->range_uj;
    link->marks[link->count] = status.st_ino;
    link->paths[link->count] = steal(path);
    link->fds[link->count++] = fd;
    return true;
}

static bool connect_meter(struct linked_meter *meter, struct error *err)
{
    struct zones zones = {0};
    bool linked = powercap_find_zones(meter->host, &zones) || error_no_memory(err);
    for (const struct zone *zone = zones.each; linked && zone < zones.each + zones.count; zone++)
        if (zone->domain == meter->event->domain && meter->link.count < MAX_METER_COUNTERS &&
            (meter->whole_machine || zone->socket == meter->socket))
            linked = link_zone(meter, zone, err);
    free(zones.each);
    if (linked && !meter->link.count && zones.obstacle.status) {
        *err = zones.obstacle;
        return false;
    }
    return linked;
}

/* Outside sysfs, as in a shared folder, a file that was removed or replaced still reads as it last did. */
static bool read_counter(struct linked_meter *meter, size_t i, struct error *err)
{
    const struct meter_link *link = &meter->link;
    struct stat status;
    char text[32] = "";
    errno = ESTALE;
    if (fstatat(meter->host->root_fd, link->paths[i], &status, 0) < 0 || status.st_ino != link->marks[i] ||
        pread(link->fds[i], text, sizeof text - 1, 0) < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot read %s/%s", meter->host->root, link->paths[i]);
    return parse_u64(text, &meter->sample.values[i], err) ||
           error_set(err, STATUS_FAILED, "cannot read %s/%s: it holds no number", meter->host->root, link->paths[i]);
}

static bool read_meter(struct linked_meter *meter, UNUSED int64_t elapsed_ns, struct error *err)
{
    for (size_t i = 0; i < meter->link.count; i++)
        if (!read_counter(meter, i, err))
            return false;
    return true;
}

const struct rapl_driver powercap_driver = {
    .name = "powercap",
    .units_per_j = MICRO_PER_UNIT,
    .to_perf_units = meter_perf_units,
    .connect = connect_meter,
    .read = read_meter,
};
