/*
 * Stands in for libnvidia-ml.so.1, with the types and errors of NVML's reference and none of the sensor's own. The
 * machine is the directory $NVML_STAND_IN, which tests/support/gpus.py describes and writes.
 */
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    SUCCESS = 0,
    UNINITIALIZED = 1,
    INVALID_ARGUMENT = 2,
    NOT_SUPPORTED = 3,
    NO_PERMISSION = 4,
    NOT_FOUND = 6,
    INSUFFICIENT_SIZE = 7,
    DRIVER_NOT_LOADED = 9,
    GPU_IS_LOST = 15,
    MAX_DEVICES = 16,
    MAX_LINE = 64,
};

struct device {
    unsigned slot; /* its directory */
};

struct pci_info {
    char bus_id_legacy[16];
    unsigned domain, bus, device, pci_device_id, pci_subsystem_id;
    char bus_id[32];
};

struct sample {
    unsigned pid;
    unsigned long long timestamp;
    unsigned sm, memory, encoder, decoder;
};

static struct device devices[MAX_DEVICES] = {{0}, {1}, {2},  {3},  {4},  {5},  {6},  {7},
                                             {8}, {9}, {10}, {11}, {12}, {13}, {14}, {15}};
static atomic_int initializations;
static atomic_ullong initialized_load;

static FILE *open_file(const struct device *device, const char *name)
{
    char path[PATH_MAX];
    if (device)
        snprintf(path, sizeof path, "%s/%u/%s", getenv("NVML_STAND_IN"), device->slot, name);
    else
        snprintf(path, sizeof path, "%s/%s", getenv("NVML_STAND_IN"), name);
    return fopen(path, "re");
}

static unsigned long long number(const struct device *device, const char *name, unsigned long long otherwise)
{
    FILE *file = open_file(device, name);
    char line[MAX_LINE];
    if (!file)
        return otherwise;
    unsigned long long value = fgets(line, sizeof line, file) ? strtoull(line, NULL, 10) : otherwise;
    fclose(file);
    return value;
}

static int check_library(void)
{
    if (!initializations)
        return UNINITIALIZED;
    return number(NULL, "load", 0) == initialized_load ? SUCCESS : DRIVER_NOT_LOADED;
}

static int check(const struct device *device, const void *result, const char *error_file)
{
    if (check_library())
        return check_library();
    if (!device || !result)
        return INVALID_ARGUMENT;
    while (number(device, "hang", 0))
        usleep(20000);
    return (int)number(device, "error", number(device, error_file, SUCCESS));
}

int nvmlInit_v2(void)
{
    while (number(NULL, "hang", 0))
        usleep(20000);
    int status = (int)number(NULL, "error", SUCCESS);
    if (status == SUCCESS && !initializations++)
        initialized_load = number(NULL, "load", 0);
    return status;
}

int nvmlShutdown(void)
{
    if (initializations)
        initializations--;
    return SUCCESS;
}

const char *nvmlErrorString(int status)
{
    static const char *const texts[] = {[NOT_SUPPORTED] = "Not Supported",
                                        [NO_PERMISSION] = "Insufficient Permissions",
                                        [DRIVER_NOT_LOADED] = "Driver Not Loaded",
                                        [GPU_IS_LOST] = "GPU is lost"};
    return status >= 0 && status <= GPU_IS_LOST && texts[status] ? texts[status] : "Unknown Error";
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    if (!check_library())
        *count = (unsigned)number(NULL, "count", 0);
    return check_library();
}

/* The reference promises no order, so each load of the driver has another. */
int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct device **device)
{
    unsigned long long count = number(NULL, "count", 0);
    if (index >= count || count > MAX_DEVICES)
        return INVALID_ARGUMENT;
    struct device *found = &devices[(index + initialized_load) % count];
    int status = check(found, device, "error");
    if (!status)
        *device = found;
    return status;
}

int nvmlDeviceGetName(struct device *device, char *name, unsigned size)
{
    int status = check(device, name, "error");
    return status ? status : snprintf(name, size, "NVIDIA Stand-In") < (int)size ? SUCCESS : INSUFFICIENT_SIZE;
}

int nvmlDeviceGetUUID(struct device *device, char *uuid, unsigned size)
{
    int status = check(device, uuid, "error");
    if (status)
        return status;
    return snprintf(uuid, size, "GPU-00000000-0000-0000-0000-%012u", device->slot) < (int)size ? SUCCESS
                                                                                               : INSUFFICIENT_SIZE;
}

int nvmlDeviceGetPciInfo_v3(struct device *device, struct pci_info *pci)
{
    int status = check(device, pci, "error");
    if (status)
        return status;
    unsigned function = number(NULL, "one_slot", 0) ? device->slot : 0;
    *pci = (struct pci_info){.bus = 0x3b + device->slot - function, .pci_device_id = 0x233010de};
    snprintf(pci->bus_id_legacy, sizeof pci->bus_id_legacy, "0000:%02X:00.%u", pci->bus & 0xffU, function & 7U);
    snprintf(pci->bus_id, sizeof pci->bus_id, "00000000:%02X:00.%u", pci->bus & 0xffU, function & 7U);
    return SUCCESS;
}

int nvmlDeviceGetTotalEnergyConsumption(struct device *device, unsigned long long *energy_mj)
{
    int status = check(device, energy_mj, "energy_error");
    if (!status)
        *energy_mj = number(device, "energy_mj", 0);
    return status;
}

int nvmlDeviceGetPowerUsage(struct device *device, unsigned *power_mw)
{
    int status = check(device, power_mw, "power_error");
    if (!status)
        *power_mw = (unsigned)number(device, "power_mw", 0);
    return status;
}

int nvmlDeviceGetMigMode(struct device *device, unsigned *current, unsigned *pending)
{
    int status = check(device, current, "error");
    if (status || !current || !pending)
        return status ? status : INVALID_ARGUMENT;
    unsigned long long mode = number(device, "mig", ULLONG_MAX);
    if (mode == ULLONG_MAX)
        return NOT_SUPPORTED;
    *current = *pending = (unsigned)mode;
    return SUCCESS;
}

/* There is a new sample of each line of "processes", "PID SM ENCODER DECODER", at each multiple of "sample_us". */
int nvmlDeviceGetProcessUtilization(struct device *device, struct sample *samples, unsigned *count,
                                    unsigned long long last_seen_us)
{
    int status = check(device, count, "use_error");
    if (status || number(device, "mig", 0))
        return status ? status : NOT_SUPPORTED;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    unsigned long long stamp_us = (unsigned long long)now.tv_sec * 1000000 + (unsigned long long)now.tv_nsec / 1000;
    stamp_us = number(device, "stamp_us", stamp_us - stamp_us % number(device, "sample_us", 1));
    FILE *file = stamp_us > last_seen_us ? open_file(device, "processes") : NULL;
    unsigned found = 0;
    for (char line[MAX_LINE], *at; file && (at = fgets(line, sizeof line, file)); found++) {
        unsigned fields[4];
        for (size_t i = 0; i < 4; i++)
            fields[i] = (unsigned)strtoul(at, &at, 10);
        if (samples && found < *count)
            samples[found] = (struct sample){fields[0], stamp_us, fields[1], 7, fields[2], fields[3]};
    }
    if (file)
        fclose(file);
    if (!found)
        return NOT_FOUND;
    status = samples && found <= *count ? SUCCESS : INSUFFICIENT_SIZE;
    *count = found;
    return status;
}
