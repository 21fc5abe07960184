/* How many targets and queued ticks fit the limits on targets, descriptors and memory. Pure arithmetic. */
#pragma once

#include <sensor/sources/counters.h>

/* 0 is no limit. */
struct budget_limits {
    uint64_t targets;
    uint64_t descriptors;
    uint64_t memory_bytes;
    uint64_t used_descriptors;  /* by the process, before any target */
    uint64_t used_memory_bytes; /* likewise */
};

struct budget {
    struct budget_limits limits;
    uint64_t descriptors_per_target;
    uint64_t bytes_per_target;
    uint64_t target_memory_bytes; /* what the memory limit leaves for targets */
    uint64_t default_queue_bytes; /* for each output that sets no size */
};

/* Fails, with STATUS_UNSUPPORTED, when the limits leave no room for one target. */
bool budget_plan(struct budget *budget, const struct budget_limits *limits, const struct config *config,
                 const struct counter_traits *traits, const struct layout *cgroup_layout, struct error *err);

/* How many of `known` targets may count at once. `bound`, which may be NULL, gets the tightest limit and its remedy. */
uint64_t budget_capacity(const struct budget *budget, uint64_t known, const char **bound);
