/*
 * Reports and run records into MongoDB. A document has the same _id each time it is sent, so the server itself turns
 * away what a retry or a replay repeats.
 */
#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/base/text.h>
#include <sensor/formats/bson_encode.h>
#include <sensor/output/mongodb_client.h>
#include <sensor/output/sinks.h>

#include <fcntl.h>
#include <string.h>

enum {
    /* The driver copies a command once, so a wide tick takes several to keep memory small. */
    COMMAND_BYTES = 2 * 1024 * 1024,
    /* A server also says so when the directory that it looks users up in fails for a moment. */
    MAX_DENIALS = 3,
    /* The driver's own would hold a write for 5 minutes on a server that has gone silent. */
    SOCKET_TIMEOUT_MS = 15000,
    CODE_BAD_VALUE = 2,
    CODE_DOLLAR_PREFIXED_FIELD = 52,
    CODE_DOCUMENT_INVALID = 121,
    CODE_IS_A_VIEW = 166,
    CODE_TOO_LARGE = 10334,
    CODE_DUPLICATE_KEY = 11000,
};

struct place {
    size_t tick;
    size_t report;
};

struct mongodb_sink {
    const struct output_config *output;
    char *runs_collection;
    mongoc_uri_t *uri;
    mongoc_client_t *client; /* NULL after a failure */
    unsigned denials;
    bool has_written; /* so the config is right, and what fails now can be mended on the server */
    struct log_limit denial_log;
    struct mongodb_insert insert;

    /* How far the batch being written has come. */
    bool records_stored;
    bool reports_sent; /* so some may be stored, whatever the answer was */
    struct place next;
    bool incomplete;
    struct error why_incomplete;
};

/* What an insert did with its documents, from the best to the worst. */
enum outcome {
    ALL_STORED,
    SOME_THERE_ALREADY,
    SOME_REFUSED,
    SOME_FAILED,
};

static enum outcome judge_write_error(const bson_iter_t *write_error, const char **message)
{
    int64_t code = 0;
    bool other_index = false;
    bson_iter_t field;
    bson_iter_t key;
    for (bool more = bson_iter_recurse(write_error, &field); more && bson_iter_next(&field);) {
        const char *name = bson_iter_key(&field);
        if (strcmp(name, "code") == 0)
            code = bson_iter_as_int64(&field);
        else if (strcmp(name, "errmsg") == 0 && BSON_ITER_HOLDS_UTF8(&field))
            *message = bson_iter_utf8(&field, NULL);
        else if (strcmp(name, "keyPattern") == 0)
            other_index = bson_iter_recurse(&field, &key) && !bson_iter_find(&key, "_id");
    }
    switch (code) {
    case CODE_DUPLICATE_KEY:
        return other_index ? SOME_REFUSED : SOME_THERE_ALREADY;
    case CODE_BAD_VALUE:
    case CODE_DOLLAR_PREFIXED_FIELD:
    case CODE_DOCUMENT_INVALID:
    case CODE_TOO_LARGE:
        return SOME_REFUSED;
    default:
        return SOME_FAILED;
    }
}

static enum outcome judge_reply(const bson_t *reply, struct error *err)
{
    enum outcome worst = ALL_STORED;
    bson_iter_t errors;
    bson_iter_t each;
    if (!bson_iter_init_find(&errors, reply, "writeErrors") || !bson_iter_recurse(&errors, &each))
        return worst;
    while (bson_iter_next(&each)) {
        const char *message = "";
        enum outcome outcome = judge_write_error(&each, &message);
        if (outcome > worst) {
            worst = outcome;
            error_format(err, STATUS_FAILED, "the server refused a document: %s", message);
        }
    }
    return worst;
}

static enum sink_result judge_failure(struct mongodb_sink *sink, const bson_error_t *error, struct error *err)
{
    /* A client that has seen a server fail shuns it for 5 s, on top of our back-off. */
    mongoc_client_destroy(steal(sink->client));
    error_format(err, STATUS_FAILED, "%s", error->message);
    sink->denials = mongodb_is_denial(error) ? sink->denials + 1 : 0;
    if (!sink->denials)
        return error->domain == MONGOC_ERROR_SERVER && error->code == CODE_IS_A_VIEW ? SINK_FATAL : SINK_RETRY;
    error_prefix(err, "the server rejected the credentials");
    error_suffix(err,
                 "check the user, password and authSource in the uri, and that the user may insert into "
                 "\"%s\" and \"%s\"",
                 sink->output->collection, sink->runs_collection);
    if (!sink->has_written && !sink->output->spool.path)
        return sink->denials >= MAX_DENIALS ? SINK_FATAL : SINK_RETRY;
    log_limited(&sink->denial_log, 1, LOG_LEVEL_ERROR, "output %s stores nothing, and its ticks wait in %s: %s",
                sink->output->label, sink->output->spool.path ? "the spool" : "memory", err->message);
    return SINK_RETRY;
}

static enum sink_result connect_client(struct mongodb_sink *sink, struct error *err)
{
    if (!(sink->client = mongodb_client_new(sink->uri, err)))
        return SINK_RETRY;
    bson_error_t error;
    if (!mongodb_prepare_writes(sink->client, &error))
        return judge_failure(sink, &error, err);
    const char *collections[] = {sink->output->collection, sink->runs_collection};
    for (size_t i = 0; i < COUNT_OF(collections); i++) {
        bool time_series = false;
        if (!mongodb_is_time_series(sink->client, sink->output->database, collections[i], &time_series, &error))
            return judge_failure(sink, &error, err);
        if (time_series) {
            mongoc_client_destroy(steal(sink->client));
            error_format(err, STATUS_FAILED,
                         "\"%s\" is a time-series collection, which would store a retried write twice; "
                         "use an ordinary collection",
                         collections[i]);
            return sink->has_written ? SINK_RETRY : SINK_FATAL;
        }
    }
    return SINK_DONE;
}

static enum sink_result send_command(struct mongodb_sink *sink, bool ordered, enum outcome *outcome, struct error *err)
{
    bson_t command;
    if (!mongodb_insert_view(&sink->insert, ordered, &command)) {
        (void)error_no_memory(err);
        return SINK_RETRY;
    }
    bson_error_t error;
    enum sink_result connected = sink->client ? SINK_DONE : connect_client(sink, err);
    if (connected != SINK_DONE)
        return connected;
    auto_bson bson_t reply;
    bool answered =
        mongoc_client_write_command_with_opts(sink->client, sink->output->database, &command, NULL, &reply, &error);
    bool sent = answered || !(mongodb_is_denial(&error) || error.domain == MONGOC_ERROR_SERVER_SELECTION);
    sink->reports_sent |= sent && sink->records_stored;
    if (!answered)
        return judge_failure(sink, &error, err);
    sink->has_written = true;
    *outcome = judge_reply(&reply, err);
    if (*outcome != SOME_FAILED)
        return SINK_DONE;
    mongoc_client_destroy(steal(sink->client)); /* so that the collections are checked before anything is repeated */
    return SINK_RETRY;
}

/* An ordered insert stops at the first document that it cannot store. An unordered one then takes the others. */
static enum sink_result send_insert(struct mongodb_sink *sink, struct error *err)
{
    mongodb_insert_end(&sink->insert);
    enum outcome outcome = ALL_STORED;
    enum sink_result result = send_command(sink, true, &outcome, err);
    if (result == SINK_DONE && outcome != ALL_STORED)
        result = send_command(sink, false, &outcome, err);
    return result == SINK_DONE && outcome == SOME_REFUSED ? SINK_DROP : result;
}

/* False if the command is full. */
static bool add_report(struct mongodb_sink *sink, const struct tick *tick, size_t index)
{
    size_t count = sink->insert.document_count;
    size_t size = mongodb_insert_add_report(&sink->insert, tick, index, COMMAND_BYTES);
    if (size <= MONGODB_MAX_DOCUMENT_BYTES)
        return sink->insert.document_count > count;
    sink->incomplete = true;
    error_format(&sink->why_incomplete, STATUS_FAILED,
                 "left out the report of \"%s\": its %zu bytes are over MongoDB's limit of 16 MiB; set "
                 "sum_per_socket, or count fewer events",
                 tick->reports[index].target->spec.name, size);
    return true;
}

/* Returns the first report that is left for another command. */
static struct place add_reports(struct mongodb_sink *sink, const struct sink_batch *batch)
{
    mongodb_insert_begin(&sink->insert, sink->output->collection);
    struct place at = sink->next;
    for (; at.tick < batch->tick_count; at = (struct place){.tick = at.tick + 1})
        for (; at.report < batch->ticks[at.tick]->report_count; at.report++)
            if (!add_report(sink, batch->ticks[at.tick], at.report))
                return at;
    return at;
}

static void add_records(struct mongodb_sink *sink, const struct sink_batch *batch)
{
    mongodb_insert_begin(&sink->insert, sink->runs_collection);
    for (size_t i = 0; i < batch->record_count; i++)
        if (!mongodb_insert_add_record(&sink->insert, batch->records[i], &sink->why_incomplete))
            sink->incomplete = true;
}

static void forget_batch(struct mongodb_sink *sink)
{
    sink->records_stored = sink->reports_sent = sink->incomplete = false;
    sink->next = (struct place){0};
}

static enum sink_result mongodb_write_batch(void *state, const struct sink_batch *batch, struct error *err)
{
    struct mongodb_sink *sink = state;
    while (!sink->records_stored || sink->next.tick < batch->tick_count) {
        struct place next = sink->next;
        if (sink->records_stored)
            next = add_reports(sink, batch);
        else
            add_records(sink, batch);
        bool empty = !sink->insert.document_count && !sink->insert.bytes.failed;
        enum sink_result result = empty ? SINK_DONE : send_insert(sink, err);
        if (result == SINK_RETRY && sink->reports_sent)
            return SINK_UNSURE;
        if (result == SINK_RETRY || result == SINK_FATAL)
            return result;
        if (result == SINK_DROP) {
            sink->incomplete = true;
            sink->why_incomplete = *err;
        }
        sink->records_stored = true;
        sink->next = next;
    }
    bool incomplete = sink->incomplete;
    forget_batch(sink);
    if (!incomplete)
        return SINK_DONE;
    *err = sink->why_incomplete;
    return SINK_DROP;
}

static enum sink_result mongodb_write_tick(void *sink, const struct tick *tick, struct error *err)
{
    return mongodb_write_batch(sink, &(struct sink_batch){.tick_count = 1, .ticks = {tick}}, err);
}

static enum sink_result mongodb_write_record(void *sink, const char *json, struct error *err)
{
    forget_batch(sink); /* one that was given up at shutdown */
    return mongodb_write_batch(sink, &(struct sink_batch){.record_count = 1, .records = {json}}, err);
}

static void mongodb_close(void *state)
{
    struct mongodb_sink *sink = state;
    mongoc_client_destroy(sink->client);
    mongoc_uri_destroy(sink->uri);
    mongodb_insert_clear(&sink->insert);
    free(sink->runs_collection);
    free(sink);
}

/* Otherwise a mistyped path would pass for an outage. */
static bool check_tls_files(const mongoc_uri_t *uri, struct error *err)
{
    static const char *const options[] = {MONGOC_URI_TLSCAFILE, MONGOC_URI_TLSCERTIFICATEKEYFILE};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        const char *path = mongoc_uri_get_option_as_utf8(uri, options[i], NULL);
        if (path && faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) != 0)
            return error_set_errno(err, STATUS_FAILED, "cannot read the TLS file \"%s\"", path);
    }
    return true;
}

static bool set_up(struct mongodb_sink *sink, const struct sink_setup *setup, struct error *err)
{
    sink->output = setup->output;
    sink->insert.nonce = setup->nonce;
    if (!(sink->runs_collection = text_format("%s" MONGODB_RUNS_SUFFIX, setup->output->collection)))
        return error_no_memory(err);
    return (sink->uri = mongodb_parse_uri(setup->output, SOCKET_TIMEOUT_MS, err)) && check_tls_files(sink->uri, err);
}

static void *mongodb_open(const struct sink_setup *setup, struct error *err)
{
    struct mongodb_sink *sink = allocate(sizeof *sink, err);
    if (!sink || set_up(sink, setup, err))
        return sink;
    mongodb_close(sink);
    return NULL;
}

static bool mongodb_validate(const struct output_config *output, struct error *err)
{
    mongoc_uri_t *uri = mongodb_parse_uri(output, SOCKET_TIMEOUT_MS, err);
    bool valid = uri;
    mongoc_uri_destroy(uri);
    return valid;
}

static void mongodb_encode(const struct tick *tick, struct buffer *by_group)
{
    struct mongodb_insert insert = {0};
    for (size_t i = 0; i < tick->report_count; i++)
        mongodb_insert_add_report(&insert, tick, i, SIZE_MAX);
    buffer_add(by_group, insert.bytes.data, insert.bytes.length);
    by_group->failed |= insert.bytes.failed;
    mongodb_insert_clear(&insert);
}

static const struct sink_ops ops = {
    .open = mongodb_open,
    .write_tick = mongodb_write_tick,
    .write_record = mongodb_write_record,
    .close = mongodb_close,
};
const struct sink_type mongodb_sink_type = {&ops, mongodb_write_batch, mongodb_validate, mongodb_encode};
