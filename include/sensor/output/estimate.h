/* How much an output will write, worked out by encoding made-up ticks of the real shape. Nothing is stored. */
#pragma once

#include <sensor/config/config.h>
#include <sensor/data/schema.h>
#include <sensor/data/target.h>
#include <sensor/host/cpu_list.h>
#include <sensor/host/host.h>

struct estimate_subject {
    const struct config *config;
    const struct host *host;
    struct schema *schema;         /* as the outputs get it */
    const struct cpu_list *cpus;   /* for each group, where it is read; none if it has an entry for each socket */
    struct target *const *targets; /* some of them, to go by */
    size_t sample_count;
    size_t target_count;
};

struct volume {
    double bytes_per_day;
    double compressed_bytes_per_day; /* the same if the output does not compress */
    double retention_days;           /* what its `rotate` is sure to hold; 0 without a cap */
};

/* Whether what the output writes piles up. */
bool output_has_volume(const struct output_config *output);
/* With every target idle, or with all of them sharing a busy machine. False when memory ran out. */
bool output_estimate(const struct output_config *output, const struct estimate_subject *subject, bool busy,
                     struct volume *volume);
