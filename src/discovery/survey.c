/* Runs discovery once, for the commands that show its decisions. */
#include <sensor/discovery/discovery.h>

#include "census.h"
#include "describe.h"
#include "watcher.h"

#include <sensor/base/cleanup.h>

#include <string.h>

enum {
    NAMES_TIMEOUT_MS = 6000
};

struct survey {
    struct census *census;
    struct watcher *watcher;
};

struct survey *survey_take(struct config *config, const struct hierarchy *hierarchy, struct error *err)
{
    struct survey *survey = calloc(1, sizeof *survey);
    if (!survey) {
        error_no_memory(err);
        return NULL;
    }
    struct discovery_options options = {.hierarchy = hierarchy, .max_nesting = UINT_MAX};
    survey->census = census_new(config, &options, err);
    if (!survey->census || (hierarchy && !(survey->watcher = watcher_new(hierarchy, survey->census, false, err)))) {
        survey_free(survey);
        return NULL;
    }
    if (hierarchy)
        watcher_scan(survey->watcher);
    census_settle(survey->census, NAMES_TIMEOUT_MS);
    return survey;
}

void survey_free(struct survey *survey)
{
    if (!survey)
        return;
    watcher_free(survey->watcher);
    census_free(survey->census);
    free(survey);
}

void survey_visit(const struct survey *survey, void (*visit)(void *context, struct target *target), void *context)
{
    for (struct directory *directory = census_tree(survey->census)->root; directory; directory = tree_next(directory))
        if (census_target(directory))
            visit(context, census_target(directory));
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
    while (directory && !census_target(directory))
        directory = directory->parent;
    explanation->target = directory && !idle ? target_ref(census_target(directory)) : NULL;
    return explanation->reason || error_no_memory(err);
}

bool survey_explain(struct survey *survey, const char *path, struct explanation *explanation, struct error *err)
{
    struct tree *tree = census_tree(survey->census);
    struct directory *supposed = NULL;
    struct directory *directory = suppose(tree, path, &supposed, err);
    if (directory && supposed)
        census_settle(survey->census, NAMES_TIMEOUT_MS);
    bool explained = directory && explain(directory, explanation, err);
    if (supposed) {
        tree_remove(tree, supposed);
        census_settle(survey->census, NAMES_TIMEOUT_MS);
    }
    return explained;
}

void explanation_clear(struct explanation *explanation)
{
    free(explanation->reason);
    target_unref(explanation->target);
    *explanation = (struct explanation){0};
}
