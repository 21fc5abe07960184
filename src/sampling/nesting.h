/* Outer minus inner: the kernel counts a cgroup with its descendants, so inner targets overlap an outer one. */
#pragma once

#include "monitor_table.h"

/* Starts zeroed but for the layout. */
struct nesting {
    const struct layout *layout;
    LIST_HEAD(, monitor) outers; /* the counting monitors that may hold others */
};

/* Makes a counting monitor one that others can be inside. False when memory ran out. */
bool nesting_add_outer(struct nesting *nesting, struct monitor *monitor);
/* After its inner monitors have moved. Its overlap stays, for its last reading. */
void nesting_remove_outer(struct monitor *monitor);

bool nesting_is_inside(const struct monitor *inner, const struct monitor *outer);
/* The innermost outer monitor that holds this one, or NULL. */
struct monitor *nesting_find_outer(const struct nesting *nesting, const struct monitor *monitor);
/* How many monitors count around it. */
unsigned nesting_depth(const struct monitor *monitor);
/* What `monitor` has read so far overlaps its old outer monitor, and what it reads from now on the new one. */
void nesting_move(const struct nesting *nesting, struct monitor *monitor, struct monitor *outer);

/* Keeps what an outer monitor has counted of its own, and nothing from now on. `inner` were read after it. */
void nesting_suspend(const struct nesting *nesting, struct monitor *outer, struct actor *const *inner, size_t count);
/* The same, but what it has counted since its last report is not kept. */
void nesting_forfeit(struct monitor *outer);
/* Has a suspended monitor count from its last read on. `inner` were read before it. */
void nesting_resume(const struct nesting *nesting, struct monitor *outer, struct actor *const *inner, size_t count);
/* For each monitor, when all readings are thrown away: nothing overlaps it, and an outer one is suspended. */
void nesting_restart(const struct nesting *nesting, struct monitor *monitor);

/* At a tick, at which each monitor was read after those around it: takes inner readings out of outer ones, and carries
 * forward the overlap that is left. */
void nesting_settle(const struct nesting *nesting, struct monitor *const *monitors, size_t count);
