/* Adds and subtracts readings. */
#include "reading.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static size_t size_bytes(const struct layout *layout)
{
    return layout->value_count * sizeof(uint64_t) + layout->slot_count * sizeof(bool);
}

bool reading_init(struct reading *reading, const struct layout *layout)
{
    reading->values = calloc(1, size_bytes(layout) + 1);
    if (!reading->values)
        return false;
    reading->present = (bool *)(reading->values + layout->value_count);
    return true;
}

void reading_free(struct reading *reading)
{
    free(reading->values);
    *reading = (struct reading){0};
}

void reading_clear(struct reading *reading, const struct layout *layout)
{
    memset(reading->values, 0, size_bytes(layout));
}

bool reading_is_zero(const struct reading *reading, const struct layout *layout)
{
    return values_are_zero(reading->values, layout->value_count);
}

void reading_add(struct reading *into, const struct reading *from, const struct layout *layout)
{
    for (size_t i = 0; i < layout->value_count; i++)
        into->values[i] += from->values[i];
    for (size_t i = 0; i < layout->slot_count; i++)
        into->present[i] |= from->present[i];
}

void overlap_add(int64_t *overlap, const struct reading *reading, int sign, const struct layout *layout)
{
    for (size_t i = 0; i < layout->value_count; i++)
        overlap[i] += sign * (int64_t)reading->values[i];
}

void overlap_subtract(int64_t *overlap, struct reading *reading, const struct layout *layout)
{
    for (size_t i = 0; i < layout->value_count; i++) {
        if (overlap[i] <= 0)
            continue;
        uint64_t taken = MIN(reading->values[i], (uint64_t)overlap[i]);
        reading->values[i] -= taken;
        overlap[i] -= (int64_t)taken;
    }
}
