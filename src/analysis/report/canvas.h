/* What charts are drawn with: paints, axes, legends and notes, from the top of an SVG down. */
#pragma once

#include "markup.h"

enum {
    HUE_COUNT = 7
};

/* The first HUE_COUNT tell workloads and commands apart. */
enum paint {
    PAINT_OTHERS = HUE_COUNT,
    PAINT_UNATTRIBUTED,
    PAINT_IDLE,
    PAINT_MEASURED,
    PAINT_INK,
    PAINT_MUTED,
    PAINT_GRID,
    PAINT_PAPER,
    PAINT_ALERT,
    PAINT_COUNT,
};

#define LINE_HEIGHT 17.0
/* That of DejaVu Sans, which is wider than Helvetica and stands in for it on many Linux machines. */
#define LETTER_WIDTH 7.3

struct canvas {
    struct buffer *out;
    const char *id; /* unique in the page */
    double width;
    double y; /* how far down it is used */
    double legend_x;
};

enum anchor {
    ANCHOR_START,
    ANCHOR_MIDDLE,
    ANCHOR_END,
};

struct axis {
    double min; /* these three are in the quantity's own unit */
    double max;
    double step;
    double factor; /* of the unit that is shown */
    int decimals;
    char title[160];
};

/* Draws a chart from `canvas->y` down, and moves that past it. */
typedef void chart_painter(struct canvas *canvas, const void *chart);

/* Adds a whole <svg> element. Its colours are attributes, which any editor reads; a page's dark mode overrides them. */
void canvas_draw(struct buffer *out, const char *id, const char *title, double width, chart_painter *painter,
                 const void *chart);
/* Adds the CSS rules of the dark mode. */
void canvas_add_dark_rules(struct buffer *out);

/* Each adds the attributes of a paint to the tag that is open. */
void canvas_fill(struct canvas *canvas, enum paint paint);
void canvas_stroke(struct canvas *canvas, enum paint paint, double width);

void canvas_rect(struct canvas *canvas, double x, double y, double width, double height, enum paint paint);
void canvas_line(struct canvas *canvas, double x1, double y1, double x2, double y2, enum paint paint, double width);
void canvas_text(struct canvas *canvas, double x, double y, enum anchor anchor, enum paint paint, const char *text);
/* Small print in as many lines as it takes. Accepts NULL. */
void canvas_note(struct canvas *canvas, const char *text);
/* Writes the next label of a legend, and gives the corner of the square of 11 by 11 in which to draw its key. */
void canvas_legend(struct canvas *canvas, const char *label, double *x, double *y);

/*
 * An axis with about that many round steps, which takes in `min` and `max`. `unit` is "s", another SI unit, "" for a
 * count, or NULL for a figure that is shown as it is.
 */
struct axis axis_fit(double min, double max, double steps, const char *quantity, const char *unit);
/* From 0 at its start to 1 at its end. */
double axis_part(const struct axis *axis, double value);
/* Draws it at `canvas->y`, with its title below. */
void canvas_x_axis(struct canvas *canvas, const struct axis *axis, double left, double right);
/* Draws its grid behind the plot, and its figures and title to the left. */
void canvas_y_axis(struct canvas *canvas, const struct axis *axis, double left, double right, double top,
                   double bottom);
