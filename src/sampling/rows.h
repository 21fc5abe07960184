/* Turns readings into the rows of a tick. Of a reading that says what it has counted, it looks at nothing else. */
#pragma once

#include <sensor/sources/counters.h>

#include <string.h>

/* For the readings of one layout. What it points to outlives it. */
struct row_writer {
    const struct schema *schema;
    const struct layout *layout;
    /*
     * It keeps only the first idle CPU of each group and socket. That changes nothing where idle CPUs are to be omitted
     * or summed, and spares the memory of a whole tick.
     */
    bool thins;
    uint32_t *ranks;  /* by a slot's index: its place in the layout */
    uint32_t *starts; /* the first place of each group and socket, and then the number of slots */
    bool *chosen;     /* by place; all false between calls */
};

/* False when memory ran out. Cleared by the caller either way. */
bool row_writer_init(struct row_writer *writer, const struct schema *schema, const struct layout *layout, bool thins);
void row_writer_clear(struct row_writer *writer);
/* Before the calls below, whenever the slots may have moved. */
void row_writer_follow_layout(struct row_writer *writer);

/* `count` if there is none. */
static inline size_t next_true(const bool *flags, size_t from, size_t count)
{
    const bool *found = from < count && flags[from] ? flags + from : memchr(flags + from, true, count - from);
    return found ? (size_t)(found - flags) : count;
}

/* The next slot, from the one with `*index` on, that may hold counts; or NULL. It moves `*index` past that slot. */
static inline const struct slot *row_writer_next_counted(const struct row_writer *writer, const struct reading *reading,
                                                         size_t *index)
{
    const struct layout *layout = writer->layout;
    if (reading->counted)
        *index = next_true(reading->counted, *index, layout->slot_count);
    return *index < layout->slot_count ? &layout->slots[writer->ranks[(*index)++]] : NULL;
}

/* No fewer words than the reading's rows take. */
size_t row_writer_most_words(const struct row_writer *writer, const struct reading *reading);
/* Returns how many words it wrote. */
size_t row_writer_put(const struct row_writer *writer, const struct reading *reading, uint64_t *words);
/* As reading_clear(). */
void row_writer_wipe(const struct row_writer *writer, struct reading *reading);
