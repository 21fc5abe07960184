/* Keeps a record for each candidate of the tree, and announces those that are counted. */
#include "census.h"

#include "describe.h"
#include "discovery/names/names.h"
#include "titles.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/config/selection.h>

#include <search.h>
#include <string.h>

enum {
    NOTES_A_MINUTE = 20
};

struct candidate {
    uint64_t question; /* its id among the look-ups, or 0; first, for compare_questions() */
    struct directory *directory;
    char *subject;         /* what was asked about */
    struct metadata found; /* the last answer */
    bool waiting;          /* for the first answer */
    bool selected;         /* by what is known so far */
    const char *title;
    struct target *target;
};

struct census {
    struct config *config;
    struct metadata run_labels; /* from the first config: they do not reload */
    struct discovery_options options;
    struct tree tree;
    struct names *names;
    struct titles titles;
    void *questions; /* for tsearch() */
    uint64_t last_id;
    /* Arrays of struct target_change, each with a reference. All departures go ahead of all arrivals. */
    struct buffer departures;
    struct buffer arrivals;
    size_t counted; /* without the rest of the machine */
    size_t provisional;
    bool emptiness_checked;
    bool incomplete;
    struct log_limit notes;
};

static bool run_out_of_memory(struct census *census)
{
    if (!census->incomplete)
        log_error("cannot make a target: out of memory; trying again at the next rescan");
    census->incomplete = true;
    return false;
}

static void deliver(struct census *census, struct buffer *list)
{
    struct target_change *changes = (struct target_change *)list->data;
    size_t count = list->length / sizeof *changes;
    if (count && census->options.listener)
        census->options.listener(census->options.context, changes, count);
    for (size_t i = 0; i < count; i++)
        target_unref(changes[i].target);
    buffer_free(list);
}

static void flush(struct census *census)
{
    buffer_add(&census->departures, census->arrivals.data, census->arrivals.length);
    if (!census->departures.failed)
        buffer_free(&census->arrivals);
    deliver(census, &census->departures);
    deliver(census, &census->arrivals);
}

static bool queue(struct buffer *list, enum target_change_kind kind, struct target *target)
{
    buffer_add(list, &(struct target_change){kind, target}, sizeof(struct target_change));
    if (!list->failed)
        target_ref(target);
    return !list->failed;
}

/* Cannot fail, because a departure may always go ahead of its batch. */
static void queue_departure(struct census *census, enum target_change_kind kind, struct target *target)
{
    if (queue(&census->departures, kind, target))
        return;
    deliver(census, &census->departures);
    if (census->options.listener)
        census->options.listener(census->options.context, &(struct target_change){kind, target}, 1);
}

/* Takes over the reference. */
static void set_target(struct census *census, struct candidate *candidate, struct target *target)
{
    struct target *old = candidate->target;
    if (candidate->directory->parent)
        census->counted += (size_t)((target != NULL) - (old != NULL));
    census->provisional += (size_t)((target && target->spec.provisional) - (old && old->spec.provisional));
    candidate->target = target;
    target_unref(old);
}

/* One that ends before its look-up does is judged by what is known, as after an empty answer. */
static void retire(struct census *census, struct candidate *candidate, enum target_change_kind why)
{
    struct target *target = candidate->target;
    if (target && target->spec.provisional && candidate->selected) {
        struct target_spec spec = target->spec;
        spec.provisional = false;
        struct target *confirmed = target_new(&spec, &target->metadata);
        if (confirmed) {
            set_target(census, candidate, target = confirmed);
            queue_departure(census, TARGET_UPDATED, target);
        }
    }
    if (target && target->spec.provisional && candidate->waiting && census->options.listener)
        log_limited(&census->notes, NOTES_A_MINUTE, LOG_LEVEL_WARNING,
                    "%s ended before its labels were known, so select excludes it; select by kind or by a rule's "
                    "metadata to keep such short work",
                    target->spec.path);
    if (target)
        queue_departure(census, target->spec.provisional ? TARGET_EXCLUDED : why, target);
    set_target(census, candidate, NULL);
    titles_release(&census->titles, steal(candidate->title));
}

static int compare_questions(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void withdraw_question(struct census *census, struct candidate *candidate)
{
    if (candidate->question) {
        names_forget(census->names, candidate->question);
        tdelete(candidate, &census->questions, compare_questions);
    }
    free(steal(candidate->subject));
    metadata_clear(&candidate->found);
    candidate->question = 0;
    candidate->waiting = false;
}

/* Asks once about each container, pod or domain: a reload can make a directory another, but mostly does not. */
static bool ask(struct census *census, struct candidate *candidate, const struct metadata *from_rules)
{
    char *subject = NULL;
    if (!names_subject(from_rules, &subject))
        return false;
    if (subject && candidate->subject && strcmp(subject, candidate->subject) == 0) {
        free(subject);
        return true;
    }
    withdraw_question(census, candidate);
    if (!subject)
        return true;
    candidate->subject = subject;
    candidate->question = ++census->last_id;
    if (!tsearch(candidate, &census->questions, compare_questions)) {
        withdraw_question(census, candidate);
        return false;
    }
    candidate->waiting = true;
    names_watch(census->names, candidate->question, from_rules);
    return true;
}

static void take_answers(struct census *census)
{
    uint64_t question = 0;
    for (struct metadata found = {0}; names_take(census->names, &question, &found); metadata_clear(&found)) {
        struct candidate **slot = tfind(&question, &census->questions, compare_questions);
        if (!slot)
            continue;
        struct metadata earlier = (*slot)->found;
        (*slot)->found = found;
        found = earlier;
        (*slot)->waiting = false;
        tree_refresh((*slot)->directory);
    }
}

static bool is_provisional(const struct census *census, const struct candidate *candidate)
{
    return candidate->waiting && !directory_is_imposed(candidate->directory) &&
           selection_needs_names(census->config->selection);
}

static bool on_admits(void *context, struct directory *directory)
{
    struct census *census = context;
    if (!directory->candidate)
        directory->candidate = calloc(1, sizeof *directory->candidate);
    struct candidate *candidate = directory->candidate;
    if (!candidate)
        return run_out_of_memory(census);
    candidate->directory = directory;
    auto_metadata struct metadata known = {0};
    if (!describe_metadata(&census->tree, directory, &known) || !ask(census, candidate, &known) ||
        !describe_found(candidate->directory, &candidate->found, NULL, &known))
        return run_out_of_memory(census);
    candidate->selected = directory_is_imposed(directory) || selection_admits(census->config->selection, &known);
    return candidate->selected || is_provisional(census, candidate);
}

static bool choose_title(struct census *census, struct candidate *candidate, const struct metadata *reported)
{
    const char *format = candidate->directory->parent ? census->config->target_name : NULL;
    const char *path = directory_path(candidate->directory);
    auto_metadata struct metadata known = {0};
    if (format &&
        !(metadata_merge(&known, reported) && describe_found(candidate->directory, &candidate->found, NULL, &known)))
        return false;
    auto_free char *wish = title_wish(format, &known, path);
    if (!wish || (candidate->title && title_grants(candidate->title, wish)))
        return wish;
    const char *title = titles_claim(&census->titles, wish, path);
    if (title) {
        titles_release(&census->titles, candidate->title);
        candidate->title = title;
    }
    return title;
}

static bool is_unchanged(const struct target *old, const struct target_spec *spec, const struct metadata *metadata)
{
    return old->spec.kind == spec->kind && old->spec.fallback == spec->fallback &&
           old->spec.encloses == spec->encloses && old->spec.provisional == spec->provisional &&
           strcmp(old->spec.name, spec->name) == 0 && metadata_equal(&old->metadata, metadata);
}

static bool announce(struct census *census, struct candidate *candidate)
{
    const struct directory *directory = candidate->directory;
    /* Only the base path outlives its cgroup. */
    if (candidate->target && candidate->target->spec.cgroup_id != directory->inode)
        retire(census, candidate, TARGET_REMOVED);
    auto_metadata struct metadata metadata = {0};
    if (!describe_metadata(&census->tree, directory, &metadata) ||
        !describe_found(candidate->directory, &candidate->found, census->config, &metadata) ||
        !metadata_merge(&metadata, &census->run_labels) || !choose_title(census, candidate, &metadata))
        return false;
    const struct target *old = candidate->target;
    struct target_spec spec = {
        .id = old ? old->spec.id : ++census->last_id,
        .cgroup_id = directory->inode,
        .path = directory_path(directory),
        .name = candidate->title,
        .kind = directory_rule(directory)->kind,
        .fallback = !directory_is_monitored(directory),
        .encloses = directory->role == ROLE_OUTER,
        .provisional = is_provisional(census, candidate),
        .existed = old ? old->spec.existed : directory->decided && !directory->joined,
    };
    if (old && is_unchanged(old, &spec, &metadata))
        return true;
    struct target *target = target_new(&spec, &metadata);
    if (!target || !queue(&census->arrivals, old ? TARGET_UPDATED : TARGET_ADDED, target)) {
        target_unref(target);
        return false;
    }
    set_target(census, candidate, target);
    return true;
}

static void log_outcome(struct census *census, const struct directory *directory)
{
    enum outcome outcome = directory->outcome;
    if (outcome == OUTCOME_NONE || outcome == OUTCOME_COUNTED)
        return;
    auto_buffer struct buffer why = {0};
    describe_outcome(directory, &why);
    if (!buffer_text(&why))
        return;
    /* Without the leaf rule, the user has asked for only what the other rules know. */
    if (outcome == OUTCOME_EXCLUDED ||
        (outcome == OUTCOME_UNCLAIMED && directory->parent && !directory->verdict.as_leaf))
        log_debug("%s: %s", directory->path, why.data);
    else
        log_limited(&census->notes, NOTES_A_MINUTE, outcome == OUTCOME_UNCLAIMED ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING,
                    "cgroup %s: %s", directory_path(directory), why.data);
}

static void drop_candidate(struct census *census, struct directory *directory, enum target_change_kind why)
{
    struct candidate *candidate = steal(directory->candidate);
    if (!candidate)
        return;
    retire(census, candidate, why);
    withdraw_question(census, candidate);
    free(candidate);
}

/* What a reload has come to ignore leaves the tree, too. */
static void on_leaving(void *context, struct directory *directory)
{
    struct census *census = context;
    drop_candidate(census, directory, tree_is_sealed(&census->tree, directory) ? TARGET_DISMISSED : TARGET_REMOVED);
}

void census_note(struct census *census, const struct directory *directory, enum target_change_kind kind)
{
    /* If memory has run out, its counts only wait longer, or not at all. */
    struct target *about =
        target_new(&(struct target_spec){.cgroup_id = directory->inode, .path = directory->path}, NULL);
    if (about)
        queue(&census->arrivals, kind, about);
    target_unref(about);
}

static void on_decided(void *context, struct directory *directory, enum outcome before)
{
    struct census *census = context;
    if (directory->outcome != before)
        log_outcome(census, directory);
    if (directory_is_covered(directory))
        census_note(census, directory, directory->role == ROLE_IGNORED ? TARGET_SEALED : TARGET_COVERED);
    else if (directory->parent && directory_is_vacant(directory))
        census_note(census, directory, TARGET_VACANT);
    if (!directory_is_candidate(directory)) {
        drop_candidate(census, directory, TARGET_DISMISSED);
        return;
    }
    /* A target that cannot be brought up to date goes, lest it count what those inside it count. */
    bool counted =
        directory_is_counted(directory) && (announce(census, directory->candidate) || run_out_of_memory(census));
    if (!counted && directory->candidate)
        retire(census, directory->candidate, TARGET_DISMISSED);
}

/* Once after the start and after each reload, when selection has had its say. */
static void warn_if_empty(struct census *census)
{
    const struct hierarchy *hierarchy = census->options.hierarchy;
    if (census->emptiness_checked || census->provisional || !hierarchy)
        return;
    census->emptiness_checked = true;
    if (census->counted)
        return;
    if (census->tree.root->first_child)
        log_warning("nothing matches below %s: rules or select leave out every cgroup there; run `sensor explain PATH` "
                    "on one to see why",
                    hierarchy->base);
    else
        log_warning("nothing matches below %s: it holds no cgroup yet; if containers are running, set cgroup_basepath "
                    "to a directory above them, or in a container mount the host's /sys/fs/cgroup",
                    hierarchy->base);
}

void census_commit(struct census *census)
{
    take_answers(census);
    tree_decide(&census->tree);
    flush(census);
    warn_if_empty(census);
}

static void stop_waiting(const void *slot, VISIT visit, void *context)
{
    (void)visit;
    struct candidate *candidate = *(struct candidate *const *)slot;
    if (is_provisional(context, candidate)) {
        candidate->waiting = false;
        tree_refresh(candidate->directory);
    }
}

void census_settle(struct census *census, int timeout_ms)
{
    census_commit(census);
    names_settle(census->names, timeout_ms);
    take_answers(census);
    twalk_r(census->questions, stop_waiting, census);
    census_commit(census);
}

void census_set_config(struct census *census, struct config *config)
{
    struct config *old = census->config;
    census->config = config_ref(config);
    tree_set_rules(&census->tree, config->rules, config->rest_of_machine);
    config_unref(old);
    census->emptiness_checked = false;
}

void census_retry(struct census *census)
{
    if (census->incomplete)
        census_set_config(census, census->config);
    census->incomplete = false;
}

struct census *census_new(struct config *config, const struct discovery_options *options, struct error *err)
{
    struct census *census = calloc(1, sizeof *census);
    if (!census) {
        error_no_memory(err);
        return NULL;
    }
    const struct hierarchy *hierarchy = options->hierarchy;
    census->config = config_ref(config);
    census->options = *options;
    census->tree = (struct tree){
        .matcher = rule_matcher_new(hierarchy ? hierarchy->place : ""),
        .max_nesting = options->max_nesting,
        .own_job = options->own_job,
        .hooks = {on_admits, on_decided, on_leaving, census},
    };
    if (!census->tree.matcher || !metadata_merge(&census->run_labels, &config->labels) ||
        !tree_init(&census->tree, config->rules, config->rest_of_machine))
        error_no_memory(err);
    else
        census->names = names_start(config, err);
    if (!census->names) {
        census_free(census);
        return NULL;
    }
    if (hierarchy && hierarchy->confined)
        log_warning("the sensor sees only its own cgroup namespace at %s, so it cannot find other containers; mount "
                    "the host's /sys/fs/cgroup into its container, or run it with --cgroupns=host",
                    hierarchy->base);
    return census;
}

void census_free(struct census *census)
{
    if (!census)
        return;
    census->options.listener = NULL;
    tree_clear(&census->tree);
    flush(census);
    names_stop(census->names);
    rule_matcher_free(census->tree.matcher);
    metadata_clear(&census->run_labels);
    config_unref(census->config);
    free(census);
}

struct tree *census_tree(struct census *census)
{
    return &census->tree;
}

int census_fd(const struct census *census)
{
    return names_fd(census->names);
}

struct target *census_target(const struct directory *directory)
{
    return directory->candidate ? directory->candidate->target : NULL;
}
