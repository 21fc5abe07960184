/* The use of one of NVIDIA's GPUs, from the driver's samples of its processes. */
#pragma once

#include "nvml_gpu.h"
#include "use.h"

extern const struct use_reader nvml_use_reader;

/* The reader's state, with a reference to the GPU. */
void *nvml_use_new(struct nvml_gpu *gpu, struct error *err);
