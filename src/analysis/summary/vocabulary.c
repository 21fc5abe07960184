/* Tells a key from a slip, and finds the key that was meant. */
#include "vocabulary.h"

#include "keys.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/text.h>

enum {
    MAX_TYPOS = 2,
    LISTED_BYTES = 300,
};

/* Any recording may be asked for these, so that one script serves all. */
static const char *const built_in[] = {
    "target",     "node",         "name",           "pod",     "container",  KEY_EXIT_STATUS, "kind",    "rule",
    "runtime",    "container_id", "container_name", "image",   "namespace",  "pod_name",      "pod_uid", "qos",
    "owner_kind", "owner_name",   "unit",           "vm_name", "libvirt_id", "job_id",        "scaled",  "program",
};

void vocabulary_clear(struct vocabulary *vocabulary)
{
    zhashx_destroy(&vocabulary->known);
    zhashx_destroy(&vocabulary->awaited);
}

static bool is_built_in(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(built_in); i++)
        if (strcmp(key, built_in[i]) == 0)
            return true;
    return false;
}

void vocabulary_expect(struct vocabulary *vocabulary, const char *flag, const char *title)
{
    if (is_built_in(title))
        return;
    if (!vocabulary->known) {
        vocabulary->known = zhashx_new();
        vocabulary->awaited = zhashx_new();
    }
    zhashx_insert(vocabulary->awaited, title, (void *)flag);
}

static bool is_waiting(const struct vocabulary *vocabulary)
{
    return vocabulary->awaited && zhashx_size(vocabulary->awaited);
}

void vocabulary_meet(struct vocabulary *vocabulary, const struct tick *tick)
{
    for (size_t r = 0; r < tick->report_count && is_waiting(vocabulary); r++) {
        const struct metadata *metadata = &tick->reports[r].target->metadata;
        for (size_t i = 0; i < metadata->count; i++)
            if (zhashx_insert(vocabulary->known, metadata->pairs[i].key, vocabulary) == 0)
                zhashx_delete(vocabulary->awaited, metadata->pairs[i].key);
    }
}

/* As it is typed: label:run for label_run. */
static void add_spelling(struct buffer *out, const char *title)
{
    size_t prefix = summary_key_prefix_length(title);
    buffer_printf(out, "%.*s%s%s", prefix ? (int)prefix - 1 : 0, title, prefix ? ":" : "", title + prefix);
}

struct guess {
    const char *title;
    size_t cost;
};

/* A label is matched by its own key, as its prefix may have been forgotten or mistyped. */
static void consider(struct guess *best, const char *typed, const char *title)
{
    size_t typed_prefix = summary_key_prefix_length(typed);
    if (!typed_prefix && strchr(typed, ':'))
        typed_prefix = strcspn(typed, ":") + 1;
    size_t prefix = summary_key_prefix_length(title);
    size_t typos = text_distance(typed + typed_prefix, title + prefix);
    size_t cost = 2 * typos + (prefix != typed_prefix);
    if (typos <= MAX_TYPOS && typos < strlen(typed + typed_prefix) && cost < best->cost)
        *best = (struct guess){title, cost};
}

bool vocabulary_check(struct vocabulary *vocabulary, struct error *err)
{
    if (!is_waiting(vocabulary))
        return true;
    const char *flag = zhashx_first(vocabulary->awaited);
    const char *typed = zhashx_cursor(vocabulary->awaited);
    struct guess best = {NULL, SIZE_MAX};
    auto_buffer struct buffer others = {0};
    for (void *any = zhashx_first(vocabulary->known); any; any = zhashx_next(vocabulary->known)) {
        consider(&best, typed, zhashx_cursor(vocabulary->known));
        if (others.length < LISTED_BYTES) {
            buffer_add_text(&others, ", ");
            add_spelling(&others, zhashx_cursor(vocabulary->known));
        }
    }
    for (size_t i = 0; i < COUNT_OF(built_in); i++)
        consider(&best, typed, built_in[i]);

    auto_buffer struct buffer text = {0};
    buffer_printf(&text, "%s: no target has \"", flag);
    add_spelling(&text, typed);
    if (strcmp(typed, "scope") == 0) {
        buffer_add_text(&text, "\"; each row has its scope, and --scope chooses among them");
    } else if (best.title) {
        buffer_add_text(&text, "\"; did you mean \"");
        add_spelling(&text, best.title);
        buffer_add_text(&text, "\"?");
    } else {
        buffer_printf(&text, "\"; the recording's keys include target, node%s",
                      buffer_text(&others) ? others.data : "");
    }
    return buffer_text(&text) ? error_set(err, STATUS_INVALID, "%s", text.data) : error_no_memory(err);
}
