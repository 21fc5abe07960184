/* Lays out `sensor top`. */
#include <sensor/analysis/top_view.h>

#include <sensor/analysis/table.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <time.h>

enum {
    HEADER_LINES = 2,
    NARROW_COLUMNS = 60, /* below this there is no room for the kind */
    WIDE_COLUMNS = 140,  /* from here on there is room for the image and the target */
};

const char *const top_column_names[] = {"name", "cpu", "ipc", "misses", "watts", NULL};
static const char *const titles[] = {"WORKLOAD", "CPU %", "IPC", "MISSES/s", "EST. W"};

struct line {
    const struct target *target;
    char *name;
    double values[TOP_COLUMN_COUNT];
};

bool top_view_has(const struct top_view *view, enum top_column column)
{
    const bool has[TOP_COLUMN_COUNT] = {
        true,
        view->columns.cpu_time.group >= 0,
        view->columns.has_ipc,
        view->columns.cache_misses.group >= 0,
        view->columns.has_energy,
    };
    return has[column];
}

static struct usage usage_in(const struct top_view *view, const struct tick *tick, const struct report *report)
{
    struct sum sum = {0};
    struct usage usage = {NAN, NAN, NAN, NAN, NAN};
    if (sum_add(&sum, tick, report) && sum_add_energy(&sum, tick, report, ROLE_ENERGY))
        usage = usage_of(&view->columns, &sum);
    sum_clear(&sum);
    for (size_t i = 0; i < tick->gap_count; i++)
        if (!tick->gaps[i].covered_ns && energy_domains[tick->gaps[i].domain].in_total)
            usage.watts = NAN;
    return usage;
}

static bool fill_line(struct line *line, const struct top_view *view, const struct tick *tick,
                      const struct report *report)
{
    struct usage usage = usage_in(view, tick, report);
    double seconds = (double)tick->interval_ns / NS_PER_S;
    *line = (struct line){report->target,
                          workload_name(report->target),
                          {0, 100 * usage.cpu_seconds / seconds, usage.ipc, usage.cache_misses / seconds, usage.watts}};
    return line->name != NULL;
}

/* Numbers from the largest down, then names. */
static int compare_lines(const void *left, const void *right, void *context)
{
    const struct top_view *view = context;
    const struct line *a = view->reversed ? right : left;
    const struct line *b = view->reversed ? left : right;
    double x = fmax(a->values[view->sort], -1); /* NAN goes last */
    double y = fmax(b->values[view->sort], -1);
    return x != y ? (x < y) - (x > y) : strcmp(a->name, b->name);
}

static bool shows_kind(const struct top_view *view)
{
    return !view->width || view->width >= NARROW_COLUMNS;
}

static void add_titles(struct table *table, const struct top_view *view, bool wide)
{
    for (enum top_column c = 0; c < TOP_COLUMN_COUNT; c++) {
        if (!top_view_has(view, c))
            continue;
        const char *mark = (c == TOP_NAME) == view->reversed ? " v" : " ^";
        char title[32];
        snprintf(title, sizeof title, "%s%s", titles[c], view->height && c == view->sort ? mark : "");
        table_add_column(table, title, c != TOP_NAME);
        if (c == TOP_NAME && shows_kind(view))
            table_add_column(table, "KIND", false);
    }
    if (wide) {
        table_add_column(table, "IMAGE", false);
        table_add_column(table, "TARGET", false);
    }
}

static void add_line(struct table *table, const struct top_view *view, const struct line *line, bool wide)
{
    table_add(table, line->name);
    if (shows_kind(view))
        table_add(table, target_kind_name(line->target->spec.kind));
    for (enum top_column c = TOP_CPU; c < TOP_COLUMN_COUNT; c++) {
        if (!top_view_has(view, c))
            continue;
        struct human value =
            c == TOP_MISSES ? human_count(line->values[c]) : human_fixed(line->values[c], c == TOP_CPU ? 1 : 2);
        table_add(table, isnan(line->values[c]) ? "-" : value.text);
    }
    if (wide) {
        const char *image = metadata_get(&line->target->metadata, "image");
        table_add(table, image ? image : "-");
        table_add(table, line->target->spec.name);
    }
}

static void add_heading(const struct top_view *view, const struct tick *tick, size_t count, double machine_watts,
                        struct buffer *out)
{
    time_t seconds = tick->timestamp_ms / MS_PER_S;
    struct tm local;
    char time_of_day[16];
    strftime(time_of_day, sizeof time_of_day, "%T", localtime_r(&seconds, &local));
    buffer_printf(out, "%s  %s  workloads: %zu", time_of_day, tick->schema->sensor, count);
    if (!isnan(machine_watts))
        buffer_printf(out, "  measured: %.2f W", machine_watts);
    for (size_t i = 0; i < tick->gap_count; i++)
        if (!tick->gaps[i].covered_ns)
            buffer_printf(out, "  no reading of %s on socket %u", energy_domains[tick->gaps[i].domain].name,
                          tick->gaps[i].socket);
    uint64_t uncounted = view->health->refused_targets + view->health->failing_targets;
    if (uncounted)
        buffer_printf(out, "  not counted: %" PRIu64, uncounted);
    if (view->health->multiplexed_rows)
        buffer_add_text(out, "  multiplexed");
    buffer_add_char(out, '\n');
}

void top_view_render(const struct top_view *view, const struct tick *tick, struct buffer *out)
{
    auto_free struct line *lines = calloc(tick->report_count + 1, sizeof *lines);
    if (!lines) {
        out->failed = true;
        return;
    }
    size_t count = 0;
    double machine_watts = NAN;
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++) {
        if (report->target->spec.kind == TARGET_MACHINE)
            machine_watts = usage_in(view, tick, report).watts;
        else if (fill_line(&lines[count], view, tick, report))
            count++;
    }
    qsort_r(lines, count, sizeof *lines, compare_lines, (void *)view);

    bool wide = view->width >= WIDE_COLUMNS;
    auto_table struct table table = {0};
    add_titles(&table, view, wide);
    for (size_t i = 0; i < count && (!view->height || i + HEADER_LINES < view->height); i++)
        add_line(&table, view, &lines[i], wide);
    add_heading(view, tick, count, machine_watts, out);
    table_render(&table, view->width, out);
    for (size_t i = 0; i < count; i++)
        free(lines[i].name);
}
