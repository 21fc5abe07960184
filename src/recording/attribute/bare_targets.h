/* Targets that were recorded with no metadata, as hwpc-sensor's are. Each function changes a tick that is not shared.
 */
#pragma once

#include <sensor/config/rules.h>
#include <sensor/data/tick.h>

#include <czmq.h>

/*
 * Takes the counts of each out of the nearest one above it, as the kernel counts a cgroup with its descendants.
 * Returns whether there was any such pair.
 */
bool bare_targets_separate(struct tick *tick);
/* An empty table for bare_targets_describe(), for zhashx_destroy(). */
zhashx_t *bare_targets_table(void);
/* Gives them their metadata from the rules, which `described` remembers. False when memory ran out. */
bool bare_targets_describe(struct tick *tick, const struct rule_set *rules, zhashx_t *described);
