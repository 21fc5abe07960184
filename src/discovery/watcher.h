/* Keeps the tree equal to the kernel's, by inotify and by scans. */
#pragma once

#include "target_table.h"

struct watcher;

/* Borrows both. Without `follow` it sets no watches, and is good only for scans. */
struct watcher *watcher_new(const struct hierarchy *hierarchy, struct target_table *table, bool follow,
                            struct error *err);
/* Accepts NULL. */
void watcher_free(struct watcher *watcher);

/* Readable when events wait. It can be -1, and change at a scan. */
/* Removes the watches. Only watcher_free() may follow. */
void watcher_let_go(struct watcher *watcher);
int watcher_fd(const struct watcher *watcher);
/* Applies and commits one batch of events. False if there was none. */
bool watcher_read(struct watcher *watcher);
/* Compares the whole tree and mends the watches. The caller commits. */
void watcher_scan(struct watcher *watcher);
/* The same as a routine, which looks inside only some of the leaves that are watched. */
void watcher_rescan(struct watcher *watcher);
/* Whether some changes can only be found by a scan. */
bool watcher_has_gaps(const struct watcher *watcher);
