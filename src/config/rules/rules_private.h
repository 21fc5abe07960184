/* What the loading and the matching of rules share. */
#pragma once

#include <sensor/config/rules.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum {
    RULE_MAX_GROUPS = 64
};

enum transform_kind {
    TRANSFORM_REPLACE,
    TRANSFORM_SYSTEMD_UNESCAPE,
    TRANSFORM_LOWER_CASE,
};

/* One step in the rewriting of a captured value. */
struct transform {
    char *key;
    enum transform_kind kind;
    char *from;
    char *to;
};

struct rule_pattern {
    pcre2_code *code;
    bool builtin;
    bool anchored;
    struct metadata fixed; /* captures override it */
    size_t transform_count;
    struct transform *transforms;
};

struct rule_set {
    size_t count;
    struct rule *rules;
};

/* Fills a zeroed rule, which the caller clears, also after a failure. */
bool rule_parse(json_object *json, struct rule *rule, struct error *err);
void rule_clear(struct rule *rule);

/* The name of a pattern's Nth named group and that group's number, or NULL past the last. */
const char *rule_group_name(const pcre2_code *code, uint32_t index, uint32_t *group);

/* The texts of config/rules, in the order of their file names and ending in NULL. The build generates it. */
extern const char *const builtin_rule_files[];
/* Likewise of config/rules/recorded. */
extern const char *const recorded_rule_files[];
