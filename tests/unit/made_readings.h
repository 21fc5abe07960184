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

static inline size_t made_group(struct schema *schema, const char *name, bool system, size_t event_count)
{
    struct schema_group *group = schema_add_group(schema, name, system);
    schema_add_times(group);
    for (size_t e = 0; e < event_count; e++)
        schema_add_column(group, column_new((char[]){(char)('a' + e), '\0'}, ROLE_NONE, DOMAIN_NONE));
    return schema->group_count - 1;
}

/* Slots must come in the order of group, socket and CPU. */
static inline void made_slot(struct made_layout *made, const struct schema *schema, size_t group, unsigned socket,
                             unsigned cpu)
{
    struct layout *layout = &made->layout;
    layout->slots = made->slots;
    made->slots[layout->slot_count] = (struct slot){(uint16_t)group, (uint16_t)socket, cpu,
                                                    (uint32_t)layout->slot_count, (uint32_t)layout->value_count};
    layout->slot_count++;
    layout->value_count += schema->groups[group].column_count;
}

/* Marks the entry as read, and returns its first event. */
static inline uint64_t *made_entry(struct reading *reading, const struct slot *slot, uint64_t enabled_ns,
                                   uint64_t running_ns)
{
    reading->present[slot->index] = true;
    uint64_t *entry = reading->values + slot->offset;
    entry[COLUMN_TIME_ENABLED] = enabled_ns;
    entry[COLUMN_TIME_RUNNING] = running_ns;
    return entry + COLUMN_FIRST_EVENT;
}

/* Adds a report with a row for each entry that was read. */
static inline void made_report(struct tick *tick, struct target *target, const struct reading *reading,
                               const struct layout *layout)
{
    tick_add_report(tick, target);
    for (const struct slot *slot = layout->slots; slot < layout->slots + layout->slot_count; slot++)
        if (reading->present[slot->index])
            memcpy(tick_add_row(tick, slot->group, slot->socket, slot->cpu), reading->values + slot->offset,
                   tick->schema->groups[slot->group].column_count * sizeof(uint64_t));
}
