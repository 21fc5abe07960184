/* Between two ticks the caches go cold, and a tick's cost in user space is mostly waiting for memory. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    CACHE_LINE_BYTES = 64
};

/* Only a hint: the address may be NULL, and the object shorter. */
static inline __attribute__((always_inline)) void prefetch(const void *start, size_t size_bytes)
{
    for (size_t offset = 0; offset < size_bytes + CACHE_LINE_BYTES - 1; offset += CACHE_LINE_BYTES)
        __builtin_prefetch((const void *)((uintptr_t)start + offset));
}
