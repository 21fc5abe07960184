/* Reads one cursor, sorted by node and time, and replays it into the csv output. */
#include <sensor/recording/export.h>

#include "node_folder.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/log.h>
#include <sensor/formats/bson_decode.h>
#include <sensor/output/mongodb_client.h>
#include <sensor/output/sinks.h>

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

enum {
    BATCH_DOCUMENTS = 1000,
    /* Without an index the server says nothing until it has sorted the whole window. */
    SOCKET_TIMEOUT_MS = 3600 * 1000,
    SKIPPED_LINES = 3,
};

struct timed_record {
    int64_t timestamp_ms;
    size_t arrival;
    bool starts;
    char *json;
};

struct node {
    char *name;
    struct output_config output;
    void *sink;
    struct catalog *catalog;
    struct schema *schema; /* in which just one group of each name is not internal */
    struct buffer items;   /* the pointers to those of the tick being built */
    int64_t timestamp_ms;  /* of the tick being built */
    struct buffer records; /* struct timed_record, by time */
    size_t next_record;
};

struct exporter {
    const struct export_request *request;
    struct export_progress *progress;
    mongoc_client_t *client;
    struct node node;
    bool *found; /* for each node asked for */
    uint64_t skipped;
    uint64_t repeats;
};

static void cleanup_cursor(mongoc_cursor_t **cursor)
{
    mongoc_cursor_destroy(*cursor);
}

#define auto_cursor __attribute__((cleanup(cleanup_cursor)))

/* Frees the filter and the options. */
static mongoc_cursor_t *find(const struct exporter *exporter, const char *name, bson_t *filter, bson_t *options)
{
    mongoc_collection_t *collection =
        mongoc_client_get_collection(exporter->client, exporter->request->source->database, name);
    mongoc_cursor_t *cursor = mongoc_collection_find_with_opts(collection, filter, options, NULL);
    mongoc_collection_destroy(collection);
    bson_destroy(filter);
    bson_destroy(options);
    return cursor;
}

static bool check_cursor(const struct exporter *exporter, mongoc_cursor_t *cursor, struct error *err)
{
    bson_error_t error;
    return !mongoc_cursor_error(cursor, &error) ||
           error_set(err, STATUS_FAILED, "cannot read from %s: %s", exporter->request->source->label, error.message);
}

static size_t record_count(const struct node *node)
{
    return node->records.length / sizeof(struct timed_record);
}

static struct timed_record *record_at(const struct node *node, size_t index)
{
    return (struct timed_record *)node->records.data + index;
}

static void forget_records(struct node *node)
{
    for (size_t i = 0; i < record_count(node); i++)
        free(record_at(node, i)->json);
    buffer_free(&node->records);
}

static bool keep_record(struct node *node, const bson_t *document, struct error *err)
{
    const char *type = mongodb_text(document, "type");
    struct timed_record record = {.arrival = record_count(node), .starts = type && strcmp(type, "start") == 0};
    if (!type || !mongodb_timestamp(document, &record.timestamp_ms))
        return true;
    if (!buffer_reserve(&node->records, sizeof record) || !(record.json = mongodb_decode_record(document)))
        return error_no_memory(err);
    buffer_add(&node->records, &record, sizeof record);
    return true;
}

static int compare_records(const void *left, const void *right)
{
    const struct timed_record *a = left;
    const struct timed_record *b = right;
    if (a->timestamp_ms != b->timestamp_ms)
        return a->timestamp_ms < b->timestamp_ms ? -1 : 1;
    return (a->arrival > b->arrival) - (a->arrival < b->arrival);
}

/*
 * A server that was a secondary holds documents in an order of its own, and a server's sort would shuffle the records
 * of one millisecond. Of the runs that started before the window, only the last matters.
 */
static void order_records(struct node *node, int64_t from_ms)
{
    if (record_count(node))
        qsort(node->records.data, record_count(node), sizeof(struct timed_record), compare_records);
    for (size_t i = 0; i < record_count(node) && record_at(node, i)->timestamp_ms <= from_ms; i++)
        if (record_at(node, i)->starts)
            node->next_record = i;
}

/* Those of the window; how earlier runs were set up; and drops, which are recorded after the ticks they tell of. */
static bson_t *records_filter(const struct export_request *request, const char *name)
{
    bson_t *filter = BCON_NEW("sensor", BCON_UTF8(name));
    bson_t *inside = BCON_NEW("timestamp", "{", "$gt", BCON_DATE_TIME(request->from_ms), "$lte",
                              BCON_DATE_TIME(request->to_ms), "}");
    bson_t *earlier = BCON_NEW("timestamp", "{", "$lte", BCON_DATE_TIME(request->from_ms), "}", "type", "{", "$in", "[",
                               "start", "reload", "]", "}");
    bson_t *later = BCON_NEW("timestamp", "{", "$gt", BCON_DATE_TIME(request->to_ms), "}", "first_timestamp", "{",
                             "$lte", BCON_INT64(request->to_ms), "}");
    BCON_APPEND(filter, "$or", "[", BCON_DOCUMENT(inside), BCON_DOCUMENT(earlier), BCON_DOCUMENT(later), "]");
    bson_destroy(inside);
    bson_destroy(earlier);
    bson_destroy(later);
    return filter;
}

static bool load_records(struct exporter *exporter, struct error *err)
{
    const struct export_request *request = exporter->request;
    struct node *node = &exporter->node;
    auto_buffer struct buffer collection = {0};
    buffer_printf(&collection, "%s" MONGODB_RUNS_SUFFIX, request->source->collection);
    if (!buffer_text(&collection))
        return error_no_memory(err);
    auto_cursor mongoc_cursor_t *cursor =
        find(exporter, buffer_text(&collection), records_filter(request, node->name), NULL);
    for (const bson_t *document = NULL; mongoc_cursor_next(cursor, &document);)
        if (!keep_record(node, document, err))
            return false;
    order_records(node, request->from_ms);
    return check_cursor(exporter, cursor, err);
}

static bool write_records_before(struct node *node, int64_t timestamp_ms, struct error *err)
{
    while (node->next_record < record_count(node) && record_at(node, node->next_record)->timestamp_ms < timestamp_ms)
        if (csv_sink.write_record(node->sink, record_at(node, node->next_record++)->json, err) != SINK_DONE)
            return false;
    return true;
}

static void drop_items(struct node *node)
{
    for (size_t i = 0; i < node->items.length / sizeof(struct stored_item *); i++)
        stored_item_free(((struct stored_item **)node->items.data)[i]);
    buffer_clear(&node->items);
}

static bool write_tick(struct exporter *exporter, struct error *err)
{
    struct node *node = &exporter->node;
    struct stored_item **items = (struct stored_item **)node->items.data;
    size_t count = node->items.length / sizeof(struct stored_item *);
    if (!count)
        return true;
    struct tick *tick = stored_assemble(node->catalog, node->schema, items, count, 0);
    uint64_t interval_ns = stored_interval_ns(items, count);
    drop_items(node);
    if (!tick)
        return error_no_memory(err);
    tick->interval_ns = interval_ns;
    exporter->repeats += count - tick->report_count;
    size_t reports = tick->report_count;
    bool written =
        write_records_before(node, tick->timestamp_ms, err) && csv_sink.write_tick(node->sink, tick, err) == SINK_DONE;
    tick_unref(tick);
    if (!written)
        return false;
    exporter->progress->ticks++;
    exporter->progress->reports += reports;
    exporter->progress->timestamp_ms = node->timestamp_ms;
    if (exporter->request->on_tick)
        exporter->request->on_tick(exporter->progress);
    return true;
}

static bool begin_node(struct exporter *exporter, const char *name, struct error *err)
{
    struct node *node = &exporter->node;
    exporter->progress->nodes++;
    for (size_t i = 0; i < exporter->request->node_count; i++)
        exporter->found[i] |= strcmp(exporter->request->nodes[i], name) == 0;
    node->name = strdup(name);
    node->output =
        (struct output_config){.type = OUTPUT_CSV,
                               .label = node->name,
                               .path = node_folder(exporter->request->directory, name, exporter->progress->nodes)};
    node->catalog = catalog_new();
    if (!node->name || !node->output.path || !node->catalog)
        return error_no_memory(err);
    if (!directory_make(exporter->request->directory, err))
        return false;
    if (mkdir(node->output.path, 0777) != 0)
        return error_set_errno(err, STATUS_FAILED, "cannot make the folder %s", node->output.path);
    struct sink_setup setup = {.config = exporter->request->config, .output = &node->output, .stop_fd = -1};
    return (node->sink = csv_sink.open(&setup, err)) && load_records(exporter, err);
}

static void clear_node(struct node *node)
{
    if (node->sink)
        csv_sink.close(node->sink);
    drop_items(node);
    buffer_free(&node->items);
    schema_unref(node->schema);
    catalog_free(node->catalog);
    forget_records(node);
    free(node->output.path);
    free(node->name);
    *node = (struct node){0};
}

static bool end_node(struct exporter *exporter, struct error *err)
{
    bool written =
        !exporter->node.name || (write_tick(exporter, err) && write_records_before(&exporter->node, INT64_MAX, err));
    clear_node(&exporter->node);
    return written;
}

/* A file has one header, so of the groups of one name only the one that the tick's items have is written. */
static bool choose_groups(const struct node *node, const struct stored_item *item, struct schema *schema,
                          struct error *err)
{
    for (size_t g = 0; g < schema->group_count; g++)
        schema->groups[g].internal =
            !node->schema || g >= node->schema->group_count || node->schema->groups[g].internal;
    int chosen[2 * MAX_STORED_COLUMNS] = {0}; /* by namesake: the group, plus one */
    size_t count = node->items.length / sizeof(struct stored_item *);
    for (size_t i = 0; i <= count; i++) {
        stored_for_each_row (schema, i < count ? ((struct stored_item **)node->items.data)[i] : item, row) {
            int *choice = &chosen[catalog_first_namesake(node->catalog, row->group)];
            if (*choice && *choice != row->group + 1)
                return error_set(err, STATUS_INVALID, "the events of \"%s\" differ within the tick",
                                 schema->groups[row->group].name);
            *choice = row->group + 1;
        }
    }
    for (size_t g = 0; g < schema->group_count; g++)
        if (chosen[catalog_first_namesake(node->catalog, g)])
            schema->groups[g].internal = chosen[catalog_first_namesake(node->catalog, g)] != (int)g + 1;
    return true;
}

/* Makes the node's schema one that suits the item. */
static bool suit_schema(struct node *node, const struct stored_item *item, struct error *err)
{
    bool suits = node->schema && node->schema->group_count == catalog_size(node->catalog);
    if (suits)
        stored_for_each_row (node->schema, item, row)
            suits &= !node->schema->groups[row->group].internal;
    if (suits)
        return true;
    struct schema *schema = catalog_schema(node->catalog, item->sensor, NULL);
    bool chosen = schema ? choose_groups(node, item, schema, err) : error_no_memory(err);
    schema_unref(chosen ? node->schema : schema);
    if (chosen)
        node->schema = schema;
    return chosen;
}

static bool take_document(struct exporter *exporter, const bson_t *document, struct error *err)
{
    struct node *node = &exporter->node;
    const char *name = mongodb_text(document, "sensor");
    int64_t timestamp_ms = 0;
    if (!name || !mongodb_timestamp(document, &timestamp_ms)) {
        exporter->skipped++;
        return true;
    }
    if (!node->name || strcmp(node->name, name) != 0) {
        if (!end_node(exporter, err) || !begin_node(exporter, name, err))
            return false;
    } else if (timestamp_ms != node->timestamp_ms && !write_tick(exporter, err)) {
        return false;
    }
    node->timestamp_ms = timestamp_ms;
    struct stored_item *item = mongodb_decode_report(document, node->catalog, err);
    if (item && suit_schema(node, item, err) &&
        (buffer_reserve(&node->items, sizeof(struct stored_item *)) || error_no_memory(err))) {
        item->origin = node->items.length;
        buffer_add(&node->items, &item, sizeof(struct stored_item *));
        return true;
    }
    stored_item_free(item);
    if (err->status == STATUS_INVALID && exporter->skipped++ < SKIPPED_LINES)
        log_warning("left out a document of \"%s\" at %" PRId64 ": %s", name, timestamp_ms, err->message);
    return err->status == STATUS_INVALID;
}

static bson_t *reports_filter(const struct export_request *request)
{
    bson_t *filter = BCON_NEW("timestamp", "{", "$gt", BCON_DATE_TIME(request->from_ms), "$lte",
                              BCON_DATE_TIME(request->to_ms), "}");
    auto_bson bson_t names = BSON_INITIALIZER;
    for (size_t i = 0; i < request->node_count; i++) {
        char key[sizeof "18446744073709551615"];
        snprintf(key, sizeof key, "%zu", i);
        BSON_APPEND_UTF8(&names, key, request->nodes[i]);
    }
    if (request->node_count)
        BCON_APPEND(filter, "sensor", "{", "$in", BCON_ARRAY(&names), "}");
    return filter;
}

static bool copy_reports(struct exporter *exporter, struct error *err)
{
    bson_t *options = BCON_NEW("sort", "{", "sensor", BCON_INT32(1), "timestamp", BCON_INT32(1), "}", "allowDiskUse",
                               BCON_BOOL(true), "batchSize", BCON_INT32(BATCH_DOCUMENTS));
    auto_cursor mongoc_cursor_t *cursor =
        find(exporter, exporter->request->source->collection, reports_filter(exporter->request), options);
    for (const bson_t *document = NULL; mongoc_cursor_next(cursor, &document);)
        if (!take_document(exporter, document, err))
            return false;
    return check_cursor(exporter, cursor, err) && end_node(exporter, err);
}

static bool conclude(const struct exporter *exporter, struct error *err)
{
    const struct export_request *request = exporter->request;
    if (exporter->skipped)
        log_warning("left out %" PRIu64 " documents that are not reports", exporter->skipped);
    if (exporter->repeats)
        log_warning("left out %" PRIu64 " reports that repeat a timestamp and target; do two sensors share a name?",
                    exporter->repeats);
    auto_buffer struct buffer missing = {0};
    for (size_t i = 0; i < request->node_count; i++)
        if (!exporter->found[i])
            buffer_printf(&missing, "%s\"%s\"", missing.length ? ", " : " from ", request->nodes[i]);
    if (!buffer_text(&missing))
        return error_no_memory(err);
    if (missing.length || !exporter->progress->reports)
        return error_set(err, STATUS_FAILED, "%s.%s holds no report%s in that window", request->source->database,
                         request->source->collection, buffer_text(&missing));
    return true;
}

bool export_run(const struct export_request *request, struct export_progress *progress, struct error *err)
{
    auto_free bool *found = calloc(request->node_count + 1, sizeof *found);
    if (!found)
        return error_no_memory(err);
    mongoc_uri_t *uri = mongodb_parse_uri(request->source, SOCKET_TIMEOUT_MS, err);
    if (!uri)
        return error_wrap(err, "output %s", request->source->label);
    struct exporter exporter = {.request = request, .progress = progress, .found = found};
    bool done =
        (exporter.client = mongodb_client_new(uri, err)) && copy_reports(&exporter, err) && conclude(&exporter, err);
    clear_node(&exporter.node);
    mongoc_client_destroy(exporter.client);
    mongoc_uri_destroy(uri);
    return done;
}
