/* Prometheus's text format: which metric each column becomes, and the lines of a scrape. */
#pragma once

#include "series.h"

#include <sensor/base/buffer.h>
#include <sensor/output/sink.h>

/* One column as the series of one metric family. */
struct metric {
    const struct family *family;
    enum scope scope;
    size_t group;
    size_t column;
    char *labels; /* with a comma after each */
};

/* Starts zeroed. Those of a scope and family lie together. */
struct metrics {
    struct metric *each;
    size_t count;
    size_t in_scope[SCOPE_COUNT];
};

/* False when memory ran out. */
bool metrics_init(struct metrics *metrics, const struct schema *schema);
void metrics_clear(struct metrics *metrics);

/* How far a scrape has come. Starts zeroed. */
struct scrape {
    size_t metric;
    size_t place;
    bool described; /* the family has had its HELP and TYPE */
};

/* Adds at least `size` bytes, or all that are left. */
void metrics_add_lines(const struct metrics *metrics, const struct series *series, struct scrape *scrape, size_t size,
                       struct buffer *out);

/* Adds the sensor's own health, and returns how many series that is. */
size_t prometheus_add_health(const struct sink_setup *setup, size_t omitted_targets, struct buffer *out);

/* The most series that prometheus_add_attribution() adds. */
size_t prometheus_attribution_series(const struct schema *schema);
/* Adds the method, the baseline and the model's error of each domain that is divided. */
void prometheus_add_attribution(const struct series *series, struct buffer *out);

/* Adds `name="value",` unless `value` is NULL. */
void prometheus_add_label(struct buffer *out, const char *name, const char *value);
void prometheus_add_heading(struct buffer *out, const char *prefix, const char *name, const char *help);
/* Closes the labels that `out` ends in, which start with "{". */
void prometheus_end_labels(struct buffer *out);
