/* Turns the tree's decisions into targets: metadata, names, selection and the changes that the listener gets. */
#pragma once

#include "tree.h"

#include <sensor/discovery/discovery.h>

struct target_table;

/* Holds a reference to the config. The hierarchy and the listener may be NULL. */
struct target_table *target_table_new(struct config *config, const struct discovery_options *options,
                                      struct error *err);
/* Tells the listener nothing. Accepts NULL. */
void target_table_free(struct target_table *table);

struct tree *target_table_tree(struct target_table *table);
/* Readable when a commit has answers of look-ups to take in. */
int target_table_fd(const struct target_table *table);

/* Takes effect at the next commit. */
void target_table_set_config(struct target_table *table, struct config *config);
/* Decides on all that changed since the last one, and tells the listener in one call. */
void target_table_commit(struct target_table *table);
/* Commits, waits this long at most for look-ups, and judges those that are still unanswered by what is known. */
void target_table_settle(struct target_table *table, int timeout_ms);
/* Has the next commit tell the listener about a directory that is no target. */
void target_table_note(struct target_table *table, const struct directory *directory, enum target_change_kind kind);
/* Has the next commit try again what failed for lack of memory. */
void target_table_retry(struct target_table *table);

/* The directory's target, or NULL. */
struct target *target_table_target(const struct directory *directory);
