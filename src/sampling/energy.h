/* Splits each socket's measured energy into idle, the targets' shares and the rest. */
#pragma once

#include <sensor/data/tick.h>
#include <sensor/sources/counters.h>

/* What it points to outlives the attribution. */
struct energy_setup {
    const struct config *config;
    struct schema *schema;
    const struct layout *system_layout;
    const struct layout *cgroup_layout;
    const struct energy_input *inputs;
    size_t input_count;
};

/* What was read for one tick. */
struct energy_period {
    const struct reading *machine;
    struct reading *const *targets;
    size_t target_count;
    uint64_t interval_ns;
    const struct energy_gap *gaps;
    size_t gap_count;
};

struct energy;

/* Adds the two energy groups to the schema. */
struct energy *energy_new(const struct energy_setup *setup, struct error *err);
/* Accepts NULL. */
void energy_free(struct energy *energy);

/* Works out one tick, for the rows that follow. False when memory ran out, and then there are no rows. */
bool energy_attribute(struct energy *energy, const struct energy_period *period);
/* The words that this tick's rows take, of all targets and of `all`. */
size_t energy_word_count(const struct energy *energy);
/* Add a row for each socket to the tick's last report. */
void energy_add_target_rows(const struct energy *energy, size_t target, struct tick *tick);
void energy_add_total_rows(const struct energy *energy, struct tick *tick);

json_object *energy_describe(const struct energy *energy);
