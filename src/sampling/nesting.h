/* Outer minus inner: the kernel counts a cgroup with its descendants, so a target owes what those inside it counted. */
#pragma once

#include "member.h"

/* Starts zeroed but for the layout. */
struct nesting {
    const struct layout *layout;
    LIST_HEAD(, member) outers; /* the counting members that may hold others */
};

/* Makes a counting member one that others can be inside. False when memory ran out. */
bool nesting_add_outer(struct nesting *nesting, struct member *member);
/* After its inner members have moved. Its debt stays, for its last reading. */
void nesting_remove_outer(struct member *member);

bool nesting_is_inside(const struct member *inner, const struct member *outer);
/* The innermost outer member that holds this one, or NULL. */
struct member *nesting_find_outer(const struct nesting *nesting, const struct member *member);
/* How many members count around it. */
unsigned nesting_depth(const struct member *member);
/* What `member` has read so far is owed by its old outer member, and what it reads from now on by the new one. */
void nesting_move(const struct nesting *nesting, struct member *member, struct member *outer);

/* Keeps what an outer member has counted of its own, and nothing from now on. `inner` were read after it. */
void nesting_suspend(const struct nesting *nesting, struct member *outer, struct actor *const *inner, size_t count);
/* The same, but what it has counted since its last report is not kept. */
void nesting_forfeit(struct member *outer);
/* Has a suspended member count from its last read on. `inner` were read before it. */
void nesting_resume(const struct nesting *nesting, struct member *outer, struct actor *const *inner, size_t count);
/* For each member, when all readings are thrown away: it owes nothing, and an outer one is suspended. */
void nesting_restart(const struct nesting *nesting, struct member *member);

/* At a tick, at which each member was read after those around it: takes inner readings out of outer ones, and carries
 * forward what is left unpaid. */
void nesting_settle(const struct nesting *nesting, struct member *const *members, size_t count);
