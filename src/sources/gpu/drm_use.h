/* The use of AMD's and Intel's GPUs, from what their drivers say of each client in /proc/PID/fdinfo. */
#pragma once

#include "use.h"

#include <sensor/host/host.h>

extern const struct use_reader drm_use_reader;

/* The reader's state for the devices at these PCI addresses. It borrows nothing. */
void *drm_use_new(const struct host *host, const char *const *addresses, size_t count, struct error *err);
