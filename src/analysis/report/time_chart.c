/* Draws a track as steps, and leaves a hole wherever there is no reading. */
#include "time_chart.h"

#include <sensor/base/cleanup.h>

#include <math.h>
#include <sys/param.h>

enum {
    MAX_STEPS = 400,
    LEFT = 52,
    LANE_HEIGHT = 16,
    MAX_PHASE_LINES = 24,
    PRECISION = 10, /* a path's whole numbers are tenths of a pixel */
};

/* From the bottom up. */
static const enum paint layers[LAYER_COUNT] = {
    PAINT_IDLE, 0, 1, 2, 3, 4, 5, 6, PAINT_OTHERS, PAINT_UNATTRIBUTED, PAINT_MEASURED,
};

struct plot {
    const struct time_chart *chart;
    struct canvas *canvas;
    size_t bin_count;
    size_t stride; /* the bins in a step */
    struct axis axis;
    double right;
    double top;
    double bottom;
    unsigned used; /* a bit for each layer that has anything */
};

static size_t stride_of(const struct history *history)
{
    size_t stride = 1;
    if (history->length_ms > MAX_STEPS * (double)history->shortest_period_ms)
        while (history->length_ms > MAX_STEPS * (double)stride * history->bin_ms)
            stride *= 2;
    return stride;
}

double time_chart_step_ms(const struct history *history)
{
    return stride_of(history) > 1 ? (double)stride_of(history) * history->bin_ms : 0;
}

/* The sum of that many layers from the bottom, in the step that holds a bin; 0 if the step has no reading. */
static double level_at(const struct plot *plot, size_t bin, size_t layer_count)
{
    const struct bin *bins = plot->chart->track->bins;
    double amount = 0;
    double covered_ms = 0;
    size_t first = bin - bin % plot->stride;
    for (size_t b = first; b < MIN(first + plot->stride, plot->bin_count); b++) {
        for (size_t layer = 0; bins[b].covered_ms > 0 && layer < layer_count; layer++)
            amount += bins[b].amounts[layers[layer]];
        covered_ms += bins[b].covered_ms;
    }
    return covered_ms > 0 ? amount / covered_ms : 0;
}

static double x_of(const struct plot *plot, size_t bin)
{
    const struct history *history = plot->chart->history;
    return LEFT + fmin((double)bin * history->bin_ms / history->length_ms, 1) * (plot->right - LEFT);
}

static int whole(double pixels)
{
    return (int)lround(pixels * PRECISION);
}

static int y_at(const struct plot *plot, size_t bin, size_t layer_count)
{
    return whole(plot->bottom - axis_part(&plot->axis, level_at(plot, bin, layer_count)) * (plot->bottom - plot->top));
}

struct pen {
    struct buffer *out;
    int x;
    int y;
};

/* Along and then up or down; nothing while the height stays the same. */
static void step_to(struct pen *pen, int x, int y)
{
    if (y == pen->y)
        return;
    markup(pen->out, "h%dv%d", x - pen->x, y - pen->y);
    pen->x = x;
    pen->y = y;
}

/* A shape for each stretch in which the layer has any height: out along its top, and back along its bottom. */
static void draw_layer(const struct plot *plot, size_t layer)
{
    struct pen pen = {.out = plot->canvas->out};
    markup(pen.out, "<path d='");
    for (size_t first = 0, end = 0; first < plot->bin_count; first = end + plot->stride) {
        for (end = first; end < plot->bin_count && y_at(plot, end, layer + 1) != y_at(plot, end, layer);)
            end += plot->stride;
        if (end == first)
            continue;
        pen.x = whole(x_of(plot, first));
        pen.y = y_at(plot, first, layer + 1);
        markup(pen.out, "M%d %d", pen.x, pen.y);
        for (size_t b = first; b < end; b += plot->stride)
            step_to(&pen, whole(x_of(plot, b)), y_at(plot, b, layer + 1));
        for (size_t b = end; b > first; b -= plot->stride)
            step_to(&pen, whole(x_of(plot, b)), y_at(plot, b - plot->stride, layer));
        markup(pen.out, "h%dz", whole(x_of(plot, first)) - pen.x);
    }
    markup(pen.out, "'");
    canvas_fill(plot->canvas, layers[layer]);
    markup(pen.out, "/>\n");
}

enum {
    SPAN_FAULT = 0 /* any other kind of span is a flag of the history */
};

static bool is_in_span(const struct plot *plot, size_t bin, unsigned kind)
{
    unsigned flags = plot->chart->history->flags[bin];
    const struct bin *own = &plot->chart->track->bins[bin];
    return kind == SPAN_FAULT ? own->faulty || ((flags & BIN_RECORDED) && own->covered_ms <= 0) : flags & kind;
}

/* Finds the next run of such bins from `*end` on. Runs that lie within a pixel of each other are one. */
static bool next_span(const struct plot *plot, unsigned kind, size_t *first, size_t *end)
{
    for (*first = *end; *first < plot->bin_count && !is_in_span(plot, *first, kind);)
        ++*first;
    *end = *first;
    for (size_t b = *first; b < plot->bin_count && x_of(plot, b) - x_of(plot, *end) < 2; b++)
        if (is_in_span(plot, b, kind))
            *end = b + 1;
    return *end > *first;
}

/* Behind the layers, which so stay legible where only a part is missing. Returns whether there is any such span. */
static bool draw_hatching(const struct plot *plot, unsigned kind, enum paint paint)
{
    struct canvas *canvas = plot->canvas;
    size_t first = 0;
    size_t end = 0;
    if (!next_span(plot, kind, &first, &end))
        return false;
    markup(
        canvas->out,
        "<defs><pattern id='%s-%d' width='5' height='5' patternUnits='userSpaceOnUse' patternTransform='rotate(%d)'>",
        canvas->id, (int)paint, kind == SPAN_FAULT ? -45 : 45);
    canvas_rect(canvas, 0, 0, 0.8, 5, paint);
    markup(canvas->out, "</pattern></defs>\n<path fill='url(#%s-%d)' d='", canvas->id, (int)paint);
    do {
        double width = fmax(x_of(plot, end) - x_of(plot, first), 2);
        markup(canvas->out, "M%.1f %.1fh%.1fV%.1fh%.1fz", x_of(plot, first), plot->top, width, plot->bottom, -width);
    } while (next_span(plot, kind, &first, &end));
    markup(canvas->out, "'/>\n");
    return true;
}

static void draw_hatching_key(struct canvas *canvas, enum paint paint, const char *label)
{
    double x = 0;
    double y = 0;
    canvas_legend(canvas, label, &x, &y);
    markup(canvas->out, "<path fill='url(#%s-%d)' d='M%.1f %.1fh11v11h-11z'/>\n", canvas->id, (int)paint, x, y);
}

static void draw_dashes(struct canvas *canvas, double x, double top, double bottom, const char *dashes)
{
    markup(canvas->out, "<path d='M%.1f %.1fV%.1f' stroke-dasharray='%s'", x, top, bottom, dashes);
    canvas_stroke(canvas, PAINT_INK, 1);
    markup(canvas->out, "/>\n");
}

static void draw_cuts(const struct plot *plot)
{
    size_t first = 0;
    size_t end = 0;
    while (next_span(plot, BIN_CUT, &first, &end))
        draw_dashes(plot->canvas, x_of(plot, first), plot->top, plot->bottom, "5 3");
    if (plot->chart->history->cuts.length) {
        double x = 0;
        double y = 0;
        canvas_legend(plot->canvas, "long gap, cut out", &x, &y);
        draw_dashes(plot->canvas, x + 6, y - 1, y + 12, "5 3");
    }
}

static void draw_failures(const struct plot *plot)
{
    bool any = false;
    for (size_t first = 0, end = 0; next_span(plot, BIN_FAILED, &first, &end); any = true)
        canvas_rect(plot->canvas, x_of(plot, first), plot->top - 5, fmax(x_of(plot, end) - x_of(plot, first), 1.5), 4,
                    PAINT_ALERT);
    if (any) {
        double x = 0;
        double y = 0;
        canvas_legend(plot->canvas, "failed run", &x, &y);
        canvas_rect(plot->canvas, x, y + 4, 11, 4, PAINT_ALERT);
    }
}

/* A lane above the plot for each phase, so that those of several nodes and runs may overlap. */
static void draw_phases(const struct plot *plot, size_t lane_count)
{
    struct canvas *canvas = plot->canvas;
    size_t first = 0;
    size_t span_count = 0;
    for (size_t lane = 0; lane < lane_count; lane++)
        for (size_t end = 0; next_span(plot, (unsigned)BIN_FIRST_LANE << lane, &first, &end);)
            span_count++;
    for (size_t lane = 0; lane < lane_count; lane++) {
        double y = 2 + (double)lane * LANE_HEIGHT;
        double label_x = NAN;
        markup(canvas->out, "<path d='M0 0");
        for (size_t end = 0; next_span(plot, (unsigned)BIN_FIRST_LANE << lane, &first, &end);) {
            double x = x_of(plot, first);
            double width = fmax(x_of(plot, end) - x, 1);
            markup(canvas->out, "M%.1f %gh%.1fv%dh%.1fz", x, y, width, LANE_HEIGHT - 2, -width);
            if (span_count <= MAX_PHASE_LINES)
                markup(canvas->out, "h0.8V%.1fh-0.8z", plot->top);
            label_x = isnan(label_x) ? x + 4 : label_x;
        }
        markup(canvas->out, "'");
        canvas_fill(canvas, PAINT_IDLE);
        markup(canvas->out, "/>\n");
        struct short_text name = shorten(plot->chart->history->log.phases[lane].name, 40);
        if (!isnan(label_x))
            canvas_text(canvas, fmin(label_x, plot->right - text_letters(name.text) * LETTER_WIDTH), y + 11,
                        ANCHOR_START, PAINT_INK, name.text);
        for (size_t end = 0;
             span_count <= MAX_PHASE_LINES && next_span(plot, (unsigned)BIN_FIRST_LANE << lane, &first, &end);)
            if (first)
                draw_dashes(canvas, x_of(plot, first), plot->top, plot->bottom, "1 2");
    }
}

static struct short_text label_of(const struct plot *plot, enum paint layer)
{
    if (layer < (enum paint)HUE_COUNT)
        return overview_label(plot->chart->view, plot->chart->track->leaders[layer]);
    static const char *const labels[LAYER_COUNT] = {
        [PAINT_OTHERS] = "other workloads",
        [PAINT_UNATTRIBUTED] = "unattributed",
        [PAINT_IDLE] = "idle (baseline)",
        [PAINT_MEASURED] = "measured, not divided",
    };
    return shorten(labels[layer], 40);
}

static void draw_legend(const struct plot *plot)
{
    for (size_t layer = 0; layer < LAYER_COUNT; layer++) {
        if (!(plot->used >> layers[layer] & 1))
            continue;
        double x = 0;
        double y = 0;
        canvas_legend(plot->canvas, label_of(plot, layers[layer]).text, &x, &y);
        canvas_rect(plot->canvas, x, y, 11, 11, layers[layer]);
    }
}

void time_chart_paint(struct canvas *canvas, const void *data)
{
    const struct time_chart *chart = data;
    const struct history *history = chart->history;
    size_t lane_count = MIN(history->log.phase_count, MAX_LANES);
    struct plot plot = {chart,
                        canvas,
                        (size_t)ceil(history->length_ms / history->bin_ms),
                        stride_of(history),
                        .right = canvas->width - 8,
                        .top = 10 + (double)lane_count * LANE_HEIGHT};
    plot.bottom = plot.top + 160 + round(canvas->width / 10);
    double peak = 0;
    for (size_t b = 0; b < plot.bin_count; b++) {
        peak = fmax(peak, level_at(&plot, b, LAYER_COUNT));
        for (size_t layer = 0; layer < LAYER_COUNT; layer++)
            plot.used |= (unsigned)(chart->track->bins[b].amounts[layer] > 0) << layer;
    }
    plot.axis = axis_fit(0, peak * 1.04, 7, chart->quantity, chart->unit);
    canvas_y_axis(canvas, &plot.axis, LEFT, plot.right, plot.top, plot.bottom);
    bool has_gaps = draw_hatching(&plot, BIN_GAP, PAINT_UNATTRIBUTED);
    bool has_faults = draw_hatching(&plot, SPAN_FAULT, PAINT_ALERT);
    markup(canvas->out, "<g transform='scale(%g)' shape-rendering='crispEdges'>\n", 1.0 / PRECISION);
    for (size_t layer = 0; layer < LAYER_COUNT; layer++)
        if (plot.used >> layers[layer] & 1)
            draw_layer(&plot, layer);
    markup(canvas->out, "</g>\n");
    draw_phases(&plot, lane_count);

    struct axis time = axis_fit(0, history->length_ms / 1e3, canvas->width / 60,
                                history->cuts.length ? "Time, less the long gaps" : "Time", "s");
    time.max = history->length_ms / 1e3;
    canvas->y = plot.bottom;
    canvas_x_axis(canvas, &time, LEFT, plot.right);
    draw_legend(&plot);
    if (has_gaps)
        draw_hatching_key(canvas, PAINT_UNATTRIBUTED, chart->view->node_count > 1 ? "gap on some node" : "gap");
    if (has_faults)
        draw_hatching_key(canvas, PAINT_ALERT, "meter fault, or not measured");
    draw_failures(&plot);
    draw_cuts(&plot);
    canvas_note(canvas, chart->note);
}
