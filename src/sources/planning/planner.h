/* The steps that build a plan. Each file calls only later ones of: planner, confined, automatic, energy_inputs, group,
 * fit. */
#pragma once

#include "sources/plan.h"

#include <sensor/base/log.h>

enum {
    MAX_ENERGY_INPUTS = 3 /* pkg, dram and cores */
};

/* Resolves the config's groups into a plan that has only its config, host and hierarchy. */
bool plan_groups(struct plan *plan, struct error *err);
/* Frees what the steps added, also after a failure. */
void plan_clear(struct plan *plan);

/* Logs a line and keeps it for the run's record. */
void plan_note(struct plan *plan, enum log_level level, const char *format, ...) PRINTF_LIKE(3);
/* Adds an empty perf group. The result, NULL when memory ran out, stays where it is. */
struct group *plan_add_group(struct plan *plan, const char *name, bool system, struct error *err);
bool group_add_event(struct group *group, const struct event *event, struct error *err);
/* Fills the group with those of `domains` that one source has, under their usual names. */
bool group_add_rapl(struct plan *plan, struct group *group, unsigned domains, struct error *err);
/* Settles where a filled group is counted, or says why it cannot be. */
bool group_settle(struct plan *plan, struct group *group, struct error *err);
/* Whether it is counted on every core type. */
bool covers_all_cores(const struct plan *plan, unsigned core_types);

/* Fills a group for a user who may not count the machine, and adds ", NAME" to `left_out` for what it cannot have. */
bool confined_fill(struct plan *plan, struct group *group, const struct group_config *config, struct buffer *missing,
                   struct buffer *left_out, struct error *err);
/* After the config's groups, for a command that has no cgroup: adds what it always gets, and notes what it lacks. */
bool confined_finish(struct plan *plan, struct buffer *left_out, struct error *err);

/* Fills a group whose events are "auto". It stays empty where the machine has none, and `missing` says what lacks. */
bool automatic_fill(struct plan *plan, struct group *group, struct buffer *missing, struct error *err);
/* Software events, which every machine has. */
bool automatic_fill_software(struct plan *plan, struct group *group, struct error *err);

/* The machine-wide events that attribution will want and the plan lacks. Returns how many. */
size_t energy_reserve(const struct plan *plan, struct event events[MAX_ENERGY_INPUTS]);
/* Adds the group of the CPUs' busy time, unless it is there. NULL on failure. */
struct group *energy_add_busy_time(struct plan *plan, struct error *err);
/* Finds or adds what attribution reads, and marks those events. */
bool energy_plan(struct plan *plan, struct error *err);

/* Proves that the group opens and gets onto the PMU, or says how many of its events do. */
bool fit_group(const struct plan *plan, const struct group *group, struct error *err);
/* Whether the group's hardware events get onto the PMU together. */
bool fit_alone(const struct plan *plan, const struct group *group);
/* Whether the system groups, `nesting` copies of the container groups and `extra` all count without multiplexing. */
bool fit_together(const struct plan *plan, unsigned nesting, const struct event *extra, size_t extra_count);
/* Whether they would also fit beside a daemon that counts the same. */
bool fit_twice(const struct plan *plan);
