/* A comparison's results as JSON. */
#include "results.h"

#include <sensor/analysis/usage.h>
#include <sensor/base/json.h>

#include <string.h>

static json_object *number(double value)
{
    if (!isfinite(value))
        return NULL;
    char text[32];
    snprintf(text, sizeof text, "%.15g", value);
    return json_object_new_double_s(value, text);
}

static json_object *interval(double low, double high)
{
    if (!isfinite(low) || !isfinite(high))
        return NULL;
    json_object *json = json_object_new_array();
    json_append(json, number(low));
    json_append(json, number(high));
    return json;
}

static json_object *describe_settings(const struct comparison_settings *settings)
{
    json_object *json = json_object_new_object();
    json_set_u64(json, "runs", settings->runs);
    json_set_u64(json, "warmup", settings->warmup);
    json_set_u64(json, "rest_ms", settings->rest_ms);
    json_set_u64(json, "seed", settings->seed);
    json_set_text(json, "prepare", settings->prepare);
    return json;
}

static json_object *describe_metrics(const struct comparison *comparison)
{
    json_object *metrics = json_object_new_object();
    for (size_t m = 0; m < comparison->metric_count; m++) {
        const struct metric *metric = &comparison->metrics[m];
        json_object *json = json_object_new_object();
        json_set_text(json, "title", metric->title);
        json_set_text(json, "unit", metric_unit(metric));
        json_set(json, "scale", number(metric_scale(metric)));
        json_set(json, "estimated", json_object_new_boolean(metric->kind == METRIC_ESTIMATED_ENERGY));
        json_set(metrics, metric->name, json);
    }
    return metrics;
}

/* Adds an object with the name of that part to the `phases` of `parent`, and returns it. */
static json_object *add_phase(const struct comparison *comparison, json_object *parent, size_t part)
{
    if (!json_object_object_get(parent, "phases"))
        json_set(parent, "phases", json_object_new_array());
    json_object *phase = json_object_new_object();
    json_set_text(phase, "name", comparison->phases.items[part - 1]);
    json_append(json_object_object_get(parent, "phases"), json_object_get(phase));
    return json_object_put(phase) ? NULL : phase;
}

static json_object *describe_run(const struct comparison *comparison, const struct compared_run *run)
{
    json_object *json = json_object_new_object();
    json_set_u64(json, "order", run->order);
    json_set_u64(json, "exit_status", (uint64_t)run->exit_status);
    for (size_t part = 0; part < run->part_count; part++) {
        if (isnan(run_value(comparison, run, part, 0)))
            continue;
        json_object *values = json_object_new_object();
        for (size_t m = 0; m < comparison->metric_count; m++)
            if (!isnan(run_value(comparison, run, part, m)))
                json_set_u64(values, comparison->metrics[m].name, (uint64_t)run_value(comparison, run, part, m));
        json_set(part == WHOLE_RUN ? json : add_phase(comparison, json, part), "metrics", values);
    }
    return json;
}

static json_object *describe_sample(const struct sample *sample)
{
    if (!sample->count)
        return NULL;
    json_object *json = json_object_new_object();
    double margin = sample_margin(sample, ALPHA);
    json_set_u64(json, "n", sample->count);
    json_set(json, "mean", number(sample->mean));
    json_set(json, "stddev", number(sample->stddev));
    json_set(json, "median", number(sample->median));
    json_set(json, "min", number(sample->min));
    json_set(json, "max", number(sample->max));
    json_set(json, "ci95", interval(sample->mean - margin, sample->mean + margin));
    return json;
}

static json_object *describe_versus(const struct sample *sample, struct sample reference)
{
    if (!sample->count || !reference.count)
        return NULL;
    json_object *json = json_object_new_object();
    struct ratio ratio = ratio_of(sample, &reference, ALPHA);
    json_set(json, "ratio", number(ratio.value));
    json_set(json, "ci95", interval(ratio.low, ratio.high));
    json_set(json, "p", number(welch_p(sample, &reference)));
    return json;
}

static void add_statistics(const struct comparison *comparison, struct series series, json_object *json)
{
    json_object *summary = json_object_new_object();
    json_object *first = series.command ? json_object_new_object() : NULL;
    json_object *baseline = comparison->baseline ? json_object_new_object() : NULL;
    for (series.metric = 0; series.metric < comparison->metric_count; series.metric++) {
        const char *name = comparison->metrics[series.metric].name;
        struct sample sample = series_sample(comparison, series);
        json_set(summary, name, describe_sample(&sample));
        json_set(first, name, describe_versus(&sample, series_of_first(comparison, series)));
        json_set(baseline, name, describe_versus(&sample, series_of_baseline(comparison, series)));
    }
    json_set(json, "summary", summary);
    json_set(json, "versus_first", first);
    json_set(json, "versus_baseline", baseline);
}

static json_object *describe_command(const struct comparison *comparison, size_t index)
{
    const struct compared_command *command = &comparison->commands[index];
    json_object *runs = json_object_new_array();
    for (size_t r = 0; r < command->run_count; r++)
        json_append(runs, describe_run(comparison, &command->runs[r]));
    json_object *json = json_object_new_object();
    json_set_text(json, "command", command->text);
    json_set_text(json, "label", strcmp(command->label, command->text) != 0 ? command->label : NULL);
    json_set(json, "parameters", json_object_get(command->parameters));
    json_set(json, "runs", runs);
    add_statistics(comparison, (struct series){index, WHOLE_RUN, 0}, json);
    for (struct series phase = {index, 1, 0}; phase.part <= comparison->phases.count; phase.part++)
        if (series_sample(comparison, phase).count)
            add_statistics(comparison, phase, add_phase(comparison, json, phase.part));
    return json;
}

static json_object *describe_verdict(const struct comparison *comparison)
{
    auto_buffer struct buffer text = {0};
    struct verdict verdict = verdict_of(comparison, &text);
    json_object *json = json_object_new_object();
    json_set_text(json, "metric", comparison->metrics[verdict.metric].name);
    if (verdict.least != NO_INDEX)
        json_set_u64(json, "least", verdict.least);
    json_set_text(json, "text", buffer_text(&text));
    return json;
}

static json_object *describe_gates(const struct comparison *comparison)
{
    json_object *gates = comparison->gate_count ? json_object_new_array() : NULL;
    for (size_t i = 0; i < gate_check_count(comparison); i++) {
        auto_buffer struct buffer text = {0};
        struct gate_check check = gate_check_at(comparison, i, &text);
        json_object *json = json_object_new_object();
        json_set_text(json, "metric", comparison->metrics[check.series.metric].name);
        json_set_u64(json, "command", check.series.command);
        json_set(json, "limit_percent", number(check.gate->limit_percent));
        json_set(json, "ratio", number(check.ratio.value));
        json_set(json, "interval", interval(check.ratio.low, check.ratio.high));
        json_set(json, "failed", json_object_new_boolean(check.status != STATUS_OK));
        json_set_text(json, "text", buffer_text(&text));
        json_append(gates, json);
    }
    return gates;
}

static json_object *describe_basis(const struct comparison *comparison)
{
    json_object *domains = usage_describe_basis(&comparison->basis);
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        json_set_text(json_object_object_get(domains, energy_domains[d].name), "origin",
                      origin_words[comparison->origin].name);
    return domains;
}

json_object *comparison_describe(const struct comparison *comparison)
{
    json_object *commands = json_object_new_array();
    for (size_t c = 0; c < comparison->command_count; c++)
        json_append(commands, describe_command(comparison, c));
    json_object *json = json_object_new_object();
    json_set_u64(json, "format", COMPARISON_FORMAT);
    json_set(json, "settings", describe_settings(&comparison->settings));
    json_set(json, "complete", json_object_new_boolean(comparison->complete));
    json_set(json, "metrics", describe_metrics(comparison));
    json_set(json, "commands", commands);
    json_set(json, "verdict", describe_verdict(comparison));
    json_set(json, "gates", describe_gates(comparison));
    json_set(json, "warnings", comparison->warnings ? json_object_get(comparison->warnings) : json_object_new_array());
    json_set(json, "attribution", describe_basis(comparison));
    json_set(json, "model", json_object_get(comparison->model));
    json_set(json, "start", json_object_get(comparison->start));
    return json;
}
