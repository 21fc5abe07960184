/* Runs discovery once, for the commands that show its decisions. */
#include <sensor/discovery/discovery.h>

#include "describe.h"
#include "target_table.h"
#include "watcher.h"

#include <sensor/base/cleanup.h>

#include <string.h>

enum {
    NAMES_TIMEOUT_MS = 6000
};

struct snapshot {
    struct target_table *table;
    struct watcher *watcher;
};

struct snapshot *snapshot_take(struct config *config, const struct hierarchy *hierarchy, struct error *err)
{
    struct snapshot *snapshot = allocate(sizeof *snapshot, err);
    if (!snapshot)
        return NULL;
    struct discovery_options options = {.hierarchy = hierarchy, .max_nesting = UINT_MAX};
    snapshot->table = target_table_new(config, &options, err);
    if (!snapshot->table || (hierarchy && !(snapshot->watcher = watcher_new(hierarchy, snapshot->table, false, err)))) {
        snapshot_free(snapshot);
        return NULL;
    }
    if (hierarchy)
        watcher_scan(snapshot->watcher);
    target_table_settle(snapshot->table, NAMES_TIMEOUT_MS);
    return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
    if (!snapshot)
        return;
    watcher_free(snapshot->watcher);
    target_table_free(snapshot->table);
    free(snapshot);
}

void snapshot_visit(const struct snapshot *snapshot, void (*visit)(void *context, struct target *target), void *context)
{
    for (struct directory *directory = target_table_tree(snapshot->table)->root; directory;
         directory = tree_next(directory))
        if (target_table_target(directory))
            visit(context, target_table_target(directory));
}

/* Adds whatever the tree lacks of a path. `supposed` is the topmost directory that was added, if any. */
static struct directory *suppose(struct tree *tree, const char *path, struct directory **supposed, struct error *err)
{
    struct directory *directory = tree->root;
    for (const char *end = path; end[0] && end[1];) {
        if (directory->depth >= TREE_MAX_DEPTH) {
            error_set(err, STATUS_INVALID, "the path is more than %d directories deep", TREE_MAX_DEPTH);
            return NULL;
        }
        end = strchrnul(end + 1, '/');
        auto_free char *prefix = strndup(path, (size_t)(end - path));
        struct directory *child = prefix ? tree_find(tree, prefix) : NULL;
        if (prefix && !child && (child = tree_add(tree, directory, prefix)) && !*supposed)
            *supposed = child;
        if (!child) {
            error_no_memory(err);
            return NULL;
        }
        directory = child;
    }
    return directory;
}

static bool explain(const struct directory *directory, struct explanation *explanation, struct error *err)
{
    struct buffer reason = {0};
    describe_outcome(directory, &reason);
    explanation->reason = buffer_take_text(&reason);
    /* A passage without processes has no work for a target above it to count. */
    bool idle = directory->role == ROLE_PASSAGE && !directory->occupied;
    while (directory && !target_table_target(directory))
        directory = directory->parent;
    explanation->target = directory && !idle ? target_ref(target_table_target(directory)) : NULL;
    return explanation->reason || error_no_memory(err);
}

bool snapshot_explain(struct snapshot *snapshot, const char *path, struct explanation *explanation, struct error *err)
{
    struct tree *tree = target_table_tree(snapshot->table);
    struct directory *supposed = NULL;
    struct directory *directory = suppose(tree, path, &supposed, err);
    if (directory && supposed)
        target_table_settle(snapshot->table, NAMES_TIMEOUT_MS);
    bool explained = directory && explain(directory, explanation, err);
    if (supposed) {
        tree_remove(tree, supposed);
        target_table_settle(snapshot->table, NAMES_TIMEOUT_MS);
    }
    return explained;
}

void explanation_clear(struct explanation *explanation)
{
    free(explanation->reason);
    target_unref(explanation->target);
    *explanation = (struct explanation){0};
}

static bool admit(UNUSED void *context, UNUSED struct directory *directory)
{
    return true;
}

static void ignore_decision(UNUSED void *context, UNUSED struct directory *directory, UNUSED enum outcome before)
{
}

static void ignore_leaving(UNUSED void *context, UNUSED struct directory *directory)
{
}

static bool describe_alone(struct tree *tree, const char *path, struct metadata *metadata)
{
    struct error err = {0};
    struct directory *supposed = NULL;
    const struct directory *directory = suppose(tree, path, &supposed, &err);
    if (!directory && err.status != STATUS_INVALID)
        return false;
    tree_decide(tree);
    while (directory && directory->role == ROLE_COVERED)
        directory = directory->parent;
    return directory && directory_rule(directory) ? describe_metadata(tree, directory, metadata)
                                                  : metadata_set(metadata, "kind", target_kind_name(TARGET_CGROUP));
}

bool path_describe(const struct rule_set *rules, const char *path, struct metadata *metadata)
{
    struct tree tree = {rule_matcher_new(""), UINT_MAX, .hooks = {admit, ignore_decision, ignore_leaving}};
    bool described = tree.matcher && tree_init(&tree, rules, false) && describe_alone(&tree, path, metadata);
    tree_clear(&tree);
    rule_matcher_free(tree.matcher);
    return described;
}
