/* Keeps the directories, and decides again only along the paths that changed. */
#include "tree.h"

#include <sensor/base/paths.h>

#include <search.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

/* These two have no pattern. */
static const struct rule own_job_rule = {.name = "command", .action = RULE_MONITOR, .kind = TARGET_JOB};
static const struct rule rest_rule = {.name = "rest_of_machine", .action = RULE_MONITOR, .kind = TARGET_CGROUP};

static bool is_ignored(const struct directory *directory)
{
    return directory->verdict.deciding && directory->verdict.deciding->action == RULE_IGNORE;
}

bool directory_is_monitored(const struct directory *directory)
{
    return directory->verdict.deciding && directory->verdict.deciding->action == RULE_MONITOR;
}

bool directory_is_candidate(const struct directory *directory)
{
    return directory->role == ROLE_WHOLE || directory->role == ROLE_OUTER;
}

bool directory_is_counted(const struct directory *directory)
{
    return directory->outcome == OUTCOME_COUNTED || directory->outcome == OUTCOME_COUNTED_WITH_IGNORED;
}

bool directory_is_imposed(const struct directory *directory)
{
    return directory->verdict.deciding == &own_job_rule || directory->verdict.deciding == &rest_rule;
}

const struct rule *directory_rule(const struct directory *directory)
{
    if (directory->verdict.deciding)
        return directory->verdict.deciding;
    return directory->first_child ? directory->verdict.as_parent : directory->verdict.as_leaf;
}

const char *directory_path(const struct directory *directory)
{
    return directory->parent ? directory->path : "/";
}

struct directory *tree_next(const struct directory *directory)
{
    if (directory->first_child)
        return directory->first_child;
    while (directory && !directory->next)
        directory = directory->parent;
    return directory ? directory->next : NULL;
}

bool tree_is_sealed(const struct tree *tree, const struct directory *directory)
{
    bool leads_to_own_job = tree->own_job && path_is_inside(tree->own_job, directory->path);
    return is_ignored(directory) && !leads_to_own_job;
}

static void unlink_child(struct directory *child)
{
    *(child->previous ? &child->previous->next : &child->parent->first_child) = child->next;
    if (child->next)
        child->next->previous = child->previous;
}

static void link_child_first(struct directory *child)
{
    child->previous = NULL;
    child->next = child->parent->first_child;
    if (child->next)
        child->next->previous = child;
    child->parent->first_child = child;
}

/* Marked children go first, so that a decision finds them without passing their thousands of siblings. */
static void mark(struct directory *directory)
{
    for (; directory && !directory->marked; directory = directory->parent) {
        directory->marked = true;
        if (directory->parent) {
            unlink_child(directory);
            link_child_first(directory);
        }
    }
}

static void mark_children(struct directory *directory)
{
    for (struct directory *child = directory->first_child; child; child = child->next)
        child->marked = true;
}

void tree_refresh(struct directory *directory)
{
    directory->stale = true;
    mark(directory);
}

static void count_in_ancestors(const struct directory *directory, int change)
{
    if (!directory_is_monitored(directory))
        return;
    enum target_kind kind = directory->verdict.deciding->kind;
    for (struct directory *above = directory->parent; above; above = above->parent) {
        if (kind == TARGET_UNIT)
            above->units_inside += (uint32_t)change;
        else if (kind == TARGET_CGROUP)
            above->cgroups_inside += (uint32_t)change;
        else
            above->workloads_inside += (uint32_t)change;
    }
}

static void set_hole(struct directory *directory, bool hole)
{
    if (directory->hole == hole)
        return;
    directory->hole = hole;
    for (struct directory *above = directory->parent; above; above = above->parent)
        above->holes_inside += (uint32_t)(hole ? 1 : -1);
}

static void judge(const struct tree *tree, struct directory *directory)
{
    if (!directory->parent)
        directory->verdict = (struct rule_verdict){.deciding = tree->rest_of_machine ? &rest_rule : NULL};
    else if (tree->own_job && strcmp(directory->path, tree->own_job) == 0)
        directory->verdict = (struct rule_verdict){.deciding = &own_job_rule};
    else if (is_ignored(directory->parent))
        directory->verdict = (struct rule_verdict){.deciding = directory->parent->verdict.deciding};
    else
        directory->verdict = rule_set_judge(tree->rules, tree->matcher, directory->path);
    count_in_ancestors(directory, 1);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(a, b);
}

struct directory *tree_find(const struct tree *tree, const char *path)
{
    char **found = tfind(path, &tree->paths, compare_paths);
    return found ? (struct directory *)(*found - offsetof(struct directory, path)) : NULL;
}

struct directory *tree_add(struct tree *tree, struct directory *parent, const char *path)
{
    size_t size = strlen(path) + 1;
    struct directory *directory = calloc(1, sizeof *directory + size);
    if (!directory || !tsearch(memcpy(directory->path, path, size), &tree->paths, compare_paths)) {
        free(directory);
        return NULL;
    }
    directory->watch = -1;
    directory->parent = parent;
    if (parent) {
        directory->depth = (uint8_t)(parent->depth + 1);
        link_child_first(directory);
        /* What a reload finds below a directory that was ignored has been there, and ignored, for some time. */
        if (parent->role == ROLE_IGNORED && !is_ignored(parent)) {
            directory->role = ROLE_IGNORED;
            directory->decided = true;
        }
    }
    judge(tree, directory);
    tree_refresh(directory);
    return directory;
}

void tree_remove(struct tree *tree, struct directory *directory)
{
    while (directory->first_child)
        tree_remove(tree, directory->first_child);
    tree->hooks.leaving(tree->hooks.context, directory);
    count_in_ancestors(directory, -1);
    set_hole(directory, false);
    if (directory->parent)
        unlink_child(directory);
    mark(directory->parent);
    tdelete(directory->path, &tree->paths, compare_paths);
    free(directory);
}

bool tree_init(struct tree *tree, const struct rule_set *rules, bool rest_of_machine)
{
    tree->rules = rules;
    tree->rest_of_machine = rest_of_machine;
    tree->root = tree_add(tree, NULL, "");
    return tree->root;
}

void tree_clear(struct tree *tree)
{
    if (tree->root)
        tree_remove(tree, tree->root);
    tree->root = NULL;
}

void tree_set_rules(struct tree *tree, const struct rule_set *rules, bool rest_of_machine)
{
    tree->rules = rules;
    tree->rest_of_machine = rest_of_machine;
    for (struct directory *directory = tree->root; directory; directory = tree_next(directory)) {
        directory->workloads_inside = directory->units_inside = directory->cgroups_inside = 0;
        directory->marked = directory->stale = true;
        judge(tree, directory);
    }
}

static bool probe(const struct tree *tree, const struct directory *directory)
{
    return tree->probe && tree->probe(tree->probe_context, directory);
}

bool directory_is_vacant(const struct directory *directory)
{
    return directory->role == ROLE_PASSAGE && !directory->occupied;
}

void tree_note_joined(struct directory *directory)
{
    if (!directory_is_vacant(directory))
        return;
    directory->occupied = directory->joined = true;
    mark(directory);
}

bool tree_probe_again(struct tree *tree, struct directory *directory)
{
    bool found = directory_is_vacant(directory) && probe(tree, directory);
    if (found)
        tree_note_joined(directory);
    return found;
}

static bool gives_way(const struct directory *directory)
{
    if (!directory->parent)
        return true;
    if (!directory_is_monitored(directory))
        return directory->first_child;
    enum target_kind kind = directory->verdict.deciding->kind;
    if (kind == TARGET_UNIT)
        return directory->workloads_inside || directory->units_inside || directory->cgroups_inside;
    return directory->workloads_inside || (kind == TARGET_CGROUP && directory->cgroups_inside);
}

static bool covers_children(enum role role)
{
    return role == ROLE_WHOLE || role == ROLE_COVERED;
}

bool directory_is_covered(const struct directory *directory)
{
    return directory->parent && covers_children(directory->parent->role);
}

static enum role choose_role(const struct tree *tree, struct directory *directory)
{
    if (is_ignored(directory))
        return ROLE_IGNORED;
    if (directory_is_covered(directory))
        return ROLE_COVERED;
    if (!gives_way(directory))
        return directory_rule(directory) ? ROLE_WHOLE : ROLE_UNKNOWN;
    if (directory->role != ROLE_OUTER && directory->role != ROLE_PASSAGE)
        directory->occupied = probe(tree, directory);
    return directory_rule(directory) && (directory->occupied || !directory->parent) ? ROLE_OUTER : ROLE_PASSAGE;
}

static void assign_roles(struct tree *tree, struct directory *directory)
{
    enum role role = choose_role(tree, directory);
    if (covers_children(role) != covers_children(directory->role))
        mark_children(directory);
    directory->stale = directory->stale || role != directory->role || role == ROLE_IGNORED;
    directory->role = role;
    bool candidate = directory_is_candidate(directory);
    if (candidate && directory->stale)
        directory->admitted = tree->hooks.admits(tree->hooks.context, directory);
    set_hole(directory, role == ROLE_IGNORED || (candidate && !directory->admitted));
    for (struct directory *child = directory->first_child; child && child->marked; child = child->next)
        assign_roles(tree, child);
}

static enum outcome choose_outcome(const struct tree *tree, const struct directory *directory, unsigned nesting)
{
    if (!directory_is_candidate(directory))
        return directory->role == ROLE_PASSAGE && directory->occupied ? OUTCOME_UNCLAIMED : OUTCOME_NONE;
    if (!directory->admitted)
        return OUTCOME_EXCLUDED;
    if (directory->role == ROLE_WHOLE)
        return directory->holes_inside ? OUTCOME_COUNTED_WITH_IGNORED : OUTCOME_COUNTED;
    if (directory->parent && directory->holes_inside)
        return OUTCOME_INSEPARABLE;
    /* An outer needs a place for itself and one for the targets inside it. */
    return nesting + 2 <= tree->max_nesting ? OUTCOME_COUNTED : OUTCOME_TOO_NESTED;
}

static void assign_outcomes(struct tree *tree, struct directory *directory)
{
    unsigned nesting = directory->parent ? directory->parent->nesting : 0;
    enum outcome before = directory->outcome;
    directory->outcome = choose_outcome(tree, directory, nesting);
    nesting += directory->role == ROLE_OUTER && directory_is_counted(directory);
    if (nesting != directory->nesting)
        mark_children(directory);
    directory->nesting = (uint8_t)nesting;
    if (directory->stale || directory->outcome != before)
        tree->hooks.decided(tree->hooks.context, directory, before);
    directory->marked = directory->stale = directory->joined = false;
    directory->decided = true;
    for (struct directory *child = directory->first_child; child && child->marked; child = child->next)
        assign_outcomes(tree, child);
}

/* Two passes, because an outer's outcome depends on what selection makes of everything inside it. */
void tree_decide(struct tree *tree)
{
    if (!tree->root->marked)
        return;
    assign_roles(tree, tree->root);
    assign_outcomes(tree, tree->root);
}
