/* Turns --by into columns, and targets into their values. */
#include "keys.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/base/text.h>

#include <ctype.h>
#include <string.h>

static const struct {
    const char *word;
    const char *title;
    enum key_role role;
} expansions[] = {
    {"target", "node", KEY_IDENTIFIES},         {"target", "target", KEY_IDENTIFIES},
    {"target", "name", KEY_DESCRIBES},          {"pod", "namespace", KEY_IDENTIFIES_WITHOUT_UID},
    {"pod", "pod", KEY_IDENTIFIES_WITHOUT_UID}, {"pod", "pod_uid", KEY_IDENTIFIES},
};

static const struct {
    const char *word;
    const char *title;
} aliases[] = {{"sensor", "node"}, {"container", "container_name"}};

static const char *const prefixes[] = {"label_", "annotation_"};

size_t summary_key_prefix_length(const char *title)
{
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(title, prefixes[i], strlen(prefixes[i])) == 0)
            return strlen(prefixes[i]);
    return 0;
}

char *summary_key_title(char *word, struct error *err)
{
    /* A label's own key keeps its letter case. */
    size_t length = strcspn(word, ":=_");
    for (size_t i = 0; i < length; i++)
        word[i] = (char)tolower((unsigned char)word[i]);
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (length != strlen(prefixes[i]) - 1 || strncmp(word, prefixes[i], length))
            continue;
        if (!word[length] || !word[length + 1]) {
            error_set(err, STATUS_INVALID, "which one? Write %.*s:KEY", (int)length, word);
            return NULL;
        }
        word[length] = '_';
    }
    const char *name = word;
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (strcmp(word, aliases[i].word) == 0)
            name = aliases[i].title;
    char *title = text_printable(name);
    if (!title)
        error_no_memory(err);
    return title;
}

static bool add_key(struct summary_keys *keys, const char *title, enum key_role role, struct error *err)
{
    for (struct summary_key *key = keys->items; key < keys->items + keys->count; key++) {
        if (strcmp(key->title, title) == 0) {
            key->role = role < key->role ? role : key->role;
            return true;
        }
    }
    if (keys->count == SUMMARY_MAX_KEYS)
        return error_set(err, STATUS_INVALID, "more than %d columns, which is the limit", SUMMARY_MAX_KEYS);
    char *copy = strdup(title);
    if (!copy)
        return error_no_memory(err);
    keys->items[keys->count++] = (struct summary_key){.title = copy, .role = role};
    return true;
}

bool summary_keys_add(struct summary_keys *keys, const char *title, struct error *err)
{
    return add_key(keys, title, KEY_IDENTIFIES, err);
}

bool summary_keys_have(const struct summary_keys *keys, const char *title)
{
    for (size_t k = 0; k < keys->count; k++)
        if (strcmp(keys->items[k].title, title) == 0)
            return true;
    return false;
}

static bool add_word(struct summary_keys *keys, char *word, struct error *err)
{
    auto_free char *title = summary_key_title(word, err);
    if (!title)
        return false;
    bool expanded = false;
    for (size_t i = 0; i < COUNT_OF(expansions); i++) {
        if (strcmp(title, expansions[i].word))
            continue;
        expanded = true;
        if (!add_key(keys, expansions[i].title, expansions[i].role, err))
            return false;
    }
    return expanded || summary_keys_add(keys, title, err);
}

bool summary_keys_parse(struct summary_keys *keys, const char *by, struct error *err)
{
    auto_free char *words = strdup(by);
    if (!words)
        return error_no_memory(err);
    char *rest = NULL;
    for (char *word = strtok_r(words, ", ", &rest); word; word = strtok_r(NULL, ", ", &rest))
        if (!add_word(keys, word, err))
            return error_wrap(err, "--by");
    return keys->count || error_set(err, STATUS_INVALID, "--by: expected target, pod, namespace, node or label:KEY");
}

void summary_keys_clear(struct summary_keys *keys)
{
    while (keys->count)
        free(keys->items[--keys->count].title);
}

/* What a person would call the target. */
static void add_name(const struct metadata *metadata, struct buffer *out)
{
    static const char *const pod_parts[] = {"namespace", "pod_name"};
    static const char *const names[] = {"program", "container_name", "vm_name", "unit", "job_id"};
    const char *separator = "";
    for (size_t i = 0; i < COUNT_OF(pod_parts); i++) {
        const char *part = metadata_get(metadata, pod_parts[i]);
        if (part) {
            buffer_printf(out, "%s%s", separator, part);
            separator = "/";
        }
    }
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *name = metadata_get(metadata, names[i]);
        if (name) {
            buffer_printf(out, "%s%s", separator, name);
            return;
        }
    }
}

void summary_key_add_value(const char *title, const struct key_subject *subject, struct buffer *out)
{
    const char *value = metadata_get(subject->metadata, strcmp(title, "pod") == 0 ? "pod_name" : title);
    if (strcmp(title, "node") == 0)
        buffer_add_text(out, subject->sensor);
    else if (strcmp(title, "target") == 0)
        buffer_add_text(out, subject->target);
    else if (strcmp(title, KEY_EXIT_STATUS) == 0 && subject->exit_status != NO_EXIT_STATUS)
        buffer_printf(out, "%d", subject->exit_status);
    else if (value && strcmp(title, KEY_EXIT_STATUS) != 0)
        buffer_add_text(out, value);
    else if (strcmp(title, "name") == 0)
        add_name(subject->metadata, out);
}

void summary_keys_identify(const struct summary_keys *keys, const struct key_subject *subject, struct buffer *identity)
{
    bool has_uid = metadata_get(subject->metadata, "pod_uid") != NULL;
    for (const struct summary_key *key = keys->items; key < keys->items + keys->count; key++) {
        if (key->role == KEY_IDENTIFIES || (key->role == KEY_IDENTIFIES_WITHOUT_UID && !has_uid))
            summary_key_add_value(key->title, subject, identity);
        buffer_add_char(identity, '\n');
    }
}

bool summary_keys_describe(struct summary_keys *keys, const struct key_subject *subject, struct summary_row *row)
{
    for (size_t k = 0; k < keys->count; k++) {
        struct buffer text = {0};
        summary_key_add_value(keys->items[k].title, subject, &text);
        auto_free char *value = buffer_take_text(&text);
        if (!value)
            return false;
        keys->items[k].known |= *value != '\0';
        if (*value || !row->keys[k]) {
            free(row->keys[k]);
            row->keys[k] = steal(value);
        }
    }
    return true;
}

bool summary_keys_fix_node(const struct summary_keys *keys, const struct summary_row *row)
{
    for (size_t k = 0; k < keys->count; k++)
        if (*row->keys[k] &&
            (strcmp(keys->items[k].title, "node") == 0 || strcmp(keys->items[k].title, "pod_uid") == 0))
            return true;
    return false;
}

void summary_keys_warn(const struct summary_keys *keys)
{
    bool knows_pods = false;
    for (const struct summary_key *key = keys->items; key < keys->items + keys->count; key++)
        knows_pods |= key->role == KEY_IDENTIFIES_WITHOUT_UID && key->known;
    for (const struct summary_key *key = keys->items; key < keys->items + keys->count; key++) {
        bool is_uid = strcmp(key->title, "pod_uid") == 0;
        if (key->role != KEY_IDENTIFIES || key->known || strcmp(key->title, KEY_EXIT_STATUS) == 0 ||
            (is_uid && knows_pods))
            continue;
        if (is_uid && summary_keys_have(keys, "pod"))
            log_warning("no target is known to be in a pod, so all share one row; `sensor attribute` finds the pods of "
                        "a recording that has no metadata");
        else
            log_warning("no target has \"%s\" in its metadata, so --by cannot tell them apart by it", key->title);
    }
}
