/*
 * Decides which target each cgroup's counts belong to: the nearest open one that encloses it. Every count goes to at
 * most one account. Needs no BPF, and is for one thread at a time.
 */
#pragma once

#include "tally.h"
#include "tree.h"

#include <sensor/data/target.h>

struct account {
    struct cgroup_node *node;
    struct account *older; /* of the same cgroup; it waits for its last read, and gets nothing more */
    uint64_t serial;       /* its rank among those that were opened late or enclose others, or 0 */
    bool ending;           /* set by the reader: nothing inside it will become a target any more */
    bool *news;            /* the reader's, or NULL; set when the sums gain something */
    struct tally *sums;    /* the reader empties it */
    void *reader;
    char path[];
};

struct accounts {
    struct cgroup_tree tree;
    zhashx_t *by_path; /* the newest account of each */
    size_t column_count;
    uint64_t last_serial;
    bool lost; /* memory ran out, and counts with it; the caller clears it */
};

void accounts_init(struct accounts *accounts, size_t column_count);
/* After every account is closed. */
void accounts_release(struct accounts *accounts);

/* Ignores a cgroup outside the tree. */
void accounts_charge(struct accounts *accounts, uint64_t cgroup_id, size_t cpu, const uint64_t *sums);
/* Whether a cgroup's own counts go to a target, or may yet. It does not look at the cgroups around it. */
bool accounts_want(const struct accounts *accounts, uint64_t cgroup_id);
/* At each tick, after the charges: hands out the counts of young cgroups that need wait no longer. */
void accounts_settle(struct accounts *accounts, int64_t now_ns);

/* The target's cgroup, found by its path if it vanished before its id was known; or NULL. */
struct cgroup_node *accounts_find(const struct accounts *accounts, const struct target_spec *spec);
/* The counts of a covered or sealed cgroup need not wait for a target, and the first of a vacant one do. */
void accounts_note(struct accounts *accounts, const struct target_spec *spec, enum target_change_kind kind);
/* For a target that `existed`, charge what has been counted before opening it. NULL when memory ran out. */
struct account *account_open(struct accounts *accounts, struct cgroup_node *node, const struct target_spec *spec);
void account_close(struct accounts *accounts, struct account *account);
