/* Starts the driver on first use, routes its log through ours, and checks URIs and names. */
#include <sensor/output/mongodb_client.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

enum {
    CODE_UNAUTHORIZED = 13,
    CODE_AUTHENTICATION_FAILED = 18,
    CONNECT_TIMEOUT_MS = 5000,
    MAJORITY_TIMEOUT_MS = 10000,
    WIRE_VERSION_7_0 = 21, /* from then on a server always has a journal */
    DRIVER_LINES_PER_MINUTE = 4,
};

static _Thread_local const char *uri_being_parsed;

/* The driver quotes the part of a URI that it dislikes, and in a malformed one that may be a part of the password. */
static int safe_length(const char *message)
{
    const char *uri = uri_being_parsed;
    bool secret = uri && (strchr(uri, '@') || strcasestr(uri, "password") || strcasestr(uri, "properties"));
    size_t length = secret ? strcspn(message, "\"':") : strlen(message);
    while (length && message[length - 1] == ' ')
        length--;
    return (int)length;
}

/* The driver calls it under a lock. */
static void log_for_driver(mongoc_log_level_t level, UNUSED const char *domain, const char *message,
                           UNUSED void *context)
{
    static struct log_limit limit;
    if (level <= MONGOC_LOG_LEVEL_WARNING)
        log_limited(&limit, DRIVER_LINES_PER_MINUTE, LOG_LEVEL_WARNING, "MongoDB driver: %.*s", safe_length(message),
                    message);
}

void mongodb_remove_statistics_file(void)
{
    char name[32];
    snprintf(name, sizeof name, "/mongoc-%d", (int)getpid());
    shm_unlink(name);
}

/* It is never cleaned up: the driver cannot start twice, and a stuck output may be inside it until the exit. */
static void start_driver(void)
{
    mongoc_init();
    mongodb_remove_statistics_file();
    mongoc_log_set_handler(log_for_driver, NULL);
}

static void set_default(mongoc_uri_t *uri, const char *option, int32_t value)
{
    if (!mongoc_uri_has_option(uri, option))
        mongoc_uri_set_option_as_int32(uri, option, value);
}

static void apply_defaults(mongoc_uri_t *uri, int32_t socket_timeout_ms)
{
    set_default(uri, MONGOC_URI_CONNECTTIMEOUTMS, CONNECT_TIMEOUT_MS);
    set_default(uri, MONGOC_URI_SERVERSELECTIONTIMEOUTMS, CONNECT_TIMEOUT_MS);
    set_default(uri, MONGOC_URI_SOCKETTIMEOUTMS, socket_timeout_ms);
    if (!mongoc_uri_get_appname(uri))
        mongoc_uri_set_appname(uri, "sensor");

    /* With less, a crash or a failover takes back writes that were acknowledged. */
    mongoc_write_concern_t *concern = mongoc_write_concern_copy(mongoc_uri_get_write_concern(uri));
    if (mongoc_write_concern_get_w(concern) == MONGOC_WRITE_CONCERN_W_DEFAULT) {
        int32_t timeout_ms = mongoc_write_concern_get_wtimeout(concern);
        mongoc_write_concern_set_wmajority(concern, timeout_ms ? timeout_ms : MAJORITY_TIMEOUT_MS);
        mongoc_uri_set_write_concern(uri, concern);
    }
    mongoc_write_concern_destroy(concern);
}

/* The driver would take what follows a bare @ in a password for a host or a database, and name it in its errors. */
static bool has_stray_at_sign(const char *uri)
{
    const char *rest = strstr(uri, "://") ? strstr(uri, "://") + strlen("://") : uri;
    rest += strcspn(rest, "@/?");
    rest += *rest == '@';
    return rest[strcspn(rest, "@?")] == '@';
}

mongoc_uri_t *mongodb_parse_uri(const struct output_config *output, int32_t socket_timeout_ms, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_driver);
    bson_error_t error = {.message = "an @ is out of place"};
    uri_being_parsed = output->uri;
    mongoc_uri_t *uri = has_stray_at_sign(output->uri) ? NULL : mongoc_uri_new_with_error(output->uri, &error);
    if (uri)
        apply_defaults(uri, socket_timeout_ms);
    else
        error_format(err, STATUS_INVALID,
                     "malformed uri: %.*s; expected mongodb://[USER:PASSWORD@]HOST[:PORT][/?OPTIONS], with any of "
                     ":/?#[]@%% in the password percent-encoded",
                     safe_length(error.message), error.message);
    uri_being_parsed = NULL;
    return uri;
}

mongoc_client_t *mongodb_client_new(const mongoc_uri_t *uri, struct error *err)
{
    bson_error_t error = {0};
    mongoc_client_t *client = mongoc_client_new_from_uri_with_error(uri, &error);
    if (client)
        mongoc_client_set_error_api(client, MONGOC_ERROR_API_VERSION_2);
    else
        error_format(err, STATUS_FAILED, "%s", error.message);
    return client;
}

static bool is_lone_journaling_server(const mongoc_server_description_t *server)
{
    bson_iter_t version;
    return strcmp(mongoc_server_description_type(server), "Standalone") == 0 &&
           bson_iter_init_find(&version, mongoc_server_description_hello_response(server), "maxWireVersion") &&
           bson_iter_as_int64(&version) >= WIRE_VERSION_7_0;
}

bool mongodb_prepare_writes(mongoc_client_t *client, bson_error_t *error)
{
    mongoc_server_description_t *server = mongoc_client_select_server(client, true, NULL, error);
    if (!server)
        return false;
    /* A lone MongoDB 8 acknowledges a majority before its journal has the write. It does wait for w=1 and j=true. */
    mongoc_write_concern_t *concern = mongoc_write_concern_copy(mongoc_client_get_write_concern(client));
    if (mongoc_write_concern_get_wmajority(concern) && is_lone_journaling_server(server)) {
        mongoc_write_concern_set_w(concern, 1);
        if (!mongoc_write_concern_journal_is_set(concern))
            mongoc_write_concern_set_journal(concern, true);
        mongoc_client_set_write_concern(client, concern);
    }
    mongoc_write_concern_destroy(concern);
    mongoc_server_description_destroy(server);
    return true;
}

bool mongodb_is_time_series(mongoc_client_t *client, const char *database, const char *collection, bool *is,
                            bson_error_t *error)
{
    /* In this form it needs no right beyond that to insert. */
    bson_t *command = BCON_NEW("listCollections", BCON_INT32(1), "filter", "{", "name", BCON_UTF8(collection), "}",
                               "nameOnly", BCON_BOOL(true), "authorizedCollections", BCON_BOOL(true));
    auto_bson bson_t reply;
    bool answered = mongoc_client_command_simple(client, database, command, NULL, &reply, error);
    bson_destroy(command);
    bson_iter_t all;
    bson_iter_t type;
    *is = bson_iter_init(&all, &reply) && bson_iter_find_descendant(&all, "cursor.firstBatch.0.type", &type) &&
          BSON_ITER_HOLDS_UTF8(&type) && strcmp(bson_iter_utf8(&type, NULL), "timeseries") == 0;
    return answered || (error->domain == MONGOC_ERROR_SERVER && error->code == CODE_UNAUTHORIZED);
}

bool mongodb_is_denial(const bson_error_t *error)
{
    if (error->domain == MONGOC_ERROR_SERVER)
        return error->code == CODE_UNAUTHORIZED || error->code == CODE_AUTHENTICATION_FAILED;
    if (error->domain != MONGOC_ERROR_CLIENT || error->code != MONGOC_ERROR_CLIENT_AUTHENTICATE)
        return false;
    /* The driver has this one code for all that ends a login, such as a lost connection or a server's shutdown. */
    static const char *const verdicts[] = {"authentication failed", "auth failed", "could not find user", "mechanism"};
    for (size_t i = 0; i < COUNT_OF(verdicts); i++)
        if (strcasestr(error->message, verdicts[i]))
            return true;
    return false;
}
