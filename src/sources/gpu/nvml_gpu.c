/* The meter of NVIDIA's GPUs: finds them, reads their energy or power, and finds them again after a driver's reload. */
#include "nvml_gpu.h"

#include "sources/meters/meter_type.h"
#include "sources/planning/planner.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/threads.h>

#include <errno.h>
#include <string.h>

#define RESTART_INTERVAL_NS NS_PER_S

enum {
    MAX_GPUS = 64,
    MICRO_PER_MILLI = 1000,
};

/* What tells a GPU from the others, whose order may change when the driver is loaded again. */
struct identity {
    char uuid[NVML_TEXT_BYTES + 1];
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
    struct nvml_pci pci = {0};
    if (nvml_call(library, uuid, device, identity.uuid, sizeof identity.uuid - 1) != NVML_SUCCESS)
        *identity.uuid = '\0';
    /* Only the text has the function, which alone may tell apart the GPUs of a virtual machine. */
    bool placed = nvml_call(library, pci, device, &pci) == NVML_SUCCESS && (pci.domain || pci.bus || pci.device);
    const char *dot = memchr(pci.id, '.', sizeof pci.id - 1);
    if (placed)
        snprintf(identity.address, sizeof identity.address, "%04x:%02x:%02x.%d", pci.domain, pci.bus, pci.device,
                 dot ? dot[1] & 7 : 0);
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
        if (nvml_library_load(&driver->library, &driver->problem))
            nvml_library_start(&driver->library, &driver->problem);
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

/* Some calls at the start. They have a thread of their own, which is left behind if one of them hangs. */
struct errand {
    bool (*run)(struct errand *errand);
    unsigned number; /* of the GPU to probe; or how many there are */
    struct identity identity;
    struct nvml_device *device;
    struct found_meter meter;
    bool succeeded;
    struct error err;

    struct driver *driver;
    atomic_bool left; /* by the thread or by its starter; the second frees it */
};

static void leave_errand(struct errand *errand)
{
    if (!atomic_exchange(&errand->left, true))
        return;
    driver_unref(errand->driver);
    free(errand);
}

static void *run_errand(void *context)
{
    struct errand *errand = context;
    pthread_rwlock_rdlock(&errand->driver->lock);
    errand->succeeded = errand->run(errand);
    pthread_rwlock_unlock(&errand->driver->lock);
    leave_errand(errand);
    return NULL;
}

static bool await_errand(struct errand *errand, int64_t patience_ns, struct error *err)
{
    struct errand *copy = allocate(sizeof *copy, err);
    pthread_t thread;
    if (!copy || !thread_start(&thread, "sensor-nvml", run_errand, memcpy(copy, errand, sizeof *copy), err)) {
        free(copy);
        return false;
    }
    errand->driver->references++;
    int64_t until_ns = clock_wall_ns() + patience_ns;
    if (pthread_timedjoin_np(thread, NULL, &(struct timespec){until_ns / NS_PER_S, until_ns % NS_PER_S}) == 0) {
        memcpy(errand, copy, sizeof *errand);
        *err = errand->err;
    } else {
        pthread_detach(thread);
        error_format(err, STATUS_UNSUPPORTED,
                     "NVML gave no answer in %g s; see whether `nvidia-smi` hangs too, and run nvidia-persistenced if "
                     "it is only slow",
                     (double)patience_ns / NS_PER_S);
        err->cause = EACCES; /* so that "auto" says so */
    }
    leave_errand(copy);
    return errand->succeeded;
}

static bool count_gpus(struct errand *errand)
{
    struct nvml_library *library = &errand->driver->library;
    if (!nvml_library_start(library, &errand->err))
        return false;
    enum nvml_status status = library->count(&errand->number);
    return status == NVML_SUCCESS || nvml_failed(library, status, "cannot count NVIDIA's GPUs", &errand->err);
}

static bool probe(struct errand *errand)
{
    const struct nvml_library *library = &errand->driver->library;
    enum nvml_status status = library->device(errand->number, &errand->device);
    if (status != NVML_SUCCESS)
        return nvml_failed(library, status, "cannot open it", &errand->err);
    struct nvml_access access = {library, errand->device};
    unsigned long long value = 0;
    enum meter_kind kind = is_missing(measure(access, METER_COUNTER, &value)) ? METER_POWER : METER_COUNTER;
    if (kind == METER_POWER && is_missing(measure(access, kind, &value)))
        return error_set(&errand->err, STATUS_UNSUPPORTED, "it reports neither energy nor power");
    errand->identity = identify(library, access.device, errand->number);
    struct found_meter *meter = &errand->meter;
    *meter = (struct found_meter){.domain = DOMAIN_ACCEL, .kind = kind};
    char name[NVML_TEXT_BYTES + 1] = "";
    bool named = nvml_call(library, name, access.device, name, sizeof name - 1) == NVML_SUCCESS;
    snprintf(meter->name, sizeof meter->name, "%.95s%s%.60s", named ? name : "NVIDIA GPU",
             *errand->identity.uuid ? ", " : "", errand->identity.uuid);
    memcpy(meter->address, errand->identity.address, sizeof meter->address);
    return true;
}

static bool add_gpus(struct driver *driver, struct meter_search *search, struct error *err)
{
    int64_t patience_ns = meter_timeout_ns(search->config);
    struct errand all = {count_gpus, .driver = driver};
    if (!await_errand(&all, patience_ns, err))
        return false;
    if (all.number > MAX_GPUS)
        plan_note(search->plan, LOG_LEVEL_WARNING, "only the first %d of NVIDIA's %u GPUs are measured", MAX_GPUS,
                  all.number);
    for (unsigned i = 0; i < all.number && i < MAX_GPUS; i++) {
        struct errand one = {probe, i, .driver = driver};
        if (!await_errand(&one, patience_ns, err)) {
            plan_note(search->plan, LOG_LEVEL_WARNING, "NVIDIA's GPU %u is not measured: %s", i, err->message);
            continue;
        }
        struct nvml_gpu *gpu = &driver->gpus[driver->count++];
        *gpu = (struct nvml_gpu){driver, one.identity, one.meter.kind, one.device, false};
        one.meter.state = nvml_gpu_ref(gpu);
        if (!meter_search_add(search, one.meter, err))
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
    bool found = nvml_library_load(&driver->library, err) && add_gpus(driver, search, err);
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
