/* Warns of what makes a comparison less trustworthy than its intervals say. */
#include "results.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/json.h>

#include <string.h>

/* An outlier lies this many robust standard deviations from the median, and this part of it. */
#define OUTLIER_SCORE 5.0
#define OUTLIER_PART 0.1
#define STDDEV_PER_MAD 1.4826
#define DRIFT_ALPHA 0.005
#define DRIFT_PART 0.05
#define OTHER_CPUS 0.2
/* RAPL advances about once a millisecond, which is then 1 % of a reading. */
#define SHORT_NS (100 * NS_PER_MS)

enum {
    LEAST_RUNS = 5, /* for outliers and drift to show */
};

/* NAN for a run that failed. */
static double value_of(const struct comparison *comparison, struct series series, size_t run)
{
    const struct compared_run *own = &comparison->commands[series.command].runs[run];
    return own->exit_status ? NAN : run_value(comparison, own, series.part, series.metric);
}

static size_t count_outliers(const struct comparison *comparison, struct series series)
{
    struct sample sample = series_sample(comparison, series);
    auto_free double *distances = calloc(sample.count + 1, sizeof *distances);
    if (!distances || sample.count < LEAST_RUNS)
        return 0;
    for (size_t r = 0, i = 0; i < sample.count; r++) {
        distances[i] = fabs(value_of(comparison, series, r) - sample.median);
        i += isnan(distances[i]) ? 0 : 1;
    }
    double spread = STDDEV_PER_MAD * sample_of(distances, sample.count).median;
    size_t count = 0;
    for (size_t i = 0; i < sample.count; i++)
        count += distances[i] > fmax(OUTLIER_SCORE * spread, OUTLIER_PART * sample.median);
    return count;
}

static bool warn_of_outliers(struct comparison *comparison, struct series series)
{
    size_t count = count_outliers(comparison, series);
    if (count)
        comparison_warn(comparison, "outliers",
                        "'%s' has %zu outlier%s in %s, which the statistics include. Use a quieter machine, or more "
                        "--warmup if caches were cold.",
                        comparison->commands[series.command].label, count, count == 1 ? "" : "s",
                        comparison->metrics[series.metric].title);
    return count;
}

/* Fits a line to the values over their order, and tests its slope. */
static bool warn_of_drift(struct comparison *comparison, struct series series)
{
    struct sample sample = series_sample(comparison, series);
    if (sample.count < LEAST_RUNS || !(sample.stddev > 0))
        return false;
    double count = (double)sample.count;
    double covariance = 0;
    for (size_t r = 0, i = 0; i < sample.count; r++)
        if (!isnan(value_of(comparison, series, r)))
            covariance +=
                ((double)i++ - (count - 1) / 2) * (value_of(comparison, series, r) - sample.mean) / (count - 1);
    double variance = count * (count + 1) / 12;
    double change = covariance / variance * (count - 1) / sample.mean;
    double correlation = covariance / sqrt(variance) / sample.stddev;
    double t = correlation * sqrt((count - 2) / fmax(1 - correlation * correlation, 1e-12));
    if (fabs(change) < DRIFT_PART || student_p(t, count - 2) > DRIFT_ALPHA / (double)comparison->command_count)
        return false;
    comparison_warn(comparison, "drift",
                    "The runs of '%s' drift: in %s they %s by %.0f %% of the mean from the first to the last. Try "
                    "more --warmup, a longer --rest, or a --prepare that gives each run the same start.",
                    comparison->commands[series.command].label, comparison->metrics[series.metric].title,
                    change > 0 ? "rise" : "fall", 100 * fabs(change));
    return true;
}

static bool warn_of_failures(struct comparison *comparison, struct series series)
{
    const struct compared_command *command = &comparison->commands[series.command];
    size_t failed = 0;
    for (size_t r = 0; r < command->run_count; r++)
        failed += command->runs[r].exit_status != 0;
    if (failed)
        comparison_warn(comparison, "failed_runs",
                        "'%s' failed in %zu of its %zu runs. A run that failed is in no statistic.", command->label,
                        failed, command->run_count);
    return failed;
}

static bool warn_of_short_runs(struct comparison *comparison, struct series series)
{
    series.metric = 0;
    double mean_ns = series_sample(comparison, series).mean;
    if (metric_of_kind(comparison, METRIC_MEASURED_ENERGY) == NO_INDEX || !(mean_ns < SHORT_NS))
        return false;
    comparison_warn(comparison, "short_runs",
                    "'%s' takes %s, which is too short for RAPL: it advances about once a millisecond. Give a run at "
                    "least 100 ms of work.",
                    comparison->commands[series.command].label, human_duration(mean_ns / NS_PER_S).text);
    return true;
}

static void warn_of_missing_values(struct comparison *comparison)
{
    for (size_t m = 1; m < comparison->metric_count; m++) {
        size_t missing = 0;
        for (size_t c = 0; c < comparison->command_count; c++)
            missing += series_sample(comparison, (struct series){c, WHOLE_RUN, 0}).count -
                       series_sample(comparison, (struct series){c, WHOLE_RUN, m}).count;
        const struct metric *metric = &comparison->metrics[m];
        if (missing && metric->kind == METRIC_ESTIMATED_ENERGY && comparison->basis.domains[metric->domain].unknown_ns)
            comparison_warn(comparison, "not_counted", "There is no %s for %zu run%s, since a GPU's use was not known.",
                            metric->name, missing, missing == 1 ? "" : "s");
        else if (missing)
            comparison_warn(comparison, metric->domain == DOMAIN_NONE ? "not_counted" : "meter_fault",
                            "There is no %s for %zu run%s, since %s.", metric->name, missing, missing == 1 ? "" : "s",
                            metric->domain == DOMAIN_NONE ? "it was not counted" : "a reading was at fault");
    }
}

static void warn_of_machine(struct comparison *comparison)
{
    if (comparison->other_cpus >= OTHER_CPUS)
        comparison_warn(comparison, "other_load",
                        "There was other load, which kept %.1f CPUs busy. It slows the runs, and is part of the "
                        "machine's joules.",
                        comparison->other_cpus);
    const char *governor = json_text(json_object_object_get(comparison->start, "host"), "governor");
    if (*governor && strcmp(governor, "performance") != 0)
        comparison_warn(comparison, "governor",
                        "The governor is %s, so the CPUs' frequency changes with the load. For steadier runs, use "
                        "`cpupower frequency-set --governor performance`.",
                        governor);
}

void comparison_review(struct comparison *comparison)
{
    static bool (*const checks[])(struct comparison *, struct series) = {warn_of_failures, warn_of_outliers,
                                                                         warn_of_drift, warn_of_short_runs};
    if (!comparison->complete)
        comparison_warn(comparison, "incomplete", "The comparison was stopped after %zu of its %zu runs.",
                        comparison->run_count, (size_t)comparison->settings.runs * comparison->command_count);
    size_t metric = verdict_metric(comparison);
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        for (size_t c = 0; c < comparison->command_count; c++)
            if (!checks[i](comparison, (struct series){c, WHOLE_RUN, metric}) && metric)
                checks[i](comparison, (struct series){c, WHOLE_RUN, 0});
    warn_of_missing_values(comparison);
    warn_of_machine(comparison);
}
