/* Holds the runs of a comparison, and draws samples from them. */
#include "results.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/base/text.h>

#include <stdarg.h>
#include <string.h>

static const struct {
    const char *unit;
    double scale;
} kinds[] = {
    [METRIC_ELAPSED] = {"s", 1e-9},
    [METRIC_CPU_TIME] = {"s", 1e-9},
    [METRIC_COUNTER] = {"", 1},
    [METRIC_MICROSECONDS] = {"s", 1e-6},
    [METRIC_BYTES] = {"B", 1},
    [METRIC_MEASURED_ENERGY] = {"J", J_PER_UJ},
    [METRIC_ESTIMATED_ENERGY] = {"J", J_PER_UJ},
};

const struct origin_words origin_words[] = {
    [ORIGIN_COMPARISON] = {"comparison", "one model, learnt from the rests and the runs"},
    [ORIGIN_FILE] = {"file", "the given model"},
    [ORIGIN_BASELINE] = {"baseline", "the model of the baseline's runs"},
    [ORIGIN_CONFIG] = {"config", "the given method"},
};

static void clear_own(struct comparison *comparison)
{
    for (size_t m = 0; m < comparison->metric_count; m++) {
        free(comparison->metrics[m].name);
        free(comparison->metrics[m].title);
    }
    for (size_t c = 0; c < comparison->command_count; c++) {
        struct compared_command *command = &comparison->commands[c];
        for (size_t r = 0; r < command->run_count; r++)
            free(command->runs[r].values);
        free(command->runs);
        free(command->text);
        free(command->label);
        json_object_put(command->parameters);
    }
    free(comparison->metrics);
    free(comparison->commands);
    strings_clear(&comparison->parameters);
    strings_clear(&comparison->phases);
    json_object_put(comparison->model);
    json_object_put(comparison->start);
    json_object_put(comparison->warnings);
}

void comparison_clear(struct comparison *comparison)
{
    if (comparison->baseline)
        clear_own(comparison->baseline);
    free(comparison->baseline);
    clear_own(comparison);
    *comparison = (struct comparison){0};
}

bool comparison_add_metric(struct comparison *comparison, const char *name, const char *title, enum metric_kind kind,
                           enum domain domain)
{
    struct metric *metrics = reallocarray(comparison->metrics, comparison->metric_count + 1, sizeof *metrics);
    if (!metrics)
        return false;
    comparison->metrics = metrics;
    struct metric *metric = &metrics[comparison->metric_count++];
    *metric = (struct metric){text_printable(name), text_printable(title), kind, domain};
    return metric->name && metric->title;
}

bool comparison_add_command(struct comparison *comparison, const char *text, const char *label, json_object *parameters)
{
    struct compared_command *commands =
        reallocarray(comparison->commands, comparison->command_count + 1, sizeof *commands);
    if (!commands) {
        json_object_put(parameters);
        return false;
    }
    comparison->commands = commands;
    struct compared_command *command = &commands[comparison->command_count++];
    *command = (struct compared_command){text_printable(text), text_printable(label), .parameters = parameters};
    return command->text && command->label;
}

struct compared_run *comparison_add_run(struct comparison *comparison, size_t command, int exit_status)
{
    struct compared_command *own = &comparison->commands[command];
    struct compared_run *runs = reallocarray(own->runs, own->run_count + 1, sizeof *runs);
    if (!runs)
        return NULL;
    own->runs = runs;
    runs[own->run_count] = (struct compared_run){.order = ++comparison->run_count, .exit_status = exit_status};
    return &runs[own->run_count++];
}

double *comparison_values(const struct comparison *comparison, struct compared_run *run, size_t part)
{
    size_t width = comparison->metric_count;
    if (part >= run->part_count) {
        double *values = reallocarray(run->values, (part + 1) * width, sizeof *values);
        if (!values)
            return NULL;
        for (size_t i = run->part_count * width; i < (part + 1) * width; i++)
            values[i] = NAN;
        run->values = values;
        run->part_count = part + 1;
    }
    return run->values + part * width;
}

static size_t part_named(const struct comparison *comparison, const char *name)
{
    for (size_t p = 0; p < comparison->phases.count; p++)
        if (strcmp(comparison->phases.items[p], name) == 0)
            return p + 1;
    return NO_INDEX;
}

size_t comparison_add_phase(struct comparison *comparison, const char *name)
{
    auto_free char *printable = text_printable(name);
    size_t part = printable ? part_named(comparison, printable) : NO_INDEX;
    if (!printable || part != NO_INDEX || comparison->phases.count == COMPARISON_MAX_PHASES)
        return part;
    return strings_add(&comparison->phases, printable) ? comparison->phases.count : NO_INDEX;
}

void comparison_warn(struct comparison *comparison, const char *kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = NULL;
    bool made = vasprintf(&text, format, arguments) >= 0;
    va_end(arguments);
    json_object *warning = json_object_new_object();
    json_set_text(warning, "kind", kind);
    json_set_text(warning, "text", made ? text : kind);
    if (made)
        free(text);
    if (!comparison->warnings)
        comparison->warnings = json_object_new_array();
    json_append(comparison->warnings, warning);
}

struct sample series_sample(const struct comparison *comparison, struct series series)
{
    const struct compared_command *command = &comparison->commands[series.command];
    auto_free double *values = calloc(command->run_count + 1, sizeof *values);
    size_t count = 0;
    for (size_t r = 0; values && r < command->run_count; r++) {
        values[count] = run_value(comparison, &command->runs[r], series.part, series.metric);
        count += !command->runs[r].exit_status && !isnan(values[count]);
    }
    return sample_of(values, count);
}

struct sample series_of_first(const struct comparison *comparison, struct series series)
{
    series.command = 0;
    return series_sample(comparison, series);
}

struct sample series_of_baseline(const struct comparison *comparison, struct series series)
{
    const struct comparison *baseline = comparison->baseline;
    if (!baseline)
        return sample_of(NULL, 0);
    series.command = comparison->commands[series.command].counterpart;
    series.metric = metric_named(baseline, comparison->metrics[series.metric].name);
    if (series.part != WHOLE_RUN)
        series.part = part_named(baseline, comparison->phases.items[series.part - 1]);
    return series_sample(baseline, series);
}

size_t metric_named(const struct comparison *comparison, const char *name)
{
    for (size_t m = 0; m < comparison->metric_count; m++)
        if (strcmp(comparison->metrics[m].name, name) == 0)
            return m;
    return NO_INDEX;
}

size_t metric_of_kind(const struct comparison *comparison, enum metric_kind kind)
{
    for (size_t m = 0; m < comparison->metric_count; m++)
        if (comparison->metrics[m].kind == kind)
            return m;
    return NO_INDEX;
}

const char *metric_unit(const struct metric *metric)
{
    return kinds[metric->kind].unit;
}

double metric_scale(const struct metric *metric)
{
    return kinds[metric->kind].scale;
}

struct human metric_human(const struct metric *metric, double value)
{
    if (metric->kind == METRIC_BYTES && value < 1)
        value = 0;
    return *metric_unit(metric) ? human_quantity(value * metric_scale(metric), metric_unit(metric))
                                : human_count(value);
}

struct human ratio_human(double ratio)
{
    struct human human;
    snprintf(human.text, sizeof human.text, "%#.3g", ratio);
    return ratio >= 99.95 && ratio < 1e9 ? human_fixed(ratio, 0)
           : ratio >= 1 && ratio < 1.1   ? human_fixed(ratio, 3)
                                         : human;
}
