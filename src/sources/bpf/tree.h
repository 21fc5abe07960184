/* The cgroups below the base path, by the ids that the BPF program charges. For one thread at a time. */
#pragma once

#include <sensor/base/clock.h>
#include <sensor/base/error.h>

#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

/* How long a new cgroup stays young, and how long a removed one is remembered. */
#define TREE_GRACE_NS (2 * NS_PER_S)

struct account;
struct tally;
/* czmq.h brings grp.h, whose `struct group` is not the plan's. */
typedef struct _zhashx_t zhashx_t;

struct cgroup_node {
    uint64_t id;
    struct cgroup_node *parent; /* NULL for the base */
    size_t references;          /* from its children, its accounts and the tree's queues */
    int64_t made_ns;            /* when the tree learnt of it; set while it is young */
    int64_t removed_ns;         /* likewise; 0 while it exists */
    char *path;                 /* below the base; set while it is young, unless it is too long */
    unsigned scan;              /* the last that saw it */
    bool young;
    STAILQ_ENTRY(cgroup_node) young_link, removed_link, scan_link;

    /* Kept by accounts.c. */
    struct account *account; /* the newest that is open */
    bool claimed;            /* it has had one */
    bool covered;            /* discovery has said that it needs none */
    bool sealed;             /* nor does any cgroup inside it */
    bool vacant;             /* discovery has said that it will need one if anything runs in it */
    struct tally *held;      /* counts that wait for one; freed with the node */
    struct tally *past;      /* likewise, but from before an account around it was opened late */
    uint64_t past_serial;    /* of the first such account */

    char name[];
};

STAILQ_HEAD(node_queue, cgroup_node);

struct cgroup_tree {
    zhashx_t *nodes;
    struct node_queue young;   /* oldest first */
    struct node_queue removed; /* likewise */
    unsigned scan;
};

void cgroup_tree_init(struct cgroup_tree *tree);
void cgroup_tree_release(struct cgroup_tree *tree);

/* Brings the tree in line with the directory. What the first scan finds is old; what later ones add is young. */
bool cgroup_tree_scan(struct cgroup_tree *tree, const char *base, int64_t now_ns, struct error *err);
/* Ignores a cgroup that is known, or whose parent is not. False when memory ran out. */
bool cgroup_tree_note_made(struct cgroup_tree *tree, uint64_t id, uint64_t parent_id, const char *name, int64_t now_ns);
void cgroup_tree_note_removed(struct cgroup_tree *tree, uint64_t id, int64_t now_ns);
/* Makes it young again, with a `made_ns` of 0 for the caller to set before the tree next ages. */
void cgroup_tree_renew(struct cgroup_tree *tree, struct cgroup_node *node);
/* Ends the grace of those that were made or removed long enough ago. */
void cgroup_tree_age(struct cgroup_tree *tree, int64_t now_ns);

struct cgroup_node *cgroup_tree_find(const struct cgroup_tree *tree, uint64_t id);
void cgroup_tree_unref(struct cgroup_tree *tree, struct cgroup_node *node);

static inline bool grace_is_over(int64_t since_ns, int64_t now_ns)
{
    return now_ns - since_ns >= TREE_GRACE_NS;
}
