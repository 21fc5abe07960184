/* Reads the allow and deny lists, and holds metadata against them. */
#include <sensor/config/selection.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/base/text.h>
#include <sensor/config/fields.h>

#include <ctype.h>
#include <fnmatch.h>
#include <json-c/linkhash.h>
#include <string.h>

enum {
    MAX_PATTERNS = 4096, /* in one list */
    MAX_PATTERN_BYTES = 1024,
    MAX_TYPO_DISTANCE = 2,
};

/* What brings a key. */
enum origin {
    FROM_CAPTURE, /* a user's rule, if anything */
    FROM_PATH,
    FROM_PATH_OR_LOOKUP,
    FROM_LOOKUP,
    FROM_LABELS,
    FROM_POD_WATCH,
};

static const struct known_key {
    const char *name;
    enum origin origin;
    bool is_prefix;
    bool ignores_case; /* its values are a fixed vocabulary */
} known_keys[] = {
    {"kind", FROM_PATH, false, true},
    {"qos", FROM_PATH, false, true},
    {"rule", FROM_PATH, false, false},
    {"container_id", FROM_PATH, false, false},
    {"pod_uid", FROM_PATH, false, false},
    {"unit", FROM_PATH, false, false},
    {"libvirt_id", FROM_PATH, false, false},
    {"job_id", FROM_PATH, false, false},
    {"vm_name", FROM_PATH_OR_LOOKUP, false, false},
    {"runtime", FROM_PATH_OR_LOOKUP, false, true},
    {"name", FROM_PATH_OR_LOOKUP, false, false},
    {"container_name", FROM_PATH_OR_LOOKUP, false, false},
    {"image", FROM_LOOKUP, false, false},
    {"pod_name", FROM_LOOKUP, false, false},
    {"namespace", FROM_LOOKUP, false, false},
    {"label_", FROM_LABELS, true, false},
    {"annotation_", FROM_POD_WATCH, true, false},
    {"owner_kind", FROM_POD_WATCH, false, true},
    {"owner_name", FROM_POD_WATCH, false, false},
};

/* What the key `name` stands for. */
static const char *const name_keys[] = {"name", "container_name", "pod_name", "vm_name", "job_id", "unit"};

/* One key of an entry. It holds when any of its patterns matches. */
struct condition {
    char *key;
    enum origin origin;
    int match_flags;
    bool or_absent;
    size_t pattern_count;
    char **patterns;
};

/* Matches when all of its conditions hold. */
struct entry {
    size_t count;
    struct condition *conditions;
};

struct list {
    size_t count;
    size_t pattern_count;
    struct entry *entries;
};

struct selection {
    struct list allow;
    struct list deny;
};

/* Like other keys of the config, a known one ignores letter case, and '-' equals '_'. */
static bool spells(const char *typed, const struct known_key *known)
{
    const char *name = known->name;
    for (; *name; name++, typed++)
        if ((*typed == '-' ? '_' : tolower((unsigned char)*typed)) != *name)
            return false;
    return known->is_prefix || !*typed;
}

bool selection_respell_key(char *key)
{
    for (const struct known_key *known = known_keys; known < known_keys + COUNT_OF(known_keys); known++) {
        if (spells(key, known)) {
            memcpy(key, known->name, strlen(known->name));
            return true;
        }
    }
    return false;
}

static bool read_key(const char *typed, struct condition *condition, struct error *err)
{
    /* systemd spells unit names with backslashes. */
    condition->match_flags = FNM_NOESCAPE;
    condition->key = text_printable(typed);
    if (!condition->key)
        return error_no_memory(err);
    for (const struct known_key *known = known_keys; known < known_keys + COUNT_OF(known_keys); known++) {
        if (!spells(condition->key, known))
            continue;
        size_t length = strlen(known->name);
        if (known->is_prefix && !condition->key[length])
            return error_set(err, STATUS_INVALID, "expected a key after the prefix, as in \"%sapp\"", known->name);
        memcpy(condition->key, known->name, length);
        condition->origin = known->origin;
        condition->match_flags |= known->ignores_case ? FNM_CASEFOLD : 0;
    }
    if (strpbrk(typed, "*?"))
        return error_set(err, STATUS_INVALID, "only values may be patterns; write the key in full");
    return true;
}

static bool read_pattern(json_object *value, struct condition *condition, struct error *err)
{
    if (!value) {
        condition->or_absent = true;
        return true;
    }
    if (json_object_is_type(value, json_type_object) || json_object_is_type(value, json_type_array))
        return error_set(err, STATUS_INVALID,
                         "expected a pattern, a list of patterns or null; a label is written \"label_app\": \"web\"");
    const char *text = json_object_get_string(value); /* spells true and 12 as labels do */
    if (text && strlen(text) > MAX_PATTERN_BYTES)
        return error_set(err, STATUS_INVALID, "a pattern may have at most %d bytes", MAX_PATTERN_BYTES);
    char *pattern = text ? text_printable(text) : NULL;
    if (!pattern)
        return error_no_memory(err);
    condition->patterns[condition->pattern_count++] = pattern;
    return true;
}

static bool read_patterns(json_object *json, struct list *list, struct condition *condition, struct error *err)
{
    size_t count = field_item_count(json);
    if (!count)
        return error_set(err, STATUS_INVALID, "an empty list matches nothing; give at least one pattern");
    list->pattern_count += count;
    if (list->pattern_count > MAX_PATTERNS)
        return error_set(err, STATUS_INVALID, "a list may have at most %d patterns", MAX_PATTERNS);
    condition->patterns = calloc(count, sizeof *condition->patterns);
    if (!condition->patterns)
        return error_no_memory(err);
    for (size_t i = 0; i < count; i++)
        if (!read_pattern(field_item_at(json, i), condition, err))
            return false;
    return true;
}

static bool read_entry(json_object *json, struct list *list, struct entry *entry, struct error *err)
{
    if (!json_object_is_type(json, json_type_object) || !json_object_object_length(json))
        return error_set(err, STATUS_INVALID,
                         "expected an object with at least one key, like {\"namespace\": \"prod\"}");
    entry->conditions = calloc((size_t)json_object_object_length(json), sizeof *entry->conditions);
    if (!entry->conditions)
        return error_no_memory(err);
    json_object_object_foreach (json, key, value) {
        struct condition *condition = &entry->conditions[entry->count++];
        if (!read_key(key, condition, err) || !read_patterns(value, list, condition, err))
            return error_wrap(err, "%.200s", key);
    }
    return true;
}

static bool read_list(json_object *json, void *destination, struct error *err)
{
    struct list *list = destination;
    size_t count = field_item_count(json);
    list->entries = calloc(count + 1, sizeof *list->entries);
    if (!list->entries)
        return error_no_memory(err);
    for (size_t i = 0; i < count; i++)
        if (!read_entry(field_item_at(json, i), list, &list->entries[list->count++], err))
            return error_wrap(err, "entry %zu", i + 1);
    return true;
}

struct selection *selection_load(json_object *select, struct error *err)
{
    static const struct field fields[] = {
        {"allow", NULL, read_list, offsetof(struct selection, allow)},
        {"deny", NULL, read_list, offsetof(struct selection, deny)},
    };
    struct selection *selection = allocate(sizeof *selection, err);
    if (!selection || !select || fields_read(select, fields, COUNT_OF(fields), selection, err))
        return selection;
    selection_free(selection);
    return NULL;
}

static void list_clear(struct list *list)
{
    for (struct entry *entry = list->entries; entry && entry < list->entries + list->count; entry++) {
        for (size_t i = 0; i < entry->count; i++) {
            struct condition *condition = &entry->conditions[i];
            for (size_t j = 0; j < condition->pattern_count; j++)
                free(condition->patterns[j]);
            free(condition->patterns);
            free(condition->key);
        }
        free(entry->conditions);
    }
    free(list->entries);
}

void selection_free(struct selection *selection)
{
    if (!selection)
        return;
    list_clear(&selection->allow);
    list_clear(&selection->deny);
    free(selection);
}

static bool condition_holds(const struct condition *condition, const struct metadata *known)
{
    bool any_name = strcmp(condition->key, "name") == 0;
    bool absent = true;
    for (size_t i = 0; i < (any_name ? COUNT_OF(name_keys) : 1); i++) {
        const char *value = metadata_get(known, any_name ? name_keys[i] : condition->key);
        absent = absent && !value;
        for (size_t j = 0; value && j < condition->pattern_count; j++)
            if (fnmatch(condition->patterns[j], value, condition->match_flags) == 0)
                return true;
    }
    return absent && condition->or_absent;
}

static bool list_matches(const struct list *list, const struct metadata *known)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct entry *entry = &list->entries[i];
        size_t held = 0;
        while (held < entry->count && condition_holds(&entry->conditions[held], known))
            held++;
        if (held == entry->count)
            return true;
    }
    return false;
}

bool selection_admits(const struct selection *selection, const struct metadata *known)
{
    if (!selection)
        return true;
    return (!selection->allow.count || list_matches(&selection->allow, known)) &&
           !list_matches(&selection->deny, known);
}

static bool list_needs_names(const struct list *list)
{
    for (size_t i = 0; i < list->count; i++)
        for (size_t j = 0; j < list->entries[i].count; j++)
            if (list->entries[i].conditions[j].origin >= FROM_PATH_OR_LOOKUP)
                return true;
    return false;
}

bool selection_needs_names(const struct selection *selection)
{
    return selection && (list_needs_names(&selection->allow) || list_needs_names(&selection->deny));
}

static const char *nearest_key(const char *key)
{
    const char *nearest = NULL;
    size_t least = MAX_TYPO_DISTANCE + 1;
    for (size_t i = 0; i < COUNT_OF(known_keys); i++) {
        size_t distance = text_distance(key, known_keys[i].name);
        if (distance < least && !known_keys[i].is_prefix) {
            least = distance;
            nearest = known_keys[i].name;
        }
    }
    return nearest;
}

static void review_condition(const char *list, const struct condition *condition, bool names_enabled, bool watch_pods)
{
    const char *key = condition->key;
    enum origin origin = condition->origin;
    if (origin == FROM_CAPTURE && nearest_key(key))
        log_warning("select: %s: no target has \"%s\" unless a rule captures it; did you mean \"%s\"?", list, key,
                    nearest_key(key));
    else if (origin == FROM_CAPTURE && (strpbrk(key, "./-") || strncasecmp(key, "label", strlen("label")) == 0))
        log_warning("select: %s: no target has \"%s\"; write a label as label_KEY and an annotation as annotation_KEY",
                    list, key);
    else if (watch_pods)
        return;
    else if (origin == FROM_POD_WATCH)
        log_warning("select: %s: \"%s\" can never match, as %s come from the pod watch; set "
                    "kubernetes.watch_pods to true",
                    list, key, strstr(key, "owner_") == key ? "owners" : "annotations");
    else if (origin >= FROM_LOOKUP && !names_enabled)
        log_warning("select: %s: \"%s\" can never match, as names are not looked up; set names.enabled to true", list,
                    key);
    else if (origin == FROM_LABELS && getenv("KUBERNETES_SERVICE_HOST"))
        log_warning("select: %s: \"%s\" can never match a pod's label; set kubernetes.watch_pods to true", list, key);
}

static void review_list(const char *name, const struct list *list, bool names_enabled, bool watch_pods)
{
    for (size_t i = 0; i < list->count; i++)
        for (size_t j = 0; j < list->entries[i].count; j++)
            review_condition(name, &list->entries[i].conditions[j], names_enabled, watch_pods);
}

void selection_review(const struct selection *selection, bool names_enabled, bool watch_pods)
{
    if (!selection)
        return;
    review_list("allow", &selection->allow, names_enabled, watch_pods);
    review_list("deny", &selection->deny, names_enabled, watch_pods);
}
