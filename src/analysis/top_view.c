/* Lays out `sensor top`. */
#include <sensor/analysis/top_view.h>

#include <sensor/analysis/file_figures.h>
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

/* What no workload got. With these rows, the watts add up to what was measured. */
static const struct {
    char *name;
    enum role part;
} other_rows[] = {{"unattributed", ROLE_UNATTRIBUTED_ENERGY}, {"idle", ROLE_IDLE_ENERGY}};

struct line {
    const struct target *target; /* NULL for a part of the machine's energy */
    char *name;
    double values[TOP_COLUMN_COUNT];
    const struct report *report; /* NULL, as `target` is */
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

static struct usage usage_in(const struct top_view *view, const struct tick *tick, const struct report *report,
                             enum role part)
{
    struct sum sum = {0};
    struct usage usage = {NAN, NAN, NAN, NAN, NAN};
    if (sum_add(&sum, tick, report) && sum_add_energy(&sum, tick, report, part))
        usage = usage_of(&view->columns, &sum);
    usage.watts = sum.meter_count ? usage.watts : NAN;
    sum_clear(&sum);
    /* A device may sleep, or be gone, for good. The heading says that the watts lack it. */
    for (const struct energy_gap *gap = tick->gaps; gap < tick->gaps + tick->gap_count; gap++)
        if (!gap->covered_ns && energy_domains[gap->domain].in_total &&
            energy_domains[gap->domain].extent == EXTENT_SOCKET)
            usage.watts = NAN;
    return usage;
}

static bool fill_line(struct line *line, const struct top_view *view, const struct tick *tick,
                      const struct report *report)
{
    struct usage usage = usage_in(view, tick, report, ROLE_ENERGY);
    double seconds = (double)tick->interval_ns / NS_PER_S;
    *line = (struct line){report->target,
                          workload_name(report->target),
                          {0, 100 * usage.cpu_seconds / seconds, usage.ipc, usage.cache_misses / seconds, usage.watts},
                          report};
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

/* For each event of the targets' cgroup files: its title, or with a line its figure. */
static void add_files(struct table *table, const struct tick *tick, const struct line *line)
{
    const struct schema *schema = tick->schema;
    struct sum sum = {0};
    for (int g = 0; g < (int)schema->group_count; g++) {
        const struct schema_group *group = &schema->groups[g];
        if (group->system || !group_reads_files(group))
            continue;
        if (line && line->report && !sum.slots)
            sum_add(&sum, tick, line->report);
        for (int c = COLUMN_FIRST_EVENT; c < (int)group->column_count; c++) {
            char title[300];
            snprintf(title, sizeof title, "%s%s", group->columns[c].name, file_rate_suffix(&group->columns[c]));
            if (line)
                table_add(
                    table,
                    file_rate(&sum, schema, (struct column_ref){g, c}, (double)tick->interval_ns / NS_PER_S).text);
            else
                table_add_column(table, title, true);
        }
    }
    sum_clear(&sum);
}

static void add_titles(struct table *table, const struct top_view *view, const struct tick *tick, bool wide)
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
    add_files(table, tick, NULL);
    if (wide) {
        table_add_column(table, "IMAGE", false);
        table_add_column(table, "TARGET", false);
    }
}

static void add_line(struct table *table, const struct top_view *view, const struct tick *tick, const struct line *line,
                     bool wide)
{
    table_add(table, line->name);
    if (shows_kind(view))
        table_add(table, line->target ? target_kind_name(line->target->spec.kind) : "-");
    for (enum top_column c = TOP_CPU; c < TOP_COLUMN_COUNT; c++) {
        if (!top_view_has(view, c))
            continue;
        struct human value =
            c == TOP_MISSES ? human_count(line->values[c]) : human_fixed(line->values[c], c == TOP_CPU ? 1 : 2);
        table_add(table, isnan(line->values[c]) ? "-" : value.text);
    }
    add_files(table, tick, line);
    if (wide) {
        const char *image = line->target ? metadata_get(&line->target->metadata, "image") : NULL;
        table_add(table, image ? image : "-");
        table_add(table, line->target ? line->target->spec.name : "-");
    }
}

/* What lies around all the rest, and is not divided. */
static void add_node_watts(const struct tick *tick, const struct report *machine, struct buffer *out)
{
    struct sum sum = {0};
    bool summed = machine && sum_add_energy(&sum, tick, machine, ROLE_ENERGY);
    for (enum domain d = 0; summed && d < DOMAIN_COUNT; d++) {
        struct energy_sum energy = {0};
        sum_of_domain(&sum, d, &energy);
        if (energy_domains[d].extent == EXTENT_NODE && energy.measured)
            buffer_printf(out, "  %s: %.2f W", energy_domains[d].name,
                          energy.weighted / (double)ENERGY_SUM_PER_UJ * NS_PER_US / (double)sum.reported_ns);
    }
    sum_clear(&sum);
}

static void add_heading(const struct top_view *view, const struct tick *tick, const struct report *machine,
                        size_t count, double watts, struct buffer *out)
{
    time_t seconds = tick->timestamp_ms / MS_PER_S;
    struct tm local;
    char time_of_day[16];
    strftime(time_of_day, sizeof time_of_day, "%T", localtime_r(&seconds, &local));
    buffer_printf(out, "%s  %s  workloads: %zu", time_of_day, tick->schema->sensor, count);
    if (!isnan(watts))
        buffer_printf(out, "  measured: %.2f W", watts);
    add_node_watts(tick, machine, out);
    for (size_t i = 0; i < tick->gap_count; i++)
        if (!tick->gaps[i].covered_ns)
            buffer_printf(out, "  no reading of %s on %s", energy_domains[tick->gaps[i].domain].name,
                          domain_place(tick->gaps[i].domain, tick->gaps[i].socket).text);
    uint64_t uncounted = view->health->refused_targets + view->health->failing_targets;
    if (uncounted)
        buffer_printf(out, "  not counted: %" PRIu64, uncounted);
    if (view->health->multiplexed_rows)
        buffer_add_text(out, "  multiplexed");
    buffer_add_char(out, '\n');
}

void top_view_meet(struct top_view *view, const struct tick *tick)
{
    struct basis basis = basis_of_tick(tick);
    basis_add(&view->basis, &basis);
}

/* The tick's method and baseline, and the error so far, as one tick's says little. Returns the number of lines. */
static size_t add_basis(const struct top_view *view, const struct tick *tick, struct buffer *out)
{
    struct basis basis = basis_of_tick(tick);
    size_t count = 0;
    for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
        struct domain_basis *domain = &basis.domains[d];
        if (!energy_domains[d].in_total || !domain->methods)
            continue;
        if (domain->methods >> METHOD_LEARNED & 1) {
            domain->error_ns = view->basis.domains[d].error_ns;
            domain->judged_ns = view->basis.domains[d].judged_ns;
        }
        usage_add_basis(domain, d, out);
        count++;
    }
    return count;
}

static double machine_watts(const struct top_view *view, const struct tick *tick, const struct report *machine,
                            enum role part)
{
    return machine ? usage_in(view, tick, machine, part).watts : NAN;
}

void top_view_render(const struct top_view *view, const struct tick *tick, struct buffer *out)
{
    auto_free struct line *lines = calloc(tick->report_count + 1, sizeof *lines);
    if (!lines) {
        out->failed = true;
        return;
    }
    size_t count = 0;
    const struct report *machine = NULL;
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++) {
        if (report->target->spec.kind == TARGET_MACHINE)
            machine = report;
        else if (fill_line(&lines[count], view, tick, report))
            count++;
    }
    qsort_r(lines, count, sizeof *lines, compare_lines, (void *)view);

    bool wide = view->width >= WIDE_COLUMNS;
    auto_table struct table table = {0};
    add_titles(&table, view, tick, wide);
    auto_buffer struct buffer basis = {0};
    size_t other_count = view->columns.has_energy ? COUNT_OF(other_rows) : 0;
    size_t fixed_lines = HEADER_LINES + other_count + add_basis(view, tick, &basis);
    for (size_t i = 0; i < count && (!view->height || i + fixed_lines < view->height); i++)
        add_line(&table, view, tick, &lines[i], wide);
    for (size_t i = 0; i < other_count; i++) {
        double watts = machine_watts(view, tick, machine, other_rows[i].part);
        add_line(&table, view, tick, &(struct line){NULL, other_rows[i].name, {0, NAN, NAN, NAN, watts}, NULL}, wide);
    }
    add_heading(view, tick, machine, count, machine_watts(view, tick, machine, ROLE_ENERGY), out);
    table_render(&table, view->width, out);
    if (basis.length)
        buffer_add(out, basis.data, basis.length);
    for (size_t i = 0; i < count; i++)
        free(lines[i].name);
}
