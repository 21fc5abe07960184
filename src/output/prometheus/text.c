/* Writes the lines of a scrape, as one client is to see them. */
#include "text.h"

#include <math.h>

static bool is_counter(const char *name)
{
    return strstr(name, "_total");
}

void prometheus_add_heading(struct buffer *out, const char *prefix, const char *name, const char *help)
{
    const char *type = is_counter(name) ? "counter" : "gauge";
    buffer_printf(out, "# HELP %s%s %s\n# TYPE %s%s %s\n", prefix, name, help, prefix, name, type);
}

bool metrics_add(struct metrics *metrics, struct metric metric, struct buffer *labels)
{
    metric.labels = buffer_take_text(labels);
    struct metric *each = metric.labels ? reallocarray(metrics->each, metrics->count + 1, sizeof *each) : NULL;
    if (!each) {
        free(metric.labels);
        return false;
    }
    metrics->each = each;
    each[metrics->count++] = metric;
    metrics->in_scope[metric.scope]++;
    metrics->has_gauges |= !is_counter(metric.family->name);
    return true;
}

void metrics_clear(struct metrics *metrics)
{
    for (size_t i = 0; i < metrics->count; i++)
        free(metrics->each[i].labels);
    free(metrics->each);
    *metrics = (struct metrics){0};
}

double metric_read_sum(const struct metric *metric, const struct series *series, const struct series_set *set)
{
    return (double)sum_of_column(&set->sum, series->schema, metric->column) * metric->unit;
}

/* The other state is another series, so it comes only when the client has had all of the running one. */
static const char *state_of(const struct series_set *set, const struct served *served)
{
    return set->ended && set->ended <= served->last && set->born <= served->before_last ? "terminated" : "running";
}

static void add_line(const struct metric *metric, const struct series *series, const struct series_set *set,
                     struct scrape *scrape, struct buffer *out)
{
    const struct family *family = metric->family;
    double value = family->read(metric, series, set);
    if (isnan(value))
        return;
    if (!scrape->described)
        prometheus_add_heading(out, metric->prefix, family->name, family->help);
    scrape->described = true;
    buffer_printf(out, "%s%s{%s%s", metric->prefix, family->name, set->labels, metric->labels);
    prometheus_add_label(out, "state", scope_has_state(metric->scope) ? state_of(set, &scrape->served) : NULL);
    prometheus_end_labels(out);
    buffer_printf(out, " %.15g\n", set->born > scrape->served.last && is_counter(family->name) ? 0 : value);
}

void metrics_add_lines(const struct metrics *metrics, const struct series *series, struct scrape *scrape, size_t size,
                       struct buffer *out)
{
    while (scrape->metric < metrics->count && out->length < size && !out->failed) {
        const struct metric *metric = &metrics->each[scrape->metric];
        const struct series_table *table = &series->scopes[metric->scope];
        if (scrape->place >= table->place_count) {
            scrape->place = 0;
            scrape->described &= ++scrape->metric < metrics->count && metric[1].family == metric->family &&
                                 metric[1].prefix == metric->prefix;
            continue;
        }
        const struct series_set *set = table->places[scrape->place++];
        /* One that was born during the scrape waits for the next, in which all its families get their 0. */
        if (set && set->labels && set->born <= scrape->changes)
            add_line(metric, series, set, scrape, out);
    }
}
