/* A comparison's results for people. */
#include "results.h"

#include <sensor/analysis/usage.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>

static void add_versus(struct table *table, const struct sample *sample, struct sample reference)
{
    struct ratio ratio = ratio_of(sample, &reference, ALPHA);
    double p = welch_p(sample, &reference);
    char text[128] = "-";
    if (isfinite(ratio.high))
        snprintf(text, sizeof text, "%s (%s to %s)", ratio_human(ratio.value).text, ratio_human(ratio.low).text,
                 ratio_human(ratio.high).text);
    else if (isfinite(ratio.value))
        snprintf(text, sizeof text, "%s", ratio_human(ratio.value).text);
    table_add(table, text);
    table_add(table, isnan(p) ? "-" : p < 0.001 ? "<0.001" : human_fixed(p, 3).text);
}

static void add_row(const struct comparison *comparison, struct series series, struct table *table)
{
    const struct metric *metric = &comparison->metrics[series.metric];
    struct sample sample = series_sample(comparison, series);
    if (!sample.count || (series.part != WHOLE_RUN && metric_is_event(metric)))
        return;
    char text[256];
    snprintf(text, sizeof text, "%s%s", series.part == WHOLE_RUN ? "  " : "    ", metric->title);
    table_add(table, text);
    table_add(table, metric_human(metric, sample.mean).text);
    snprintf(text, sizeof text, "± %s", metric_human(metric, sample_margin(&sample, ALPHA)).text);
    table_add(table, sample.count > 1 ? text : "-");
    if (series.command)
        add_versus(table, &sample, series_of_first(comparison, series));
    if (comparison->baseline)
        add_versus(table, &sample, series_of_baseline(comparison, series));
}

static void add_phase_heading(const struct comparison *comparison, struct series series, size_t runs,
                              struct table *table)
{
    size_t count = series_sample(comparison, series).count;
    auto_buffer struct buffer text = {0};
    buffer_printf(&text, "  phase %s", comparison->phases.items[series.part - 1]);
    if (count < runs)
        buffer_printf(&text, " (%zu run%s)", count, count == 1 ? "" : "s");
    for (size_t c = 0; count && c < table->column_count; c++)
        table_add(table, !c && buffer_text(&text) ? text.data : "");
}

static bool print_command(const struct comparison *comparison, size_t command, FILE *out)
{
    struct series series = {command, WHOLE_RUN, 0};
    size_t runs = series_sample(comparison, series).count;
    fprintf(out, "Command %zu: %s  (%zu run%s)\n", command + 1, comparison->commands[command].label, runs,
            runs == 1 ? "" : "s");
    auto_table struct table table = {.folds = true};
    table_add_column(&table, "", false);
    table_add_column(&table, "MEAN", true);
    table_add_column(&table, "95 %", true);
    const char *references[] = {command ? "RATIO TO FIRST" : NULL, comparison->baseline ? "RATIO TO BASELINE" : NULL};
    for (size_t i = 0; i < COUNT_OF(references); i++) {
        if (references[i]) {
            table_add_column(&table, references[i], true);
            table_add_column(&table, "P", true);
        }
    }
    for (; series.part <= comparison->phases.count; series.part++) {
        if (series.part != WHOLE_RUN)
            add_phase_heading(comparison, series, runs, &table);
        for (size_t m = 0; m < comparison->metric_count; m++)
            add_row(comparison, (struct series){command, series.part, m}, &table);
    }
    bool printed = !runs || table_print(&table, out);
    fputc('\n', out);
    return printed;
}

static void add_basis(const struct comparison *comparison, struct buffer *text)
{
    auto_buffer struct buffer lines = {0};
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        usage_add_basis(&comparison->basis.domains[d], d, &lines);
    bool of_cpus = false;
    for (enum domain d = 0; d < RAPL_DOMAIN_COUNT; d++)
        of_cpus |= comparison->basis.domains[d].methods != 0;
    if (lines.length && buffer_text(&lines))
        buffer_printf(text, "Estimated energy rests on %s:\n%s\n",
                      of_cpus ? origin_words[comparison->origin].phrase : "the use of the GPUs", lines.data);
}

bool comparison_print(const struct comparison *comparison, FILE *out)
{
    for (size_t c = 0; c < comparison->command_count; c++)
        if (!print_command(comparison, c, out))
            return false;
    auto_buffer struct buffer text = {0};
    add_basis(comparison, &text);
    size_t warnings = comparison->warnings ? json_object_array_length(comparison->warnings) : 0;
    for (size_t i = 0; i < warnings; i++)
        buffer_printf(&text, "Warning: %s\n%s", json_text(json_object_array_get_idx(comparison->warnings, i), "text"),
                      i + 1 == warnings ? "\n" : "");
    verdict_of(comparison, &text);
    for (size_t i = 0; i < gate_check_count(comparison); i++) {
        buffer_add_text(&text, gate_check_at(comparison, i, NULL).status ? "\nGate failed: " : "\nGate passed: ");
        gate_check_at(comparison, i, &text);
    }
    if (!buffer_text(&text))
        return false;
    fprintf(out, "%s\n", text.data);
    return true;
}
