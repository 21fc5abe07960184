/* `every`: sums the ticks of each multiple of a time into one, before they enter an output's backlog. */
#pragma once

#include <sensor/data/tick.h>

/* Any thread may add to it. */
struct window;

struct window_setup {
    const char *label; /* outlives the window */
    uint64_t every_ms;
    uint64_t period_ms;
    uint64_t queue_bytes;
    /* These borrow what they are given. A sum comes with its `summed` record, which goes first. */
    void (*on_tick)(void *context, struct tick *tick, const char *record);
    void (*on_record)(void *context, const char *json);
    void (*on_loss)(void *context, int64_t timestamp_ms); /* memory ran out, and the sum there lacks ticks */
    void *context;
};

/* NULL when memory ran out. */
struct window *window_new(const struct window_setup *setup);
/* Accepts NULL. */
void window_free(struct window *window);

void window_add_tick(struct window *window, const struct tick *tick);
/* Passes the record on, after the sum that it shows to be complete. */
void window_add_record(struct window *window, const char *json);
/* Passes on what it holds, as no tick follows. */
void window_close(struct window *window);
