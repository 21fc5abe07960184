/* Speaks to the API server through libcurl, with the service account's token. */
#include "api.h"

#include <sensor/base/buffer.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/files.h>

#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

enum {
    MAX_TOKEN_BYTES = 64 * 1024,
    CONNECT_TIMEOUT_S = 10,
    KEEPALIVE_S = 30,
    POLL_MS = 60 * 1000,
};

struct pods_api {
    const struct kubernetes_config *config;
    char *url;   /* of this node's pods */
    bool secure; /* only then is the token sent */
    CURLM *multi;
    CURL *easy;
    const struct pods_request *request;
    bool ended_by_reader;
    atomic_bool interrupted;
    char failure[CURL_ERROR_SIZE];
};

static bool add_server(const struct kubernetes_config *config, struct buffer *url, struct error *err)
{
    const char *server = config->api_server;
    if (server) {
        size_t length = strlen(server);
        while (length && server[length - 1] == '/')
            length--;
        buffer_add_text(url, strstr(server, "://") ? "" : "https://");
        buffer_add(url, server, length);
        return true;
    }
    const char *host = getenv("KUBERNETES_SERVICE_HOST");
    const char *port = getenv("KUBERNETES_SERVICE_PORT");
    if (!host || !port)
        return error_set(err, STATUS_UNSUPPORTED,
                         "this is not a pod, as KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not set; set "
                         "kubernetes.api_server, token_file and ca_file");
    buffer_printf(url, strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host, port);
    return true;
}

static void add_escaped(struct pods_api *api, struct buffer *url, const char *text)
{
    char *escaped = curl_easy_escape(api->easy, text, 0);
    url->failed |= !escaped;
    buffer_add_text(url, escaped ? escaped : "");
    curl_free(escaped);
}

/* For each request anew, since the kubelet replaces the file before the token expires. */
static bool load_token(struct pods_api *api, struct error *err)
{
    if (!api->secure)
        return true;
    auto_free char *text = file_read(AT_FDCWD, api->config->token_file, MAX_TOKEN_BYTES, NULL, err);
    if (!text)
        return error_advise(err, "mount the service account's token, or set kubernetes.token_file");
    char *token = text + (strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
    token += strspn(token, " \t\r\n");
    token[strcspn(token, " \t\r\n")] = '\0';
    if (!*token)
        return error_set(err, STATUS_FAILED, "%s holds no token", api->config->token_file);
    return curl_easy_setopt(api->easy, CURLOPT_XOAUTH2_BEARER, token) == CURLE_OK || error_no_memory(err);
}

static long response_status(const struct pods_api *api)
{
    long status = 0;
    curl_easy_getinfo(api->easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_body(char *bytes, size_t item_size, size_t count, void *context)
{
    struct pods_api *api = context;
    if (response_status(api) != 200)
        return 0;
    api->ended_by_reader = !api->request->read(api->request->context, bytes, item_size * count);
    return api->ended_by_reader ? 0 : item_size * count;
}

static void set_options(struct pods_api *api)
{
    CURL *easy = api->easy;
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, api->failure);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "sensor/" SENSOR_VERSION);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, (long)KEEPALIVE_S);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_S / 3L);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, api);
    /* One request at a time gains nothing from HTTP/2, and would reuse a dead connection after a time-out. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* does not wait for a name server */
#endif
    if (api->secure) {
        curl_easy_setopt(easy, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(easy, CURLOPT_CAINFO, api->config->ca_file);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL); /* the cluster's authority alone */
    }
}

static bool set_up(struct pods_api *api, struct error *err)
{
    auto_buffer struct buffer url = {0};
    if (!api->multi || !api->easy)
        return error_no_memory(err);
    if (!add_server(api->config, &url, err))
        return false;
    buffer_add_text(&url, "/api/v1/pods?fieldSelector=spec.nodeName%3D");
    add_escaped(api, &url, api->config->node_name);
    if (!(api->url = buffer_take_text(&url)))
        return error_no_memory(err);
    api->secure = strncasecmp(api->url, "https://", strlen("https://")) == 0;
    if (!api->secure && strncasecmp(api->url, "http://", strlen("http://")) != 0)
        return error_set(err, STATUS_INVALID, "kubernetes.api_server must start with https:// or http://");
    set_options(api);
    if (!load_token(api, err)) {
        err->status = STATUS_UNSUPPORTED;
        return false;
    }
    if (api->secure && faccessat(AT_FDCWD, api->config->ca_file, R_OK, AT_EACCESS) < 0) {
        error_set_errno(err, STATUS_UNSUPPORTED, "cannot read %s", api->config->ca_file);
        return error_advise(err, "set kubernetes.ca_file to the cluster's certificate authority");
    }
    return true;
}

struct pods_api *pods_api_new(const struct kubernetes_config *config, struct error *err)
{
    struct pods_api *api = calloc(1, sizeof *api);
    if (!api || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        free(api);
        error_set(err, STATUS_FAILED, "cannot initialise libcurl");
        return NULL;
    }
    api->config = config;
    api->multi = curl_multi_init();
    api->easy = curl_easy_init();
    if (!set_up(api, err)) {
        pods_api_free(api);
        return NULL;
    }
    return api;
}

void pods_api_free(struct pods_api *api)
{
    if (!api)
        return;
    curl_easy_cleanup(api->easy);
    curl_multi_cleanup(api->multi);
    curl_global_cleanup();
    free(api->url);
    free(api);
}

static CURLcode transfer(struct pods_api *api)
{
    if (curl_multi_add_handle(api->multi, api->easy) != CURLM_OK)
        return CURLE_FAILED_INIT;
    int count = 0;
    while (!api->interrupted && curl_multi_perform(api->multi, &count) == CURLM_OK && count)
        curl_multi_poll(api->multi, NULL, 0, POLL_MS, NULL);
    const CURLMsg *message = curl_multi_info_read(api->multi, &count);
    CURLcode result = message ? message->data.result : CURLE_ABORTED_BY_CALLBACK;
    curl_multi_remove_handle(api->multi, api->easy);
    return result;
}

/* The body of a refusal is not shown: a proxy's may repeat the request's headers. */
static bool refuse(const struct pods_api *api, long status, struct error *err)
{
    error_set(err, STATUS_FAILED, "the API server answered with status %ld", status);
    /* 504 is its answer to a version from its future, as after etcd was restored. */
    if (status == 410 || status == 504)
        err->cause = ESTALE;
    if (status == 401)
        return error_advise(err, "it does not accept the token in %s", api->config->token_file);
    if (status == 403)
        return error_advise(err, "grant the service account \"list\" and \"watch\" on pods in a ClusterRole");
    return false;
}

bool pods_api_get(struct pods_api *api, const struct pods_request *request, struct error *err)
{
    auto_buffer struct buffer url = {0};
    buffer_printf(&url, "%s&%s", api->url, request->parameters);
    if (request->cursor) {
        buffer_printf(&url, "&%s=", request->cursor_key);
        add_escaped(api, &url, request->cursor);
    }
    if (!buffer_text(&url) || curl_easy_setopt(api->easy, CURLOPT_URL, url.data) != CURLE_OK)
        return error_no_memory(err);
    if (!load_token(api, err))
        return false;
    curl_easy_setopt(api->easy, CURLOPT_TIMEOUT, request->timeout_s);
    api->request = request;
    api->ended_by_reader = false;
    api->failure[0] = '\0';

    CURLcode result = transfer(api);
    if ((result == CURLE_OK || result == CURLE_WRITE_ERROR) && response_status(api) != 200)
        return refuse(api, response_status(api), err);
    if (result == CURLE_OK || api->ended_by_reader)
        return true;
    error_set(err, STATUS_FAILED, "%s", *api->failure ? api->failure : curl_easy_strerror(result));
    if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE)
        return error_advise(err, "check kubernetes.ca_file and kubernetes.api_server");
    return false;
}

void pods_api_sleep(struct pods_api *api, int64_t duration_ns)
{
    int64_t deadline_ns = clock_monotonic_ns() + duration_ns;
    for (int left_ms = 0; !api->interrupted && (left_ms = clock_poll_timeout_ms(deadline_ns)) > 0;)
        curl_multi_poll(api->multi, NULL, 0, left_ms, NULL);
}

void pods_api_interrupt(struct pods_api *api)
{
    api->interrupted = true;
    curl_multi_wakeup(api->multi);
}

bool pods_api_interrupted(const struct pods_api *api)
{
    return api->interrupted;
}
