/* Adds and subtracts readings. */
#include "reading.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static size_t size_bytes(const struct layout *layout)
{
    return layout->value_count * sizeof(uint64_t) + layout->slot_count * sizeof(bool);
}

static enum value_kind kind_of(const struct layout *layout, size_t value)
{
    return layout->kinds ? layout->kinds[value] : VALUE_COUNTER;
}

bool layout_find_kinds(struct layout *layout, const struct schema *schema)
{
    for (const struct slot *slot = layout->slots; slot < layout->slots + layout->slot_count; slot++) {
        const struct schema_group *group = &schema->groups[slot->group];
        if (!group_reads_files(group))
            continue;
        if (!layout->kinds && !(layout->kinds = calloc(layout->value_count, sizeof *layout->kinds)))
            return false;
        for (size_t c = 0; c < group->column_count; c++)
            layout->kinds[slot->offset + c] = column_is_time(&group->columns[c]) ? VALUE_FILE_TIME
                                              : group->columns[c].adds_over_time ? VALUE_FILE_COUNT
                                                                                 : VALUE_FILE_LEVEL;
    }
    return true;
}

static bool init(struct reading *reading, const struct layout *layout, bool sparse)
{
    reading->values = calloc(1, size_bytes(layout) + (sparse ? layout->slot_count : 0) + 1);
    if (!reading->values)
        return false;
    reading->present = (bool *)(reading->values + layout->value_count);
    reading->counted = sparse ? reading->present + layout->slot_count : NULL;
    return true;
}

bool reading_init(struct reading *reading, const struct layout *layout)
{
    return init(reading, layout, false);
}

bool reading_init_sparse(struct reading *reading, const struct layout *layout)
{
    return init(reading, layout, true);
}

void reading_free(struct reading *reading)
{
    free(reading->values);
    *reading = (struct reading){0};
}

void reading_clear(struct reading *reading, const struct layout *layout)
{
    memset(reading->values, 0, size_bytes(layout) + (reading->counted ? layout->slot_count : 0));
}

bool reading_is_zero(const struct reading *reading, const struct layout *layout)
{
    for (size_t i = 0; i < layout->value_count; i++)
        if (reading->values[i] && kind_of(layout, i) != VALUE_FILE_TIME)
            return false;
    return true;
}

/* They end where the next entry's times begin. */
static void copy_file_events(struct reading *into, const struct reading *from, const struct layout *layout,
                             const struct slot *slot)
{
    for (size_t i = slot->offset + COLUMN_FIRST_EVENT; i < layout->value_count && layout->kinds[i] >= VALUE_FILE_COUNT;
         i++)
        into->values[i] = from->values[i];
}

void reading_add(struct reading *into, const struct reading *from, const struct layout *layout)
{
    for (size_t i = 0; i < layout->value_count; i++)
        into->values[i] += kind_of(layout, i) == VALUE_FILE_LEVEL ? 0 : from->values[i];
    for (const struct slot *slot = layout->slots; layout->kinds && slot < layout->slots + layout->slot_count; slot++)
        if (!into->present[slot->index])
            copy_file_events(into, from, layout, slot);
    for (size_t i = 0; i < layout->slot_count; i++)
        into->present[i] |= from->present[i];
    for (size_t i = 0; into->counted && i < layout->slot_count; i++)
        into->counted[i] |= !from->counted || from->counted[i];
}

void reading_drop_files(struct reading *reading, const struct layout *layout)
{
    for (size_t i = 0; layout->kinds && i < layout->value_count; i++)
        if (layout->kinds[i] != VALUE_COUNTER)
            reading->values[i] = 0;
    for (const struct slot *slot = layout->slots; layout->kinds && slot < layout->slots + layout->slot_count; slot++)
        reading->present[slot->index] &= layout->kinds[slot->offset] == VALUE_COUNTER;
}

void reading_pool_take(struct reading_pool *pool, struct reading *reading)
{
    if (reading->values || !pool->spare.length)
        return;
    pool->spare.length -= sizeof *reading;
    memcpy(reading, pool->spare.data + pool->spare.length, sizeof *reading);
}

void reading_pool_give(struct reading_pool *pool, struct reading *reading)
{
    buffer_add(&pool->spare, reading, sizeof *reading);
    if (pool->spare.failed)
        reading_free(reading);
    pool->spare.failed = false;
    *reading = (struct reading){0};
}

void reading_pool_clear(struct reading_pool *pool)
{
    for (size_t i = 0; i < pool->spare.length / sizeof(struct reading); i++)
        reading_free((struct reading *)pool->spare.data + i);
    buffer_free(&pool->spare);
}

void overlap_add(int64_t *overlap, const struct reading *reading, int sign, const struct layout *layout)
{
    for (size_t i = 0; i < layout->value_count; i++)
        overlap[i] += sign * (int64_t)reading->values[i];
}

void overlap_subtract(int64_t *overlap, struct reading *reading, const struct layout *layout)
{
    for (size_t i = 0; i < layout->value_count; i++) {
        if (overlap[i] <= 0 || kind_of(layout, i) != VALUE_COUNTER)
            continue;
        uint64_t taken = MIN(reading->values[i], (uint64_t)overlap[i]);
        reading->values[i] -= taken;
        overlap[i] -= (int64_t)taken;
    }
}
