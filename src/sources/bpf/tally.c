/* Adds sums to tallies, which grow with the CPUs that they have. */
#include "tally.h"

#include <sensor/base/cleanup.h>

#include <string.h>

static bool make_room(struct tally **tally, size_t columns)
{
    uint32_t count = *tally ? (*tally)->count : 0;
    if (*tally && count < (*tally)->capacity)
        return true;
    uint32_t capacity = count ? 2 * count : 1;
    struct tally *grown = realloc(*tally, sizeof *grown + capacity * (1 + columns) * sizeof *grown->words);
    if (!grown)
        return false;
    grown->count = count;
    grown->capacity = capacity;
    *tally = grown;
    return true;
}

bool tally_add(struct tally **tally, size_t cpu, const uint64_t *sums, size_t columns)
{
    /* The CPUs are collected in rising order, so the place is nearly always at the end. */
    size_t at = *tally ? (*tally)->count : 0;
    while (at && *tally_entry(*tally, at - 1, columns) > cpu)
        at--;
    if (at && *tally_entry(*tally, at - 1, columns) == cpu) {
        uint64_t *to = (*tally)->words + (at - 1) * (1 + columns) + 1;
        for (size_t column = 0; column < columns; column++)
            to[column] += sums[column];
        return true;
    }
    if (!make_room(tally, columns))
        return false;
    uint64_t *entry = (*tally)->words + at * (1 + columns);
    memmove(entry + 1 + columns, entry, ((*tally)->count++ - at) * (1 + columns) * sizeof *entry);
    *entry = cpu;
    memcpy(entry + 1, sums, columns * sizeof *sums);
    return true;
}

bool tally_move(struct tally **tally, struct tally **from, size_t columns)
{
    if (!*tally)
        *tally = steal(*from);
    bool whole = true;
    for (size_t i = 0; *from && i < (*from)->count; i++) {
        const uint64_t *entry = tally_entry(*from, i, columns);
        whole &= tally_add(tally, entry[0], entry + 1, columns);
    }
    free(steal(*from));
    return whole;
}
