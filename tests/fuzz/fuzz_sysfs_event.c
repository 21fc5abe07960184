/* A PMU's files in sysfs, then an event's name. Nothing is opened. */
#include "fuzz.h"
#include "sources/events/resolve.h"

#define PMU PMU_DIRECTORY "/cpu/"

static void check_name(void *context __attribute__((unused)), const char *name, const char *description)
{
    HOLD(*name && description);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const files[] = {
        PMU "format/event",
        PMU "format/umask",
        PMU "events/ref",
        PMU "events/ref.scale",
        PMU "events/ref.unit",
        PMU "type",
        PMU "cpumask",
        "devices/system/cpu/online",
        "devices/system/cpu/cpu0/topology/physical_package_id",
        NULL,
    };
    auto_free char *name = scratch_scatter(data, size, files);
    scratch_write("devices/system/cpu/present", "0-1\n", 4);
    struct error err;
    struct host *host = host_open(scratch_enter(), &err);
    if (!host)
        return 0;
    encoder *const encoders[] = {encode_from_sysfs, encode_raw, encode_generic};
    for (size_t i = 0; i < COUNT_OF(encoders); i++)
        encoders[i](host, name, 0, &(struct encoding){0}, &err);
    list_sysfs_names(host, check_name, NULL);
    if (host->pmu_count)
        pmu_describes_code(host, host->pmus, 0x13c);
    host_close(host);
    return 0;
}
