/* Makes up ticks of an idle or a busy machine, and sees what an output's encoder and zstd make of them. */
#include <sensor/output/estimate.h>

#include "output/files/rotation.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/formats/zstd.h>
#include <sensor/output/sinks.h>

#include <math.h>
#include <string.h>
#include <sys/param.h>

#define MS_PER_DAY 86400e3
#define SOCKET_WATTS 100

enum {
    /* Enough for the first mention of each name not to weigh. */
    SAMPLE_BYTES = 2 * 1024 * 1024,
    MIN_SAMPLE_TICKS = 2,
    MAX_SAMPLE_TICKS = 200,
    /* The `summed` record, apart from the sensor's name; and what it has for each domain that is divided. */
    SUMMED_RECORD_BYTES = 95,
    BASIS_BYTES = 130,
};

struct sample {
    const struct estimate_subject *subject;
    bool busy;
    uint64_t step_ms;
    unsigned short random[3];
};

/* What a column counts in a nanosecond of a busy CPU, or for energy of a socket. Only its digits matter. */
static double rate_of(const struct column *column)
{
    if (column->domain != DOMAIN_NONE)
        return SOCKET_WATTS / column->scale / NS_PER_S;
    if (column->role == ROLE_CYCLES || column->role == ROLE_INSTRUCTIONS)
        return 2.5;
    return column->role == ROLE_NONE || column->role == ROLE_CACHE_MISSES ? 1e-3 : 1;
}

static void fill_row(struct sample *sample, const struct schema_group *group, size_t cpu_count, uint64_t *values)
{
    double share = group->system ? 1 : sample->busy ? 1 / (double)sample->subject->target_count : 0;
    double ns = share * (double)sample->step_ms * NS_PER_MS;
    for (size_t c = 0; c < group->column_count; c++) {
        const struct column *column = &group->columns[c];
        double noise = (erand48(sample->random) - 0.5) * (sample->busy ? 1 : 1e-4);
        values[c] =
            (uint64_t)(rate_of(column) * ns * (column->domain == DOMAIN_NONE ? (double)cpu_count : 1) * (1 + noise));
        if (column->role == ROLE_TIME_RUNNING)
            values[c] = values[COLUMN_TIME_ENABLED];
    }
}

static void add_group(struct sample *sample, struct tick *tick, size_t index)
{
    const struct estimate_subject *subject = sample->subject;
    const struct host *host = subject->host;
    const struct schema_group *group = &tick->schema->groups[index];
    size_t cpu_count = cpu_list_count(&subject->cpus[index]);
    bool by_socket = !cpu_count || subject->config->sum_per_socket ||
                     (subject->config->omit_idle_cpus && !sample->busy && !group->system);
    size_t per_row = by_socket ? MAX(1, cpu_count / MAX(1, host_socket_count(host))) : 1;
    for (const struct cpu *leader = host->cpus; leader < host->cpus + host->cpu_count; leader++) {
        for (const struct cpu *cpu = host->cpus; host_leads_socket(host, leader) && cpu < host->cpus + host->cpu_count;
             cpu++) {
            if (cpu->socket != leader->socket || (cpu_count && !cpu_list_has(&subject->cpus[index], cpu->number)))
                continue;
            fill_row(sample, group, per_row, tick_add_row(tick, index, cpu->socket, cpu->number));
            if (by_socket)
                break;
        }
    }
}

/* NULL when memory ran out. */
static struct tick *make_tick(struct sample *sample, struct target *const *targets, size_t count, int64_t timestamp_ms)
{
    struct schema *schema = sample->subject->schema;
    size_t words = (schema_column_count(schema) + schema->group_count) * sample->subject->host->cpu_count;
    struct tick *tick = tick_new(schema, count, count * words);
    if (!tick)
        return NULL;
    tick->timestamp_ms = timestamp_ms;
    tick->interval_ns = sample->step_ms * NS_PER_MS + (uint64_t)nrand48(sample->random) % 100000;
    for (size_t t = 0; t < count; t++) {
        tick_add_report(tick, targets[t]);
        for (size_t g = 0; g < schema->group_count; g++)
            if (!schema->groups[g].internal && schema->groups[g].system == (targets[t]->spec.kind == TARGET_MACHINE))
                add_group(sample, tick, g);
        tick_drop_empty_report(tick);
    }
    return tick;
}

/* Adds what these targets write in a day, times `weight`. False when memory ran out. */
static bool add_volume(struct sample *sample, const struct output_config *output, struct target *const *targets,
                       size_t count, double weight, struct volume *volume)
{
    size_t file_count = sample->subject->schema->group_count + 1;
    auto_free struct buffer *files = calloc(file_count, sizeof *files);
    bool sound = files;
    int64_t timestamp_ms = clock_wall_ns() / NS_PER_MS / (int64_t)sample->step_ms * (int64_t)sample->step_ms;
    size_t ticks = 0;
    for (size_t bytes = 0; sound && ticks < (bytes < SAMPLE_BYTES ? MAX_SAMPLE_TICKS : MIN_SAMPLE_TICKS); ticks++) {
        struct tick *tick = make_tick(sample, targets, count, timestamp_ms += (int64_t)sample->step_ms);
        if ((sound = tick))
            sink_type_of(output)->encode(tick, files);
        tick_unref(tick);
        bytes = 0;
        for (size_t f = 0; f < file_count; f++)
            bytes += files[f].length;
    }
    weight *= MS_PER_DAY / (double)sample->step_ms / (double)MAX(1, ticks);
    for (size_t f = 0; files && f < file_count; f++) {
        size_t size = files[f].length;
        size_t compressed = size && output->rotation.compress ? zstd_compressed_size(files[f].data, size) : size;
        sound &= !files[f].failed && (compressed || !size);
        volume->bytes_per_day += weight * (double)size;
        volume->compressed_bytes_per_day += weight * (double)compressed;
        buffer_free(&files[f]);
    }
    return sound;
}

static void add_records(const struct output_config *output, const struct schema *schema, struct volume *volume)
{
    bool keeps_records = sink_type_of(output)->ops->write_record && !(output->path && strcmp(output->path, "-") == 0);
    if (!output->every_ms || !keeps_records)
        return;
    size_t bytes = SUMMED_RECORD_BYTES + strlen(schema->sensor);
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        bytes += schema_find_column(schema, true, ROLE_IDLE_ENERGY, d).group >= 0 ? BASIS_BYTES : 0;
    double per_day = (double)bytes * MS_PER_DAY / (double)output->every_ms;
    volume->bytes_per_day += per_day;
    volume->compressed_bytes_per_day += output->rotation.compress ? per_day / 8 : per_day;
}

/* At the worst moment the current files have just been closed at their full size, and the oldest part was deleted. */
static double retention_days(const struct output_config *output, const struct volume *volume)
{
    struct rotation_config limits = rotation_limits(&output->rotation);
    double days = limits.keep_for_ms ? (double)limits.keep_for_ms / MS_PER_DAY : INFINITY;
    if (limits.keep_size_bytes && volume->bytes_per_day > 0) {
        double part_days = fmin((double)limits.size_bytes / volume->bytes_per_day,
                                limits.every_ms ? (double)limits.every_ms / MS_PER_DAY : INFINITY);
        double room = (double)limits.keep_size_bytes - part_days * volume->bytes_per_day;
        days = fmin(days, fmax(room / volume->compressed_bytes_per_day, part_days));
    }
    return isfinite(days) ? days : 0;
}

bool output_has_volume(const struct output_config *output)
{
    return sink_type_of(output)->encode != NULL;
}

bool output_estimate(const struct output_config *output, const struct estimate_subject *subject, bool busy,
                     struct volume *volume)
{
    *volume = (struct volume){0};
    struct sample sample = {subject, busy, output->every_ms ? output->every_ms : subject->config->period_ms, {1, 2, 3}};
    struct target *all = target_new(&(struct target_spec){.path = TARGET_ALL}, &subject->config->labels);
    bool sound =
        all && add_volume(&sample, output, &all, 1, 1, volume) &&
        (!subject->sample_count || add_volume(&sample, output, subject->targets, subject->sample_count,
                                              (double)subject->target_count / (double)subject->sample_count, volume));
    target_unref(all);
    add_records(output, subject->schema, volume);
    volume->retention_days = retention_days(output, volume);
    return sound;
}
