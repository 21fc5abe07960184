/* The jsonl output: reports in one file with the run records beside it, or reports alone on a stream. */
#include "file_set.h"
#include "jsonl_stream.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/text.h>
#include <sensor/output/sinks.h>

#include <libgen.h>
#include <string.h>

struct jsonl_output {
    struct json_encoder *encoder;
    struct jsonl_stream *stream; /* either this */
    struct file_set *files;      /* or these */
    struct line_file *reports;
};

static void jsonl_close(void *sink)
{
    struct jsonl_output *jsonl = sink;
    jsonl_stream_close(jsonl->stream);
    file_set_close(jsonl->files);
    json_encoder_free(jsonl->encoder);
    free(jsonl);
}

/* "out." for out.jsonl, and "out.json." for out.json. */
static char *stem_of(const char *name)
{
    const char *extension = strrchr(name, '.');
    size_t length = extension && strcmp(extension, ".jsonl") == 0 ? (size_t)(extension - name) : strlen(name);
    return text_format("%.*s.", (int)length, name);
}

static bool open_files(struct jsonl_output *jsonl, const struct output_config *output, struct error *err)
{
    const char *slash = strrchr(output->path, '/');
    const char *name = slash ? slash + 1 : output->path;
    if (!*name)
        return error_set(err, STATUS_INVALID, "%s is a directory; a jsonl output needs a file's name", output->path);
    auto_free char *path = strdup(output->path);
    auto_free char *stem = stem_of(name);
    if (!path || !stem)
        return error_no_memory(err);
    jsonl->files = file_set_open(dirname(path), stem, output, err);
    if (!jsonl->files)
        return false;
    jsonl->reports = file_set_declare(jsonl->files, name, JSON_TIMESTAMP_KEY, NULL);
    return jsonl->reports ? file_set_check(jsonl->files, err) : error_no_memory(err);
}

static bool start(struct jsonl_output *jsonl, const struct sink_setup *setup, struct error *err)
{
    const struct output_config *output = setup->output;
    jsonl->encoder = json_encoder_new();
    if (!jsonl->encoder)
        return error_no_memory(err);
    if (!jsonl_is_stream(output->path))
        return open_files(jsonl, output, err);
    if (rotation_is_set(&output->rotation))
        return error_set(err, STATUS_INVALID, "cannot rotate %s, which is not a file; remove \"rotate\"", output->path);
    jsonl->stream = jsonl_stream_open(setup, err);
    return jsonl->stream != NULL;
}

static void *jsonl_open(const struct sink_setup *setup, struct error *err)
{
    struct jsonl_output *jsonl = allocate(sizeof *jsonl, err);
    if (!jsonl || start(jsonl, setup, err))
        return jsonl;
    jsonl_close(jsonl);
    return NULL;
}

static bool add_tick(void *sink, const struct tick *tick, struct error *err)
{
    struct jsonl_output *jsonl = sink;
    for (size_t i = 0; i < tick->report_count; i++) {
        json_encoder_add(jsonl->encoder, tick, &tick->reports[i], &jsonl->reports->pending);
        if (!file_set_drain(jsonl->files, err))
            return false;
    }
    return true;
}

static enum sink_result jsonl_write_tick(void *sink, const struct tick *tick, struct error *err)
{
    struct jsonl_output *jsonl = sink;
    if (jsonl->stream)
        return jsonl_stream_write(jsonl->stream, jsonl->encoder, tick, err);
    return file_set_write_tick(jsonl->files, tick, add_tick, jsonl, err);
}

static enum sink_result jsonl_write_record(void *sink, const char *json, struct error *err)
{
    struct jsonl_output *jsonl = sink;
    return jsonl->stream ? SINK_DONE : file_set_write_record(jsonl->files, json, err);
}

void jsonl_encode(const struct tick *tick, struct buffer *by_group)
{
    struct json_encoder *encoder = json_encoder_new();
    by_group->failed |= !encoder;
    for (size_t i = 0; encoder && i < tick->report_count; i++)
        json_encoder_add(encoder, tick, &tick->reports[i], by_group);
    json_encoder_free(encoder);
}

static const struct sink_ops ops = {jsonl_open, jsonl_write_tick, jsonl_write_record, jsonl_close};
const struct sink_type jsonl_sink_type = {.ops = &ops, .encode = jsonl_encode};
