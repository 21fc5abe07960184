/* Arithmetic on the readings of one layout. */
#pragma once

#include <sensor/sources/counters.h>

/* Zeroed. False when memory ran out. */
bool reading_init(struct reading *reading, const struct layout *layout);
/* Accepts a zeroed one. */
void reading_free(struct reading *reading);
void reading_clear(struct reading *reading, const struct layout *layout);
bool reading_is_zero(const struct reading *reading, const struct layout *layout);
void reading_add(struct reading *into, const struct reading *from, const struct layout *layout);

/* Adds `sign` times the reading to a debt of layout.value_count values. */
void debt_add(int64_t *debt, const struct reading *reading, int sign, const struct layout *layout);
/* Takes as much of the debt out of the reading as it holds. The rest stays owed. */
void debt_collect(int64_t *debt, struct reading *reading, const struct layout *layout);
