/* Room for descriptors, asked for ahead of libraries that abort or blame something else when there is none. */
#pragma once

#include <sensor/base/error.h>

#include <stddef.h>

/* Whether `count` more can be opened. If not, the status is STATUS_UNSUPPORTED and the error has the remedy. */
bool descriptors_require(size_t count, struct error *err);
