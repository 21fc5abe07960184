/* One of NVIDIA's GPUs, which its meter and the reader of its use share. Any thread may call these. */
#pragma once

#include "nvml_library.h"

/* It is the `state` of a meter of the type nvml_meter. */
struct nvml_gpu;

/* Returns it, with one more reference. */
struct nvml_gpu *nvml_gpu_ref(struct nvml_gpu *gpu);
void nvml_gpu_unref(struct nvml_gpu *gpu);

struct nvml_access {
    const struct nvml_library *library;
    struct nvml_device *device;
};

/* Unless it fails, `access` holds until nvml_gpu_leave(), and the library is not started anew meanwhile. */
bool nvml_gpu_enter(struct nvml_gpu *gpu, struct nvml_access *access, struct error *err);
void nvml_gpu_leave(struct nvml_gpu *gpu);
