/* Sums ticks that follow one another into one that covers them all. */
#pragma once

#include <sensor/data/tick.h>

/*
 * A new tick with the timestamp of `later`, both intervals, and no gaps. Both have one schema, and stay as they are. A
 * column that does not add up over time keeps its later value. NULL when memory ran out.
 */
struct tick *tick_merge(const struct tick *earlier, const struct tick *later);
