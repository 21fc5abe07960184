/* The cgroup hierarchy that carries perf_event. */
#pragma once

#include <sensor/base/error.h>

#include <limits.h>

struct hierarchy {
    int version;          /* 1 or 2 */
    char base[PATH_MAX];  /* the directory below which targets are found, with no trailing slash */
    char place[PATH_MAX]; /* where that is in the hierarchy: "" at its root, else like "/docker" */
    bool confined;        /* the base is the top of a mount that shows only this process's own container */
    /* In a cgroup namespace, `place` starts this far above the namespace's root. */
    unsigned levels_up;
    size_t ancestor_length; /* how much of `base` names the cgroup at which `place` starts; 0 if it is not mounted */
};

/*
 * Finds it from the mount table. `basepath` is NULL, any directory of that hierarchy, or a directory above its mount
 * point (/sys/fs/cgroup on a v1 or hybrid host). A failure is STATUS_UNSUPPORTED, with the remedy.
 */
bool hierarchy_find(const char *basepath, struct hierarchy *hierarchy, struct error *err);
/*
 * Puts into `base` the directory that has the same path as the hierarchy's base in the v1 hierarchy of `controller`, or
 * with NULL in the v2 hierarchy. It need not exist. `top` gets the mount point. False if no mount shows that path.
 */
bool hierarchy_find_sibling(const struct hierarchy *hierarchy, const char *controller, char base[PATH_MAX],
                            char top[PATH_MAX]);
