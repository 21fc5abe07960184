/* What a DRM driver says of one client in /proc/PID/fdinfo, after the kernel's document "DRM client usage stats". */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MAX_DRM_ENGINES = 32,
    DRM_NAME_BYTES = 32,
};

struct drm_engine {
    char name[DRM_NAME_BYTES];
    uint64_t busy_ns;
    uint64_t cycles;
    uint64_t total_cycles; /* a clock that runs whether or not the engine is busy */
    uint64_t max_hz;
    uint64_t capacity; /* the number of engines that share the name; 0 for one */
};

struct drm_fdinfo {
    char driver[DRM_NAME_BYTES];
    char address[DRM_NAME_BYTES]; /* on the PCI bus, or "" */
    bool has_id;
    uint64_t id;
    size_t engine_count;
    struct drm_engine engines[MAX_DRM_ENGINES];
};

/* Cuts `text` up. False if it is not of a DRM client. */
bool drm_fdinfo_parse(char *text, struct drm_fdinfo *info);
/*
 * The time for which the client's engines were busy between two looks, which lie `elapsed_ns` apart. `seen` is moved
 * on, but stays at its value where a counter has stepped back.
 */
uint64_t drm_fdinfo_advance(struct drm_fdinfo *seen, const struct drm_fdinfo *now, uint64_t elapsed_ns);
/* Whether any engine has ever worked for it. */
bool drm_fdinfo_has_run(const struct drm_fdinfo *info);
