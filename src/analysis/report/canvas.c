/* Draws the parts that charts share. */
#include "canvas.h"

#include <sensor/analysis/table.h>
#include <sensor/base/cleanup.h>

#include <ctype.h>
#include <math.h>
#include <string.h>

#define LEGEND_COLUMN 30.0

/* The hues are Okabe and Ito's, which readers with any common colour blindness can tell apart. */
static const struct {
    const char *light;
    const char *dark;
} paints[PAINT_COUNT] = {
    {"#0072b2", "#1f83c4"},
    {"#e69f00", "#e69f00"},
    {"#009e73", "#009e73"},
    {"#cc79a7", "#cc79a7"},
    {"#56b4e9", "#7cc7f2"},
    {"#d55e00", "#d55e00"},
    {"#f0e442", "#f0e442"},
    [PAINT_OTHERS] = {"#4d545c", "#d0d5db"},
    [PAINT_UNATTRIBUTED] = {"#a3a9b0", "#79818a"},
    [PAINT_IDLE] = {"#dcdfe3", "#3b4149"},
    [PAINT_MEASURED] = {"#8fa8c4", "#5b7899"},
    [PAINT_INK] = {"#1b1f24", "#e6e9ed"},
    [PAINT_MUTED] = {"#59616b", "#a4acb6"},
    [PAINT_GRID] = {"#e6e8eb", "#2c3138"},
    [PAINT_PAPER] = {"#ffffff", "#15181c"},
    [PAINT_ALERT] = {"#b3261e", "#ff8a80"},
};

void canvas_add_dark_rules(struct buffer *out)
{
    for (int p = 0; p < PAINT_COUNT; p++)
        markup(out, ".f%d{fill:%s}.s%d{stroke:%s}", p, paints[p].dark, p, paints[p].dark);
}

void canvas_draw(struct buffer *out, const char *id, const char *title, double width, chart_painter *painter,
                 const void *chart)
{
    auto_buffer struct buffer body = {0};
    struct canvas canvas = {&body, id, width, 0, 0};
    painter(&canvas, chart);
    double height = ceil(canvas.y + 6);
    canvas.out = out;
    markup(out,
           "<svg xmlns='http://www.w3.org/2000/svg' id='%s' width='%g' height='%g' viewBox='0 0 %g %g' role='img' "
           "font-family='Helvetica, Arial, sans-serif' font-size='12'><title>%s</title>\n",
           id, width, height, width, height, title);
    canvas_rect(&canvas, 0, 0, width, height, PAINT_PAPER);
    buffer_add(out, body.data, body.length);
    buffer_add_text(out, "</svg>\n");
    out->failed |= body.failed;
}

void canvas_fill(struct canvas *canvas, enum paint paint)
{
    markup(canvas->out, " class='f%d' fill='%s'", (int)paint, paints[paint].light);
}

void canvas_stroke(struct canvas *canvas, enum paint paint, double width)
{
    markup(canvas->out, " class='s%d' fill='none' stroke='%s' stroke-width='%g'", (int)paint, paints[paint].light,
           width);
}

void canvas_rect(struct canvas *canvas, double x, double y, double width, double height, enum paint paint)
{
    markup(canvas->out, "<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f'", x, y, width, height);
    canvas_fill(canvas, paint);
    markup(canvas->out, "/>\n");
}

void canvas_line(struct canvas *canvas, double x1, double y1, double x2, double y2, enum paint paint, double width)
{
    markup(canvas->out, "<path d='M%.1f %.1fL%.1f %.1f'", x1, y1, x2, y2);
    canvas_stroke(canvas, paint, width);
    markup(canvas->out, "/>\n");
}

void canvas_text(struct canvas *canvas, double x, double y, enum anchor anchor, enum paint paint, const char *text)
{
    static const char *const anchors[] = {"start", "middle", "end"};
    markup(canvas->out, "<text x='%.1f' y='%.1f' text-anchor='%s'", x, y, anchors[anchor]);
    canvas_fill(canvas, paint);
    markup(canvas->out, ">%s</text>\n", text);
}

void canvas_note(struct canvas *canvas, const char *text)
{
    if (!text || !*text)
        return;
    canvas->y += 5;
    markup(canvas->out, "<g font-size='11'>");
    size_t letters = (size_t)(canvas->width / (LETTER_WIDTH * 0.8));
    for (text += strspn(text, " "); *text; text += strspn(text, " ")) {
        size_t length = words_that_fit(text, letters);
        /* A figure stays with its unit. */
        if (length && text[length] && isdigit((unsigned char)text[length - 1]))
            length = words_that_fit(text, length - 1);
        length = length ? length : strcspn(text, " ");
        auto_free char *line = strndup(text, length);
        canvas->out->failed |= !line;
        canvas->y += 14;
        canvas_text(canvas, 0, canvas->y, ANCHOR_START, PAINT_MUTED,
                    shorten(line ? line : "", 1.1 * (double)letters).text);
        text += length;
    }
    markup(canvas->out, "</g>\n");
}

void canvas_legend(struct canvas *canvas, const char *label, double *x, double *y)
{
    struct short_text text = shorten(label, 45);
    double width = 16 + text_letters(text.text) * LETTER_WIDTH;
    if (canvas->legend_x == 0 || canvas->legend_x + width > canvas->width) {
        canvas->y += LINE_HEIGHT + (canvas->legend_x == 0 ? 5 : 0);
        canvas->legend_x = 0;
    }
    *x = canvas->legend_x + 0.5;
    *y = canvas->y - 10;
    canvas_text(canvas, *x + 16, canvas->y, ANCHOR_START, PAINT_INK, text.text);
    canvas->legend_x += ceil((width + 10) / LEGEND_COLUMN) * LEGEND_COLUMN;
}

struct scale {
    double from; /* the least maximum that it suits */
    double factor;
    const char *name;
};

static const struct scale *scale_for(double max, const char *unit)
{
    static const struct scale times[] = {{3 * 86400, 86400, "days"}, {3 * 3600, 3600, "h"},
                                         {300, 60, "min"},           {1, 1, "s"},
                                         {1e-3, 1e-3, "ms"},         {0, 1e-6, "µs"}};
    static const struct scale counts[] = {
        {1e12, 1e12, "trillions"}, {1e9, 1e9, "billions"}, {1e6, 1e6, "millions"}, {1e4, 1e3, "thousands"}, {0, 1, ""}};
    static const struct scale prefixes[] = {{2e9, 1e9, "G"}, {2e6, 1e6, "M"},   {2e3, 1e3, "k"},
                                            {0.5, 1, ""},    {1e-3, 1e-3, "m"}, {0, 1e-6, "µ"}};
    if (!unit)
        return &counts[COUNT_OF(counts) - 1];
    const struct scale *scale = *unit ? prefixes : counts;
    if (strcmp(unit, "s") == 0)
        scale = times;
    while (max < scale->from)
        scale++;
    return scale;
}

struct axis axis_fit(double min, double max, double steps, const char *quantity, const char *unit)
{
    if (!(max - min > fabs(max) * 1e-6)) {
        min *= 0.9;
        max = max > 0 ? max * 1.1 : 1;
    }
    const struct scale *scale = scale_for(fabs(max), unit);
    double least_step = (max - min) / scale->factor / steps;
    double power = floor(log10(least_step));
    double digit = least_step / pow(10, power);
    double step = (digit > 5 ? 10 : (digit > 2 ? 5 : 1 + (digit > 1))) * pow(10, power);
    struct axis axis = {.step = step * scale->factor,
                        .factor = scale->factor,
                        .decimals = (int)fmin(12, fmax(0, -floor(log10(step) + 1e-9)))};
    axis.min = floor(min / axis.step + 1e-9) * axis.step;
    axis.max = ceil(max / axis.step - 1e-9) * axis.step;
    const char *base = unit && strcmp(unit, "s") != 0 ? unit : "";
    snprintf(axis.title, sizeof axis.title, *scale->name || *base ? "%s (%s%s)" : "%s", shorten(quantity, 38).text,
             scale->name, base);
    return axis;
}

double axis_part(const struct axis *axis, double value)
{
    return (value - axis->min) / (axis->max - axis->min);
}

/* False past its last step. */
static bool axis_step(const struct axis *axis, int index, double *part, struct human *figure)
{
    double value = axis->min + index * axis->step;
    *part = axis_part(axis, value);
    *figure = human_fixed(fabs(value) < axis->step / 2 ? 0 : value / axis->factor, axis->decimals);
    return *part <= 1 + 1e-6;
}

void canvas_x_axis(struct canvas *canvas, const struct axis *axis, double left, double right)
{
    double y = canvas->y;
    canvas_line(canvas, left, y, right, y, PAINT_MUTED, 1);
    double part = 0;
    struct human figure;
    for (int i = 0; axis_step(axis, i, &part, &figure); i++) {
        double x = left + part * (right - left);
        double half = text_letters(figure.text) * LETTER_WIDTH / 2;
        canvas_line(canvas, x, y, x, y + 4, PAINT_MUTED, 1);
        canvas_text(canvas, fmin(fmax(x, half), canvas->width - half), y + 17, ANCHOR_MIDDLE, PAINT_MUTED, figure.text);
    }
    canvas->y += 2 * LINE_HEIGHT;
    canvas_text(canvas, (left + right) / 2, canvas->y, ANCHOR_MIDDLE, PAINT_INK, axis->title);
}

void canvas_y_axis(struct canvas *canvas, const struct axis *axis, double left, double right, double top, double bottom)
{
    double part = 0;
    struct human figure;
    for (int i = 0; axis_step(axis, i, &part, &figure); i++) {
        double y = bottom - part * (bottom - top);
        canvas_line(canvas, left, y, right, y, PAINT_GRID, 1);
        canvas_text(canvas, left - 6, y + 4, ANCHOR_END, PAINT_MUTED, figure.text);
    }
    markup(canvas->out, "<g transform='rotate(-90)'>");
    canvas_text(canvas, -(top + bottom) / 2, 11, ANCHOR_MIDDLE, PAINT_INK, axis->title);
    markup(canvas->out, "</g>\n");
}
