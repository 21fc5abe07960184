/* Writes what the joules of targets rest on as metrics. */
#include "text.h"

#include <sensor/base/clock.h>

#include <math.h>

#define PREFIX "sensor_attribution_"

enum {
    SERIES_PER_DOMAIN = 3 + METHOD_COUNT
};

static void add_line(struct buffer *out, const char *name, enum domain domain, const char *method, double value)
{
    if (isnan(value))
        return;
    buffer_printf(out, PREFIX "%s{", name);
    prometheus_add_label(out, "domain", energy_domains[domain].name);
    prometheus_add_label(out, "method", method);
    prometheus_end_labels(out);
    buffer_printf(out, " %.15g\n", value);
}

size_t prometheus_attribution_series(const struct schema *schema)
{
    size_t count = 0;
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        count += schema_find_column(schema, true, ROLE_IDLE_ENERGY, d).group < 0 ? 0 : SERIES_PER_DOMAIN;
    return count;
}

void prometheus_add_attribution(const struct series *series, struct buffer *out)
{
    if (!series->schema || !prometheus_attribution_series(series->schema))
        return;
    const struct domain_basis *latest = series->latest_basis.domains;
    const struct domain_basis *whole = series->basis.domains;
    prometheus_add_heading(out, PREFIX, "info", "The method that divided the energy of the last tick.");
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        add_line(out, "info", d, basis_method(&latest[d]), latest[d].methods ? 1 : NAN);
    prometheus_add_heading(out, PREFIX, "seconds_total", "Time whose energy each method divided.");
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        for (enum method method = 0; whole[d].methods && method < METHOD_COUNT; method++)
            add_line(out, "seconds_total", d, method_names[method], whole[d].method_ns[method] / NS_PER_S);
    prometheus_add_heading(out, PREFIX, "baseline_watts", "The power that was taken out of the last tick as idle.");
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        add_line(out, "baseline_watts", d, NULL, basis_baseline_watts(&latest[d]));
    prometheus_add_heading(out, PREFIX, "error_ratio", "The model's mean relative error in the ticks that it divided.");
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        add_line(out, "error_ratio", d, NULL, basis_error_percent(&whole[d]) / 100);
}
