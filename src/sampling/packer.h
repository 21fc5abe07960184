/* Turns the readings of one period into a tick. */
#pragma once

#include "energy.h"

/* What it points to outlives it. */
struct packer {
    const struct config *config;
    struct schema *schema;
    const struct layout *system_layout;
    const struct layout *cgroup_layout;
    struct energy *energy; /* or NULL */
};

/* What goes into one tick. */
struct harvest {
    struct target *machine;
    const struct reading *machine_reading; /* NULL with no system group */
    size_t count;
    struct target **targets; /* sorted by name, each name once */
    struct reading **readings;
    uint64_t interval_ns;
    const struct energy_gap *gaps;
    size_t gap_count;
};

/* Returns one reference, or NULL when memory ran out. */
struct tick *packer_pack(const struct packer *packer, const struct harvest *harvest);
