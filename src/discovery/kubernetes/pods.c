/* Lists this node's pods, follows their changes, and starts over when it must. */
#include "pods.h"

#include "api.h"
#include "discovery/names/json.h"
#include "store.h"

#include <sensor/base/buffer.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/log.h>
#include <sensor/base/threads.h>

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#define FIRST_PAUSE_NS (200 * NS_PER_MS)
#define LONGEST_PAUSE_NS (20 * NS_PER_S)
#define HEALTHY_WATCH_NS (10 * NS_PER_S)

enum {
    POD_DEPTH = 3,                    /* in a list: {"items": [{ */
    MAX_TEXT_BYTES = 4 * 1024 * 1024, /* of a pod or an event; etcd stores 1.5 MiB a pod */
    LIST_TIMEOUT_S = 90,
    WATCH_S = 300, /* up to twice this, so that nodes do not renew together */
    WATCH_MARGIN_S = 30,
};

/* How far the JSON of a list has come. */
struct list_scan {
    int64_t depth;
    bool quoted;
    bool escaped;
    size_t pod_offset; /* in the text */
};

struct pods {
    const struct kubernetes_config *config;
    pods_listener *listener;
    void *context;
    struct pods_api *api;
    struct pods_store *store;
    atomic_bool listed;
    pthread_t thread;
    bool started;

    /* The thread's own. */
    char *version;      /* where the watch resumes; NULL when a list is due */
    struct buffer text; /* the page less its whole pods, or the event, that is arriving */
    bool too_long;      /* some of it was left out */
    struct list_scan scan;
    bool failing;
    bool heard; /* the current watch was accepted */
    struct log_limit failures;
    struct log_limit skips;
};

/* Clocks differ enough between nodes to spread their requests. */
static int64_t up_to_twice(int64_t least)
{
    return least + clock_monotonic_ns() % least;
}

static void replace_text(char **text, const char *by)
{
    free(*text);
    *text = by ? strdup(by) : NULL;
}

static bool add_text(void *context, const char *bytes, size_t size)
{
    struct pods *pods = context;
    pods->too_long |= pods->text.length + size > MAX_TEXT_BYTES;
    if (!pods->too_long)
        buffer_add(&pods->text, bytes, size);
    return !pods->too_long;
}

static void drop_text(struct pods *pods)
{
    buffer_free(&pods->text);
    pods->too_long = false;
}

/* Sets `too_long` also if the text is short enough but its tree is not. */
static json_object *parse_text(struct pods *pods, size_t offset)
{
    if (pods->too_long || !buffer_text(&pods->text))
        return NULL;
    json_object *json = names_json_parse(pods->text.data + offset, pods->text.length - offset);
    pods->too_long = !json && errno == EFBIG;
    return json;
}

static void note_skipped_pod(struct pods *pods)
{
    log_limited(&pods->skips, 1, LOG_LEVEL_WARNING,
                "a pod is over %d bytes or too complex, so its labels and annotations are not followed",
                MAX_TEXT_BYTES);
}

static void note_contact(struct pods *pods)
{
    if (pods->failing)
        log_info("the API server answers again");
    pods->failing = false;
}

/* Stores the pod that ends the text, and leaves a 0 in its place. */
static void take_pod(struct pods *pods)
{
    auto_json json_object *pod = parse_text(pods, pods->scan.pod_offset);
    if (pods->too_long)
        note_skipped_pod(pods);
    pods_store_put(pods->store, pod);
    pods->text.length = pods->scan.pod_offset;
    pods->too_long = false;
    add_text(pods, "0", 1);
}

/* A page may be of any size, so only one of its pods is held at a time. */
static bool add_page(void *context, const char *bytes, size_t size)
{
    struct pods *pods = context;
    struct list_scan *scan = &pods->scan;
    for (size_t i = 0; i < size; i++) {
        char byte = bytes[i];
        if (!scan->quoted && (byte == '{' || byte == '[') && ++scan->depth == POD_DEPTH)
            scan->pod_offset = pods->text.length;
        if (!add_text(pods, &byte, 1) && scan->depth < POD_DEPTH)
            return false;
        if (!scan->quoted && (byte == '}' || byte == ']') && scan->depth-- == POD_DEPTH)
            take_pod(pods);
        scan->quoted ^= byte == '"' && !scan->escaped;
        scan->escaped = byte == '\\' && !scan->escaped;
    }
    return true;
}

/*
 * Stores the page's pods and returns the rest of it. Version 0 is served from the API server's cache, which has an
 * index by node and ignores the limit. Any other may make etcd read every pod of the cluster.
 */
static json_object *get_page(struct pods *pods, const char *cursor, struct error *err)
{
    drop_text(pods);
    pods->scan = (struct list_scan){0};
    struct pods_request request = {
        cursor ? "limit=500" : "limit=500&resourceVersion=0", "continue", cursor, LIST_TIMEOUT_S, add_page, pods,
    };
    if (!pods_api_get(pods->api, &request, err))
        return NULL;
    json_object *page = parse_text(pods, 0);
    if (names_json_text(json_object_object_get(page, "metadata"), "resourceVersion"))
        return page;
    json_object_put(page);
    error_set(err, STATUS_FAILED, "the answer is not a list of pods; check kubernetes.api_server");
    return NULL;
}

static bool list(struct pods *pods, struct error *err)
{
    auto_free char *cursor = NULL;
    pods_store_begin_list(pods->store);
    while (!pods->version) {
        auto_json json_object *page = get_page(pods, cursor, err);
        if (!page)
            return false;
        json_object *metadata = json_object_object_get(page, "metadata");
        const char *next = names_json_text(metadata, "continue");
        replace_text(&cursor, next);
        replace_text(&pods->version, next ? NULL : names_json_text(metadata, "resourceVersion"));
    }
    size_t count = pods_store_end_list(pods->store);
    note_contact(pods);
    if (count)
        log_line(pods->listed ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO, "watching the %zu pods of node \"%s\"", count,
                 pods->config->node_name);
    else if (!pods->listed)
        log_warning("the API server knows no pod on node \"%s\"; check kubernetes.node_name", pods->config->node_name);
    pods->listed = true;
    pods->listener(pods->context);
    return true;
}

/* False if the watch cannot go on from here. */
static bool apply_event(struct pods *pods)
{
    auto_json json_object *event = parse_text(pods, 0);
    if (pods->too_long) {
        note_skipped_pod(pods);
        return true;
    }
    const char *type = names_json_text(event, "type");
    json_object *object = json_object_object_get(event, "object");
    const char *version = names_json_text(json_object_object_get(object, "metadata"), "resourceVersion");
    /* Nearly always 410 Gone. After any such event, or one that makes no sense, only a list is sure to be right. */
    if (!type || !version || strcmp(type, "ERROR") == 0) {
        log_debug("the watch of pods has expired, so they are listed again");
        replace_text(&pods->version, NULL);
        return false;
    }
    note_contact(pods);
    replace_text(&pods->version, version);
    if (strcmp(type, "DELETED") == 0)
        pods_store_remove(pods->store, object);
    else if (strcmp(type, "BOOKMARK") != 0 && pods_store_put(pods->store, object))
        pods->listener(pods->context);
    return true;
}

/* One event a line. */
static bool add_events(void *context, const char *bytes, size_t size)
{
    struct pods *pods = context;
    pods->heard = true;
    for (const char *end = NULL; (end = memchr(bytes, '\n', size));) {
        size_t length = (size_t)(end - bytes) + 1;
        add_text(pods, bytes, length);
        if (!apply_event(pods))
            return false;
        drop_text(pods);
        bytes += length;
        size -= length;
    }
    add_text(pods, bytes, size);
    return true;
}

static bool watch(struct pods *pods, struct error *err)
{
    long seconds = (long)up_to_twice(WATCH_S);
    char parameters[96];
    snprintf(parameters, sizeof parameters, "watch=true&allowWatchBookmarks=true&timeoutSeconds=%ld", seconds);
    drop_text(pods);
    struct pods_request request = {
        parameters, "resourceVersion", pods->version, seconds + WATCH_MARGIN_S, add_events, pods,
    };
    bool ended_well = pods_api_get(pods->api, &request, err);
    pods->heard |= ended_well;
    if (ended_well)
        return true;
    if (err->cause == ESTALE)
        replace_text(&pods->version, NULL);
    return false;
}

static void *run(void *argument)
{
    struct pods *pods = argument;
    int64_t pause_ns = FIRST_PAUSE_NS;
    while (!pods_api_interrupted(pods->api)) {
        struct error err;
        pods->heard = false;
        bool listed = pods->version || list(pods, &err);
        int64_t start_ns = clock_monotonic_ns();
        bool worked = listed && watch(pods, &err);
        if (!worked && !pods_api_interrupted(pods->api)) {
            pods->failing = true;
            log_limited(&pods->failures, 2, LOG_LEVEL_WARNING,
                        "cannot %s pods: %s; retrying, with the labels and annotations last seen",
                        listed ? "watch" : "list", err.message);
        }
        /* A server that ends each watch at once gets no more requests than one that is down. */
        if (pods->heard && clock_monotonic_ns() - start_ns >= HEALTHY_WATCH_NS)
            pause_ns = FIRST_PAUSE_NS;
        pods_api_sleep(pods->api, up_to_twice(pause_ns / 2));
        pause_ns = MIN(2 * pause_ns, LONGEST_PAUSE_NS);
    }
    return NULL;
}

static bool start(struct pods *pods, struct error *err)
{
    if (!(pods->store = pods_store_new()))
        return error_no_memory(err);
    if (!(pods->api = pods_api_new(pods->config, err)))
        return false;
    pods->started = thread_start(&pods->thread, "pods", run, pods, err);
    return pods->started;
}

struct pods *pods_start(const struct kubernetes_config *config, pods_listener *listener, void *context,
                        struct error *err)
{
    struct pods *pods = allocate(sizeof *pods, err);
    if (!pods)
        return NULL;
    pods->config = config;
    pods->listener = listener;
    pods->context = context;
    if (!start(pods, err)) {
        pods_stop(pods);
        return NULL;
    }
    return pods;
}

void pods_stop(struct pods *pods)
{
    if (!pods)
        return;
    if (pods->started) {
        pods_api_interrupt(pods->api);
        pthread_join(pods->thread, NULL);
    }
    pods_api_free(pods->api);
    pods_store_free(pods->store);
    buffer_free(&pods->text);
    free(pods->version);
    free(pods);
}

bool pods_listed(struct pods *pods)
{
    return pods->listed;
}

bool pods_find(struct pods *pods, const struct names_query *query, uint64_t *revision, struct metadata *found)
{
    return pods_store_find(pods->store, query, revision, found);
}
