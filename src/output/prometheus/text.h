/* Prometheus's text format: which metric each column becomes, and the lines of a scrape. */
#pragma once

#include "labels.h"
#include "scrapers.h"

#include <sensor/output/sink.h>

struct metric;

/* NAN if the set has no such series now. */
typedef double metric_reader(const struct metric *metric, const struct series *series, const struct series_set *set);

/* It is a counter if its name ends in "_total". */
struct family {
    const char *name;
    metric_reader *read;
    const char *help;
};

/* One series of each set of a scope. */
struct metric {
    const char *prefix;
    const struct family *family;
    enum scope scope;
    struct column_ref column;
    enum domain domain;
    double unit;  /* of the column's values, in the family's */
    char *labels; /* with a comma after each */
};

/* Starts zeroed. Those of a prefix and family lie together. */
struct metrics {
    struct metric *each;
    size_t count;
    size_t in_scope[SCOPE_COUNT];
    bool has_gauges;
};

/* Takes the text of `labels`. False when memory ran out, as for the next two. */
bool metrics_add(struct metrics *metrics, struct metric metric, struct buffer *labels);
bool metrics_add_columns(struct metrics *metrics, const struct schema *schema, const struct config *config);
bool metrics_add_kepler(struct metrics *metrics, const struct schema *schema, const struct config *config);
void metrics_clear(struct metrics *metrics);

/* The metric's column, summed since the set began. */
metric_reader metric_read_sum;

/* How far a scrape has come. Starts zeroed, but for the first two. */
struct scrape {
    uint64_t changes;     /* of the series when it began */
    struct served served; /* before it */
    size_t metric;
    size_t place;
    bool described; /* the family has had its HELP and TYPE */
};

/* Adds at least `size` bytes, or all that are left. */
void metrics_add_lines(const struct metrics *metrics, const struct series *series, struct scrape *scrape, size_t size,
                       struct buffer *out);

/* Adds the sensor's own health, and returns how many series that is. */
size_t prometheus_add_health(const struct sink_setup *setup, const struct series *series, struct buffer *out);

/* The most series that prometheus_add_attribution() adds. */
size_t prometheus_attribution_series(const struct schema *schema);
/* Adds the state of each meter, and the method, the baseline and the model's error of each domain that is divided. */
void prometheus_add_attribution(const struct series *series, struct buffer *out);
/* A bit for each domain that has a meter. */
unsigned prometheus_metered_domains(const struct schema *schema);

void prometheus_add_heading(struct buffer *out, const char *prefix, const char *name, const char *help);
