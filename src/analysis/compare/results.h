/* What the files of this folder ask of a comparison. */
#pragma once

#include "statistics.h"

#include <sensor/analysis/comparison.h>
#include <sensor/analysis/table.h>

#include <math.h>

/* One metric of one part of a command's runs. */
struct series {
    size_t command;
    size_t part;
    size_t metric;
};

static inline double run_value(const struct comparison *comparison, const struct compared_run *run, size_t part,
                               size_t metric)
{
    return part < run->part_count && metric < comparison->metric_count
               ? run->values[part * comparison->metric_count + metric]
               : NAN;
}

/* Of the runs that did not fail. It is empty for a part or a metric of NO_INDEX. */
struct sample series_sample(const struct comparison *comparison, struct series series);
struct sample series_of_first(const struct comparison *comparison, struct series series);
/* Empty without a baseline. */
struct sample series_of_baseline(const struct comparison *comparison, struct series series);

/* The index of a metric, or NO_INDEX. */
size_t metric_named(const struct comparison *comparison, const char *name);
size_t metric_of_kind(const struct comparison *comparison, enum metric_kind kind);
/* "s", "J", "B" or "", and what turns a value into that. */
const char *metric_unit(const struct metric *metric);
double metric_scale(const struct metric *metric);
struct human metric_human(const struct metric *metric, double value);
/* With enough digits to tell it from 1. */
struct human ratio_human(double ratio);

/* By enum basis_origin. */
extern const struct origin_words {
    const char *name;
    const char *phrase;
} origin_words[];

struct verdict {
    size_t metric;
    size_t least; /* the command that is shown to use less than all others; or NO_INDEX */
};

/* The metric that a verdict is about: energy where there is any. */
size_t verdict_metric(const struct comparison *comparison);
/* Adds its sentence to `text`. */
struct verdict verdict_of(const struct comparison *comparison, struct buffer *text);

/* One gate, applied to one command. */
struct gate_check {
    const struct gate *gate;
    struct series series;
    struct ratio ratio;
    enum status status;
};

size_t gate_check_count(const struct comparison *comparison);
/* Adds its sentence to `text`, unless that is NULL. */
struct gate_check gate_check_at(const struct comparison *comparison, size_t index, struct buffer *text);
