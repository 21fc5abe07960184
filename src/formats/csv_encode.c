/* Writes CSV rows, with the columns in header order and the start of the row made once per tick. */
#include <sensor/formats/csv.h>

#include "number.h"

#include <sensor/base/text.h>

#include <inttypes.h>
#include <stdlib.h>

struct group_layout {
    char *header;
    size_t *order; /* the schema's columns, sorted by name */
};

struct csv_encoder {
    struct schema *schema;
    bool has_tick;
    int64_t timestamp_ms;
    struct buffer head; /* up to the target's name */
    struct group_layout groups[];
};

static int compare_columns(const void *a, const void *b, void *columns)
{
    const struct column *column = columns;
    return strcmp(column[*(const size_t *)a].name, column[*(const size_t *)b].name);
}

static bool lay_out(struct group_layout *layout, const struct schema_group *group)
{
    layout->order = calloc(group->column_count + 1, sizeof *layout->order);
    if (!layout->order)
        return false;
    for (size_t c = 0; c < group->column_count; c++)
        layout->order[c] = c;
    qsort_r(layout->order, group->column_count, sizeof *layout->order, compare_columns, group->columns);

    struct buffer header = {0};
    buffer_add_text(&header, CSV_KEY_COLUMNS);
    for (size_t c = 0; c < group->column_count; c++) {
        buffer_add_char(&header, ',');
        text_add_csv(&header, group->columns[layout->order[c]].name);
    }
    buffer_add_char(&header, '\n');
    layout->header = buffer_take_text(&header);
    return layout->header != NULL;
}

struct csv_encoder *csv_encoder_new(struct schema *schema)
{
    struct csv_encoder *encoder = calloc(1, sizeof *encoder + schema->group_count * sizeof *encoder->groups);
    if (!encoder)
        return NULL;
    encoder->schema = schema_ref(schema);
    for (size_t g = 0; g < schema->group_count; g++) {
        if (!lay_out(&encoder->groups[g], &schema->groups[g])) {
            csv_encoder_free(encoder);
            return NULL;
        }
    }
    return encoder;
}

void csv_encoder_free(struct csv_encoder *encoder)
{
    if (!encoder)
        return;
    for (size_t g = 0; g < encoder->schema->group_count; g++) {
        free(encoder->groups[g].header);
        free(encoder->groups[g].order);
    }
    schema_unref(encoder->schema);
    buffer_free(&encoder->head);
    free(encoder);
}

const char *csv_encoder_header(const struct csv_encoder *encoder, size_t group)
{
    return encoder->groups[group].header;
}

static bool prepare_tick(struct csv_encoder *encoder, const struct tick *tick)
{
    if (encoder->has_tick && encoder->timestamp_ms == tick->timestamp_ms)
        return true;
    encoder->timestamp_ms = tick->timestamp_ms;
    buffer_clear(&encoder->head);
    buffer_printf(&encoder->head, "%" PRId64 ",", tick->timestamp_ms);
    text_add_csv(&encoder->head, encoder->schema->sensor);
    buffer_add_char(&encoder->head, ',');
    encoder->has_tick = !encoder->head.failed;
    return encoder->has_tick;
}

static char *put_cell(char *at, uint64_t value)
{
    *at = ',';
    return put_number(at + 1, value);
}

void csv_encoder_add(struct csv_encoder *encoder, const struct tick *tick, const struct report *report,
                     struct buffer *const *out)
{
    bool ready = prepare_tick(encoder, tick);
    tick_prefetch_names(tick, report, false);
    const char *name = report->target->name_csv;
    size_t name_length = strlen(name);
    report_for_each_row (encoder->schema, report, row) {
        struct buffer *rows = out[row->group];
        const size_t *order = encoder->groups[row->group].order;
        size_t column_count = encoder->schema->groups[row->group].column_count;
        size_t max_bytes = encoder->head.length + name_length + (2 + column_count) * (1 + NUMBER_MAX_BYTES) + 1;
        char *at = ready ? buffer_reserve(rows, max_bytes) : NULL;
        if (!at) {
            rows->failed = true;
            return;
        }
        at = mempcpy(mempcpy(at, encoder->head.data, encoder->head.length), name, name_length);
        at = put_cell(put_cell(at, row->socket), row->cpu);
        for (size_t c = 0; c < column_count; c++)
            at = put_cell(at, row->values[order[c]]);
        *at++ = '\n';
        rows->length = (size_t)(at - rows->data);
    }
}
