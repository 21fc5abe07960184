/* The one table of energy domains. */
#include <sensor/data/domain.h>

#include <stdio.h>
#include <string.h>
#include <strings.h>

const struct domain_info energy_domains[DOMAIN_COUNT + 1] = {
    [DOMAIN_PKG] = {"pkg", "RAPL_ENERGY_PKG", "power/energy-pkg/", "package", "Energy of the processor package", true},
    [DOMAIN_DRAM] = {"dram", "RAPL_ENERGY_DRAM", "power/energy-ram/", "dram", "Energy of the memory", true},
    [DOMAIN_CORES] = {"cores", "RAPL_ENERGY_CORES", "power/energy-cores/", "core", "Energy of the package's cores",
                      false},
    [DOMAIN_GPU] = {"gpu", "RAPL_ENERGY_GPU", "power/energy-gpu/", "uncore", "Energy of the built-in GPU", false},
    [DOMAIN_PSYS] = {"psys", "RAPL_ENERGY_PSYS", "power/energy-psys/", "psys", "Energy of the whole platform", false},
    [DOMAIN_ACCEL] = {"accel", .description = "Energy of a discrete GPU", .in_total = true, .extent = EXTENT_DEVICE},
    [DOMAIN_NODE] = {"node", .description = "Energy of the whole machine", .extent = EXTENT_NODE},
};

enum domain domain_named(const char *name)
{
    enum domain domain = 0;
    while (domain < DOMAIN_COUNT && strcmp(name, energy_domains[domain].name) != 0)
        domain++;
    return domain;
}

enum domain domain_of_event(const char *event)
{
    const char *pmu_end = strstr(event, "::"); /* as in libpfm4's "rapl::RAPL_ENERGY_PKG" */
    event = pmu_end ? pmu_end + 2 : event;
    enum domain domain = 0;
    while (domain < RAPL_DOMAIN_COUNT && strcasecmp(event, energy_domains[domain].event) != 0 &&
           strcasecmp(event, energy_domains[domain].perf_event) != 0)
        domain++;
    return domain < RAPL_DOMAIN_COUNT ? domain : DOMAIN_NONE;
}

struct domain_place domain_place(enum domain domain, unsigned index)
{
    struct domain_place place = {"the machine"};
    enum extent extent = energy_domains[domain].extent;
    if (extent != EXTENT_NODE)
        snprintf(place.text, sizeof place.text, "%s %u", extent == EXTENT_DEVICE ? "device" : "socket", index);
    return place;
}
