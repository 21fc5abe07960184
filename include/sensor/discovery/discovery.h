/* Watches the cgroup tree, matches rules and names targets. */
#pragma once

#include <sensor/config/config.h>
#include <sensor/data/target.h>
#include <sensor/host/hierarchy.h>

/*
 * Takes changes in the order in which they apply, and must not block. Targets are borrowed. Within one call, a removal
 * takes effect before any later addition, so an outer target that gives way is closed before its children open. Targets
 * nest only inside one that `encloses`. Each addition is followed, in time, by one removal, dismissal or exclusion,
 * except for the targets that remain when discovery stops.
 */
typedef void discovery_listener(void *context, const struct target_change *changes, size_t count);

struct discovery_options {
    const struct hierarchy *hierarchy;
    unsigned max_nesting;    /* how many targets may count one process at once; at 1 none `encloses` */
    const char *own_job;     /* the path of the cgroup of `-- COMMAND`, a job whatever the rules say; or NULL */
    const char *own_program; /* with that, its metadata `program`; it outlives the discovery */
    discovery_listener *listener;
    void *context;
    atomic_uint_fast64_t *excluded; /* is kept at the number of targets that `select` leaves out; or NULL */
};

struct discovery;

/*
 * Delivers the targets that exist before it returns, and later changes from a thread of its own. It takes a reference
 * to the config, and copies the options. NULL if the base path cannot be read, or the pod watch cannot be set up.
 */
struct discovery *discovery_start(struct config *config, const struct discovery_options *options, struct error *err);
/* Takes a reference, and soon applies the keys that change on reload. Targets that stay as they were keep their ids. */
void discovery_reload(struct discovery *discovery, struct config *config);
/*
 * For a thread that is awake once in each period anyway, which then does the safety rescans that take a small part of
 * it, and so calls the listener. It never waits for discovery's own thread, which does the others.
 */
void discovery_after_tick(struct discovery *discovery, uint64_t period_ms);
/* Delivers what the kernel has already announced, on the caller's thread. It gives up at the monotonic deadline. */
void discovery_catch_up(struct discovery *discovery, int64_t deadline_ns);
/* Delivers what the kernel has already announced, and then nothing more. Accepts NULL. */
void discovery_finish(struct discovery *discovery);
/* After that: has the kernel begin to free its watches, so that a later stop need not wait 10 ms for it. Accepts NULL.
 */
void discovery_let_go(struct discovery *discovery);
/* Finishes it if need be, and frees. Accepts NULL. */
void discovery_stop(struct discovery *discovery);

/* One look at the tree, with names looked up and no limit on nesting. For one thread at a time. */
struct snapshot;

/* Waits some seconds at most for names. The hierarchy outlives it; with none, paths can still be explained. */
struct snapshot *snapshot_take(struct config *config, const struct hierarchy *hierarchy, struct error *err);
/* Accepts NULL. */
void snapshot_free(struct snapshot *snapshot);

/* Visits every target, in no particular order. Each is borrowed. */
void snapshot_visit(const struct snapshot *snapshot, void (*visit)(void *context, struct target *target),
                    void *context);

/* What becomes of the work done in one directory. The caller clears it. */
struct explanation {
    char *reason;          /* a sentence without its full stop, as raw bytes */
    struct target *target; /* that counts it, or NULL */
};

/* `path` is below the base path, with a leading slash and no other empty, "." or ".." part. It need not exist. */
bool snapshot_explain(struct snapshot *snapshot, const char *path, struct explanation *explanation, struct error *err);
void explanation_clear(struct explanation *explanation);

/*
 * Adds what the rules say of a path, or of the container, VM, job or unit that it is part of, with no look at any
 * machine. That is always at least a `kind`. False when memory ran out.
 */
bool path_describe(const struct rule_set *rules, const char *path, struct metadata *metadata);
