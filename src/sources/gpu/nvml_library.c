/* Loads NVML at run time, and puts its errors into words. */
#include "nvml_library.h"

#include <sensor/base/cleanup.h>

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#define SYMBOL(member, name, required)                                                                                 \
    {                                                                                                                  \
        name, offsetof(struct nvml_library, member), required                                                          \
    }
static const struct {
    const char *name;
    size_t offset;
    bool required;
} symbols[] = {
    SYMBOL(init, "nvmlInit_v2", true),
    SYMBOL(shutdown, "nvmlShutdown", false),
    SYMBOL(count, "nvmlDeviceGetCount_v2", true),
    SYMBOL(device, "nvmlDeviceGetHandleByIndex_v2", true),
    SYMBOL(name, "nvmlDeviceGetName", false),
    SYMBOL(uuid, "nvmlDeviceGetUUID", false),
    SYMBOL(pci, "nvmlDeviceGetPciInfo_v3", false),
    SYMBOL(energy, "nvmlDeviceGetTotalEnergyConsumption", false),
    SYMBOL(power, "nvmlDeviceGetPowerUsage", false),
    SYMBOL(samples, "nvmlDeviceGetProcessUtilization", false),
    SYMBOL(mig_mode, "nvmlDeviceGetMigMode", false),
    SYMBOL(error_text, "nvmlErrorString", false),
};

#define ALLOW_DEVICES "let the sensor open /dev/nvidiactl and /dev/nvidia0 and so on, as docs/gpus.md shows"
static const struct {
    enum nvml_status status;
    const char *remedy;
} remedies[] = {
    {NVML_ERROR_NO_PERMISSION, ALLOW_DEVICES},
    {NVML_ERROR_OPERATING_SYSTEM, ALLOW_DEVICES},
    {NVML_ERROR_DRIVER_NOT_LOADED, "load NVIDIA's driver, and " ALLOW_DEVICES},
    {NVML_ERROR_GPU_IS_LOST, "it has fallen off the bus, and needs a reset or a reboot"},
    {NVML_ERROR_LIB_RM_VERSION_MISMATCH, "the driver was updated, so load it again or reboot"},
};

bool nvml_failed(const struct nvml_library *library, enum nvml_status status, const char *what, struct error *err)
{
    const char *text = library->error_text ? library->error_text(status) : NULL;
    error_format(err, STATUS_UNSUPPORTED, "%s: %s (NVML error %u)", what, text ? text : "failed", (unsigned)status);
    for (size_t i = 0; i < COUNT_OF(remedies); i++)
        if (remedies[i].status == status)
            error_suffix(err, "%s", remedies[i].remedy);
    err->cause = status == NVML_ERROR_NO_PERMISSION || status == NVML_ERROR_OPERATING_SYSTEM ? EACCES : 0;
    return false;
}

bool nvml_library_load(struct nvml_library *library, struct error *err)
{
    *library = (struct nvml_library){.handle = dlopen(NVML_LIBRARY, RTLD_LAZY | RTLD_LOCAL)};
    if (!library->handle)
        return error_set(
            err, STATUS_UNSUPPORTED,
            "cannot load NVML: %s; install NVIDIA's driver, or in a container use NVIDIA's runtime with the "
            "driver capability \"utility\"",
            dlerror());
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        void *function = dlsym(library->handle, symbols[i].name);
        memcpy((char *)library + symbols[i].offset, &function, sizeof function);
        if (!function && symbols[i].required) {
            nvml_library_close(library);
            return error_set(err, STATUS_UNSUPPORTED, NVML_LIBRARY " lacks %s; update NVIDIA's driver",
                             symbols[i].name);
        }
    }
    return true;
}

bool nvml_library_start(struct nvml_library *library, struct error *err)
{
    enum nvml_status status = library->init();
    library->started = status == NVML_SUCCESS;
    if (library->started)
        return true;
    nvml_failed(library, status, "cannot start NVML", err);
    nvml_library_close(library);
    return false;
}

void nvml_library_close(struct nvml_library *library)
{
    if (library->started && library->shutdown)
        library->shutdown();
    if (library->handle)
        dlclose(library->handle);
    *library = (struct nvml_library){0};
}
