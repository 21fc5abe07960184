/* Seeded ticks of any shape, and their comparison. */
#pragma once

#include "unit.h"

#include <sensor/data/tick.h>

#include <stdio.h>
#include <string.h>

struct schema *make_schema(const char *sensor, size_t event_count);
struct target *make_target(size_t number);
/* Values of every magnitude below 2^63, on two sockets. */
struct tick *make_tick(struct schema *schema, struct target **targets, size_t target_count, unsigned cpus,
                       int64_t timestamp_ms);
void assert_same_reports(const struct tick *a, const struct tick *b);
