/* Mirrors the cgroup tree, from one scan and then from the kernel's notices. */
#include "tree.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/id_table.h>
#include <sensor/base/log.h>

static void destroy_node(void **item)
{
    struct cgroup_node *node = *item;
    free(node->path);
    free(node->held);
    free(node->past);
    free(node);
    *item = NULL;
}

void cgroup_tree_init(struct cgroup_tree *tree)
{
    *tree = (struct cgroup_tree){.nodes = id_table_new(destroy_node)};
    STAILQ_INIT(&tree->young);
    STAILQ_INIT(&tree->removed);
}

void cgroup_tree_release(struct cgroup_tree *tree)
{
    zhashx_destroy(&tree->nodes);
}

struct cgroup_node *cgroup_tree_find(const struct cgroup_tree *tree, uint64_t id)
{
    return zhashx_lookup(tree->nodes, &id);
}

void cgroup_tree_unref(struct cgroup_tree *tree, struct cgroup_node *node)
{
    while (node && --node->references == 0) {
        uint64_t id = node->id;
        node = node->parent;
        zhashx_delete(tree->nodes, &id);
    }
}

static char *path_of(const struct cgroup_node *node)
{
    char path[PATH_MAX];
    size_t start = sizeof path - 1;
    path[start] = '\0';
    for (; node->parent; node = node->parent) {
        size_t length = strlen(node->name);
        if (length >= start)
            return NULL;
        start -= length;
        memcpy(path + start, node->name, length);
        path[--start] = '/';
    }
    return strdup(path + start);
}

/* Its first reference is given up a grace after its removal. */
static struct cgroup_node *add_node(struct cgroup_tree *tree, uint64_t id, struct cgroup_node *parent, const char *name)
{
    size_t name_size = strlen(name) + 1;
    struct cgroup_node *node = calloc(1, sizeof *node + name_size);
    if (!node)
        return NULL;
    node->id = id;
    node->parent = parent;
    node->references = 1;
    memcpy(node->name, name, name_size);
    if (parent)
        parent->references++;
    zhashx_insert(tree->nodes, &node->id, node);
    return node;
}

static void start_youth(struct cgroup_tree *tree, struct cgroup_node *node, int64_t now_ns)
{
    node->young = true;
    node->made_ns = now_ns;
    node->path = path_of(node);
    node->references++;
    STAILQ_INSERT_TAIL(&tree->young, node, young_link);
}

void cgroup_tree_renew(struct cgroup_tree *tree, struct cgroup_node *node)
{
    if (!node->young)
        start_youth(tree, node, 0);
    node->made_ns = 0;
}

bool cgroup_tree_note_made(struct cgroup_tree *tree, uint64_t id, uint64_t parent_id, const char *name, int64_t now_ns)
{
    struct cgroup_node *parent = cgroup_tree_find(tree, parent_id);
    if (!parent || cgroup_tree_find(tree, id))
        return true;
    struct cgroup_node *node = add_node(tree, id, parent, name);
    if (node)
        start_youth(tree, node, now_ns);
    return node != NULL;
}

static void mark_removed(struct cgroup_tree *tree, struct cgroup_node *node, int64_t now_ns)
{
    if (node->removed_ns)
        return;
    node->removed_ns = now_ns;
    STAILQ_INSERT_TAIL(&tree->removed, node, removed_link);
}

void cgroup_tree_note_removed(struct cgroup_tree *tree, uint64_t id, int64_t now_ns)
{
    struct cgroup_node *node = cgroup_tree_find(tree, id);
    if (node)
        mark_removed(tree, node, now_ns);
}

void cgroup_tree_age(struct cgroup_tree *tree, int64_t now_ns)
{
    struct cgroup_node *node = NULL;
    while ((node = STAILQ_FIRST(&tree->young)) && grace_is_over(node->made_ns, now_ns)) {
        STAILQ_REMOVE_HEAD(&tree->young, young_link);
        node->young = false;
        free(steal(node->path));
        cgroup_tree_unref(tree, node);
    }
    while ((node = STAILQ_FIRST(&tree->removed)) && grace_is_over(node->removed_ns, now_ns)) {
        STAILQ_REMOVE_HEAD(&tree->removed, removed_link);
        cgroup_tree_unref(tree, node);
    }
}

/* A container can nest cgroups deeper than any path, stack or descriptor limit, so one descriptor climbs the tree. */
struct scan {
    struct cgroup_tree *tree;
    int64_t now_ns;
    int fd;
    struct cgroup_node *at;
    struct node_queue unlisted; /* a stack */
};

static bool step(struct scan *scan, const char *name, struct cgroup_node *to)
{
    int fd = openat(scan->fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return false;
    close(scan->fd);
    scan->fd = fd;
    scan->at = to;
    return true;
}

static struct cgroup_node *sight(struct scan *scan, uint64_t id, const char *name)
{
    struct cgroup_node *node = cgroup_tree_find(scan->tree, id);
    if (!node && (node = add_node(scan->tree, id, scan->at, name)) && scan->tree->scan > 1)
        start_youth(scan->tree, node, scan->now_ns);
    if (node)
        node->scan = scan->tree->scan;
    return node;
}

static bool list_children(struct scan *scan)
{
    /* A directory has a link for each subdirectory, and most cgroups have dozens of files and no child. */
    struct stat status;
    if (fstat(scan->fd, &status) == 0 && status.st_nlink == 2)
        return true;
    int fd = openat(scan->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return false;
    auto_closedir DIR *directory = fdopendir(fd);
    if (!directory) {
        close(fd);
        return false;
    }
    for (const struct dirent *entry = NULL; (entry = readdir(directory));) {
        if (entry->d_type != DT_DIR || streq(entry->d_name, ".") || streq(entry->d_name, ".."))
            continue;
        const struct cgroup_node *known = cgroup_tree_find(scan->tree, entry->d_ino);
        if (known && known->scan == scan->tree->scan)
            continue;
        struct cgroup_node *child = sight(scan, entry->d_ino, entry->d_name);
        if (!child)
            return false;
        STAILQ_INSERT_HEAD(&scan->unlisted, child, scan_link);
    }
    return true;
}

static bool list_descendants(struct scan *scan)
{
    if (!list_children(scan))
        return false;
    for (struct cgroup_node *node = NULL; (node = STAILQ_FIRST(&scan->unlisted));) {
        STAILQ_REMOVE_HEAD(&scan->unlisted, scan_link);
        while (scan->at != node->parent) {
            if (!step(scan, "..", scan->at->parent))
                return false;
        }
        if (step(scan, node->name, node) && list_children(scan))
            continue;
        if (errno == EACCES)
            log_warning("cannot list the cgroup \"%s\": permission denied, so the cgroups that it holds now are not "
                        "counted; grant CAP_DAC_READ_SEARCH",
                        node->name);
        else if (errno != ENOENT && errno != ENODEV)
            return false;
    }
    return true;
}

bool cgroup_tree_scan(struct cgroup_tree *tree, const char *base, int64_t now_ns, struct error *err)
{
    struct scan scan = {.tree = tree, .now_ns = now_ns, .fd = open(base, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    STAILQ_INIT(&scan.unlisted);
    tree->scan++;
    struct stat status;
    bool done = scan.fd >= 0 && fstat(scan.fd, &status) == 0 && (scan.at = sight(&scan, status.st_ino, "")) &&
                list_descendants(&scan);
    if (!done)
        error_format_errno(err, STATUS_FAILED, "cannot list the cgroups below %s", base);
    cleanup_close(&scan.fd);

    for (struct cgroup_node *node = zhashx_first(tree->nodes); done && node; node = zhashx_next(tree->nodes)) {
        if (node->scan != tree->scan)
            mark_removed(tree, node, now_ns);
    }
    return done;
}
