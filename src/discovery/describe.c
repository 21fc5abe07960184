/* Inherits metadata down the tree, and words the outcomes. */
#include "describe.h"

#include <sensor/base/cleanup.h>

#include <fnmatch.h>
#include <string.h>

enum {
    SORT_MAX_KEYS = 4
};

/* Keys that describe one thing together, so that a directory takes all or none of them from above. */
static const struct sort {
    enum target_kind kind; /* a directory of this kind is such a thing; TARGET_MACHINE for none */
    const char *keys[SORT_MAX_KEYS];
} sorts[] = {
    {TARGET_CONTAINER, {"container_id", "container_name", "image", "libvirt_id"}},
    {TARGET_VM, {"vm_name", "libvirt_id"}},
    {TARGET_JOB, {"job_id"}},
    {TARGET_UNIT, {"unit"}},
    {TARGET_MACHINE, {"pod_uid", "pod_name", "namespace", "qos"}},
};

static void drop_sorts_of(enum target_kind kind, const struct metadata *own, struct metadata *inherited)
{
    if (kind == TARGET_CONTAINER || kind == TARGET_VM || kind == TARGET_JOB)
        metadata_remove(inherited, "runtime");
    for (const struct sort *sort = sorts; sort < sorts + COUNT_OF(sorts); sort++) {
        /* The first key is the thing's identity. */
        if (kind != sort->kind && !metadata_get(own, sort->keys[0]))
            continue;
        for (size_t i = 0; i < SORT_MAX_KEYS && sort->keys[i]; i++)
            metadata_remove(inherited, sort->keys[i]);
    }
}

/* `rule` is the one whose captures count, or NULL. */
static bool inherit(const struct tree *tree, const struct directory *directory, const struct rule *rule,
                    struct metadata *metadata)
{
    const struct directory *parent = directory->parent;
    if (!parent)
        return rule_set_describe_base(tree->rules, tree->matcher, metadata);
    if (!inherit(tree, parent, directory_is_monitored(parent) ? parent->verdict.deciding : NULL, metadata))
        return false;
    auto_metadata struct metadata own = {0};
    if (directory->verdict.described && !rule_set_describe(tree->rules, tree->matcher, directory->path, &own))
        return false;
    if (rule && rule->pattern && !rule_capture(rule, tree->matcher, directory->path, &own))
        return false;
    drop_sorts_of(rule ? rule->kind : TARGET_CGROUP, &own, metadata);
    return metadata_merge(metadata, &own);
}

bool describe_metadata(const struct tree *tree, const struct directory *directory, struct metadata *metadata)
{
    const struct rule *rule = directory_rule(directory);
    return inherit(tree, directory, rule, metadata) && metadata_set(metadata, "rule", rule->name) &&
           metadata_set(metadata, "kind", target_kind_name(rule->kind));
}

static bool is_chosen(const char *key, const char *prefix, const struct strings *globs)
{
    size_t length = strlen(prefix);
    if (strncmp(key, prefix, length) != 0)
        return true;
    for (size_t i = 0; i < globs->count; i++)
        if (fnmatch(globs->items[i], key + length, 0) == 0)
            return true;
    return false;
}

/* A path only hints at a container's runtime, and libvirt shortens the names that it puts there. */
static bool look_up_prevails(const char *key, enum target_kind kind, const struct metadata *from_rules)
{
    if (strcmp(key, "runtime") == 0)
        return kind == TARGET_CONTAINER;
    return (strcmp(key, "vm_name") == 0 || strcmp(key, "container_name") == 0) &&
           metadata_get(from_rules, "libvirt_id");
}

bool describe_found(const struct directory *directory, const struct metadata *found, const struct config *filter,
                    struct metadata *metadata)
{
    for (size_t i = 0; i < found->count; i++) {
        const struct metadata_pair *pair = &found->pairs[i];
        if (filter && !(is_chosen(pair->key, "label_", &filter->report_labels) &&
                        is_chosen(pair->key, "annotation_", &filter->report_annotations)))
            continue;
        if (metadata_get(metadata, pair->key) &&
            !look_up_prevails(pair->key, directory_rule(directory)->kind, metadata))
            continue;
        if (!metadata_set(metadata, pair->key, pair->value))
            return false;
    }
    return true;
}

static const char *first_hole(const struct directory *directory)
{
    const struct directory *inside = directory->first_child;
    while (!inside->hole)
        inside = inside->holes_inside ? inside->first_child : inside->next;
    return inside->path;
}

static void describe_non_candidate(const struct directory *directory, struct buffer *out)
{
    const struct rule *rule = directory->verdict.deciding;
    const struct directory *above = directory;
    if (directory->role == ROLE_IGNORED) {
        buffer_printf(out, "it is ignored by rule \"%s\"", rule->name);
    } else if (directory->role == ROLE_COVERED) {
        while (above->role == ROLE_COVERED)
            above = above->parent;
        buffer_printf(out, "it is part of %s, which rule \"%s\" takes whole%s", above->path,
                      directory_rule(above)->name, above->admitted ? "" : " and select excludes");
    } else if (!directory->parent) {
        buffer_add_text(out, "it is the base path, whose own processes are not counted; "
                             "set rest_of_machine to true to count them");
    } else if (directory->role == ROLE_UNKNOWN) {
        buffer_add_text(out, "it matches no rule; add one, or add \"leaf\" to builtin_rules");
    } else if (directory->occupied) {
        buffer_add_text(out, "it has processes beside its sub-directories and matches no rule, so they are not "
                             "counted on their own; add a rule, or add \"parent\" to builtin_rules");
    } else if (rule) {
        buffer_printf(out,
                      "it matches rule \"%s\", but gives way to the targets inside it and has no process of its "
                      "own",
                      rule->name);
    } else {
        buffer_add_text(out, "it only holds other directories, which are judged on their own");
    }
}

static void describe_counted(const struct directory *directory, struct buffer *out)
{
    if (!directory->parent) {
        buffer_add_text(out, "it is the rest of the machine: all that no other target counts");
        return;
    }
    buffer_printf(out, "it matches rule \"%s\"", directory_rule(directory)->name);
    if (directory->role == ROLE_OUTER)
        buffer_add_text(out, ", and is reported less the targets inside it");
    if (!directory_is_monitored(directory))
        buffer_add_text(out, ", and is reported from its first non-zero reading");
}

void describe_outcome(const struct directory *directory, struct buffer *out)
{
    switch (directory->outcome) {
    case OUTCOME_NONE:
    case OUTCOME_UNCLAIMED:
        describe_non_candidate(directory, out);
        break;
    case OUTCOME_COUNTED:
        describe_counted(directory, out);
        break;
    case OUTCOME_COUNTED_WITH_IGNORED:
        buffer_printf(out,
                      "it is counted together with the ignored %s, because the kernel counts a cgroup with its "
                      "descendants; to leave that out, ignore the whole, or add a job rule for the parts that matter",
                      first_hole(directory));
        break;
    case OUTCOME_EXCLUDED:
        buffer_printf(out, "it matches rule \"%s\", but select excludes it", directory_rule(directory)->name);
        break;
    case OUTCOME_TOO_NESTED:
        buffer_add_text(out, "its own processes are not counted on their own, because counting around the targets "
                             "inside it would multiplex the counters; use fewer container events or the bpf backend, "
                             "or move them into a sub-directory");
        break;
    case OUTCOME_INSEPARABLE:
        buffer_printf(out,
                      "its own processes are not counted, because their work cannot be told from that of the "
                      "ignored or excluded %s; admit that, move them into a sub-directory, or set rest_of_machine",
                      first_hole(directory));
        break;
    }
}
