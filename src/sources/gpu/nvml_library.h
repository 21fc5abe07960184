/* The part of NVIDIA's management library that the sensor calls, declared after its reference (version 13). */
#pragma once

#include <sensor/base/error.h>

#define NVML_LIBRARY "libnvidia-ml.so.1"

enum nvml_status {
    NVML_SUCCESS = 0,
    NVML_ERROR_NOT_SUPPORTED = 3,
    NVML_ERROR_NO_PERMISSION = 4,
    NVML_ERROR_NOT_FOUND = 6,
    NVML_ERROR_INSUFFICIENT_SIZE = 7,
    NVML_ERROR_DRIVER_NOT_LOADED = 9,
    NVML_ERROR_FUNCTION_NOT_FOUND = 13,
    NVML_ERROR_GPU_IS_LOST = 15,
    NVML_ERROR_OPERATING_SYSTEM = 17,
    NVML_ERROR_LIB_RM_VERSION_MISMATCH = 18,
};

enum {
    NVML_TEXT_BYTES = 96, /* of a name or a UUID */
    NVML_MIG_ENABLED = 1,
};

struct nvml_device;

struct nvml_pci {
    char legacy_id[16];
    unsigned domain;
    unsigned bus;
    unsigned device;
    unsigned device_id;
    unsigned subsystem_id;
    char id[32];
};

/* The last four are percentages. */
struct nvml_sample {
    unsigned pid;
    unsigned long long timestamp_us;
    unsigned compute;
    unsigned memory;
    unsigned encoder;
    unsigned decoder;
};

/* The functions from `shutdown` on are NULL where the library lacks them. */
struct nvml_library {
    void *handle;
    bool started;
    enum nvml_status (*init)(void);
    enum nvml_status (*count)(unsigned *count);
    enum nvml_status (*device)(unsigned index, struct nvml_device **device);
    enum nvml_status (*shutdown)(void);
    enum nvml_status (*name)(struct nvml_device *device, char *name, unsigned size);
    enum nvml_status (*uuid)(struct nvml_device *device, char *uuid, unsigned size);
    enum nvml_status (*pci)(struct nvml_device *device, struct nvml_pci *pci);
    enum nvml_status (*energy)(struct nvml_device *device, unsigned long long *energy_mj);
    enum nvml_status (*power)(struct nvml_device *device, unsigned *power_mw);
    enum nvml_status (*samples)(struct nvml_device *device, struct nvml_sample *samples, unsigned *count,
                                unsigned long long after_us);
    enum nvml_status (*mig_mode)(struct nvml_device *device, unsigned *current, unsigned *pending);
    const char *(*error_text)(enum nvml_status status);
};

/* Calls one of those functions. */
#define nvml_call(library, function, ...)                                                                              \
    ((library)->function ? (library)->function(__VA_ARGS__) : NVML_ERROR_FUNCTION_NOT_FOUND)

/* A failure of either leaves it zeroed. Only the second calls the driver, and so may hang. */
bool nvml_library_load(struct nvml_library *library, struct error *err);
bool nvml_library_start(struct nvml_library *library, struct error *err);
/* Leaves it zeroed, and accepts that. */
void nvml_library_close(struct nvml_library *library);
/* Sets the error to "WHAT: why; remedy", with the cause EACCES for a denial, and returns false. */
bool nvml_failed(const struct nvml_library *library, enum nvml_status status, const char *what, struct error *err);
