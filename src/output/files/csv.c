/* The csv output: a file for each group, with targets.jsonl and runs.jsonl beside them. */
#include "file_set.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/text.h>
#include <sensor/data/sum.h>
#include <sensor/formats/csv.h>
#include <sensor/output/sinks.h>

#include <inttypes.h>
#include <string.h>

enum {
    TARGETS_FORMAT = 1
};

struct csv_output {
    struct file_set *files;
    struct line_file *targets;
    struct line_file *intervals;
    struct tick *previous; /* the last that was stored: its targets are in targets.jsonl */
    /* Of the last schema seen. */
    const struct schema *schema;
    struct csv_encoder *encoder;
    struct buffer **rows; /* by group */
};

/* Whether a container group has this system group's name, and other columns. */
static bool has_namesake(const struct csv_output *csv, const struct schema *schema, size_t group)
{
    for (size_t other = 0; schema->groups[group].system && other < schema->group_count; other++)
        if (!schema->groups[other].internal && strcmp(schema->groups[other].name, schema->groups[group].name) == 0 &&
            strcmp(csv_encoder_header(csv->encoder, other), csv_encoder_header(csv->encoder, group)))
            return true;
    return false;
}

/* An exported group's name comes from a database, so it must not be able to name another place or file. */
static char *file_name_of_group(const char *group, bool apart)
{
    struct buffer name = {0};
    for (const char *c = group; *c; c++) {
        if (*c == '/' || *c == '%' || (*c == '.' && (c == group || strcmp(c, ".system") == 0)))
            buffer_printf(&name, "%%%02X", (unsigned)*c);
        else
            buffer_add_char(&name, *c);
    }
    buffer_add_text(&name, apart ? ".system.csv" : ".csv");
    return buffer_take_text(&name);
}

static bool use_schema(struct csv_output *csv, struct schema *schema, struct error *err)
{
    if (csv->schema == schema)
        return true;
    csv->schema = NULL;
    csv_encoder_free(csv->encoder);
    free(csv->rows);
    csv->encoder = csv_encoder_new(schema);
    csv->rows = calloc(schema->group_count + 1, sizeof(struct buffer *));
    if (!csv->encoder || !csv->rows)
        return error_no_memory(err);
    for (size_t g = 0; g < schema->group_count; g++) {
        if (schema->groups[g].internal)
            continue;
        auto_free char *name = file_name_of_group(schema->groups[g].name, has_namesake(csv, schema, g));
        const char *header = csv_encoder_header(csv->encoder, g);
        struct line_file *file = name ? file_set_declare(csv->files, name, CSV_KEY_COLUMNS, header) : NULL;
        if (!file)
            return error_no_memory(err);
        csv->rows[g] = &file->pending;
    }
    csv->schema = schema;
    return true;
}

static void csv_close(void *sink)
{
    struct csv_output *csv = sink;
    file_set_close(csv->files);
    tick_unref(csv->previous);
    csv_encoder_free(csv->encoder);
    free(csv->rows);
    free(csv);
}

static bool start(struct csv_output *csv, const struct sink_setup *setup, struct error *err)
{
    csv->files = file_set_open(setup->output->path, "", setup->output, err);
    if (!csv->files)
        return false;
    csv->targets = file_set_declare(csv->files, "targets.jsonl", JSON_TIMESTAMP_KEY, NULL);
    csv->intervals = file_set_declare(csv->files, "intervals.jsonl", JSON_TIMESTAMP_KEY, NULL);
    if (!csv->targets || !csv->intervals)
        return error_no_memory(err);
    return (!setup->schema || use_schema(csv, setup->schema, err)) && file_set_check(csv->files, err);
}

static void *csv_open(const struct sink_setup *setup, struct error *err)
{
    struct csv_output *csv = allocate(sizeof *csv, err);
    if (!csv || start(csv, setup, err))
        return csv;
    csv_close(csv);
    return NULL;
}

/* Walks `previous` in step with the tick, as both are sorted. In a steady tick it only compares pointers. */
static bool is_described(const struct tick *previous, size_t *cursor, const struct target *target)
{
    while (previous && *cursor < previous->report_count) {
        const struct target *known = previous->reports[*cursor].target;
        int order = known == target ? 0 : strcmp(known->spec.name, target->spec.name);
        if (order > 0)
            return false;
        ++*cursor;
        if (order == 0)
            return known == target || strcmp(known->metadata_json, target->metadata_json) == 0;
    }
    return false;
}

static void describe(struct buffer *out, const struct tick *tick, const struct target *target)
{
    buffer_printf(out, JSON_TIMESTAMP_KEY "%" PRId64 ",\"sensor\":", tick->timestamp_ms);
    text_add_json(out, tick->schema->sensor);
    buffer_printf(out, ",\"target\":%s,\"metadata\":%s,\"format\":%d}\n", target->name_json, target->metadata_json,
                  TARGETS_FORMAT);
}

/* CSV has no column for it, and a model gives the same joules again only with the very same interval. */
static void note_interval(struct buffer *out, const struct tick *tick)
{
    buffer_printf(out, JSON_TIMESTAMP_KEY "%" PRId64 ",\"type\":\"interval\",\"sensor\":", tick->timestamp_ms);
    text_add_json(out, tick->schema->sensor);
    buffer_printf(out, ",\"interval_ns\":%" PRIu64 "}\n", tick->interval_ns);
}

static void note_part(struct buffer *out, const struct tick *tick, const struct report *report)
{
    buffer_printf(out, JSON_TIMESTAMP_KEY "%" PRId64 ",\"sensor\":", tick->timestamp_ms);
    text_add_json(out, tick->schema->sensor);
    buffer_printf(out, ",\"target\":%s,\"interval_ns\":%" PRIu64 ",\"offset_ns\":%" PRIu64 "}\n",
                  report->target->name_json, report->part.length_ns, report->part.offset_ns);
}

static bool add_tick(void *sink, const struct tick *tick, struct error *err)
{
    struct csv_output *csv = sink;
    /* Each part describes its own targets. */
    const struct tick *previous = csv->targets->size ? csv->previous : NULL;
    if (previous && strcmp(previous->schema->sensor, tick->schema->sensor))
        previous = NULL;
    size_t cursor = 0;
    for (size_t i = 0; i < tick->report_count; i++) {
        const struct report *report = &tick->reports[i];
        if (!is_described(previous, &cursor, report->target))
            describe(&csv->targets->pending, tick, report->target);
        if (tick->interval_ns && report->target->spec.kind == TARGET_MACHINE &&
            report_has_role(tick->schema, report, ROLE_PREDICTED_ENERGY))
            note_interval(&csv->intervals->pending, tick);
        if (report->part.length_ns)
            note_part(&csv->intervals->pending, tick, report);
        csv_encoder_add(csv->encoder, tick, report, csv->rows);
        if (!file_set_drain(csv->files, err))
            return false;
    }
    return true;
}

static enum sink_result csv_write_tick(void *sink, const struct tick *tick, struct error *err)
{
    struct csv_output *csv = sink;
    if (!use_schema(csv, tick->schema, err))
        return SINK_RETRY;
    enum sink_result result = file_set_write_tick(csv->files, tick, add_tick, csv, err);
    if (result == SINK_DONE) {
        tick_unref(csv->previous);
        csv->previous = tick_ref((struct tick *)tick);
    }
    return result;
}

static enum sink_result csv_write_record(void *sink, const char *json, struct error *err)
{
    return file_set_write_record(((struct csv_output *)sink)->files, json, err);
}

static void csv_encode(const struct tick *tick, struct buffer *by_group)
{
    struct csv_encoder *encoder = csv_encoder_new(tick->schema);
    auto_free struct buffer **rows = calloc(tick->schema->group_count + 1, sizeof(struct buffer *));
    by_group->failed |= !encoder || !rows;
    for (size_t g = 0; rows && g < tick->schema->group_count; g++)
        rows[g] = &by_group[g];
    for (size_t i = 0; encoder && rows && i < tick->report_count; i++)
        csv_encoder_add(encoder, tick, &tick->reports[i], rows);
    csv_encoder_free(encoder);
}

const struct sink_ops csv_sink = {csv_open, csv_write_tick, csv_write_record, csv_close};
const struct sink_type csv_sink_type = {.ops = &csv_sink, .encode = csv_encode};
