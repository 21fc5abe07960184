/* Feeds the csv output, and follows what a reader will make of the time. */
#include "node_writer.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/json.h>
#include <sensor/output/sinks.h>

#include <string.h>

bool node_writer_open(struct node_writer *writer, const struct config *config, char *directory, struct error *err)
{
    writer->output = (struct output_config){.type = OUTPUT_CSV};
    writer->output.label = writer->output.path = directory;
    if (!directory)
        return error_no_memory(err);
    struct sink_setup setup = {.config = config, .output = &writer->output, .stop_fd = -1};
    writer->sink = csv_sink.open(&setup, err);
    return writer->sink != NULL;
}

void node_writer_close(struct node_writer *writer)
{
    if (writer->sink)
        csv_sink.close(writer->sink);
    free(writer->output.path);
    buffer_free(&writer->timeline.meters);
    buffer_free(&writer->records);
    *writer = (struct node_writer){0};
}

json_object *record_new(const char *type, int64_t timestamp_ms, const char *sensor)
{
    json_object *record = json_object_new_object();
    json_set_text(record, "type", type);
    json_set(record, "timestamp", json_object_new_int64(timestamp_ms));
    json_set_text(record, "sensor", sensor);
    return record;
}

bool node_writer_add_record(struct node_writer *writer, json_object *record, struct error *err)
{
    const char *json =
        record ? json_object_to_json_string_ext(record, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;
    struct stored_item item = {.timestamp_ms = json_object_get_int64(json_object_object_get(record, "timestamp")),
                               .record = record,
                               .interval_ns = json_object_get_uint64(json_object_object_get(record, "interval_ns"))};
    if (item.timestamp_ms != writer->records_ms)
        buffer_clear(&writer->records);
    writer->records_ms = item.timestamp_ms;
    if (!json || !buffer_text(&writer->records))
        return error_no_memory(err);
    if (strstr(buffer_text(&writer->records), json))
        return true;
    buffer_printf(&writer->records, "%s\n", json);
    return (timeline_note(&writer->timeline, &item) || error_no_memory(err)) &&
           csv_sink.write_record(writer->sink, json, err) == SINK_DONE;
}

/* CSV has no column for the interval. With no period on record, a reader's guess for the first tick is not known. */
bool node_writer_add_tick(struct node_writer *writer, const struct tick *tick, struct error *err)
{
    struct timeline *timeline = &writer->timeline;
    timeline_advance(timeline, tick->timestamp_ms, 0, 0);
    if (tick->interval_ns && tick->interval_ns != timeline->interval_ns) {
        auto_json json_object *record = record_new("interval", tick->timestamp_ms, tick->schema->sensor);
        json_set_u64(record, "interval_ns", tick->interval_ns);
        if (!node_writer_add_record(writer, record, err))
            return false;
    }
    if (!timeline->usual_step_ms)
        timeline->usual_step_ms = tick->interval_ns / NS_PER_MS;
    return csv_sink.write_tick(writer->sink, tick, err) == SINK_DONE;
}
