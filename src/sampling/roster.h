/* Every member: by id, by state and rank, and by name. */
#pragma once

#include "member.h"

#include <czmq.h>

/* One for each kind of target, and then for the targets that enclose others, one for each depth, deepest first. */
enum {
    FIRST_OUTER_RANK = TARGET_CGROUP + 1,
    RANK_COUNT = FIRST_OUTER_RANK + TARGET_MAX_DEPTH,
};

TAILQ_HEAD(member_queue, member);

struct roster {
    zhashx_t *by_id;                                            /* the members that discovery still knows */
    struct member_queue queues[MEMBER_STATE_COUNT][RANK_COUNT]; /* oldest first */
    size_t in_state[MEMBER_STATE_COUNT];
    struct member **members; /* all of them; in the order of reports after roster_sort() */
    struct actor **scratch;  /* room for a pointer to each, and one more */
    size_t count;
    size_t capacity;
    bool sorted;
};

/* False when memory ran out. */
bool roster_init(struct roster *roster);
/* Closes what is still open. Accepts a zeroed one. */
void roster_clear(struct roster *roster);

/* A waiting member, or NULL when memory ran out. */
struct member *roster_add(struct roster *roster, struct target *target);
struct member *roster_find(const struct roster *roster, uint64_t id);
void roster_update(struct roster *roster, struct member *member, struct target *target);
/* Marks it removed. It stays a member until it has ended and been swept. */
void roster_forget(struct roster *roster, struct member *member);
void roster_move(struct roster *roster, struct member *member, enum member_state state);

/* The oldest of the best rank from `from_rank` on, and the newest of the worst; or NULL. */
struct member *roster_first(const struct roster *roster, enum member_state state, size_t from_rank);
struct member *roster_last(const struct roster *roster, enum member_state state);

/* By name; among namesakes, removed members come before their successor. */
void roster_sort(struct roster *roster);
/* Frees the ended members. */
void roster_sweep(struct roster *roster);
