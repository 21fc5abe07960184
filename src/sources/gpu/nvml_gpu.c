/* The meter of NVIDIA's GPUs: finds them, reads their energy or power, and finds them again after a driver's reload. */
#include "nvml_gpu.h"

#include "sources/meters/meter_type.h"
#include "sources/planning/planner.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>

#include <errno.h>
#include <pthread.h>
#include <string.h>

#define RESTART_INTERVAL_NS NS_PER_S

enum {
    MAX_GPUS = 64,
    MICRO_PER_MILLI = 1000,
};

/* What tells a GPU from the others, whose order may change when the driver is loaded again. */
struct identity {
    char uuid[NVML_TEXT_BYTES];
    char address[32];
};

struct nvml_gpu {
    struct driver *driver;
    struct identity identity;
    enum meter_kind kind;
    _Atomic(struct nvml_device *) device; /* NULL while it is to be looked for */
    atomic_bool failing;
};

struct driver {
    atomic_uint references;
    pthread_rwlock_t lock; /* calls share it, and a restart has it alone */
    struct nvml_library library;
    struct error problem; /* why the library is not open */
    int64_t restart_ns;   /* the earliest time for the next */
    size_t count;
    struct nvml_gpu gpus[MAX_GPUS];
};

static void driver_unref(struct driver *driver)
{
    if (atomic_fetch_sub(&driver->references, 1) != 1)
        return;
    nvml_library_close(&driver->library);
    free(driver);
}

struct nvml_gpu *nvml_gpu_ref(struct nvml_gpu *gpu)
{
    gpu->driver->references++;
    return gpu;
}

void nvml_gpu_unref(struct nvml_gpu *gpu)
{
    driver_unref(gpu->driver);
}

static struct identity identify(const struct nvml_library *library, struct nvml_device *device, unsigned index)
{
    struct identity identity = {0};
    struct nvml_pci pci;
    if (nvml_call(library, uuid, device, identity.uuid, sizeof identity.uuid - 1) != NVML_SUCCESS)
        *identity.uuid = '\0';
    if (nvml_call(library, pci, device, &pci) == NVML_SUCCESS)
        snprintf(identity.address, sizeof identity.address, "%04x:%02x:%02x.0", pci.domain, pci.bus, pci.device);
    else
        snprintf(identity.address, sizeof identity.address, "nvml-%02u", index);
    return identity;
}

static bool look_for(struct nvml_gpu *gpu, struct error *err)
{
    const struct nvml_library *library = &gpu->driver->library;
    unsigned count = 0;
    enum nvml_status failure = library->count(&count);
    for (unsigned i = 0; i < count && i < MAX_GPUS; i++) {
        struct nvml_device *device = NULL;
        enum nvml_status status = library->device(i, &device);
        if (status != NVML_SUCCESS) {
            failure = status;
            continue;
        }
        struct identity found = identify(library, device, i);
        if (*gpu->identity.uuid ? strcmp(found.uuid, gpu->identity.uuid) == 0
                                : strcmp(found.address, gpu->identity.address) == 0) {
            gpu->device = device;
            return true;
        }
    }
    return nvml_failed(library, failure ? failure : NVML_ERROR_NOT_FOUND, "cannot find the GPU again", err);
}

bool nvml_gpu_enter(struct nvml_gpu *gpu, struct nvml_access *access, struct error *err)
{
    struct driver *driver = gpu->driver;
    pthread_rwlock_rdlock(&driver->lock);
    if (!driver->library.handle) {
        *err = driver->problem;
    } else if (gpu->device || look_for(gpu, err)) {
        *access = (struct nvml_access){&driver->library, gpu->device};
        return true;
    }
    nvml_gpu_leave(gpu);
    return false;
}

void nvml_gpu_leave(struct nvml_gpu *gpu)
{
    pthread_rwlock_unlock(&gpu->driver->lock);
}

/* Not while any GPU still answers, as the library may not start again beside a broken one. */
static void restart_if_all_fail(struct driver *driver)
{
    for (size_t i = 0; i < driver->count; i++)
        if (!driver->gpus[i].failing)
            return;
    if (pthread_rwlock_trywrlock(&driver->lock) != 0)
        return;
    if (clock_monotonic_ns() >= driver->restart_ns) {
        nvml_library_close(&driver->library);
        for (size_t i = 0; i < driver->count; i++)
            driver->gpus[i].device = NULL;
        nvml_library_open(&driver->library, &driver->problem);
        driver->restart_ns = clock_monotonic_ns() + RESTART_INTERVAL_NS;
    }
    pthread_rwlock_unlock(&driver->lock);
}

/* In millijoules or milliwatts. */
static enum nvml_status measure(struct nvml_access access, enum meter_kind kind, unsigned long long *value)
{
    if (kind == METER_COUNTER)
        return nvml_call(access.library, energy, access.device, value);
    unsigned power_mw = 0;
    enum nvml_status status = nvml_call(access.library, power, access.device, &power_mw);
    *value = power_mw;
    return status;
}

static bool read_once(struct nvml_gpu *gpu, unsigned long long *value, struct error *err)
{
    struct nvml_access access;
    if (!nvml_gpu_enter(gpu, &access, err))
        return false;
    enum nvml_status status = measure(access, gpu->kind, value);
    if (status != NVML_SUCCESS)
        nvml_failed(access.library, status,
                    gpu->kind == METER_COUNTER ? "cannot read its energy" : "cannot read its power", err);
    nvml_gpu_leave(gpu);
    return status == NVML_SUCCESS;
}

static bool read_gpu(void *state, struct meter_value *value, struct error *err)
{
    struct nvml_gpu *gpu = state;
    unsigned long long milli = 0;
    bool read = read_once(gpu, &milli, err);
    /* One failure is no reason for a restart. */
    if (atomic_exchange(&gpu->failing, !read) && !read)
        restart_if_all_fail(gpu->driver);
    return read && (!__builtin_mul_overflow(milli, MICRO_PER_MILLI, &value->value) ||
                    error_set(err, STATUS_FAILED, "NVML gave an impossible %llu mJ", milli));
}

static bool is_missing(enum nvml_status status)
{
    return status == NVML_ERROR_NOT_SUPPORTED || status == NVML_ERROR_FUNCTION_NOT_FOUND;
}

/* Fills the driver's next GPU. */
static bool probe(struct driver *driver, unsigned index, struct found_meter *meter, struct error *err)
{
    const struct nvml_library *library = &driver->library;
    struct nvml_access access = {library, NULL};
    enum nvml_status status = library->device(index, &access.device);
    if (status != NVML_SUCCESS)
        return nvml_failed(library, status, "cannot open it", err);
    unsigned long long value = 0;
    enum meter_kind kind = is_missing(measure(access, METER_COUNTER, &value)) ? METER_POWER : METER_COUNTER;
    if (kind == METER_POWER && is_missing(measure(access, kind, &value)))
        return error_set(err, STATUS_UNSUPPORTED, "it reports neither energy nor power");
    struct nvml_gpu *gpu = &driver->gpus[driver->count++];
    *gpu = (struct nvml_gpu){driver, identify(library, access.device, index), kind, access.device, false};
    *meter = (struct found_meter){.domain = DOMAIN_ACCEL, .kind = kind, .state = gpu};
    char name[NVML_TEXT_BYTES] = "";
    bool named = nvml_call(library, name, access.device, name, sizeof name - 1) == NVML_SUCCESS;
    snprintf(meter->name, sizeof meter->name, "%.95s%s%.60s", named ? name : "NVIDIA GPU",
             *gpu->identity.uuid ? ", " : "", gpu->identity.uuid);
    memcpy(meter->address, gpu->identity.address, sizeof meter->address);
    return true;
}

static bool add_gpus(struct driver *driver, struct meter_search *search, struct error *err)
{
    unsigned count = 0;
    enum nvml_status status = driver->library.count(&count);
    if (status != NVML_SUCCESS)
        return nvml_failed(&driver->library, status, "cannot count NVIDIA's GPUs", err);
    if (count > MAX_GPUS)
        plan_note(search->plan, LOG_LEVEL_WARNING, "only the first %d of NVIDIA's %u GPUs are measured", MAX_GPUS,
                  count);
    for (unsigned i = 0; i < count && i < MAX_GPUS; i++) {
        struct found_meter meter = {0};
        if (!probe(driver, i, &meter, err)) {
            plan_note(search->plan, LOG_LEVEL_WARNING, "NVIDIA's GPU %u is not measured: %s", i, err->message);
            continue;
        }
        driver->references++;
        if (!meter_search_add(search, meter, err))
            return false;
    }
    return driver->count ||
           error_set(err, STATUS_UNSUPPORTED,
                     "NVML has no GPU that can be measured; see what `nvidia-smi` shows where the sensor runs");
}

static bool find_gpus(struct meter_search *search, struct error *err)
{
    struct driver *driver = allocate(sizeof *driver, err);
    if (!driver)
        return false;
    driver->references = 1;
    pthread_rwlock_init(&driver->lock, NULL);
    bool found = nvml_library_open(&driver->library, err) && add_gpus(driver, search, err);
    driver_unref(driver);
    /* Where the driver has GPUs that are out of reach, "auto" must say so. */
    if (!found && faccessat(search->host->root_fd, "bus/pci/drivers/nvidia", F_OK, 0) == 0)
        err->cause = EACCES;
    return found;
}

static void close_gpu(void *gpu)
{
    nvml_gpu_unref(gpu);
}

const struct meter_type nvml_meter = {.find = find_gpus, .read = read_gpu, .close = close_gpu};
