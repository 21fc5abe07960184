/* Gathers the rules of the config, of the drop-in directory and of the binary, in that order. */
#include "rules_private.h"

#include <sensor/base/buffer.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/text.h>
#include <sensor/config/fields.h>

#include <fnmatch.h>
#include <json-c/json_tokener.h>
#include <json-c/linkhash.h>
#include <string.h>
#include <strings.h>

enum {
    MAX_RULES = 1000
};

static bool add_rule(struct rule_set *set, json_object *json, size_t number, struct error *err)
{
    if (set->count == MAX_RULES)
        return error_set(err, STATUS_INVALID, "more than %d rules, the built-in ones included", MAX_RULES);
    struct rule *rules = reallocarray(set->rules, set->count + 1, sizeof *rules);
    if (!rules)
        return error_no_memory(err);
    set->rules = rules;
    struct rule *rule = &rules[set->count++];
    *rule = (struct rule){0};
    if (!rule_parse(json, rule, err))
        return rule->name ? error_wrap(err, "rule %zu (\"%.80s\")", number, rule->name)
                          : error_wrap(err, "rule %zu", number);
    if (!rule->name)
        rule->name = text_format("rule-%zu", set->count);
    return rule->name || error_no_memory(err);
}

/* From a list of rules, or from one alone. */
static bool add_rules(struct rule_set *set, json_object *json, struct error *err)
{
    for (size_t i = 0; i < field_item_count(json); i++)
        if (!add_rule(set, field_item_at(json, i), i + 1, err))
            return false;
    return true;
}

/* A file may also wrap its rules as a config does. */
static json_object *unwrap(json_object *file)
{
    if (json_object_is_type(file, json_type_object) && json_object_object_length(file) == 1) {
        json_object_object_foreach (file, key, value)
            if (strcasecmp(key, "rules") == 0)
                return value;
    }
    return file;
}

static bool add_file(struct rule_set *set, const char *directory, const char *name, struct error *err)
{
    auto_free char *path = text_format("%s/%s", directory, name);
    if (!path)
        return error_no_memory(err);
    auto_json json_object *file = json_file_load(path, err);
    return file && (add_rules(set, unwrap(file), err) || error_wrap(err, "%s", path));
}

/* Leaves out editors' backups and a ConfigMap's "..data". */
static int is_rule_file(const struct dirent *entry)
{
    return fnmatch("*.json", entry->d_name, FNM_PERIOD | FNM_CASEFOLD) == 0;
}

static bool add_directory(struct rule_set *set, const char *directory, struct error *err)
{
    struct dirent **entries = NULL;
    int count = scandir(directory, &entries, is_rule_file, alphasort);
    if (count < 0)
        return error_set_errno(err, STATUS_INVALID, "cannot list %s", directory);
    bool added = true;
    for (int i = 0; i < count; i++) {
        added = added && add_file(set, directory, entries[i]->d_name, err);
        free(entries[i]);
    }
    free((void *)entries);
    return added;
}

static bool add_embedded(struct rule_set *set, const char *const *files, struct error *err)
{
    size_t first = set->count;
    for (const char *const *text = files; *text; text++) {
        auto_json json_object *file = json_tokener_parse(*text);
        if (!add_rules(set, unwrap(file), err))
            return false;
    }
    for (size_t i = first; i < set->count; i++)
        set->rules[i].pattern->builtin = true;
    return true;
}

static bool check_builtin_name(const struct rule_set *set, size_t first, const char *name, struct error *err)
{
    auto_buffer struct buffer known = {0};
    for (size_t i = first; i < set->count; i++) {
        if (strcasecmp(set->rules[i].name, name) == 0)
            return true;
        if (i == first || strcmp(set->rules[i].name, set->rules[i - 1].name) != 0)
            buffer_printf(&known, "%s%s", i == first ? "" : ", ", set->rules[i].name);
    }
    if (!buffer_text(&known))
        return error_no_memory(err);
    return error_set(err, STATUS_INVALID, "no built-in rule is named \"%.80s\"; the names are %s", name, known.data);
}

static bool is_listed(const struct strings *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++)
        if (strcasecmp(names->items[i], name) == 0)
            return true;
    return false;
}

static bool add_named_builtins(struct rule_set *set, const struct strings *names, struct error *err)
{
    size_t first = set->count;
    if (!add_embedded(set, builtin_rule_files, err))
        return false;
    for (size_t i = 0; i < names->count; i++)
        if (!check_builtin_name(set, first, names->items[i], err))
            return false;
    size_t kept = first;
    for (size_t i = first; i < set->count; i++) {
        if (is_listed(names, set->rules[i].name))
            set->rules[kept++] = set->rules[i];
        else
            rule_clear(&set->rules[i]);
    }
    set->count = kept;
    return true;
}

static bool add_builtins(struct rule_set *set, json_object *choice, bool recorded, struct error *err)
{
    bool all = true;
    if (!choice || field_bool(choice, &all, err))
        return !all || ((!recorded || add_embedded(set, recorded_rule_files, err)) &&
                        add_embedded(set, builtin_rule_files, err));
    struct strings names = {0};
    bool added = field_strings(choice, &names, err)
                     ? add_named_builtins(set, &names, err)
                     : error_set(err, STATUS_INVALID, "expected true, false or a list of names");
    strings_clear(&names);
    return added;
}

static struct rule_set *load(json_object *rules, const char *directory, json_object *builtin, bool recorded,
                             struct error *err)
{
    struct rule_set *set = allocate(sizeof *set, err);
    if (!set)
        return NULL;
    if (rules && !add_rules(set, rules, err))
        error_wrap(err, "rules");
    else if (directory && !add_directory(set, directory, err))
        error_wrap(err, "rules_directory");
    else if (!add_builtins(set, builtin, recorded, err))
        error_wrap(err, "builtin_rules");
    else
        return set;
    rule_set_free(set);
    return NULL;
}

struct rule_set *rule_set_load(json_object *rules, const char *directory, json_object *builtin, struct error *err)
{
    return load(rules, directory, builtin, false, err);
}

struct rule_set *rule_set_load_recorded(json_object *rules, const char *directory, json_object *builtin,
                                        struct error *err)
{
    return load(rules, directory, builtin, true, err);
}

void rule_set_free(struct rule_set *rules)
{
    if (!rules)
        return;
    for (size_t i = 0; i < rules->count; i++)
        rule_clear(&rules->rules[i]);
    free(rules->rules);
    free(rules);
}
