/* Passes each cgroup's counts to its target, holding those of a new cgroup until discovery has had its say. */
#include "accounts.h"

#include <sensor/base/cleanup.h>

#include <czmq.h>

#define ANY_SERIAL UINT64_MAX

void accounts_init(struct accounts *accounts, size_t column_count)
{
    *accounts = (struct accounts){.by_path = zhashx_new(), .column_count = column_count};
    zhashx_set_key_duplicator(accounts->by_path, NULL);
    zhashx_set_key_destructor(accounts->by_path, NULL);
    cgroup_tree_init(&accounts->tree);
}

void accounts_release(struct accounts *accounts)
{
    zhashx_destroy(&accounts->by_path);
    cgroup_tree_release(&accounts->tree);
}

static void tell_reader(const struct account *account)
{
    if (account->news)
        *account->news = true;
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

void accounts_charge(struct accounts *accounts, uint64_t cgroup_id, size_t cpu, const uint64_t *sums)
{
    struct cgroup_node *node = cgroup_tree_find(&accounts->tree, cgroup_id);
    if (!node)
        return;
    /* Its first process: discovery is about to hear of that, as of a new cgroup. */
    if (node->vacant && !node->account) {
        node->vacant = node->claimed = false;
        cgroup_tree_renew(&accounts->tree, node);
    }
    if (node->young && !node->claimed) {
        accounts->lost |= !tally_add(&node->held, cpu, sums, accounts->column_count);
        return;
    }
    struct account *account = nearest_account(accounts, node, ANY_SERIAL);
    if (account) {
        accounts->lost |= !tally_add(&account->sums, cpu, sums, accounts->column_count);
        tell_reader(account);
    }
}

bool accounts_want(const struct accounts *accounts, uint64_t cgroup_id)
{
    const struct cgroup_node *node = cgroup_tree_find(&accounts->tree, cgroup_id);
    return node && (node->account || node->young || node->vacant);
}

/* With no account the counts are nobody's. */
static void release(struct accounts *accounts, struct tally **counts, struct account *account)
{
    if (account && *counts) {
        accounts->lost |= !tally_move(&account->sums, counts, accounts->column_count);
        tell_reader(account);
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

static void settle(struct accounts *accounts, const struct cgroup_node *node, struct tally **counts, uint64_t serial,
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
        if (!node->past)
            node->past_serial = late->serial;
        accounts->lost |= !tally_move(&node->past, &node->held, accounts->column_count);
    }
}

struct account *account_open(struct accounts *accounts, struct cgroup_node *node, const struct target_spec *spec)
{
    size_t path_size = strlen(spec->path) + 1;
    struct account *account = calloc(1, sizeof *account + path_size);
    if (!account)
        return NULL;
    memcpy(account->path, spec->path, path_size);
    account->node = node;
    account->older = node->account;
    node->account = account;
    node->claimed = true;
    node->sealed = false;
    node->vacant &= !spec->encloses;
    node->references++;
    /* An update would keep the old key, which is freed with its account. */
    zhashx_delete(accounts->by_path, account->path);
    zhashx_insert(accounts->by_path, account->path, account);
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
    free(account->sums);
    free(account);
}
