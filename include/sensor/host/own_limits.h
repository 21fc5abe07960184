/* What this process may use, and uses, for any thread. A figure that cannot be read is 0. */
#pragma once

#include <stdint.h>

/* Raises the limit on descriptors as far as it is allowed to, and returns it. */
uint64_t own_raise_descriptor_limit(void);
uint64_t own_descriptor_count(void);
/* The tightest memory limit of its cgroup and those above, also from inside a cgroup namespace; 0 for none. */
uint64_t own_memory_limit_bytes(void);
/*
 * The part of those limits that a guest in a cgroup may take: its own size and what is free, or half of what is free if
 * the cgroup has other processes, which may grow too. 0 for no limit.
 */
uint64_t own_spare_memory_bytes(void);
uint64_t own_resident_bytes(void);
/* The path of its cgroup, to free, in the v1 hierarchy of `controller`, or in v2 for "". NULL if there is none. */
char *own_cgroup(const char *controller);
/* The same, but as a path below the mount point of that hierarchy. */
char *own_cgroup_below(const char *mount, const char *controller);
