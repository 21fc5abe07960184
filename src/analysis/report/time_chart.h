/* One track of a history, stacked by layer, with its phases, gaps and faults. */
#pragma once

#include "history.h"

struct time_chart {
    const struct overview *view;
    const struct history *history;
    const struct track *track;
    const char *quantity;
    const char *unit; /* as for axis_fit() */
    const char *note;
};

/* The time of which each step of a chart shows the mean; 0 if every tick shows. */
double time_chart_step_ms(const struct history *history);
chart_painter time_chart_paint;
