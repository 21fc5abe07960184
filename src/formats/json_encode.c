/* Writes reports as JSON from pieces of text that are made once per schema and once per tick. */
#include <sensor/formats/json.h>

#include "number.h"

#include <sensor/base/text.h>

#include <inttypes.h>
#include <stdlib.h>

enum {
    /* A row's socket and CPU numbers, and every brace, quote and comma around it. */
    ROW_FRAME_BYTES = 2 * NUMBER_MAX_BYTES + 16,
    PART_BYTES = 2 * NUMBER_MAX_BYTES + 16,
};

struct group_text {
    struct buffer opening; /* "NAME":{ */
    struct buffer *keys;   /* "NAME": for each column, after a comma in all but the first */
    size_t max_row_bytes;
};

struct json_encoder {
    struct schema *schema;
    struct group_text *groups;
    bool has_tick;
    int64_t timestamp_ms;
    uint64_t interval_ns;
    struct buffer head; /* up to the target's name */
    struct buffer tail; /* from the end of the last row to the metadata */
};

struct json_encoder *json_encoder_new(void)
{
    return calloc(1, sizeof(struct json_encoder));
}

static void forget_schema(struct json_encoder *encoder)
{
    for (size_t g = 0; encoder->groups && g < encoder->schema->group_count; g++) {
        struct group_text *text = &encoder->groups[g];
        for (size_t c = 0; text->keys && c < encoder->schema->groups[g].column_count; c++)
            buffer_free(&text->keys[c]);
        free(text->keys);
        buffer_free(&text->opening);
    }
    free(encoder->groups);
    schema_unref(encoder->schema);
    encoder->groups = NULL;
    encoder->schema = NULL;
    encoder->has_tick = false;
}

void json_encoder_free(struct json_encoder *encoder)
{
    if (!encoder)
        return;
    forget_schema(encoder);
    buffer_free(&encoder->head);
    buffer_free(&encoder->tail);
    free(encoder);
}

static bool prepare_group(struct group_text *text, const struct schema_group *group)
{
    text_add_json(&text->opening, group->name);
    buffer_add_text(&text->opening, ":{");
    text->max_row_bytes = text->opening.length + ROW_FRAME_BYTES;
    text->keys = calloc(group->column_count + 1, sizeof *text->keys);
    if (!text->keys)
        return false;
    for (size_t c = 0; c < group->column_count; c++) {
        struct buffer *key = &text->keys[c];
        buffer_add_text(key, c ? "," : "");
        text_add_json(key, group->columns[c].name);
        buffer_add_char(key, ':');
        if (key->failed)
            return false;
        text->max_row_bytes += key->length + NUMBER_MAX_BYTES;
    }
    return !text->opening.failed;
}

static bool prepare_schema(struct json_encoder *encoder, struct schema *schema)
{
    forget_schema(encoder);
    encoder->schema = schema_ref(schema);
    encoder->groups = calloc(schema->group_count + 1, sizeof *encoder->groups);
    bool ready = encoder->groups != NULL;
    for (size_t g = 0; ready && g < schema->group_count; g++)
        ready = prepare_group(&encoder->groups[g], &schema->groups[g]);
    if (!ready)
        forget_schema(encoder);
    return ready;
}

static bool prepare_tick(struct json_encoder *encoder, const struct tick *tick)
{
    if (encoder->schema != tick->schema && !prepare_schema(encoder, tick->schema))
        return false;
    if (encoder->has_tick && encoder->timestamp_ms == tick->timestamp_ms && encoder->interval_ns == tick->interval_ns)
        return true;
    encoder->timestamp_ms = tick->timestamp_ms;
    encoder->interval_ns = tick->interval_ns;
    buffer_clear(&encoder->head);
    buffer_printf(&encoder->head, "{\"timestamp\":%" PRId64 ",\"sensor\":", tick->timestamp_ms);
    text_add_json(&encoder->head, tick->schema->sensor);
    buffer_add_text(&encoder->head, ",\"target\":");
    buffer_clear(&encoder->tail);
    buffer_printf(&encoder->tail, "}}},\"interval_ns\":%" PRIu64, tick->interval_ns);
    encoder->has_tick = !encoder->head.failed && !encoder->tail.failed;
    return encoder->has_tick;
}

static char *put_buffer(char *at, const struct buffer *text)
{
    return mempcpy(at, text->data, text->length);
}

/* "NUMBER":{ */
static char *put_numbered_object(char *at, uint64_t number)
{
    *at++ = '"';
    return put_literal(put_number(at, number), "\":{");
}

/* Closes what `previous` left open and `row` does not share with it, and opens the row's own objects. */
static char *put_row_opening(char *at, const struct group_text *text, const struct row *previous, const struct row *row)
{
    if (!previous || previous->group != row->group) {
        if (previous)
            at = put_literal(at, "}},");
        at = put_numbered_object(put_buffer(at, &text->opening), row->socket);
    } else if (previous->socket != row->socket) {
        at = put_numbered_object(put_literal(at, "},"), row->socket);
    } else {
        *at++ = ',';
    }
    return put_numbered_object(at, row->cpu);
}

static void add_rows(const struct json_encoder *encoder, const struct report *report, struct buffer *out)
{
    const struct row *previous = NULL;
    report_for_each_row (encoder->schema, report, row) {
        const struct group_text *text = &encoder->groups[row->group];
        size_t column_count = encoder->schema->groups[row->group].column_count;
        char *at = buffer_reserve(out, text->max_row_bytes);
        if (!at)
            return;
        at = put_row_opening(at, text, previous, row);
        for (size_t c = 0; c < column_count; c++)
            at = put_number(put_buffer(at, &text->keys[c]), row->values[c]);
        *at++ = '}';
        out->length = (size_t)(at - out->data);
        previous = row;
    }
}

void json_encoder_add(struct json_encoder *encoder, const struct tick *tick, const struct report *report,
                      struct buffer *out)
{
    static const char groups_key[] = ",\"groups\":{";
    static const char metadata_key[] = ",\"metadata\":";
    if (!prepare_tick(encoder, tick)) {
        out->failed = true;
        return;
    }
    tick_prefetch_names(tick, report, true);
    const struct target *target = report->target;
    size_t name_length = strlen(target->name_json);
    char *at = buffer_reserve(out, encoder->head.length + name_length + sizeof groups_key);
    if (!at)
        return;
    at = mempcpy(put_buffer(at, &encoder->head), target->name_json, name_length);
    out->length = (size_t)(put_literal(at, groups_key) - out->data);

    add_rows(encoder, report, out);

    size_t metadata_length = target->metadata.count ? strlen(target->metadata_json) : 0;
    at = buffer_reserve(out, encoder->tail.length + PART_BYTES + sizeof metadata_key + metadata_length + sizeof "}\n");
    if (!at)
        return;
    if (report->part.length_ns) {
        at = put_number(put_literal(at, "}}},\"interval_ns\":"), report->part.length_ns);
        at = put_number(put_literal(at, ",\"offset_ns\":"), report->part.offset_ns);
    } else {
        at = put_buffer(at, &encoder->tail);
    }
    if (metadata_length)
        at = mempcpy(put_literal(at, metadata_key), target->metadata_json, metadata_length);
    out->length = (size_t)(put_literal(at, "}\n") - out->data);
}
