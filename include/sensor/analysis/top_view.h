/* One tick as a sorted table of workloads. */
#pragma once

#include <sensor/analysis/usage.h>
#include <sensor/base/buffer.h>
#include <sensor/data/health.h>

enum top_column {
    TOP_NAME,
    TOP_CPU,
    TOP_IPC,
    TOP_MISSES,
    TOP_WATTS,
    TOP_COLUMN_COUNT,
};

/* As --sort takes them, ending in NULL. The first letter of each is its key. */
extern const char *const top_column_names[];

struct top_view {
    const struct health *health;
    struct usage_columns columns;
    struct basis basis; /* of every tick so far */
    enum top_column sort;
    bool reversed;
    size_t width;  /* 0 for any */
    size_t height; /* in lines; 0 for any */
};

bool top_view_has(const struct top_view *view, enum top_column column);
/* Takes note of a new tick, once, before it is rendered. */
void top_view_meet(struct top_view *view, const struct tick *tick);
/* Adds a line about the machine, the table, and what its watts rest on. */
void top_view_render(const struct top_view *view, const struct tick *tick, struct buffer *out);
