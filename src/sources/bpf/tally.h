/* The sums of one cgroup or target, for only those CPUs on which it ran. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* NULL is an empty one, and free() frees one. All calls on a tally give the same `columns`. */
struct tally {
    uint32_t count;
    uint32_t capacity;
    uint64_t words[]; /* for each CPU, in rising order: its number, and then its sums */
};

static inline const uint64_t *tally_entry(const struct tally *tally, size_t index, size_t columns)
{
    return tally->words + index * (1 + columns);
}

/* False when memory ran out, and these sums are lost. */
bool tally_add(struct tally **tally, size_t cpu, const uint64_t *sums, size_t columns);
/* Empties `from` into it. False when memory ran out, and some sums are lost. */
bool tally_move(struct tally **tally, struct tally **from, size_t columns);
