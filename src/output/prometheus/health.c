/* Writes the sensor's own health as metrics. */
#include "text.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/output/outputs.h>

#include <inttypes.h>

static const struct {
    const char *name;
    size_t offset;
    bool in_ns;
    const char *help;
} sampling_metrics[] = {
#define OF(member) offsetof(struct health, member)
    {"targets", OF(targets), false, "Cgroups being counted."},
    {"refused_targets", OF(refused_targets), false, "Targets waiting for room in a budget."},
    {"failing_targets", OF(failing_targets), false, "Targets whose counters failed, waiting for a retry."},
    {"excluded_targets", OF(excluded_targets), false, "Targets that selection leaves out."},
    {"missed_targets_total", OF(missed_targets), false, "Targets that were gone before their counters opened."},
    {"ticks_total", OF(ticks), false, "Ticks read."},
    {"overruns_total", OF(overruns), false, "Ticks that were held up, and do not cover one period."},
    {"missed_periods_total", OF(missed_periods), false, "Periods whose counts went into a later tick."},
    {"multiplexed_rows_total", OF(multiplexed_rows), false, "Entries that ran for less time than they were enabled."},
    {"failed_reloads_total", OF(failed_reloads), false, "Reloads that were refused."},
    {"read_seconds_total", OF(read_total_ns), true, "Time spent reading ticks."},
    {"skew_seconds_total", OF(skew_total_ns), true, "Sum over ticks of the widest gap from RAPL to a cgroup's read."},
#undef OF
};

static const struct {
    const char *name;
    size_t offset;
    const char *help;
} output_metrics[] = {
#define OF(member) offsetof(struct output_stats, member)
    {"queued_ticks", OF(queued_ticks), "Ticks waiting in memory."},
    {"queued_bytes", OF(queued_bytes), "The memory that they hold."},
    {"queue_limit_bytes", OF(queue_limit_bytes), "The memory at which the oldest ticks are dropped."},
    {"spooled_ticks", OF(spooled_ticks), "Ticks waiting in the spool."},
    {"spooled_bytes", OF(spooled_bytes), "The room that they take there."},
    {"spool_limit_bytes", OF(spool_limit_bytes), "The room at which the oldest are dropped; 0 without a spool."},
    {"written_ticks_total", OF(written_ticks), "Ticks delivered."},
    {"dropped_ticks_total", OF(dropped_ticks), "Ticks lost at a bound."},
    {"withheld_ticks_total", OF(withheld_ticks), "Ticks of irregular length that were left out on request."},
#undef OF
};

static void add_output_line(struct buffer *out, const char *name, const char *output, uint64_t value)
{
    buffer_printf(out, "sensor_output_%s{", name);
    prometheus_add_label(out, "output", output);
    prometheus_end_labels(out);
    buffer_printf(out, " %" PRIu64 "\n", value);
}

static size_t add_outputs(const struct outputs *outputs, struct buffer *out)
{
    struct output_stats stats;
    size_t count = 0;
    prometheus_add_heading(out, "sensor_output_", "up", "Whether the last write succeeded.");
    for (; outputs_stats(outputs, count, &stats); count++)
        add_output_line(out, "up", stats.label, stats.up);
    for (size_t m = 0; m < COUNT_OF(output_metrics); m++) {
        prometheus_add_heading(out, "sensor_output_", output_metrics[m].name, output_metrics[m].help);
        for (size_t i = 0; outputs_stats(outputs, i, &stats); i++)
            add_output_line(out, output_metrics[m].name, stats.label,
                            *(const uint64_t *)((const char *)&stats + output_metrics[m].offset));
    }
    return count;
}

size_t prometheus_add_health(const struct sink_setup *setup, const struct series *series, struct buffer *out)
{
    prometheus_add_heading(out, "sensor_", "info", "The sensor's name and version.");
    buffer_add_text(out, "sensor_info{");
    prometheus_add_label(out, "sensor", setup->schema->sensor);
    buffer_add_text(out, "version=\"" SENSOR_VERSION "\"} 1\n");
    prometheus_add_heading(out, "sensor_", "omitted_targets", "Targets left out of these metrics by http.max_series.");
    buffer_printf(out, "sensor_omitted_targets %zu\n", series->omitted_targets);
    prometheus_add_heading(out, "sensor_", "omitted_sums",
                           "Targets that it leaves out of a sum, such as a namespace's.");
    buffer_printf(out, "sensor_omitted_sums %zu\n", series->omitted_sums);
    prometheus_add_heading(out, "sensor_", "meters", "Energy domains that have a meter.");
    buffer_printf(out, "sensor_meters %d\n",
                  __builtin_popcount(prometheus_metered_domains(series->schema ? series->schema : setup->schema)));
    for (size_t m = 0; m < COUNT_OF(sampling_metrics); m++) {
        uint64_t value = *(const atomic_uint_fast64_t *)((const char *)setup->health + sampling_metrics[m].offset);
        prometheus_add_heading(out, "sensor_", sampling_metrics[m].name, sampling_metrics[m].help);
        buffer_printf(out, "sensor_%s %.15g\n", sampling_metrics[m].name,
                      (double)value / (sampling_metrics[m].in_ns ? (double)NS_PER_S : 1));
    }
    return 4 + COUNT_OF(sampling_metrics) + add_outputs(setup->outputs, out) * (1 + COUNT_OF(output_metrics));
}
