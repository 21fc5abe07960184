/* Serves /metrics, /healthz and /readyz. */
#include "clients.h"
#include "text.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/log.h>
#include <sensor/output/sinks.h>

#include <microhttpd.h>
#include <sys/param.h>

enum {
    IDLE_TIMEOUT_S = 10,
    CHUNK_BYTES = 32768,
    OWN_OUTPUT_SERIES = 10, /* this output is not yet among the others when it opens */
};

struct exporter {
    struct sink_setup setup;
    struct MHD_Daemon *server;
    struct clients clients;   /* the server thread's own */
    struct scrapers scrapers; /* likewise */
    struct metrics metrics;
    pthread_mutex_t lock; /* of the series; held for a tick or a chunk, never across a write to a client */
    struct series series;
    struct schema *schema; /* of the metrics and the series */
    struct log_limit omission_log;
    struct log_limit sum_log;
    struct log_limit eviction_log;
};

/* A scrape is made a chunk at a time, as its client reads, so a slow one holds neither the lock nor much memory. */
struct response {
    struct exporter *exporter;
    const struct schema *schema; /* that it began with */
    struct MHD_Connection *connection;
    struct scraper_id client;
    bool periodic;
    struct scrape scrape;
    struct buffer chunk;
    size_t sent;
};

static ssize_t read_response(void *context, uint64_t position, char *out, size_t room)
{
    struct response *response = context;
    struct exporter *exporter = response->exporter;
    if (response->sent == response->chunk.length) {
        buffer_clear(&response->chunk);
        response->sent = 0;
        pthread_mutex_lock(&exporter->lock);
        if (!position) {
            prometheus_add_health(&exporter->setup, &exporter->series, &response->chunk);
            prometheus_add_attribution(&exporter->series, &response->chunk);
            response->schema = exporter->schema;
            response->scrape.changes = exporter->series.changes;
            response->scrape.served =
                scrapers_recall(&exporter->scrapers, &response->client, response->periodic, response->scrape.changes);
        }
        response->chunk.failed |= response->schema != exporter->schema;
        metrics_add_lines(&exporter->metrics, &exporter->series, &response->scrape, CHUNK_BYTES, &response->chunk);
        pthread_mutex_unlock(&exporter->lock);
    }
    if (response->chunk.failed)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    size_t size = MIN(room, response->chunk.length - response->sent);
    if (!size) {
        const struct scrape *scrape = &response->scrape;
        /* A scrape that has timed out is thrown away, and its zeros with it. */
        if (!response->periodic || !client_has_hung_up(response->connection))
            scrapers_note(&exporter->scrapers, &response->client,
                          (struct served){scrape->changes, scrape->served.last});
        return MHD_CONTENT_READER_END_OF_STREAM;
    }
    memcpy(out, response->chunk.data + response->sent, size);
    response->sent += size;
    return (ssize_t)size;
}

static void free_response(void *context)
{
    buffer_free(&((struct response *)context)->chunk);
    free(context);
}

static enum MHD_Result reply(struct MHD_Connection *connection, unsigned status, struct MHD_Response *response)
{
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result reply_text(struct MHD_Connection *connection, unsigned status, const char *text)
{
    return reply(connection, status,
                 MHD_create_response_from_buffer(strlen(text), (char *)text, MHD_RESPMEM_PERSISTENT));
}

static enum MHD_Result reply_metrics(struct MHD_Connection *connection, struct exporter *exporter)
{
    struct response *response = calloc(1, sizeof *response);
    if (!response)
        return MHD_NO;
    response->exporter = exporter;
    response->connection = connection;
    const char *agent = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_USER_AGENT);
    snprintf(response->client.agent, sizeof response->client.agent, "%s", agent ? agent : "");
    client_address(connection, response->client.address);
    response->periodic =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "X-Prometheus-Scrape-Timeout-Seconds");
    struct MHD_Response *stream =
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, CHUNK_BYTES, read_response, response, free_response);
    if (!stream)
        free(response);
    return reply(connection, MHD_HTTP_OK, stream);
}

static enum MHD_Result reply_probe(struct MHD_Connection *connection, const struct sink_setup *setup, bool readiness)
{
    if (!setup->health->started_ns)
        return reply_text(connection, readiness ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK, "starting\n");
    if (health_is_stalled(setup->health, setup->config->period_ms))
        return reply_text(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "sampling has stalled\n");
    if (readiness && setup->health->failing_targets && !setup->health->targets)
        return reply_text(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "no target's counters open\n");
    return reply_text(connection, MHD_HTTP_OK, "ok\n");
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *url, const char *method,
                              const char *version, const char *body,
                              size_t *body_size, // NOLINT(readability-non-const-parameter): the library's signature
                              void **request)
{
    (void)version, (void)body, (void)body_size, (void)request;
    struct exporter *exporter = context;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return reply_text(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "only GET and HEAD are served\n");
    if (strcmp(url, "/metrics") == 0)
        return reply_metrics(connection, exporter);
    if (strcmp(url, "/healthz") == 0 || strcmp(url, "/readyz") == 0)
        return reply_probe(connection, &exporter->setup, strcmp(url, "/readyz") == 0);
    return reply_text(connection, MHD_HTTP_NOT_FOUND, "see /metrics, /healthz and /readyz\n");
}

/* Our own socket, since the library would not say why binding failed. */
static int listen_on(const struct http_config *http, struct error *err)
{
    char port[8];
    snprintf(port, sizeof port, "%u", http->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_PASSIVE | AI_NUMERICSERV};
    struct addrinfo *found = NULL;
    int failure = getaddrinfo(http->address, port, &hints, &found);
    if (failure) {
        error_format(err, STATUS_UNSUPPORTED, "cannot use http.address %s: %s", http->address, gai_strerror(failure));
        return -1;
    }
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0) {
        error_format_errno(err, STATUS_FAILED, "cannot listen on %s port %s", http->address, port);
        error_suffix(err, "change http.address or http.port");
        cleanup_close(&fd);
    }
    freeaddrinfo(found);
    return fd;
}

static void forget_schema(struct exporter *exporter)
{
    series_clear(&exporter->series);
    metrics_clear(&exporter->metrics);
    schema_unref(steal(exporter->schema));
}

/* Every counter starts again from 0, as after a restart. */
static bool use_schema(struct exporter *exporter, struct schema *schema)
{
    const struct config *config = exporter->setup.config;
    struct metrics *metrics = &exporter->metrics;
    forget_schema(exporter);
    if (metrics_add_columns(metrics, schema, config) &&
        (!config->http.kepler || metrics_add_kepler(metrics, schema, config))) {
        auto_buffer struct buffer health = {0};
        size_t fixed = prometheus_add_health(&exporter->setup, &exporter->series, &health) + OWN_OUTPUT_SERIES +
                       prometheus_attribution_series(schema) + metrics->in_scope[SCOPE_MACHINE];
        exporter->series.keeps_latest = metrics->has_gauges;
        if (series_init(&exporter->series, schema, config, metrics->in_scope,
                        config->http.max_series - MIN(fixed, config->http.max_series))) {
            exporter->schema = schema_ref(schema);
            return true;
        }
    }
    forget_schema(exporter);
    return false;
}

static bool start(struct exporter *exporter, struct error *err)
{
    const struct http_config *http = &exporter->setup.config->http;
    if (!use_schema(exporter, exporter->setup.schema))
        return error_no_memory(err);
    int fd = listen_on(http, err);
    if (fd < 0)
        return false;
    exporter->server = MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, exporter,
                                        MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
                                        MHD_OPTION_NOTIFY_CONNECTION, clients_notice, &exporter->clients,
                                        MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_S, MHD_OPTION_END);
    if (!exporter->server)
        return error_set(err, STATUS_FAILED, "cannot start the HTTP server");
    log_info("serving /metrics on %s port %u", http->address, http->port);
    return true;
}

static void prometheus_close(void *sink)
{
    struct exporter *exporter = sink;
    if (exporter->server)
        MHD_stop_daemon(exporter->server);
    /* The library has joined its thread; taking the lock lets ThreadSanitizer know that too. */
    pthread_mutex_lock(&exporter->lock);
    forget_schema(exporter);
    pthread_mutex_unlock(&exporter->lock);
    free(exporter);
}

static void *prometheus_open(const struct sink_setup *setup, struct error *err)
{
    struct exporter *exporter = allocate(sizeof *exporter, err);
    if (!exporter)
        return NULL;
    *exporter = (struct exporter){
        .setup = *setup, .scrapers.started_ns = clock_monotonic_ns(), .lock = PTHREAD_MUTEX_INITIALIZER};
    if (start(exporter, err))
        return exporter;
    prometheus_close(exporter);
    return NULL;
}

static enum sink_result prometheus_write_tick(void *sink, const struct tick *tick, struct error *err)
{
    struct exporter *exporter = sink;
    pthread_mutex_lock(&exporter->lock);
    bool ready = tick->schema == exporter->schema || use_schema(exporter, tick->schema);
    if (ready)
        series_add(&exporter->series, tick, clock_monotonic_ns());
    size_t omitted = exporter->series.omitted_targets;
    size_t unsummed = exporter->series.omitted_sums;
    size_t evicted = exporter->series.evicted;
    pthread_mutex_unlock(&exporter->lock);
    if (!ready) {
        error_no_memory(err);
        return SINK_RETRY;
    }
    if (omitted)
        log_limited(&exporter->omission_log, 1, LOG_LEVEL_WARNING,
                    "/metrics leaves out %zu targets; raise http.max_series, or select fewer targets", omitted);
    if (unsummed)
        log_limited(&exporter->sum_log, 1, LOG_LEVEL_WARNING,
                    "/metrics has no room for %zu sums, such as a namespace's; raise http.max_series", unsummed);
    if (evicted)
        log_limited(&exporter->eviction_log, 1, LOG_LEVEL_WARNING,
                    "/metrics let %zu ended targets or namespaces go early, to make room; raise http.max_series",
                    evicted);
    return SINK_DONE;
}

const struct sink_ops prometheus_sink = {
    .open = prometheus_open,
    .write_tick = prometheus_write_tick,
    .close = prometheus_close,
};
