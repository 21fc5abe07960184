/* The page of a comparison, from its JSON: the verdict, each metric's runs and statistics, phases and methods. */
#include <sensor/analysis/report.h>

#include "methods.h"
#include "page.h"
#include "row_chart.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>

#include <json-c/linkhash.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

enum {
    MAX_PHASE_BARS = 40
};

struct comparison_page {
    struct page page;
    json_object *json;
    json_object *commands;
    size_t count;
};

struct metric {
    const char *key;
    const char *title;
    const char *unit;
    double scale;
    bool estimated;
};

static struct metric metric_of(const struct comparison_page *view, const char *key)
{
    json_object *json = json_member(json_member(view->json, "metrics"), key);
    return (struct metric){key, json_text(json, "title"), json_text(json, "unit"),
                           json_figure(json_member(json, "scale")),
                           json_object_get_boolean(json_member(json, "estimated"))};
}

/* Commands may differ only in a parameter of their preparation. */
static const char *label_of(json_object *command)
{
    return json_text(command, json_member(command, "label") ? "label" : "command");
}

static json_object *item(json_object *list, size_t index)
{
    return index < json_length(list) ? json_object_array_get_idx(list, index) : NULL;
}

/* `of` is a command or one of its phases, and `part` is "summary" or one of its ratios. */
static json_object *statistics_of(json_object *of, const char *part, const struct metric *metric)
{
    return json_member(json_member(of, part), metric->key);
}

static double figure_of(json_object *statistics, const char *key)
{
    return json_figure(json_member(statistics, key));
}

static double bound(json_object *statistics, size_t index)
{
    return json_figure(item(json_member(statistics, "ci95"), index));
}

static bool succeeded(json_object *run)
{
    return json_object_get_int(json_member(run, "exit_status")) == 0;
}

static struct chart_row mean_row(json_object *of, const struct metric *metric, size_t command)
{
    json_object *summary = statistics_of(of, "summary", metric);
    struct chart_row row = {.paint = (enum paint)(command % HUE_COUNT),
                            .value = figure_of(summary, "mean") * metric->scale,
                            .low = bound(summary, 0) * metric->scale,
                            .high = bound(summary, 1) * metric->scale};
    snprintf(row.figure, sizeof row.figure, isnan(row.high) ? "%s" : "%s ± %s", human_in(row.value, metric->unit).text,
             human_in(row.high - row.value, metric->unit).text);
    return row;
}

static void add_basis(const struct comparison_page *view, struct buffer *out)
{
    static const struct {
        const char *name;
        const char *words;
    } origins[] = {{"comparison", ", learnt from this comparison's rests and runs"},
                   {"file", ", from a saved model"},
                   {"baseline", ", from the model of the baseline"}};
    json_object *attribution = json_member(view->json, "attribution");
    if (!json_object_is_type(attribution, json_type_object))
        return;
    json_object_object_foreach (attribution, domain, basis) {
        buffer_printf(out, "%sEstimated %s energy: ", out->length ? " " : "", domain);
        methods_describe_basis(out, json_text(basis, "method"), figure_of(basis, "baseline_watts"),
                               figure_of(basis, "error_percent"));
        for (size_t i = 0; i < COUNT_OF(origins); i++)
            buffer_add_text(out, strcmp(json_text(basis, "origin"), origins[i].name) == 0 ? origins[i].words : "");
        buffer_add_text(out, ".");
    }
}

static void add_chart(struct comparison_page *view, const char *name, const struct metric *metric,
                      const struct buffer *rows, bool bars)
{
    auto_buffer struct buffer note = {0};
    buffer_add_text(&note, bars ? "Bars are means, and whiskers their 95 % intervals."
                                : "Dots are runs. The diamond is their mean, with its 95 % interval.");
    if (metric->estimated)
        add_basis(view, &note);
    const struct row_chart chart = {metric->title,
                                    metric->unit,
                                    bars,
                                    (const struct chart_row *)rows->data,
                                    rows->length / sizeof(struct chart_row),
                                    buffer_text(&note)};
    view->page.html.failed |= rows->failed || note.failed;
    page_add_figure(&view->page, name, row_chart_paint, &chart);
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* False if no command has the metric. */
static bool add_distribution(struct comparison_page *view, const struct metric *metric)
{
    size_t run_count = 0;
    for (size_t c = 0; c < view->count; c++)
        run_count += json_length(json_member(item(view->commands, c), "runs"));
    auto_free double *samples = calloc(run_count + 1, sizeof *samples);
    view->page.html.failed |= !samples;
    auto_buffer struct buffer rows = {0};
    double *next = samples;
    for (size_t c = 0; samples && c < view->count; c++) {
        json_object *command = item(view->commands, c);
        json_object *runs = json_member(command, "runs");
        struct chart_row row = mean_row(command, metric, c);
        if (isnan(row.value))
            continue;
        row.label = shorten(label_of(command), 120);
        for (size_t r = 0; r < json_length(runs); r++) {
            double value = figure_of(json_member(item(runs, r), "metrics"), metric->key);
            if (succeeded(item(runs, r)) && !isnan(value))
                next[row.sample_count++] = value * metric->scale;
        }
        qsort(next, row.sample_count, sizeof *next, compare_doubles);
        row.samples = next;
        next += row.sample_count;
        buffer_add(&rows, &row, sizeof row);
    }
    if (!rows.length && !rows.failed)
        return false;
    page_add_heading(&view->page, metric->title);
    page_say(&view->page, "The %s of each run.", metric->title);
    add_chart(view, metric->key, metric, &rows, false);
    return true;
}

static void add_ratio(struct table *table, json_object *versus)
{
    double ratio = figure_of(versus, "ratio");
    double p = figure_of(versus, "p");
    if (isnan(ratio))
        table_add(table, "–");
    else
        table_addf(table, isnan(bound(versus, 0)) ? "%.3f" : "%.3f (%.3f to %.3f)", ratio, bound(versus, 0),
                   bound(versus, 1));
    if (p >= 0.001)
        table_addf(table, "%.3f", p);
    else
        table_add(table, isnan(p) ? "–" : "< 0.001");
}

static bool any_has(const struct comparison_page *view, const char *key)
{
    for (size_t c = 0; c < view->count; c++)
        if (json_member(item(view->commands, c), key))
            return true;
    return false;
}

static const struct {
    const char *key;
    const char *title;
} ratios[] = {{"versus_first", "ratio to the first"}, {"versus_baseline", "ratio to the baseline"}};

static void add_ratio_titles(const struct comparison_page *view, struct table *table)
{
    for (size_t i = 0; i < COUNT_OF(ratios); i++) {
        if (any_has(view, ratios[i].key)) {
            table_add_column(table, ratios[i].title, true);
            table_add_column(table, "p", true);
        }
    }
}

static void add_ratios(const struct comparison_page *view, struct table *table, json_object *of,
                       const struct metric *metric)
{
    for (size_t i = 0; i < COUNT_OF(ratios); i++)
        if (any_has(view, ratios[i].key))
            add_ratio(table, statistics_of(of, ratios[i].key, metric));
}

static void add_statistics(struct comparison_page *view, const struct metric *metric)
{
    static const char *const spread[] = {"stddev", "median", "min", "max"};
    auto_table struct table table = {0};
    table_add_column(&table, "command", false);
    table_add_column(&table, "runs", true);
    table_add_column(&table, "mean", true);
    for (size_t i = 0; i < COUNT_OF(spread); i++)
        table_add_column(&table, spread[i], true);
    add_ratio_titles(view, &table);
    for (size_t c = 0; c < view->count; c++) {
        json_object *command = item(view->commands, c);
        json_object *summary = statistics_of(command, "summary", metric);
        table_add(&table, label_of(command));
        table_addf(&table, "%d", json_object_get_int(json_member(summary, "n")));
        table_add(&table, mean_row(command, metric, c).figure);
        for (size_t i = 0; i < COUNT_OF(spread); i++)
            table_add(&table, human_in(figure_of(summary, spread[i]) * metric->scale, metric->unit).text);
        add_ratios(view, &table, command, metric);
    }
    page_say(&view->page, "The %s of the runs that succeeded. Means and ratios have their 95 %% intervals.",
             metric->title);
    if (metric->estimated)
        add_basis(view, &view->page.words);
    page_add_table(&view->page, &table);
}

static void add_phases(struct comparison_page *view, const struct metric *metric, bool charted)
{
    auto_buffer struct buffer rows = {0};
    auto_table struct table table = {0};
    table_add_column(&table, "phase", false);
    table_add_column(&table, "command", false);
    table_add_column(&table, "mean", true);
    add_ratio_titles(view, &table);
    size_t count = 0;
    size_t most = 0;
    for (size_t c = 0; c < view->count; c++)
        most = MAX(most, json_length(json_member(item(view->commands, c), "phases")));
    for (size_t p = 0; p < most; p++) {
        for (size_t c = 0; c < view->count; c++) {
            const char *command = label_of(item(view->commands, c));
            json_object *phase = item(json_member(item(view->commands, c), "phases"), p);
            struct chart_row row = mean_row(phase, metric, c);
            if (isnan(row.value))
                continue;
            snprintf(row.label.text, sizeof row.label.text, "%s: %s", shorten(json_text(phase, "name"), 30).text,
                     shorten(command, 90).text);
            if (count++ < MAX_PHASE_BARS)
                buffer_add(&rows, &row, sizeof row);
            table_add(&table, json_text(phase, "name"));
            table_add(&table, command);
            table_add(&table, row.figure);
            add_ratios(view, &table, phase, metric);
        }
    }
    if (!count)
        return;
    if (charted) {
        page_say(&view->page, "The %s of each phase%s.", metric->title,
                 count > MAX_PHASE_BARS ? ", as far as there is room; the table has all" : "");
        add_chart(view, "phases", metric, &rows, true);
    }
    page_say(&view->page, "The %s of each phase.", metric->title);
    if (metric->estimated)
        add_basis(view, &view->page.words);
    page_add_table(&view->page, &table);
}

static void add_metric(struct comparison_page *view, const char *key, bool leads)
{
    struct metric metric = metric_of(view, key);
    if (!add_distribution(view, &metric))
        return;
    add_statistics(view, &metric);
    add_phases(view, &metric, leads);
}

static void add_verdict(struct comparison_page *view)
{
    struct page *page = &view->page;
    size_t good = 0;
    size_t all = 0;
    for (size_t c = 0; c < view->count; c++) {
        json_object *runs = json_member(item(view->commands, c), "runs");
        for (size_t r = 0; r < json_length(runs); r++, all++)
            good += succeeded(item(runs, r));
    }
    page_say(page, "%zu run%s", all, plural(all));
    if (good < all)
        page_say(page, ", of which %zu failed and %s left out", all - good, all - good == 1 ? "is" : "are");
    json_object *start = json_member(view->json, "start");
    if (*json_text(start, "sensor"))
        page_say(page, " · %s", json_text(start, "sensor"));
    if (json_member(start, "timestamp"))
        page_say(page, " · %s UTC", human_moment(json_object_get_int64(json_member(start, "timestamp"))).text);
    page_add_words(page, "p", "sub");
    page_say(page, "%s", json_text(json_member(view->json, "verdict"), "text"));
    page_add_words(page, "p", "verdict");
    json_object *gates = json_member(view->json, "gates");
    for (size_t i = 0; i < json_length(gates); i++) {
        page_say(page, "%s", json_text(item(gates, i), "text"));
        page_add_words(page, "p", json_object_get_boolean(json_member(item(gates, i), "failed")) ? "alert" : "");
    }
    json_object *warnings = json_member(view->json, "warnings");
    for (size_t i = 0; i < json_length(warnings); i++) {
        page_say(page, "Warning: %s", json_text(item(warnings, i), "text"));
        page_add_words(page, "p", "alert");
    }
}

static void add_methods(struct comparison_page *view)
{
    struct page *page = &view->page;
    json_object *settings = json_member(view->json, "settings");
    size_t runs = json_object_get_uint64(json_member(settings, "runs"));
    size_t warmups = json_object_get_uint64(json_member(settings, "warmup"));
    bool complete = json_object_get_boolean(json_member(view->json, "complete"));
    page_add_heading(page, "Methods");
    methods_describe_run(&page->words, json_member(view->json, "start"));
    page_add_words(page, "p", "");
    page_say(page,
             "Each command %s run %zu time%s after %zu warm-up run%s, in rounds that were shuffled with the seed %s",
             complete ? "was" : "was to be", runs, plural(runs), warmups, plural(warmups), json_text(settings, "seed"));
    if (figure_of(settings, "rest_ms") > 0)
        page_say(page, ", with a rest of %s between runs", human_in(figure_of(settings, "rest_ms") / 1e3, "s").text);
    page_say(page, "%s", complete ? "." : "; the comparison was stopped early.");
    if (*json_text(settings, "prepare"))
        page_say(page, " Before each run, \"%s\" was run and not measured.", json_text(settings, "prepare"));
    page_say(page, " A mean has Student's 95 %% interval, and a ratio Fieller's. Each p "
                   "is from Welch's two-sided test and is uncorrected; the verdict has Bonferroni's correction.");
    json_object *attribution = json_member(view->json, "attribution");
    if (json_object_is_type(attribution, json_type_object)) {
        unsigned methods = 0;
        json_object_object_foreach (attribution, domain, basis)
            methods |= *domain ? methods_named(json_text(basis, "method")) : 0;
        add_basis(view, &page->words);
        methods_explain_attribution(&page->words, methods);
    }
    page_add_words(page, "p", "");
}

bool report_comparison(json_object *comparison, const char *path, const char *figures, struct error *err)
{
    json_object *commands = json_member(comparison, "commands");
    struct comparison_page view = {{.figures = figures, .err = err}, comparison, commands, json_length(commands)};
    char title[64];
    snprintf(title, sizeof title, view.count == 1 ? "Runs of %zu command" : "A comparison of %zu commands", view.count);
    page_begin(&view.page, title);
    add_verdict(&view);
    const char *leading = json_text(json_member(comparison, "verdict"), "metric");
    json_object *metrics = json_member(comparison, "metrics");
    if (json_member(metrics, leading))
        add_metric(&view, leading, true);
    if (json_object_is_type(metrics, json_type_object)) {
        json_object_object_foreach (metrics, key, description)
            if (description && strcmp(key, leading) != 0)
                add_metric(&view, key, !view.page.figure_count);
    }
    add_methods(&view);
    bool saved = page_save(&view.page, path);
    page_clear(&view.page);
    return saved;
}
