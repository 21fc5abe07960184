/* Judges `--fail-above`: whether the whole interval of a ratio lies above its limit. */
#include "results.h"

#include <sensor/base/cleanup.h>

#include <string.h>

static size_t gated_metric(const struct comparison *comparison, const struct gate *gate)
{
    for (size_t m = 0; m < comparison->metric_count; m++)
        if (strcasecmp(comparison->metrics[m].name, gate->metric) == 0)
            return m;
    return NO_INDEX;
}

static bool refuse_metric(const struct comparison *comparison, const struct gate *gate, struct error *err)
{
    auto_buffer struct buffer names = {0};
    for (size_t m = 0; m < comparison->metric_count; m++)
        buffer_printf(&names, "%s%s", m ? ", " : "", comparison->metrics[m].name);
    return error_set(err, STATUS_INVALID, "--fail-above: \"%s\" is not measured here; the metrics are %s", gate->metric,
                     buffer_text(&names) ? names.data : "");
}

bool comparison_check_gates(const struct comparison *comparison, struct error *err)
{
    for (const struct gate *gate = comparison->gates; gate < comparison->gates + comparison->gate_count; gate++) {
        size_t metric = gated_metric(comparison, gate);
        if (metric == NO_INDEX)
            return refuse_metric(comparison, gate, err);
        for (size_t c = 0; comparison->baseline && c < comparison->command_count; c++)
            if (series_of_baseline(comparison, (struct series){c, WHOLE_RUN, metric}).count < 2)
                return error_set(err, STATUS_INVALID,
                                 "--fail-above: the baseline has fewer than two values of %s for '%s'; make it anew",
                                 comparison->metrics[metric].name, comparison->commands[c].label);
    }
    return true;
}

size_t gate_check_count(const struct comparison *comparison)
{
    return comparison->gate_count * (comparison->command_count - !comparison->baseline);
}

static void explain(const struct comparison *comparison, const struct gate_check *check, struct buffer *text)
{
    const char *title = comparison->metrics[check->series.metric].title;
    const char *command = comparison->commands[check->series.command].label;
    const char *reference = comparison->baseline ? "the baseline" : "the first command";
    if (check->status == STATUS_FAILED) {
        buffer_printf(text, "In %s, '%s' or %s has too few runs to judge.", title, command, reference);
        return;
    }
    buffer_printf(text, "In %s, '%s' is %s more than %g %% above %s", title, command,
                  check->status ? "shown to be" : "not shown to be", check->gate->limit_percent, reference);
    if (isfinite(check->ratio.value))
        buffer_printf(text, ": the ratio lies between %s and %s.", ratio_human(check->ratio.low).text,
                      ratio_human(check->ratio.high).text);
    else
        buffer_add_text(text, ", which uses none.");
}

/* The checks share the chance of a false alarm, so each of several has a wider interval. */
struct gate_check gate_check_at(const struct comparison *comparison, size_t index, struct buffer *text)
{
    struct gate_check check = {.gate = &comparison->gates[index % comparison->gate_count]};
    check.series = (struct series){index / comparison->gate_count + !comparison->baseline, WHOLE_RUN,
                                   gated_metric(comparison, check.gate)};
    struct sample own = series_sample(comparison, check.series);
    struct sample reference = (comparison->baseline ? series_of_baseline : series_of_first)(comparison, check.series);
    check.ratio = ratio_of(&own, &reference, ALPHA / (double)gate_check_count(comparison));
    if (isnan(check.ratio.low))
        check.status = STATUS_FAILED;
    else if (check.ratio.low > 1 + check.gate->limit_percent / 100)
        check.status = STATUS_ABOVE_LIMIT;
    if (text)
        explain(comparison, &check, text);
    return check;
}

enum status comparison_gate_status(const struct comparison *comparison)
{
    enum status status = STATUS_OK;
    for (size_t i = 0; status != STATUS_ABOVE_LIMIT && i < gate_check_count(comparison); i++) {
        enum status own = gate_check_at(comparison, i, NULL).status;
        status = own ? own : status;
    }
    return status;
}
