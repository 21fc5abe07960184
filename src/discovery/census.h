/* Turns the tree's decisions into targets: metadata, names, selection and the changes that the listener gets. */
#pragma once

#include "tree.h"

#include <sensor/discovery/discovery.h>

struct census;

/* Holds a reference to the config. The hierarchy and the listener may be NULL. */
struct census *census_new(struct config *config, const struct discovery_options *options, struct error *err);
/* Tells the listener nothing. Accepts NULL. */
void census_free(struct census *census);

struct tree *census_tree(struct census *census);
/* Readable when a commit has answers of look-ups to take in. */
int census_fd(const struct census *census);

/* Takes effect at the next commit. */
void census_set_config(struct census *census, struct config *config);
/* Decides on all that changed since the last one, and tells the listener in one call. */
void census_commit(struct census *census);
/* Commits, waits this long at most for look-ups, and judges those that are still unanswered by what is known. */
void census_settle(struct census *census, int timeout_ms);
/* Has the next commit tell the listener about a directory that is no target. */
void census_note(struct census *census, const struct directory *directory, enum target_change_kind kind);
/* Has the next commit try again what failed for lack of memory. */
void census_retry(struct census *census);

/* The directory's target, or NULL. */
struct target *census_target(const struct directory *directory);
