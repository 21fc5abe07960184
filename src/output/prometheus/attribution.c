/* Writes the state of the meters, and what the joules of targets rest on, as metrics. */
#include "text.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>

#include <math.h>

enum {
    SERIES_PER_DOMAIN = 5 + METHOD_COUNT,
    SERIES_PER_METER = 2,
};

static void add_line(struct buffer *out, const char *name, enum domain domain, const char *method, double value)
{
    if (isnan(value))
        return;
    buffer_printf(out, "sensor_%s{", name);
    prometheus_add_label(out, "domain", energy_domains[domain].name);
    prometheus_add_label(out, "method", method);
    prometheus_end_labels(out);
    buffer_printf(out, " %.15g\n", value);
}

static unsigned domains_with(const struct schema *schema, enum role role)
{
    unsigned domains = 0;
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        domains |= (unsigned)(schema_find_column(schema, true, role, d).group >= 0) << d;
    return domains;
}

unsigned prometheus_metered_domains(const struct schema *schema)
{
    return domains_with(schema, ROLE_METER) | domains_with(schema, ROLE_ENERGY);
}

size_t prometheus_attribution_series(const struct schema *schema)
{
    return SERIES_PER_DOMAIN * (size_t)__builtin_popcount(domains_with(schema, ROLE_IDLE_ENERGY)) +
           SERIES_PER_METER * (size_t)__builtin_popcount(prometheus_metered_domains(schema));
}

static double meter_up(const struct series *series, enum domain d)
{
    return series->tick_ns ? (double)!(series->faulty_domains >> d & 1) : NAN;
}

static double faulty_ticks(const struct series *series, enum domain d)
{
    return (double)series->faulty_ticks[d];
}

static double baseline_watts(const struct series *series, enum domain d)
{
    return basis_baseline_watts(&series->latest_basis.domains[d]);
}

static double error_ratio(const struct series *series, enum domain d)
{
    return basis_error_percent(&series->basis.domains[d]) / 100;
}

static double error_seconds(const struct series *series, enum domain d)
{
    return series->basis.domains[d].error_ns / NS_PER_S;
}

static double judged_seconds(const struct series *series, enum domain d)
{
    return series->basis.domains[d].judged_ns / NS_PER_S;
}

static const struct {
    const char *name;
    bool needs_division;
    double (*read)(const struct series *series, enum domain d);
    const char *help;
} by_domain[] = {
    {"meter_up", false, meter_up, "Whether each meter of the domain had a good reading in the last tick."},
    {"meter_faulty_ticks_total", false, faulty_ticks, "Ticks in which one of them had none."},
    {"attribution_baseline_watts", true, baseline_watts, "The power that was taken out of the last tick as idle."},
    {"attribution_error_ratio", true, error_ratio, "The model's mean relative error in the ticks that it divided."},
    {"attribution_error_seconds_total", true, error_seconds,
     "The model's relative error, times the time that it lasted."},
    {"attribution_judged_seconds_total", true, judged_seconds,
     "The time for which the model was held against a meter."},
};

void prometheus_add_attribution(const struct series *series, struct buffer *out)
{
    if (!series->schema)
        return;
    unsigned divided = domains_with(series->schema, ROLE_IDLE_ENERGY);
    unsigned metered = prometheus_metered_domains(series->schema);
    for (size_t m = 0; m < COUNT_OF(by_domain); m++) {
        unsigned domains = by_domain[m].needs_division ? divided : metered;
        if (domains)
            prometheus_add_heading(out, "sensor_", by_domain[m].name, by_domain[m].help);
        for (enum domain d = 0; d < DOMAIN_COUNT; d++)
            if (domains >> d & 1)
                add_line(out, by_domain[m].name, d, NULL, by_domain[m].read(series, d));
    }
    if (!divided)
        return;
    const struct domain_basis *latest = series->latest_basis.domains;
    const struct domain_basis *whole = series->basis.domains;
    prometheus_add_heading(out, "sensor_", "attribution_info", "The method that divided the energy of the last tick.");
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        add_line(out, "attribution_info", d, basis_method(&latest[d]), latest[d].methods ? 1 : NAN);
    prometheus_add_heading(out, "sensor_", "attribution_seconds_total", "Time whose energy each method divided.");
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        for (enum method method = 0; (divided >> d & 1) && method < METHOD_COUNT; method++)
            add_line(out, "attribution_seconds_total", d, method_names[method], whole[d].method_ns[method] / NS_PER_S);
}
