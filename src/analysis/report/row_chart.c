/* Draws bars, samples and intervals, each below its label so that long names fit at any width. */
#include "row_chart.h"

#include <math.h>
#include <sys/param.h>

enum {
    MAX_DOTS = 150,
    MARGIN = 4,
};

static struct axis fit(const struct row_chart *chart, double width)
{
    double min = chart->bars ? 0 : INFINITY;
    double max = 0;
    for (const struct chart_row *row = chart->rows; row < chart->rows + chart->row_count; row++) {
        min = fmin(min, fmin(row->value, fmin(row->low, row->sample_count ? row->samples[0] : NAN)));
        max =
            fmax(max, fmax(row->value, fmax(row->high, row->sample_count ? row->samples[row->sample_count - 1] : NAN)));
    }
    return axis_fit(fmin(fmax(min, 0), max), max, width / 70, chart->quantity, chart->unit);
}

static double x_of(const struct canvas *canvas, const struct axis *axis, double value)
{
    return MARGIN + fmax(axis_part(axis, value), 0) * (canvas->width - 2 * MARGIN);
}

static void draw_samples(struct canvas *canvas, const struct axis *axis, const struct chart_row *row)
{
    size_t count = MIN(row->sample_count, MAX_DOTS);
    markup(canvas->out, "<g fill-opacity='0.7'");
    canvas_fill(canvas, row->paint);
    markup(canvas->out, ">");
    for (size_t i = 0; i < count; i++) {
        double sample = row->samples[count > 1 ? i * (row->sample_count - 1) / (count - 1) : 0];
        /* Steps of the golden ratio keep neighbours apart. */
        markup(canvas->out, "<circle cx='%.1f' cy='%.0f' r='3'/>", x_of(canvas, axis, sample),
               canvas->y + 4 + 16 * fmod(0.5 + 0.618 * (double)i, 1));
    }
    markup(canvas->out, "</g>\n");
}

static void draw_interval(struct canvas *canvas, const struct axis *axis, const struct chart_row *row, double y)
{
    if (isnan(row->low) || isnan(row->high))
        return;
    markup(canvas->out, "<path d='M%.1f %.1fv8v-4H%.1fv-4v8'", x_of(canvas, axis, row->low), y - 4,
           x_of(canvas, axis, row->high));
    canvas_stroke(canvas, PAINT_INK, 1.2);
    markup(canvas->out, "/>\n");
}

static void draw_row(struct canvas *canvas, const struct row_chart *chart, const struct axis *axis,
                     const struct chart_row *row)
{
    canvas->y += LINE_HEIGHT;
    double letters = canvas->width / LETTER_WIDTH - text_letters(row->figure) - 3;
    canvas_text(canvas, MARGIN, canvas->y, ANCHOR_START, PAINT_INK, shorten(row->label.text, letters).text);
    canvas_text(canvas, canvas->width - MARGIN, canvas->y, ANCHOR_END, PAINT_MUTED, row->figure);
    canvas->y += 5;
    double height = chart->bars ? 10 : 34;
    double x = x_of(canvas, axis, row->value);
    for (int i = 0; !chart->bars && axis_part(axis, axis->min + i * axis->step) <= 1 + 1e-6; i++) {
        double grid_x = x_of(canvas, axis, axis->min + i * axis->step);
        canvas_line(canvas, grid_x, canvas->y, grid_x, canvas->y + height, PAINT_GRID, 1);
    }
    if (chart->bars) {
        canvas_rect(canvas, MARGIN, canvas->y, x - MARGIN, height, row->paint);
    } else {
        draw_samples(canvas, axis, row);
        markup(canvas->out, "<path d='M%.1f %.1fl4 4l-4 4l-4-4z'", x, canvas->y + height - 9);
        canvas_fill(canvas, PAINT_INK);
        markup(canvas->out, "/>\n");
    }
    draw_interval(canvas, axis, row, canvas->y + height - 5);
    canvas->y += height;
}

void row_chart_paint(struct canvas *canvas, const void *data)
{
    const struct row_chart *chart = data;
    struct axis axis = fit(chart, canvas->width);
    for (size_t r = 0; r < chart->row_count; r++)
        draw_row(canvas, chart, &axis, &chart->rows[r]);
    canvas->y += 8;
    canvas_x_axis(canvas, &axis, MARGIN, canvas->width - MARGIN);
    canvas_note(canvas, chart->note);
    size_t most = 0;
    for (size_t r = 0; r < chart->row_count; r++)
        most = MAX(most, chart->rows[r].sample_count);
    if (most > MAX_DOTS)
        canvas_note(canvas, "Where there are too many runs to draw, the dots are evenly spaced quantiles.");
}
