/* Reads and compiles one rule. */
#include "rules_private.h"

#include <sensor/base/cleanup.h>
#include <sensor/config/fields.h>

#include <json-c/linkhash.h>
#include <string.h>
#include <strings.h>

/* A rule as it is written. */
struct draft {
    char *name;
    char *description;
    char *pattern;
    enum rule_action action;
    enum target_kind kind;
    json_object *metadata;
    json_object *transform;
};

static bool read_word(json_object *value, const char *const *words, size_t count, size_t *index)
{
    for (*index = 0; json_object_is_type(value, json_type_string) && *index < count; ++*index)
        if (words[*index] && strcasecmp(json_object_get_string(value), words[*index]) == 0)
            return true;
    return false;
}

static bool refuse_value(json_object *value, const char *expected, struct error *err)
{
    return error_set(err, STATUS_INVALID, "expected %s, not %.80s", expected,
                     json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE));
}

static bool read_action(json_object *value, void *destination, struct error *err)
{
    static const char *const words[] = {
        [RULE_MONITOR] = "monitor",
        [RULE_IGNORE] = "ignore",
        [RULE_DESCRIBE] = "describe",
        [RULE_FALLBACK_LEAF] = "fallback_leaf",
        [RULE_FALLBACK_PARENT] = "fallback_parent",
    };
    size_t index = 0;
    if (!read_word(value, words, COUNT_OF(words), &index))
        return refuse_value(value, "monitor, ignore, describe, fallback_leaf or fallback_parent", err);
    *(enum rule_action *)destination = (enum rule_action)index;
    return true;
}

static bool read_kind(json_object *value, void *destination, struct error *err)
{
    const char *words[TARGET_CGROUP + 1] = {0};
    for (enum target_kind kind = TARGET_CONTAINER; kind <= TARGET_CGROUP; kind++)
        words[kind] = target_kind_name(kind);
    size_t index = 0;
    if (!read_word(value, words, COUNT_OF(words), &index))
        return refuse_value(value, "container, vm, job, unit or cgroup", err);
    *(enum target_kind *)destination = (enum target_kind)index;
    return true;
}

static bool borrow_object(json_object *value, void *destination, struct error *err)
{
    *(json_object **)destination = value;
    return json_object_is_type(value, json_type_object) || refuse_value(value, "an object", err);
}

/* Unlike most strings of a config, it may be empty. */
static bool read_replacement(json_object *value, void *destination, struct error *err)
{
    if (!json_object_is_type(value, json_type_string))
        return refuse_value(value, "a string", err);
    char **text = destination;
    free(*text);
    *text = strdup(json_object_get_string(value));
    return *text || error_no_memory(err);
}

static bool check_key(const char *key, struct error *err)
{
    static const char *const reserved[] = {"target", "sensor", "scope", "socket", "formula", "ratio", "rule", "kind"};
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (strcmp(key, reserved[i]) == 0)
            return error_set(err, STATUS_INVALID,
                             "the name \"%s\" is reserved in reports; choose another, like \"%s_name\"", key, key);
    return *key || error_set(err, STATUS_INVALID, "a key is empty");
}

const char *rule_group_name(const pcre2_code *code, uint32_t index, uint32_t *group)
{
    uint32_t count = 0;
    uint32_t entry_size = 0;
    PCRE2_SPTR table = NULL;
    pcre2_pattern_info(code, PCRE2_INFO_NAMECOUNT, &count);
    pcre2_pattern_info(code, PCRE2_INFO_NAMEENTRYSIZE, &entry_size);
    pcre2_pattern_info(code, PCRE2_INFO_NAMETABLE, (void *)&table);
    if (index >= count)
        return NULL;
    PCRE2_SPTR entry = table + (size_t)index * entry_size;
    *group = entry[0] * 256U + entry[1];
    return (const char *)entry + 2;
}

static bool compile(const char *text, struct rule_pattern *pattern, struct error *err)
{
    /* A cgroup's name is any bytes, so patterns work on bytes. The callouts count a match's steps. */
    const uint32_t options =
        PCRE2_NEVER_UTF | PCRE2_DOTALL | PCRE2_DOLLAR_ENDONLY | PCRE2_DUPNAMES | PCRE2_AUTO_CALLOUT;
    int problem = 0;
    PCRE2_SIZE offset = 0;
    pattern->code = pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, options, &problem, &offset, NULL);
    if (!pattern->code) {
        PCRE2_UCHAR reason[256];
        pcre2_get_error_message(problem, reason, sizeof reason);
        return error_set(err, STATUS_INVALID, "cannot compile \"%.300s\": %s, at offset %zu", text, reason, offset);
    }
    uint32_t info = 0;
    pcre2_pattern_info(pattern->code, PCRE2_INFO_ALLOPTIONS, &info);
    pattern->anchored = (info & PCRE2_ANCHORED) != 0;
    pcre2_pattern_info(pattern->code, PCRE2_INFO_CAPTURECOUNT, &info);
    if (info > RULE_MAX_GROUPS)
        return error_set(err, STATUS_INVALID, "it has %u groups, and the limit is %d", info, RULE_MAX_GROUPS);
    const char *name = NULL;
    for (uint32_t i = 0; (name = rule_group_name(pattern->code, i, &info)); i++)
        if (!check_key(name, err))
            return false;
    return true;
}

static bool read_fixed(json_object *metadata, struct rule_pattern *pattern, struct error *err)
{
    json_object_object_foreach (metadata, key, value) {
        if (!check_key(key, err))
            return false;
        if (!value || json_object_is_type(value, json_type_object) || json_object_is_type(value, json_type_array))
            return refuse_value(value, "a string", err) || error_wrap(err, "%s", key);
        if (!metadata_set(&pattern->fixed, key, json_object_get_string(value)))
            return error_no_memory(err);
    }
    return true;
}

static bool add_transform(const char *key, json_object *json, struct rule_pattern *pattern, struct error *err)
{
    static const char *const words[] = {
        [TRANSFORM_SYSTEMD_UNESCAPE] = "systemd_unescape",
        [TRANSFORM_LOWER_CASE] = "lower_case",
    };
    static const struct field fields[] = {
        {"replace", NULL, field_string, offsetof(struct transform, from)},
        {"with", NULL, read_replacement, offsetof(struct transform, to)},
    };
    struct transform *all = reallocarray(pattern->transforms, pattern->transform_count + 1, sizeof *all);
    if (!all)
        return error_no_memory(err);
    pattern->transforms = all;
    struct transform *step = &all[pattern->transform_count++];
    *step = (struct transform){.key = strdup(key), .kind = TRANSFORM_REPLACE};
    if (!step->key)
        return error_no_memory(err);
    size_t index = 0;
    if (read_word(json, words, COUNT_OF(words), &index)) {
        step->kind = (enum transform_kind)index;
        return true;
    }
    if (json_object_is_type(json, json_type_object) && !fields_read(json, fields, COUNT_OF(fields), step, err))
        return false;
    return (step->from && *step->from && step->to) ||
           refuse_value(json, "systemd_unescape, lower_case or {\"replace\": TEXT, \"with\": TEXT}", err);
}

static bool read_transforms(json_object *transform, struct rule_pattern *pattern, struct error *err)
{
    json_object_object_foreach (transform, key, steps) {
        if (pcre2_substring_number_from_name(pattern->code, (PCRE2_SPTR)key) == PCRE2_ERROR_NOSUBSTRING)
            return error_set(err, STATUS_INVALID, "the pattern has no capture named \"%s\"", key);
        for (size_t i = 0; i < field_item_count(steps); i++)
            if (!add_transform(key, field_item_at(steps, i), pattern, err))
                return error_wrap(err, "%s", key);
    }
    return true;
}

static bool build(const struct draft *draft, struct rule *rule, struct error *err)
{
    if (!draft->pattern)
        return error_set(err, STATUS_INVALID, "the key \"pattern\" is missing");
    if (draft->kind != TARGET_CGROUP && draft->action != RULE_MONITOR && draft->action != RULE_IGNORE)
        return error_set(err, STATUS_INVALID, "kind: only a rule whose action is monitor gives a kind");
    rule->action = draft->action;
    rule->kind = draft->kind;
    rule->pattern = calloc(1, sizeof *rule->pattern);
    if (!rule->pattern)
        return error_no_memory(err);
    if (!compile(draft->pattern, rule->pattern, err))
        return error_wrap(err, "pattern");
    if (draft->metadata && !read_fixed(draft->metadata, rule->pattern, err))
        return error_wrap(err, "metadata");
    if (draft->transform && !read_transforms(draft->transform, rule->pattern, err))
        return error_wrap(err, "transform");
    return true;
}

bool rule_parse(json_object *json, struct rule *rule, struct error *err)
{
    static const struct field fields[] = {
        {"name", NULL, field_string, offsetof(struct draft, name)},
        {"description", NULL, field_string, offsetof(struct draft, description)},
        {"pattern", NULL, field_string, offsetof(struct draft, pattern)},
        {"action", NULL, read_action, offsetof(struct draft, action)},
        {"kind", NULL, read_kind, offsetof(struct draft, kind)},
        {"metadata", NULL, borrow_object, offsetof(struct draft, metadata)},
        {"transform", NULL, borrow_object, offsetof(struct draft, transform)},
    };
    if (!json_object_is_type(json, json_type_object))
        return refuse_value(json, "an object with a name and a pattern", err);
    struct draft draft = {.action = RULE_MONITOR, .kind = TARGET_CGROUP};
    bool built = fields_read(json, fields, COUNT_OF(fields), &draft, err) && build(&draft, rule, err);
    rule->name = draft.name;
    free(draft.description);
    free(draft.pattern);
    return built;
}

void rule_clear(struct rule *rule)
{
    free(rule->name);
    struct rule_pattern *pattern = rule->pattern;
    if (!pattern)
        return;
    pcre2_code_free(pattern->code);
    metadata_clear(&pattern->fixed);
    for (size_t i = 0; i < pattern->transform_count; i++) {
        free(pattern->transforms[i].key);
        free(pattern->transforms[i].from);
        free(pattern->transforms[i].to);
    }
    free(pattern->transforms);
    free(pattern);
}
