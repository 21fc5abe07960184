/* Arithmetic on the readings of one layout. */
#pragma once

#include <sensor/base/buffer.h>
#include <sensor/sources/counters.h>

/* Sets `kinds`, for the caller to free, if the layout has a group of cgroup files. False when memory ran out. */
bool layout_find_kinds(struct layout *layout, const struct schema *schema);

/* Zeroed. False when memory ran out. */
bool reading_init(struct reading *reading, const struct layout *layout);
/* The same, with `counted`. */
bool reading_init_sparse(struct reading *reading, const struct layout *layout);
/* Accepts a zeroed one. */
void reading_free(struct reading *reading);
void reading_clear(struct reading *reading, const struct layout *layout);
bool reading_is_zero(const struct reading *reading, const struct layout *layout);
/* `into` is the later of the two, and keeps the levels that it has. */
void reading_add(struct reading *into, const struct reading *from, const struct layout *layout);
void reading_drop_files(struct reading *reading, const struct layout *layout);

/* Cleared readings, for the actors that have one only in a tick in which they count something. Starts zeroed. */
struct reading_pool {
    struct buffer spare;
};

/* Moves a spare reading, if there is one, to an empty one. */
void reading_pool_take(struct reading_pool *pool, struct reading *reading);
/* Takes a cleared reading, and leaves it empty. */
void reading_pool_give(struct reading_pool *pool, struct reading *reading);
void reading_pool_clear(struct reading_pool *pool);

/* Adds `sign` times the reading to an overlap of layout.value_count values. */
void overlap_add(int64_t *overlap, const struct reading *reading, int sign, const struct layout *layout);
/* Takes as much of the overlap out of the reading's counters as they hold. The rest stays for the next. */
void overlap_subtract(int64_t *overlap, struct reading *reading, const struct layout *layout);
