/* Path rules: users' own, drop-in files and the built-in ones, compiled. */
#pragma once

#include <sensor/base/error.h>
#include <sensor/data/target.h>

#include <json-c/json_object.h>

/* Immutable, so threads may share it. */
struct rule_set;

/* From the values of `rules`, `rules_directory` and `builtin_rules`, each NULL when absent. The caller frees it. */
struct rule_set *rule_set_load(json_object *rules, const char *directory, json_object *builtin, struct error *err);
/* The same for what other programs call their targets: with every built-in rule come some for names that are no paths.
 */
struct rule_set *rule_set_load_recorded(json_object *rules, const char *directory, json_object *builtin,
                                        struct error *err);
/* Accepts NULL. */
void rule_set_free(struct rule_set *rules);

enum rule_action {
    RULE_MONITOR,         /* the directory is a target */
    RULE_IGNORE,          /* nothing in its subtree is */
    RULE_DESCRIBE,        /* only gives metadata to the targets of its subtree */
    RULE_FALLBACK_LEAF,   /* if no rule monitors it, it is a target while it has no sub-directory */
    RULE_FALLBACK_PARENT, /* or while it has both sub-directories and processes */
};

/* Lives as long as its set. */
struct rule {
    char *name;
    enum rule_action action;
    enum target_kind kind;
    struct rule_pattern *pattern; /* and all else that only matching needs */
};

/* What a set says of one directory, taken alone. Each rule is the first of its sort to match, or NULL. */
struct rule_verdict {
    const struct rule *deciding; /* monitors or ignores */
    const struct rule *as_leaf;
    const struct rule *as_parent;
    bool described;
};

/* The working memory of matching, for one thread. Paths are raw bytes below the base path, with a leading slash. */
struct rule_matcher;

/* `place` is where the base path is in its hierarchy, which built-in rules also see. NULL when memory ran out. */
struct rule_matcher *rule_matcher_new(const char *place);
/* Accepts NULL. */
void rule_matcher_free(struct rule_matcher *matcher);

/* A pattern that takes too many steps on this path is logged, and does not match. */
struct rule_verdict rule_set_judge(const struct rule_set *rules, struct rule_matcher *matcher, const char *path);

/* Each adds to `metadata`, and returns false when memory ran out. */

/* What one rule says of a path that it matches. */
bool rule_capture(const struct rule *rule, struct rule_matcher *matcher, const char *path, struct metadata *metadata);
/* What the describing rules say of a path. */
bool rule_set_describe(const struct rule_set *rules, struct rule_matcher *matcher, const char *path,
                       struct metadata *metadata);
/* What the built-in ones say of the base path and the directories above it. */
bool rule_set_describe_base(const struct rule_set *rules, struct rule_matcher *matcher, struct metadata *metadata);
