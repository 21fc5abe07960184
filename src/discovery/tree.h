/* Decides which directories are targets. Pure: it is told of directories, and never looks at the kernel. */
#pragma once

#include <sensor/config/rules.h>

enum {
    TREE_MAX_DEPTH = TARGET_MAX_DEPTH
};

/* What the rules and the shape of the tree make of a directory. */
enum role {
    ROLE_UNKNOWN, /* a leaf that no rule takes */
    ROLE_IGNORED,
    ROLE_COVERED, /* part of a whole above it */
    ROLE_WHOLE,   /* a candidate, with all that is below it */
    ROLE_OUTER,   /* a candidate for its own processes: it gave way */
    ROLE_PASSAGE, /* only leads to its children */
};

/* What becomes of it once selection and nesting are known. */
enum outcome {
    OUTCOME_NONE,
    OUTCOME_COUNTED,
    OUTCOME_COUNTED_WITH_IGNORED, /* a whole, which the kernel counts with an ignored directory inside it */
    OUTCOME_EXCLUDED,
    OUTCOME_TOO_NESTED,  /* an outer beyond max_nesting */
    OUTCOME_INSEPARABLE, /* an outer that would be charged ignored or excluded work */
    OUTCOME_UNCLAIMED,   /* a passage with processes, which no rule takes */
};

struct directory {
    struct directory *parent;
    struct directory *first_child; /* those that are `marked` come first */
    struct directory *next;
    struct directory *previous;
    struct rule_verdict verdict;
    uint32_t workloads_inside; /* containers, VMs and jobs, at any depth */
    uint32_t units_inside;
    uint32_t cgroups_inside; /* that a rule monitors */
    uint32_t holes_inside;
    uint8_t depth;
    uint8_t nesting; /* how many targets count a process of a child, beside the child's own */
    enum role role : 8;
    enum outcome outcome : 8;
    bool marked : 1;  /* it or something below it must be decided again */
    bool stale : 1;   /* its metadata must be made again */
    bool decided : 1; /* at least once before */
    bool occupied : 1;
    bool joined : 1; /* a passage has got its first process since the last decision */
    bool admitted : 1;
    bool hole : 1; /* ignored or excluded */

    /* The tree's users keep these. */
    bool seen : 1;
    bool born : 1; /* it was made while its parent was followed */
    bool needs_scan : 1;
    bool trouble_logged : 1;
    int watch; /* starts as -1 */
    uint64_t inode;
    struct candidate *candidate;

    char path[]; /* "" for the base path */
};

struct tree_hooks {
    /* Whether selection admits a candidate. Asked when it becomes one, and after tree_refresh(). */
    bool (*admits)(void *context, struct directory *directory);
    /* Its role, outcome or metadata may have changed. Parents come before their children. */
    void (*decided)(void *context, struct directory *directory, enum outcome before);
    void (*leaving)(void *context, struct directory *directory);
    void *context;
};

/* Whether a directory has processes of its own. */
typedef bool tree_probe(void *context, const struct directory *directory);

/* The caller sets the members down to `probe_context`, and zeroes the others. */
struct tree {
    struct rule_matcher *matcher;
    unsigned max_nesting;
    const char *own_job;
    struct tree_hooks hooks;
    tree_probe *probe; /* NULL: none has processes */
    void *probe_context;

    const struct rule_set *rules;
    bool rest_of_machine;
    struct directory *root;
    void *paths; /* for tsearch() */
};

/* Makes the root. False when memory ran out. */
bool tree_init(struct tree *tree, const struct rule_set *rules, bool rest_of_machine);
/* Removes every directory. */
void tree_clear(struct tree *tree);

/* Changes take effect together, at the next tree_decide(), and cost no more than the depth of the directory. */

struct directory *tree_find(const struct tree *tree, const char *path);
/* `path` is a new child's, at most TREE_MAX_DEPTH deep. NULL when memory ran out. */
struct directory *tree_add(struct tree *tree, struct directory *parent, const char *path);
/* With all that is below it. */
void tree_remove(struct tree *tree, struct directory *directory);
/* A process has entered it. A passage that has had one is taken to have it for as long as it gives way. */
void tree_note_joined(struct directory *directory);
/* Probes a passage that has had no process, and says whether it now has one. */
bool tree_probe_again(struct tree *tree, struct directory *directory);
/* What is known of it has changed. */
void tree_refresh(struct directory *directory);
/* Judges and refreshes every directory. */
void tree_set_rules(struct tree *tree, const struct rule_set *rules, bool rest_of_machine);

void tree_decide(struct tree *tree);

/* The directory after this one, parents first, or NULL. */
struct directory *tree_next(const struct directory *directory);
/* Whether nothing below it can matter. */
bool tree_is_sealed(const struct tree *tree, const struct directory *directory);
bool directory_is_monitored(const struct directory *directory);
bool directory_is_candidate(const struct directory *directory);
bool directory_is_counted(const struct directory *directory);
/* Whether it is inside a whole, ignored or not. */
bool directory_is_covered(const struct directory *directory);
/* Whether it is a passage that has had no process. */
bool directory_is_vacant(const struct directory *directory);
/* The rule that makes it a candidate, or would if it had processes; or NULL. */
const struct rule *directory_rule(const struct directory *directory);
/* Whether it is a target whatever rules and selection say. */
bool directory_is_imposed(const struct directory *directory);
/* The path for messages and targets, which is "/" for the base path. */
const char *directory_path(const struct directory *directory);
