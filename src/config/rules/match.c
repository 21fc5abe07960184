/* Matches rules against paths, and turns captures into metadata. */
#include "rules_private.h"

#include <sensor/base/buffer.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>

#include <ctype.h>
#include <limits.h>
#include <string.h>

enum {
    MATCH_MAX_STEPS = 300000, /* a few milliseconds; the built-in rules need a few hundred */
    BYTES_PER_STEP = 8,
    MATCH_MAX_HEAP_KIB = 1024,
    FAILURES_LOGGED_A_MINUTE = 5,
};

struct rule_matcher {
    pcre2_match_data *data;
    pcre2_match_context *limits;
    size_t steps; /* of the match under way */
    size_t position;
    struct log_limit failures;
    const char *matched; /* the text that `data` refers to */
    size_t place_length;
    char full_path[2 * PATH_MAX]; /* the place, then the path at hand */
};

/* PCRE2's own limit starts anew at each place where a match could begin, and leaves out the bytes that a repeat scans.
 */
static int count_step(pcre2_callout_block *block, void *context)
{
    struct rule_matcher *matcher = context;
    size_t position = block->current_position;
    matcher->steps += 1 + (position > matcher->position ? (position - matcher->position) / BYTES_PER_STEP : 0);
    matcher->position = position;
    return matcher->steps > MATCH_MAX_STEPS ? PCRE2_ERROR_MATCHLIMIT : 0;
}

struct rule_matcher *rule_matcher_new(const char *place)
{
    struct rule_matcher *matcher = calloc(1, sizeof *matcher);
    if (!matcher)
        return NULL;
    matcher->data = pcre2_match_data_create(RULE_MAX_GROUPS + 1, NULL);
    matcher->limits = pcre2_match_context_create(NULL);
    if (!matcher->data || !matcher->limits) {
        rule_matcher_free(matcher);
        return NULL;
    }
    pcre2_set_callout(matcher->limits, count_step, matcher);
    pcre2_set_heap_limit(matcher->limits, MATCH_MAX_HEAP_KIB);
    matcher->place_length = strnlen(place, PATH_MAX);
    memcpy(matcher->full_path, place, matcher->place_length);
    return matcher;
}

void rule_matcher_free(struct rule_matcher *matcher)
{
    if (!matcher)
        return;
    pcre2_match_data_free(matcher->data);
    pcre2_match_context_free(matcher->limits);
    free(matcher);
}

static bool matches_text(const struct rule *rule, struct rule_matcher *matcher, const char *text, size_t length)
{
    matcher->matched = text;
    matcher->steps = matcher->position = 0;
    int result = pcre2_match(rule->pattern->code, (PCRE2_SPTR)text, length, 0, 0, matcher->data, matcher->limits);
    if (result < 0 && result != PCRE2_ERROR_NOMATCH) {
        PCRE2_UCHAR reason[128];
        pcre2_get_error_message(result, reason, sizeof reason);
        log_limited(&matcher->failures, FAILURES_LOGGED_A_MINUTE, LOG_LEVEL_ERROR,
                    "the pattern of rule \"%s\" backtracks too much on %.300s (%s), so it is taken not to match; "
                    "avoid nested repeats like (a+)+, and write [^/]+ for one directory",
                    rule->name, text, reason);
    }
    return result >= 0;
}

static void aim(struct rule_matcher *matcher, const char *path)
{
    *(char *)mempcpy(matcher->full_path + matcher->place_length, path, strnlen(path, PATH_MAX - 1)) = '\0';
}

/* A built-in pattern that starts with ^ may start at the hierarchy's root or at the base path. */
static bool matches(const struct rule *rule, struct rule_matcher *matcher)
{
    const struct rule_pattern *pattern = rule->pattern;
    const char *path = matcher->full_path + matcher->place_length;
    size_t length = strlen(path);
    if (pattern->builtin && matcher->place_length) {
        if (matches_text(rule, matcher, matcher->full_path, matcher->place_length + length))
            return true;
        if (!pattern->anchored)
            return false;
    }
    return matches_text(rule, matcher, path, length);
}

struct rule_verdict rule_set_judge(const struct rule_set *rules, struct rule_matcher *matcher, const char *path)
{
    aim(matcher, path);
    struct rule_verdict verdict = {0};
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->rules[i];
        if (rule->action == RULE_DESCRIBE) {
            verdict.described = verdict.described || matches(rule, matcher);
            continue;
        }
        const struct rule **first = &verdict.deciding;
        if (rule->action == RULE_FALLBACK_LEAF)
            first = &verdict.as_leaf;
        else if (rule->action == RULE_FALLBACK_PARENT)
            first = &verdict.as_parent;
        if (!verdict.deciding && !*first && matches(rule, matcher))
            *first = rule;
    }
    return verdict;
}

/* The byte that a leading \xNN stands for, or 0. */
static char systemd_escape_at(const char *text)
{
    if (text[0] != '\\' || text[1] != 'x' || !isxdigit((unsigned char)text[2]) || !isxdigit((unsigned char)text[3]))
        return 0;
    return (char)strtoul((char[]){text[2], text[3], '\0'}, NULL, 16);
}

static char *transformed(const struct transform *step, const char *value)
{
    struct buffer out = {0};
    while (*value) {
        if (step->kind == TRANSFORM_REPLACE && strncmp(value, step->from, strlen(step->from)) == 0) {
            buffer_add_text(&out, step->to);
            value += strlen(step->from);
        } else if (step->kind == TRANSFORM_SYSTEMD_UNESCAPE && systemd_escape_at(value)) {
            buffer_add_char(&out, systemd_escape_at(value));
            value += strlen("\\xNN");
        } else {
            buffer_add_char(&out, (char)(step->kind == TRANSFORM_LOWER_CASE ? tolower((unsigned char)*value) : *value));
            value++;
        }
    }
    return buffer_take_text(&out);
}

static bool set_capture(const struct rule_pattern *pattern, const char *key, const char *start, size_t length,
                        struct metadata *metadata)
{
    auto_free char *value = strndup(start, length);
    for (size_t i = 0; value && i < pattern->transform_count; i++) {
        /* Steps that each lengthen the value would otherwise do so without bound. */
        if (strcmp(pattern->transforms[i].key, key) == 0 && strlen(value) < PATH_MAX) {
            auto_free char *before = value;
            value = transformed(&pattern->transforms[i], before);
        }
    }
    return value && (!*value || metadata_set(metadata, key, value));
}

/* From the match that was just made. */
static bool take_captures(const struct rule *rule, struct rule_matcher *matcher, struct metadata *metadata)
{
    if (!metadata_merge(metadata, &rule->pattern->fixed))
        return false;
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(matcher->data);
    const char *key = NULL;
    uint32_t group = 0;
    for (uint32_t i = 0; (key = rule_group_name(rule->pattern->code, i, &group)); i++) {
        PCRE2_SIZE start = bounds[2 * (size_t)group];
        PCRE2_SIZE end = bounds[2 * (size_t)group + 1];
        if (end > start && !set_capture(rule->pattern, key, matcher->matched + start, end - start, metadata))
            return false;
    }
    return true;
}

bool rule_capture(const struct rule *rule, struct rule_matcher *matcher, const char *path, struct metadata *metadata)
{
    aim(matcher, path);
    return !matches(rule, matcher) || take_captures(rule, matcher, metadata);
}

bool rule_set_describe(const struct rule_set *rules, struct rule_matcher *matcher, const char *path,
                       struct metadata *metadata)
{
    /* Last to first, so that the first has the last word. */
    for (size_t i = rules->count; i-- > 0;)
        if (rules->rules[i].action == RULE_DESCRIBE && !rule_capture(&rules->rules[i], matcher, path, metadata))
            return false;
    return true;
}

bool rule_set_describe_base(const struct rule_set *rules, struct rule_matcher *matcher, struct metadata *metadata)
{
    for (size_t end = 1; end <= matcher->place_length; end++) {
        if (end < matcher->place_length && matcher->full_path[end] != '/')
            continue;
        for (size_t i = rules->count; i-- > 0;) {
            const struct rule *rule = &rules->rules[i];
            if (rule->action == RULE_DESCRIBE && rule->pattern->builtin &&
                matches_text(rule, matcher, matcher->full_path, end) && !take_captures(rule, matcher, metadata))
                return false;
        }
    }
    return true;
}
