/* Says in one sentence which command uses least, as far as the runs show it. */
#include "results.h"

#include <sensor/base/cleanup.h>

static bool is_known_of_all(const struct comparison *comparison, size_t metric)
{
    for (size_t c = 0; c < comparison->command_count; c++)
        if (2 * series_sample(comparison, (struct series){c, WHOLE_RUN, metric}).count <
            series_sample(comparison, (struct series){c, WHOLE_RUN, 0}).count)
            return false;
    return true;
}

size_t verdict_metric(const struct comparison *comparison)
{
    static const enum metric_kind best_first[] = {METRIC_ESTIMATED_ENERGY, METRIC_MEASURED_ENERGY, METRIC_CPU_TIME};
    for (size_t i = comparison->work_is_free; i < COUNT_OF(best_first); i++) {
        size_t metric = metric_of_kind(comparison, best_first[i]);
        if (metric != NO_INDEX && is_known_of_all(comparison, metric))
            return metric;
    }
    return 0;
}

static void add_factor(const struct sample *sample, const struct sample *reference, struct buffer *text)
{
    struct ratio ratio = ratio_of(sample, reference, ALPHA);
    if (isfinite(ratio.value))
        buffer_printf(text, "%s times as much (95 %% interval %s to %s)", ratio_human(ratio.value).text,
                      ratio_human(ratio.low).text, ratio_human(ratio.high).text);
    else
        buffer_add_text(text, "some where that uses none");
}

static void judge_alone(const struct comparison *comparison, struct series series, struct buffer *text)
{
    const struct metric *metric = &comparison->metrics[series.metric];
    const char *command = comparison->commands[0].label;
    struct sample own = series_sample(comparison, series);
    struct sample earlier = series_of_baseline(comparison, series);
    if (earlier.count < 2) {
        buffer_printf(text, "In %s, '%s' uses %s ± %s.", metric->title, command, metric_human(metric, own.mean).text,
                      metric_human(metric, sample_margin(&own, ALPHA)).text);
    } else if (welch_p(&own, &earlier) >= ALPHA) {
        buffer_printf(text, "In %s, there is no difference shown between '%s' and the baseline.", metric->title,
                      command);
    } else {
        buffer_printf(text, "In %s, '%s' uses %s than the baseline: ", metric->title, command,
                      own.mean < earlier.mean ? "less" : "more");
        add_factor(&own, &earlier, text);
        buffer_add_char(text, '.');
    }
}

/* The lowest mean is picked after the fact, so every pair of commands counts as a comparison. */
static size_t judge_several(const struct comparison *comparison, size_t metric, const struct sample *samples,
                            struct buffer *text)
{
    size_t count = comparison->command_count;
    double alpha = ALPHA / ((double)(count * (count - 1)) / 2);
    size_t least = 0;
    for (size_t c = 1; c < count; c++)
        least = samples[c].mean < samples[least].mean ? c : least;
    size_t next = NO_INDEX;
    size_t tied = NO_INDEX;
    size_t beaten = 0;
    for (size_t c = 0; c < count; c++) {
        if (c == least)
            continue;
        bool shown = welch_p(&samples[c], &samples[least]) < alpha;
        size_t *lowest = shown ? &next : &tied;
        *lowest = *lowest == NO_INDEX || samples[c].mean < samples[*lowest].mean ? c : *lowest;
        beaten += shown;
    }

    const struct compared_command *commands = comparison->commands;
    buffer_printf(text, "In %s, ", comparison->metrics[metric].title);
    if (tied == NO_INDEX) {
        buffer_printf(text, "'%s' uses %s: %s'%s'%s uses ", commands[least].label, count > 2 ? "the least" : "less",
                      count > 2 ? "the next, " : "", commands[next].label, count > 2 ? "," : "");
        add_factor(&samples[next], &samples[least], text);
    } else {
        size_t others = count - beaten - 2;
        buffer_printf(text, "there is no difference shown between '%s' and '%s'", commands[least].label,
                      commands[tied].label);
        if (others)
            buffer_printf(text, " or %zu other command%s", others, others == 1 ? "" : "s");
        if (beaten)
            buffer_printf(text, ", but '%s' uses less than '%s'", commands[least].label, commands[next].label);
        if (beaten > 1)
            buffer_printf(text, " and %zu more", beaten - 1);
    }
    buffer_add_char(text, '.');
    return tied == NO_INDEX ? least : NO_INDEX;
}

struct verdict verdict_of(const struct comparison *comparison, struct buffer *text)
{
    struct verdict verdict = {verdict_metric(comparison), NO_INDEX};
    auto_free struct sample *samples = calloc(comparison->command_count, sizeof *samples);
    text->failed |= !samples;
    if (!samples)
        return verdict;
    for (size_t c = 0; c < comparison->command_count; c++) {
        samples[c] = series_sample(comparison, (struct series){c, WHOLE_RUN, verdict.metric});
        if (samples[c].count < 2) {
            buffer_printf(text, "There is no verdict, since '%s' has fewer than two runs that count.",
                          comparison->commands[c].label);
            return verdict;
        }
    }
    if (comparison->command_count == 1)
        judge_alone(comparison, (struct series){0, WHOLE_RUN, verdict.metric}, text);
    else
        verdict.least = judge_several(comparison, verdict.metric, samples, text);
    return verdict;
}
