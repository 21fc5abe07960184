/* Learns the schema from the documents as they come, and sorts their rows and reports as a tick has them. */
#include <sensor/formats/bson_decode.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/base/parse.h>
#include <sensor/base/text.h>
#include <sensor/formats/column_names.h>

#include <json-c/json_tokener.h>
#include <string.h>

#define TWO_TO_THE_64 0x1p64
#define UNSET UINT64_MAX /* which no number in a document yields */

struct staged_row {
    size_t group;
    unsigned socket;
    unsigned cpu;
    size_t values_at;
};

struct staged_report {
    struct target *target;
    size_t first_row;
    size_t row_count;
};

struct tick_builder {
    struct schema *draft;  /* grows and changes with the documents, and so is never shared */
    struct schema *schema; /* a copy for the ticks; NULL once the draft differs */
    struct buffer reports; /* struct staged_report */
    struct buffer rows;    /* struct staged_row */
    struct buffer values;  /* uint64_t */
};

/* A name from a database must stay text in a spreadsheet. For the caller to free; or NULL. */
static char *as_text(const char *name)
{
    struct buffer text = {0};
    buffer_printf(&text, "%s%s", text_is_formula(name) ? "'" : "", name);
    return buffer_take_text(&text);
}

static bool enter(const bson_iter_t *at, bson_iter_t *inside)
{
    return BSON_ITER_HOLDS_DOCUMENT(at) && bson_iter_recurse(at, inside);
}

static bool read_count(const bson_iter_t *at, uint64_t *count)
{
    if (BSON_ITER_HOLDS_INT(at)) {
        *count = (uint64_t)bson_iter_as_int64(at);
        return bson_iter_as_int64(at) >= 0;
    }
    double value = BSON_ITER_HOLDS_DOUBLE(at) ? bson_iter_double(at) : -1;
    if (!(value >= 0 && value < TWO_TO_THE_64))
        return false;
    *count = (uint64_t)value;
    return (double)*count == value;
}

/* The columns usually come in order, so the search starts at `hint`. Returns the column count if there is none. */
static size_t find_column(const struct schema_group *group, const char *name, size_t hint)
{
    for (size_t i = 0; i < group->column_count; i++)
        if (strcmp(group->columns[(hint + i) % group->column_count].name, name) == 0)
            return (hint + i) % group->column_count;
    return group->column_count;
}

static bool has_columns_of(const struct schema_group *group, bson_iter_t values)
{
    size_t count = 0;
    for (; bson_iter_next(&values); count++)
        if (find_column(group, bson_iter_key(&values), count) == group->column_count)
            return false;
    return count == group->column_count;
}

static size_t row_count(const struct tick_builder *builder)
{
    return builder->rows.length / sizeof(struct staged_row);
}

static struct staged_row *row_at(const struct tick_builder *builder, size_t index)
{
    return (struct staged_row *)builder->rows.data + index;
}

static bool replace_columns(struct tick_builder *builder, size_t index, bson_iter_t values, struct error *err)
{
    struct schema_group *group = &builder->draft->groups[index];
    for (size_t i = 0; i < row_count(builder); i++)
        if (row_at(builder, i)->group == index)
            return error_set(err, STATUS_INVALID, "the events of \"%s\" differ within the tick", group->name);
    for (bson_iter_t each = values; bson_iter_next(&each);)
        if (text_is_formula(bson_iter_key(&each)))
            return error_set(err, STATUS_INVALID, "\"%s\" is not the name of an event", bson_iter_key(&each));
    schema_unref(steal(builder->schema));
    while (group->column_count)
        free((char *)group->columns[--group->column_count].name);
    while (bson_iter_next(&values))
        if (!schema_add_column(group, column_from_name(bson_iter_key(&values))))
            return error_no_memory(err);
    return true;
}

static bool add_row(struct tick_builder *builder, struct staged_row row, const bson_iter_t *entry, struct error *err)
{
    const struct schema_group *group = &builder->draft->groups[row.group];
    bson_iter_t values;
    if (!enter(entry, &values))
        return error_set(err, STATUS_INVALID, "a CPU's entry is not an object");
    if (!has_columns_of(group, values) && !replace_columns(builder, row.group, values, err))
        return false;
    if (!group->column_count)
        return true;
    size_t size = group->column_count * sizeof(uint64_t);
    uint64_t *counts = (uint64_t *)buffer_reserve(&builder->values, size);
    if (!counts)
        return error_no_memory(err);
    memset(counts, 0xff, size);
    for (size_t i = 0; bson_iter_next(&values); i++) {
        size_t column = find_column(group, bson_iter_key(&values), i);
        if (column == group->column_count || counts[column] != UNSET || !read_count(&values, &counts[column]))
            return error_set(err, STATUS_INVALID, "\"%s\" is not one count", bson_iter_key(&values));
    }
    row.values_at = builder->values.length;
    builder->values.length += size;
    buffer_add(&builder->rows, &row, sizeof row);
    return true;
}

static bool read_place(const bson_iter_t *at, uint64_t greatest, unsigned *place, struct error *err)
{
    uint64_t number = 0;
    if (!parse_u64(bson_iter_key(at), &number, err) || number > greatest)
        return error_set(err, STATUS_INVALID, "\"%s\" is not the number of a socket or CPU", bson_iter_key(at));
    *place = (unsigned)number;
    return true;
}

static bool add_group(struct tick_builder *builder, const bson_iter_t *at, bool system, struct error *err)
{
    struct schema *draft = builder->draft;
    const char *name = bson_iter_key(at);
    bson_iter_t socket;
    bson_iter_t cpu;
    struct staged_row row = {0};
    while (row.group < draft->group_count &&
           (draft->groups[row.group].system != system || strcmp(draft->groups[row.group].name, name) != 0))
        row.group++;
    if (!enter(at, &socket) || row.group > UINT16_MAX)
        return error_set(err, STATUS_INVALID, "\"%s\" is not a group", name);
    if (row.group == draft->group_count && !schema_add_group(draft, name, system))
        return error_no_memory(err);
    if (strcmp(draft->groups[row.group].name, name) != 0) {
        free(draft->groups[--draft->group_count].name);
        return error_set(err, STATUS_INVALID, "the name of the group \"%s\" is not printable", name);
    }
    while (bson_iter_next(&socket)) {
        if (!read_place(&socket, UINT16_MAX, &row.socket, err))
            return false;
        if (!enter(&socket, &cpu))
            return error_set(err, STATUS_INVALID, "a socket's entry is not an object");
        while (bson_iter_next(&cpu))
            if (!read_place(&cpu, UINT32_MAX, &row.cpu, err) || !add_row(builder, row, &cpu, err))
                return false;
    }
    return true;
}

static struct target *read_target(const bson_t *document, const char *name)
{
    auto_metadata struct metadata metadata = {0};
    bson_iter_t at;
    bson_iter_t pair;
    bool more = bson_iter_init_find(&at, document, "metadata") && enter(&at, &pair);
    while (more && bson_iter_next(&pair))
        if (BSON_ITER_HOLDS_UTF8(&pair) && !metadata_set(&metadata, bson_iter_key(&pair), bson_iter_utf8(&pair, NULL)))
            return NULL;
    auto_free char *text = as_text(name);
    return text ? target_new(&(struct target_spec){.path = text}, &metadata) : NULL;
}

static bool add_report(struct tick_builder *builder, const bson_t *document, struct error *err)
{
    const char *name = mongodb_text(document, "target");
    bson_iter_t at;
    bson_iter_t group;
    if (!name || !bson_iter_init_find(&at, document, "groups") || !enter(&at, &group))
        return error_set(err, STATUS_INVALID, "it lacks a target or groups");
    struct staged_report report = {.first_row = row_count(builder)};
    while (bson_iter_next(&group))
        if (!add_group(builder, &group, strcmp(name, TARGET_ALL) == 0, err))
            return false;
    if (builder->rows.failed)
        return error_no_memory(err);
    report.row_count = row_count(builder) - report.first_row;
    if (!report.row_count)
        return error_set(err, STATUS_INVALID, "it holds no reading");
    if (!buffer_reserve(&builder->reports, sizeof report) || !(report.target = read_target(document, name)))
        return error_no_memory(err);
    buffer_add(&builder->reports, &report, sizeof report);
    return true;
}

bool tick_builder_add(struct tick_builder *builder, const bson_t *document, struct error *err)
{
    size_t rows_length = builder->rows.length;
    if (add_report(builder, document, err))
        return true;
    builder->rows.length = rows_length;
    return false;
}

static struct schema *copy_schema(const struct schema *draft)
{
    struct schema *schema = schema_new(draft->sensor);
    bool copied = schema;
    for (size_t g = 0; copied && g < draft->group_count; g++) {
        const struct schema_group *from = &draft->groups[g];
        struct schema_group *group = schema_add_group(schema, from->name, from->system);
        copied = group;
        if (group)
            group->internal = !from->column_count;
        for (size_t c = 0; copied && c < from->column_count; c++)
            copied = schema_add_column(group, from->columns[c]);
    }
    if (copied)
        return schema;
    schema_unref(schema);
    return NULL;
}

static int compare_sizes(size_t a, size_t b)
{
    return (a > b) - (a < b);
}

static int compare_reports(const void *left, const void *right)
{
    const struct staged_report *a = left;
    const struct staged_report *b = right;
    int order = strcmp(a->target->spec.name, b->target->spec.name);
    return order ? order : compare_sizes(a->first_row, b->first_row);
}

static int compare_rows(const void *left, const void *right)
{
    const struct staged_row *a = left;
    const struct staged_row *b = right;
    if (a->group != b->group)
        return compare_sizes(a->group, b->group);
    return a->socket != b->socket ? compare_sizes(a->socket, b->socket) : compare_sizes(a->cpu, b->cpu);
}

static void copy_report(const struct tick_builder *builder, const struct staged_report *report, struct tick *tick)
{
    struct staged_row *rows = row_at(builder, report->first_row);
    qsort(rows, report->row_count, sizeof *rows, compare_rows);
    tick_add_report(tick, report->target);
    for (const struct staged_row *row = rows; row < rows + report->row_count; row++)
        memcpy(tick_add_row(tick, row->group, row->socket, row->cpu), builder->values.data + row->values_at,
               tick->schema->groups[row->group].column_count * sizeof(uint64_t));
}

static void unstage(struct tick_builder *builder)
{
    struct staged_report *reports = (struct staged_report *)builder->reports.data;
    for (size_t i = 0; i < builder->reports.length / sizeof *reports; i++)
        target_unref(reports[i].target);
    buffer_clear(&builder->reports);
    buffer_clear(&builder->rows);
    buffer_clear(&builder->values);
}

struct tick *tick_builder_take(struct tick_builder *builder, int64_t timestamp_ms, uint64_t *repeats)
{
    struct staged_report *reports = (struct staged_report *)builder->reports.data;
    size_t count = builder->reports.length / sizeof *reports;
    if (!builder->schema && !(builder->schema = copy_schema(builder->draft)))
        return NULL;
    struct tick *tick =
        tick_new(builder->schema, count, row_count(builder) + builder->values.length / sizeof(uint64_t));
    if (!tick)
        return NULL;
    tick->timestamp_ms = timestamp_ms;
    if (count)
        qsort(reports, count, sizeof *reports, compare_reports);
    for (size_t i = 0; i < count; i++) {
        if (i && strcmp(reports[i - 1].target->spec.name, reports[i].target->spec.name) == 0)
            ++*repeats;
        else
            copy_report(builder, &reports[i], tick);
    }
    unstage(builder);
    return tick;
}

struct tick_builder *tick_builder_new(const char *sensor)
{
    auto_free struct tick_builder *builder = calloc(1, sizeof *builder);
    auto_free char *text = as_text(sensor);
    return builder && text && (builder->draft = schema_new(text)) ? steal(builder) : NULL;
}

void tick_builder_free(struct tick_builder *builder)
{
    if (!builder)
        return;
    unstage(builder);
    buffer_free(&builder->reports);
    buffer_free(&builder->rows);
    buffer_free(&builder->values);
    schema_unref(builder->schema);
    schema_unref(builder->draft);
    free(builder);
}

const char *mongodb_text(const bson_t *document, const char *key)
{
    bson_iter_t at;
    return bson_iter_init_find(&at, document, key) && BSON_ITER_HOLDS_UTF8(&at) ? bson_iter_utf8(&at, NULL) : NULL;
}

bool mongodb_timestamp(const bson_t *document, int64_t *timestamp_ms)
{
    bson_iter_t at;
    if (!bson_iter_init_find(&at, document, "timestamp") || !BSON_ITER_HOLDS_DATE_TIME(&at))
        return false;
    *timestamp_ms = bson_iter_date_time(&at);
    return true;
}

char *mongodb_decode_record(const bson_t *document)
{
    char *extended = bson_as_relaxed_extended_json(document, NULL);
    auto_json json_object *record = extended ? json_tokener_parse(extended) : NULL;
    bson_free(extended);
    int64_t timestamp_ms = 0;
    if (!record || !mongodb_timestamp(document, &timestamp_ms))
        return NULL;
    json_object_object_del(record, "_id");
    json_set(record, "timestamp", json_object_new_int64(timestamp_ms));
    const char *json = json_object_to_json_string_ext(record, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);
    return json ? strdup(json) : NULL;
}
