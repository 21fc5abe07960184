/* Layouts and readings of a made-up machine, for tests of sampling and of steps. */
#pragma once

#include "sampling/reading.h"
#include "unit.h"

#include <stdlib.h>
#include <string.h>

enum {
    MADE_MAX_SLOTS = 256
};

struct made_layout {
    struct layout layout;
    struct slot slots[MADE_MAX_SLOTS];
};

size_t made_group(struct schema *schema, const char *name, bool system, size_t event_count);
/* Slots must come in the order of group, socket and CPU. */
void made_slot(struct made_layout *made, const struct schema *schema, size_t group, unsigned socket, unsigned cpu);
/* Marks the entry as read, and returns its first event. */
uint64_t *made_entry(struct reading *reading, const struct slot *slot, uint64_t enabled_ns, uint64_t running_ns);
/* Adds a report with a row for each entry that was read. */
void made_report(struct tick *tick, struct target *target, const struct reading *reading, const struct layout *layout);
