/* Makes the link to one of RAPL's meters, and reads through it. */
#include "linked_meter.h"

#include <sensor/base/cleanup.h>

#include <string.h>
#include <sys/param.h>

/* RAPL advances about once a millisecond. A run that is over sooner is judged by the shorter time. */
#define FROZEN_NS (2 * NS_PER_S)
#define NEVER_ADVANCED_NS (100 * NS_PER_MS)

void linked_meter_init(struct linked_meter *meter, const struct rapl_driver *driver, const struct host *host,
                       const struct event *event, unsigned socket)
{
    *meter = (struct linked_meter){.driver = driver, .host = host, .event = event, .socket = socket};
    struct meter *account = &meter->account;
    meter_init(account, event->domain, socket, driver->name, driver->units_per_j);
    meter->whole_machine = account->guard.alternatives = event->domain == DOMAIN_PSYS;
    if (event->role != ROLE_METER) {
        account->name = event->name;
    } else if (event->domain != DOMAIN_GPU) { /* a built-in GPU that sleeps draws nothing */
        account->frozen_ns = FROZEN_NS;
        account->never_started_ns = NEVER_ADVANCED_NS;
    }
}

void linked_meter_disconnect(struct linked_meter *meter)
{
    for (struct meter_link *link = &meter->link; link->count; link->count--) {
        cleanup_close(&link->fds[link->count - 1]);
        free(steal(link->paths[link->count - 1]));
    }
}

void linked_meter_connect(struct linked_meter *meter)
{
    linked_meter_disconnect(meter);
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
        bool follows = linked && !meter->account.failing && meter->account.guard.last.count == meter->link.count;
        meter->account.guard.last = (struct meter_sample){.count = follows ? meter->link.count : 0};
    }
    if (linked) {
        meter->most_counters = MAX(meter->most_counters, meter->link.count);
        return;
    }
    linked_meter_disconnect(meter);
    meter->account.cause = cause;
    meter->account.problem = err;
}

void linked_meter_read(struct linked_meter *meter)
{
    meter->sample.count = 0;
    meter->stopped_ns = 0;
    if (!meter->link.count)
        return;
    struct error err;
    if (!meter->driver->read(meter, clock_monotonic_ns() - meter->account.guard.last_ns, &err)) {
        meter->account.cause = FAULT_UNREADABLE;
        meter->account.problem = err;
        return;
    }
    meter->sample.count = meter->link.count;
    memcpy(meter->sample.ranges, meter->link.ranges, meter->link.count * sizeof *meter->link.ranges);
}

void linked_meter_judge(struct linked_meter *meter, int64_t now_ns, int64_t suspended_ns)
{
    meter->account.failing = !meter->sample.count;
    meter_judge(&meter->account, &meter->sample, now_ns, meter->stopped_ns, suspended_ns);
}
