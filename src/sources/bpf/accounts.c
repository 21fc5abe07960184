/* Passes each cgroup's counts to its target, holding those of a new cgroup until discovery has had its say. */
#include "accounts.h"

#include <sensor/base/cleanup.h>

#include <czmq.h>

#define ANY_SERIAL UINT64_MAX

void accounts_init(struct accounts *accounts, size_t cpu_limit, size_t column_count)
{
    *accounts = (struct accounts){.by_path = zhashx_new(), .cpu_limit = cpu_limit, .column_count = column_count};
    cgroup_tree_init(&accounts->tree);
}

void accounts_release(struct accounts *accounts)
{
    zhashx_destroy(&accounts->by_path);
    cgroup_tree_release(&accounts->tree);
}

static size_t sum_count(const struct accounts *accounts)
{
    return accounts->cpu_limit * accounts->column_count;
}

static void add(uint64_t *to, const uint64_t *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[i] += from[i];
}

/* Discovery sees one cgroup where a path was made, removed and made again before it looked. */
static struct account *heir_of(const struct accounts *accounts, const struct cgroup_node *node)
{
    return node->removed_ns && node->path && !node->claimed ? zhashx_lookup(accounts->by_path, node->path) : NULL;
}

/* Passes over the accounts that were opened late from `serial` on. */
static struct account *nearest_account(const struct accounts *accounts, const struct cgroup_node *node, uint64_t serial)
{
    for (; node; node = node->parent) {
        struct account *account = node->account ? node->account : heir_of(accounts, node);
        while (account && account->serial >= serial)
            account = account->older;
        if (account)
            return account;
    }
    return NULL;
}

bool accounts_charge(struct accounts *accounts, uint64_t cgroup_id, size_t cpu, const uint64_t *sums)
{
    struct cgroup_node *node = cgroup_tree_find(&accounts->tree, cgroup_id);
    if (!node)
        return true;
    /* Its first process: discovery is about to hear of that, as of a new cgroup. */
    if (node->vacant && !node->account) {
        node->vacant = node->claimed = false;
        cgroup_tree_renew(&accounts->tree, node);
    }
    size_t offset = cpu * accounts->column_count;
    if (node->young && !node->claimed) {
        if (!node->held && !(node->held = calloc(sum_count(accounts), sizeof *node->held)))
            return false;
        add(node->held + offset, sums, accounts->column_count);
        return true;
    }
    struct account *account = nearest_account(accounts, node, ANY_SERIAL);
    if (account) {
        add(account->sums + offset, sums, accounts->column_count);
        account->charged = true;
    }
    return true;
}

/* With no account the counts are nobody's. */
static void release(const struct accounts *accounts, uint64_t **counts, struct account *account)
{
    if (account && *counts) {
        add(account->sums, *counts, sum_count(accounts));
        account->charged = true;
    }
    free(steal(*counts));
}

/* Whether discovery may yet make a target of the cgroup, or of one between it and its nearest account. */
static bool may_get_nearer_account(const struct cgroup_node *node, const struct account *nearest)
{
    if (!nearest)
        return true;
    bool undecided = false;
    for (; !nearest->ending && node && node != nearest->node; node = node->parent) {
        /* A seal outlives the target that it was for, but then only the rest of the machine can be around it. */
        if (node->sealed && nearest->node->parent)
            undecided = false;
        undecided |= node->young && !node->claimed && !node->covered;
    }
    return undecided;
}

static void settle(const struct accounts *accounts, const struct cgroup_node *node, uint64_t **counts, uint64_t serial,
                   int64_t now_ns)
{
    struct account *nearest = nearest_account(accounts, node, serial);
    if (heir_of(accounts, node) || grace_is_over(node->made_ns, now_ns) || !may_get_nearer_account(node, nearest))
        release(accounts, counts, nearest);
}

void accounts_settle(struct accounts *accounts, int64_t now_ns)
{
    struct cgroup_node *node = NULL;
    STAILQ_FOREACH(node, &accounts->tree.young, young_link)
    {
        if (!node->made_ns)
            node->made_ns = now_ns;
        if (node->held)
            settle(accounts, node, &node->held, ANY_SERIAL, now_ns);
        if (node->past)
            settle(accounts, node, &node->past, node->past_serial, now_ns);
    }
    cgroup_tree_age(&accounts->tree, now_ns);
}

struct cgroup_node *accounts_find(const struct accounts *accounts, const struct target_spec *spec)
{
    if (spec->cgroup_id)
        return cgroup_tree_find(&accounts->tree, spec->cgroup_id);
    struct cgroup_node *found = NULL;
    struct cgroup_node *node = NULL;
    STAILQ_FOREACH(node, &accounts->tree.young, young_link)
    {
        if (!node->removed_ns || !node->path || !streq(node->path, spec->path))
            continue;
        if (!node->claimed && !node->covered)
            return node;
        found = node;
    }
    return found;
}

void accounts_note(struct accounts *accounts, const struct target_spec *spec, enum target_change_kind kind)
{
    struct cgroup_node *node = accounts_find(accounts, spec);
    if (!node)
        return;
    node->sealed = kind == TARGET_SEALED;
    node->covered = kind == TARGET_COVERED || node->sealed;
    node->vacant = kind == TARGET_VACANT;
}

static bool is_within(const struct cgroup_node *node, const struct cgroup_node *outer)
{
    while (node && node != outer)
        node = node->parent;
    return node != NULL;
}

/* The counts are not handed out yet: a cgroup inside may be a target of its own that discovery is about to announce. */
static void set_past_aside(struct accounts *accounts, const struct account *late, bool earlier_lives_too)
{
    struct cgroup_node *node = NULL;
    STAILQ_FOREACH(node, &accounts->tree.young, young_link)
    {
        if (!node->held || !(is_within(node, late->node) || (earlier_lives_too && heir_of(accounts, node) == late)))
            continue;
        if (node->past) {
            add(node->past, node->held, sum_count(accounts));
            free(steal(node->held));
        } else {
            node->past = steal(node->held);
            node->past_serial = late->serial;
        }
    }
}

struct account *account_open(struct accounts *accounts, struct cgroup_node *node, const struct target_spec *spec)
{
    struct account *account = calloc(1, sizeof *account + sum_count(accounts) * sizeof *account->sums);
    if (!account || !(account->path = strdup(spec->path))) {
        free(account);
        return NULL;
    }
    account->node = node;
    account->older = node->account;
    node->account = account;
    node->claimed = true;
    node->sealed = false;
    node->vacant &= !spec->encloses;
    node->references++;
    zhashx_update(accounts->by_path, account->path, account);
    if (!spec->existed) {
        release(accounts, &node->held, account);
        release(accounts, &node->past, account);
    }
    /* What waits inside an enclosing target was never its own. */
    if (spec->existed || spec->encloses) {
        account->serial = ++accounts->last_serial;
        set_past_aside(accounts, account, spec->existed);
    }
    release(accounts, &node->past, nearest_account(accounts, node, node->past_serial));
    return account;
}

void account_close(struct accounts *accounts, struct account *account)
{
    struct account **link = &account->node->account;
    while (*link != account)
        link = &(*link)->older;
    *link = account->older;
    if (zhashx_lookup(accounts->by_path, account->path) == account)
        zhashx_delete(accounts->by_path, account->path);
    cgroup_tree_unref(&accounts->tree, account->node);
    free(account->path);
    free(account);
}
