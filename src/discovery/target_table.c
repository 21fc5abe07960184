/* Keeps a record for each candidate of the tree, and announces those that are counted. */
#include "target_table.h"

#include "describe.h"
#include "discovery/names/names.h"
#include "target_names.h"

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
    bool excluded;
    const char *name;
    struct target *target;
};

struct target_table {
    struct config *config;
    struct metadata run_labels; /* from the first config: they do not reload */
    struct discovery_options options;
    struct tree tree;
    struct names *names;
    struct target_names target_names;
    void *questions; /* for tsearch() */
    uint64_t last_id;
    /* Arrays of struct target_change, each with a reference. All departures go ahead of all arrivals. */
    struct buffer departures;
    struct buffer arrivals;
    size_t counted; /* without the rest of the machine */
    size_t provisional;
    size_t excluded;
    bool emptiness_checked;
    bool incomplete;
    struct log_limit notes;
};

static bool run_out_of_memory(struct target_table *table)
{
    if (!table->incomplete)
        log_error("cannot make a target: out of memory; trying again at the next rescan");
    table->incomplete = true;
    return false;
}

static void deliver(struct target_table *table, struct buffer *list)
{
    struct target_change *changes = (struct target_change *)list->data;
    size_t count = list->length / sizeof *changes;
    if (count && table->options.listener)
        table->options.listener(table->options.context, changes, count);
    for (size_t i = 0; i < count; i++)
        target_unref(changes[i].target);
    buffer_free(list);
}

static void flush(struct target_table *table)
{
    buffer_add(&table->departures, table->arrivals.data, table->arrivals.length);
    if (!table->departures.failed)
        buffer_free(&table->arrivals);
    deliver(table, &table->departures);
    deliver(table, &table->arrivals);
}

static bool queue(struct buffer *list, enum target_change_kind kind, struct target *target)
{
    buffer_add(list, &(struct target_change){kind, target}, sizeof(struct target_change));
    if (!list->failed)
        target_ref(target);
    return !list->failed;
}

/* Cannot fail, because a departure may always go ahead of its batch. */
static void queue_departure(struct target_table *table, enum target_change_kind kind, struct target *target)
{
    if (queue(&table->departures, kind, target))
        return;
    deliver(table, &table->departures);
    if (table->options.listener)
        table->options.listener(table->options.context, &(struct target_change){kind, target}, 1);
}

/* Takes over the reference. */
static void set_target(struct target_table *table, struct candidate *candidate, struct target *target)
{
    struct target *old = candidate->target;
    if (candidate->directory->parent)
        table->counted += (size_t)((target != NULL) - (old != NULL));
    table->provisional += (size_t)((target && target->spec.provisional) - (old && old->spec.provisional));
    candidate->target = target;
    target_unref(old);
}

/* One that ends before its look-up does is judged by what is known, as after an empty answer. */
static void retire(struct target_table *table, struct candidate *candidate, enum target_change_kind why)
{
    struct target *target = candidate->target;
    if (target && target->spec.provisional && candidate->selected) {
        struct target_spec spec = target->spec;
        spec.provisional = false;
        struct target *confirmed = target_new(&spec, &target->metadata);
        if (confirmed) {
            set_target(table, candidate, target = confirmed);
            queue_departure(table, TARGET_UPDATED, target);
        }
    }
    if (target && target->spec.provisional && candidate->waiting && table->options.listener)
        log_limited(&table->notes, NOTES_A_MINUTE, LOG_LEVEL_WARNING,
                    "%s ended before its labels were known, so select excludes it; select by kind or by a rule's "
                    "metadata to keep such short work",
                    target->spec.path);
    if (target)
        queue_departure(table, target->spec.provisional ? TARGET_EXCLUDED : why, target);
    set_target(table, candidate, NULL);
    target_names_release(&table->target_names, steal(candidate->name));
}

static int compare_questions(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void withdraw_question(struct target_table *table, struct candidate *candidate)
{
    if (candidate->question) {
        names_forget(table->names, candidate->question);
        tdelete(candidate, &table->questions, compare_questions);
    }
    free(steal(candidate->subject));
    metadata_clear(&candidate->found);
    candidate->question = 0;
    candidate->waiting = false;
}

/* Asks once about each container, pod or domain: a reload can make a directory another, but mostly does not. */
static bool ask(struct target_table *table, struct candidate *candidate, const struct metadata *from_rules)
{
    char *subject = NULL;
    if (!names_subject(from_rules, &subject))
        return false;
    if (subject && candidate->subject && strcmp(subject, candidate->subject) == 0) {
        free(subject);
        return true;
    }
    withdraw_question(table, candidate);
    if (!subject)
        return true;
    candidate->subject = subject;
    candidate->question = ++table->last_id;
    if (!tsearch(candidate, &table->questions, compare_questions)) {
        withdraw_question(table, candidate);
        return false;
    }
    candidate->waiting = true;
    names_watch(table->names, candidate->question, from_rules);
    return true;
}

static void take_answers(struct target_table *table)
{
    uint64_t question = 0;
    for (struct metadata found = {0}; names_take(table->names, &question, &found); metadata_clear(&found)) {
        struct candidate **slot = tfind(&question, &table->questions, compare_questions);
        if (!slot)
            continue;
        struct metadata earlier = (*slot)->found;
        (*slot)->found = found;
        found = earlier;
        (*slot)->waiting = false;
        tree_refresh((*slot)->directory);
    }
}

static bool is_provisional(const struct target_table *table, const struct candidate *candidate)
{
    return candidate->waiting && !directory_is_imposed(candidate->directory) &&
           selection_needs_names(table->config->selection);
}

static bool on_admits(void *context, struct directory *directory)
{
    struct target_table *table = context;
    if (!directory->candidate)
        directory->candidate = calloc(1, sizeof *directory->candidate);
    struct candidate *candidate = directory->candidate;
    if (!candidate)
        return run_out_of_memory(table);
    candidate->directory = directory;
    auto_metadata struct metadata known = {0};
    if (!describe_metadata(&table->tree, directory, &known) || !ask(table, candidate, &known) ||
        !describe_found(candidate->directory, &candidate->found, NULL, &known))
        return run_out_of_memory(table);
    candidate->selected = directory_is_imposed(directory) || selection_admits(table->config->selection, &known);
    return candidate->selected || is_provisional(table, candidate);
}

static bool choose_name(struct target_table *table, struct candidate *candidate, const struct metadata *reported)
{
    const char *format = candidate->directory->parent ? table->config->target_name : NULL;
    const char *path = directory_path(candidate->directory);
    auto_metadata struct metadata known = {0};
    if (format &&
        !(metadata_merge(&known, reported) && describe_found(candidate->directory, &candidate->found, NULL, &known)))
        return false;
    auto_free char *wanted = target_name_wanted(format, &known, path);
    if (!wanted || (candidate->name && target_name_matches(candidate->name, wanted)))
        return wanted;
    const char *name = target_names_claim(&table->target_names, wanted, path);
    if (name) {
        target_names_release(&table->target_names, candidate->name);
        candidate->name = name;
    }
    return name;
}

static bool is_unchanged(const struct target *old, const struct target_spec *spec, const struct metadata *metadata)
{
    return old->spec.kind == spec->kind && old->spec.fallback == spec->fallback &&
           old->spec.encloses == spec->encloses && old->spec.provisional == spec->provisional &&
           strcmp(old->spec.name, spec->name) == 0 && metadata_equal(&old->metadata, metadata);
}

static bool announce(struct target_table *table, struct candidate *candidate)
{
    const struct directory *directory = candidate->directory;
    /* Only the base path outlives its cgroup. */
    if (candidate->target && candidate->target->spec.cgroup_id != directory->inode)
        retire(table, candidate, TARGET_REMOVED);
    auto_metadata struct metadata metadata = {0};
    bool is_own = table->options.own_program && strcmp(directory->path, table->options.own_job) == 0;
    if (!describe_metadata(&table->tree, directory, &metadata) ||
        (is_own && !metadata_set(&metadata, "program", table->options.own_program)) ||
        !describe_found(candidate->directory, &candidate->found, table->config, &metadata) ||
        !metadata_merge(&metadata, &table->run_labels) || !choose_name(table, candidate, &metadata))
        return false;
    const struct target *old = candidate->target;
    struct target_spec spec = {
        .id = old ? old->spec.id : ++table->last_id,
        .cgroup_id = directory->inode,
        .path = directory_path(directory),
        .name = candidate->name,
        .kind = directory_rule(directory)->kind,
        .fallback = !directory_is_monitored(directory),
        .encloses = directory->role == ROLE_OUTER,
        .provisional = is_provisional(table, candidate),
        .existed = old ? old->spec.existed : directory->decided && !directory->joined,
        .born = old ? old->spec.born : directory->born && !directory->decided,
    };
    if (old && is_unchanged(old, &spec, &metadata))
        return true;
    struct target *target = target_new(&spec, &metadata);
    if (!target || !queue(&table->arrivals, old ? TARGET_UPDATED : TARGET_ADDED, target)) {
        target_unref(target);
        return false;
    }
    set_target(table, candidate, target);
    return true;
}

static void log_outcome(struct target_table *table, const struct directory *directory)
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
        log_limited(&table->notes, NOTES_A_MINUTE, outcome == OUTCOME_UNCLAIMED ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING,
                    "cgroup %s: %s", directory_path(directory), why.data);
}

static void drop_candidate(struct target_table *table, struct directory *directory, enum target_change_kind why)
{
    struct candidate *candidate = steal(directory->candidate);
    if (!candidate)
        return;
    table->excluded -= candidate->excluded;
    retire(table, candidate, why);
    withdraw_question(table, candidate);
    free(candidate);
}

/* What a reload has come to ignore leaves the tree, too. */
static void on_leaving(void *context, struct directory *directory)
{
    struct target_table *table = context;
    drop_candidate(table, directory, tree_is_sealed(&table->tree, directory) ? TARGET_DISMISSED : TARGET_REMOVED);
}

void target_table_note(struct target_table *table, const struct directory *directory, enum target_change_kind kind)
{
    /* If memory has run out, its counts only wait longer, or not at all. */
    struct target *about =
        target_new(&(struct target_spec){.cgroup_id = directory->inode, .path = directory->path}, NULL);
    if (about)
        queue(&table->arrivals, kind, about);
    target_unref(about);
}

static void on_decided(void *context, struct directory *directory, enum outcome before)
{
    struct target_table *table = context;
    if (directory->outcome != before)
        log_outcome(table, directory);
    if (directory_is_covered(directory))
        target_table_note(table, directory, directory->role == ROLE_IGNORED ? TARGET_SEALED : TARGET_COVERED);
    else if (directory->parent && directory_is_vacant(directory))
        target_table_note(table, directory, TARGET_VACANT);
    if (!directory_is_candidate(directory)) {
        drop_candidate(table, directory, TARGET_DISMISSED);
        return;
    }
    if (directory->candidate) {
        table->excluded -= directory->candidate->excluded;
        directory->candidate->excluded = directory->outcome == OUTCOME_EXCLUDED;
        table->excluded += directory->candidate->excluded;
    }
    /* A target that cannot be brought up to date goes, lest it count what those inside it count. */
    bool counted = directory->candidate && directory_is_counted(directory) &&
                   (announce(table, directory->candidate) || run_out_of_memory(table));
    if (!counted && directory->candidate)
        retire(table, directory->candidate, TARGET_DISMISSED);
}

/* Once after the start and after each reload, when selection has had its say. */
static void warn_if_empty(struct target_table *table)
{
    const struct hierarchy *hierarchy = table->options.hierarchy;
    if (table->emptiness_checked || table->provisional || !hierarchy)
        return;
    table->emptiness_checked = true;
    if (table->counted)
        return;
    if (table->tree.root->first_child)
        log_warning("nothing matches below %s: rules or select leave out every cgroup there; run `sensor explain PATH` "
                    "on one to see why",
                    hierarchy->base);
    else
        log_warning("nothing matches below %s: it holds no cgroup yet; if containers are running, set cgroup_basepath "
                    "to a directory above them, or in a container mount the host's /sys/fs/cgroup",
                    hierarchy->base);
}

void target_table_commit(struct target_table *table)
{
    take_answers(table);
    tree_decide(&table->tree);
    flush(table);
    if (table->options.excluded)
        *table->options.excluded = table->excluded;
    warn_if_empty(table);
}

static void stop_waiting(const void *slot, UNUSED VISIT visit, void *context)
{
    struct candidate *candidate = *(struct candidate *const *)slot;
    if (is_provisional(context, candidate)) {
        candidate->waiting = false;
        tree_refresh(candidate->directory);
    }
}

void target_table_settle(struct target_table *table, int timeout_ms)
{
    target_table_commit(table);
    names_settle(table->names, timeout_ms);
    take_answers(table);
    twalk_r(table->questions, stop_waiting, table);
    target_table_commit(table);
}

void target_table_set_config(struct target_table *table, struct config *config)
{
    struct config *old = table->config;
    table->config = config_ref(config);
    tree_set_rules(&table->tree, config->rules, config->rest_of_machine);
    config_unref(old);
    table->emptiness_checked = false;
}

void target_table_retry(struct target_table *table)
{
    if (table->incomplete)
        target_table_set_config(table, table->config);
    table->incomplete = false;
}

struct target_table *target_table_new(struct config *config, const struct discovery_options *options, struct error *err)
{
    struct target_table *table = allocate(sizeof *table, err);
    if (!table)
        return NULL;
    const struct hierarchy *hierarchy = options->hierarchy;
    table->config = config_ref(config);
    table->options = *options;
    table->tree = (struct tree){
        .matcher = rule_matcher_new(hierarchy ? hierarchy->place : ""),
        .max_nesting = options->max_nesting,
        .own_job = options->own_job,
        .hooks = {on_admits, on_decided, on_leaving, table},
    };
    if (!table->tree.matcher || !metadata_merge(&table->run_labels, &config->labels) ||
        !tree_init(&table->tree, config->rules, config->rest_of_machine))
        error_no_memory(err);
    else
        table->names = names_start(config, err);
    if (!table->names) {
        target_table_free(table);
        return NULL;
    }
    if (hierarchy && hierarchy->confined)
        log_warning("the sensor sees only its own cgroup namespace at %s, so it cannot find other containers; mount "
                    "the host's /sys/fs/cgroup into its container, or run it with --cgroupns=host",
                    hierarchy->base);
    return table;
}

void target_table_free(struct target_table *table)
{
    if (!table)
        return;
    table->options.listener = NULL;
    tree_clear(&table->tree);
    flush(table);
    names_stop(table->names);
    rule_matcher_free(table->tree.matcher);
    metadata_clear(&table->run_labels);
    config_unref(table->config);
    free(table);
}

struct tree *target_table_tree(struct target_table *table)
{
    return &table->tree;
}

int target_table_fd(const struct target_table *table)
{
    return names_fd(table->names);
}

struct target *target_table_target(const struct directory *directory)
{
    return directory->candidate ? directory->candidate->target : NULL;
}
