/* A chart with a labelled row for each workload, command or phase: as bars, or as the runs behind a mean. */
#pragma once

#include "canvas.h"

struct chart_row {
    struct short_text label;
    char figure[96]; /* the value in words */
    enum paint paint;
    double value;
    double low; /* its interval; or NAN */
    double high;
    const double *samples; /* in rising order */
    size_t sample_count;
};

struct row_chart {
    const char *quantity;
    const char *unit; /* as for axis_fit() */
    bool bars;        /* if not, the axis need not start at 0 */
    const struct chart_row *rows;
    size_t row_count;
    const char *note;
};

chart_painter row_chart_paint;
