/* Follows cgroup directories. An event is only a hint to look at a path: the inode says what is there. */
#include "watcher.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stddef.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#define CAME (IN_CREATE | IN_MOVED_TO) /* cgroup v1 can rename */
#define WENT (IN_DELETE | IN_MOVED_FROM)
#define FIRST_PID_NAMESPACE_INODE 0xEFFFFFFCU

enum {
    EVENTS_BYTES = 32 << 10,
    LEAF_LINKS = 2,
    RESCANS_FOR_ALL_LEAVES = 8,
    TROUBLES_A_MINUTE = 10,
};

struct watcher {
    const struct hierarchy *hierarchy;
    struct target_table *table;
    struct tree *tree;
    dev_t device;
    bool follow;
    bool blind;     /* to the processes of other PID namespaces */
    bool base_gone; /* the next three hold until a scan finds otherwise */
    bool short_of_watches;
    bool no_leaf_watches;
    bool shortage_logged;
    bool routine; /* the scan under way has no reason to doubt inotify */
    bool witness; /* a directory that is new to the tree has only just been made */
    unsigned rescans;
    int inotify;
    void *watches; /* for tsearch(): pointers to directories' `watch` */
    struct log_limit troubles;
    size_t base_length;
    char path[2 * PATH_MAX + NAME_MAX]; /* the base path, then the path at hand */
};

/* The absolute path of a directory or of a name in it, until the next call. */
static const char *locate(struct watcher *watcher, const struct directory *directory, const char *name)
{
    char *end = stpcpy(watcher->path + watcher->base_length, directory->path);
    if (name)
        stpcpy(stpcpy(end, "/"), name);
    return watcher->path;
}

/* The path below the base path of what was last located. */
static const char *located(const struct watcher *watcher)
{
    return watcher->path + watcher->base_length;
}

static bool is_gone(int error)
{
    return error == ENOENT || error == ENODEV || error == ENOTDIR;
}

static void log_trouble(struct watcher *watcher, struct directory *directory, int error)
{
    if (is_gone(error) || directory->trouble_logged)
        return;
    directory->trouble_logged = true;
    struct error err;
    errno = error;
    error_set_errno(&err, STATUS_FAILED, "cannot find the cgroups in %.800s", locate(watcher, directory, NULL));
    log_limited(&watcher->troubles, TROUBLES_A_MINUTE, LOG_LEVEL_WARNING, "%s; %s", err.message,
                error == EACCES ? "make it readable, or grant CAP_DAC_READ_SEARCH"
                                : "they stay part of it, and each rescan tries again");
}

static int compare_watches(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static struct directory *watched_by(const struct watcher *watcher, int watch)
{
    char **found = tfind(&watch, &watcher->watches, compare_watches);
    return found ? (struct directory *)(*found - offsetof(struct directory, watch)) : NULL;
}

/* Only a directory that gives way needs to hear of writes to its files, and a container has dozens as it starts. */
static void watch_writes(struct watcher *watcher, const struct directory *directory)
{
    if (directory->watch < 0)
        return;
    int id =
        inotify_add_watch(watcher->inotify, locate(watcher, directory, NULL), IN_MODIFY | IN_MASK_ADD | IN_ONLYDIR);
    if (id >= 0 && !watched_by(watcher, id)) /* the path was made again */
        inotify_rm_watch(watcher->inotify, id);
}

/* The watch comes first, so that no process joins between the two. */
static bool has_processes(void *context, const struct directory *directory)
{
    struct watcher *watcher = context;
    if (!directory->inode)
        return false;
    watch_writes(watcher, directory);
    if (watcher->blind && directory_is_monitored(directory))
        return true;
    /* cgroup.procs would not do: it fails in a threaded cgroup, and lists the threads' processes in its parent. */
    const char *list = watcher->hierarchy->version == 1 ? "tasks" : "cgroup.threads";
    auto_close int fd = open(locate(watcher, directory, list), O_RDONLY | O_CLOEXEC);
    char first = 0;
    return fd >= 0 && read(fd, &first, 1) == 1;
}

static void forget_watch(struct watcher *watcher, struct directory *directory)
{
    tdelete(&directory->watch, &watcher->watches, compare_watches);
    directory->watch = -1;
}

/* Most kernels keep the watch of a removed cgroup, and the cgroup with it. */
static void unwatch(struct watcher *watcher, struct directory *directory)
{
    if (directory->watch < 0)
        return;
    inotify_rm_watch(watcher->inotify, directory->watch);
    forget_watch(watcher, directory);
}

static void note_shortage(struct watcher *watcher, const char *limit)
{
    if (!watcher->shortage_logged)
        log_warning("cannot watch every cgroup: the limit on inotify is reached; scanning every second instead, which "
                    "misses the start of new work; raise the sysctl fs.inotify.%s, or ignore subtrees",
                    limit);
    watcher->short_of_watches = watcher->shortage_logged = true;
}

static void watch(struct watcher *watcher, struct directory *directory)
{
    if (directory->watch >= 0 || watcher->inotify < 0)
        return;
    int id = inotify_add_watch(watcher->inotify, locate(watcher, directory, NULL), CAME | WENT | IN_ONLYDIR);
    if (id < 0) {
        if (errno == ENOSPC || errno == ENOMEM)
            note_shortage(watcher, "max_user_watches");
        else
            log_trouble(watcher, directory, errno);
        return;
    }
    struct directory *before_rename = watched_by(watcher, id);
    if (before_rename)
        forget_watch(watcher, before_rename);
    directory->watch = id;
    if (!tsearch(&directory->watch, &watcher->watches, compare_watches))
        unwatch(watcher, directory);
}

/* New cgroups appear mostly beside others, so when watches run short a parent takes a leaf's. */
static void watch_parent(struct watcher *watcher, struct directory *directory)
{
    watch(watcher, directory);
    if (directory->watch >= 0 || !watcher->short_of_watches || watcher->no_leaf_watches)
        return;
    struct directory *leaf = watcher->tree->root;
    while (leaf && (leaf->watch < 0 || leaf->first_child || leaf->needs_scan || !leaf->parent))
        leaf = tree_next(leaf);
    watcher->no_leaf_watches = !leaf;
    if (leaf) {
        unwatch(watcher, leaf);
        watch(watcher, directory);
    }
}

static void drop(struct watcher *watcher, struct directory *directory);

static void drop_children(struct watcher *watcher, struct directory *directory)
{
    while (directory->first_child)
        drop(watcher, directory->first_child);
}

static void drop(struct watcher *watcher, struct directory *directory)
{
    drop_children(watcher, directory);
    unwatch(watcher, directory);
    tree_remove(watcher->tree, directory);
}

static struct directory *add(struct watcher *watcher, struct directory *parent, const char *name)
{
    if (parent->depth >= TREE_MAX_DEPTH || strlen(locate(watcher, parent, name)) >= PATH_MAX - NAME_MAX) {
        log_trouble(watcher, parent, ENAMETOOLONG);
        return NULL;
    }
    struct directory *directory = tree_add(watcher->tree, parent, located(watcher));
    if (!directory)
        log_trouble(watcher, parent, ENOMEM);
    else
        directory->born = watcher->witness;
    return directory;
}

static struct directory *find_child(struct watcher *watcher, const struct directory *parent, const char *name)
{
    locate(watcher, parent, name);
    return tree_find(watcher->tree, located(watcher));
}

/*
 * Makes the tree hold the directory that `status` describes, and notes whether there is more to find inside. The inode
 * is read before the watch is set, so one that is replaced in between is mended by its parent's next event.
 */
static struct directory *admit(struct watcher *watcher, struct directory *parent, const char *name,
                               const struct stat *status)
{
    struct directory *directory = find_child(watcher, parent, name);
    if (directory && directory->inode != status->st_ino)
        drop(watcher, steal(directory));
    if (!directory && !(directory = add(watcher, parent, name)))
        return NULL;
    directory->inode = status->st_ino;
    if (tree_is_sealed(watcher->tree, directory)) {
        drop_children(watcher, directory);
        unwatch(watcher, directory);
        return directory;
    }
    directory->needs_scan = directory->first_child || status->st_nlink != LEAF_LINKS;
    if (directory->watch < 0 && watcher->inotify >= 0 && !watcher->short_of_watches) {
        watch(watcher, directory);
        struct stat now;
        if (stat(locate(watcher, directory, NULL), &now) == 0 && now.st_nlink != LEAF_LINKS)
            directory->needs_scan = true;
    }
    return directory;
}

/*
 * A listing gives each child's inode, but whether a leaf is still a leaf takes a stat(), which is most of a scan's
 * cost. So where a watch already says so, routine scans take turns to check.
 */
static bool needs_no_look(const struct watcher *watcher, const struct directory *child, ino_t inode)
{
    return watcher->routine && child && child->inode == inode && child->watch >= 0 && !child->first_child &&
           ((unsigned)child->watch + watcher->rescans) % RESCANS_FOR_ALL_LEAVES != 0;
}

/* Marks the children that are there as seen. False if the list may be incomplete. */
static bool list_children(struct watcher *watcher, struct directory *directory)
{
    auto_closedir DIR *listing = opendir(locate(watcher, directory, NULL));
    while (listing) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry)
            break;
        if (entry->d_type != DT_DIR || strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        struct directory *child = find_child(watcher, directory, entry->d_name);
        if (!needs_no_look(watcher, child, entry->d_ino)) {
            struct stat status;
            bool there = fstatat(dirfd(listing), entry->d_name, &status, 0) == 0;
            if (!there && !is_gone(errno))
                break;
            child =
                there && status.st_dev == watcher->device ? admit(watcher, directory, entry->d_name, &status) : NULL;
        }
        if (child)
            child->seen = true;
    }
    if (!errno || is_gone(errno))
        return true;
    log_trouble(watcher, directory, errno);
    return false;
}

/* The listing is closed before any descent, so a scan needs one descriptor at any depth. */
static void scan(struct watcher *watcher, struct directory *directory)
{
    bool witness = watcher->witness;
    watcher->witness &= !directory->trouble_logged; /* it may have had children that could not be seen */
    watch_parent(watcher, directory);
    bool complete = list_children(watcher, directory);
    directory->needs_scan = false;
    for (struct directory *child = directory->first_child, *next = NULL; child; child = next) {
        next = child->next;
        if (complete && !child->seen) {
            drop(watcher, child);
            continue;
        }
        child->seen = false;
        if (child->needs_scan)
            scan(watcher, child);
    }
    watcher->witness = witness;
    if (tree_probe_again(watcher->tree, directory) && watcher->routine && directory->parent)
        log_limited(&watcher->troubles, TROUBLES_A_MINUTE, LOG_LEVEL_WARNING,
                    "cgroup %s: only a rescan found the processes beside its sub-directories, so their work until now "
                    "is not its own in the reports; lower cgroup-discovery-interval to find them sooner",
                    directory->path);
}

/* The base path has no watched parent, and may come and go, as a runtime's slice does. */
static bool check_base(struct watcher *watcher)
{
    struct directory *root = watcher->tree->root;
    struct stat status;
    bool there = stat(watcher->hierarchy->base, &status) == 0 && status.st_dev == watcher->device;
    if (!there && !watcher->base_gone)
        log_warning("the cgroup base path %s is gone; waiting for it to come back", watcher->hierarchy->base);
    watcher->base_gone = !there;
    if (!there || status.st_ino != root->inode) {
        drop_children(watcher, root);
        unwatch(watcher, root);
    }
    if (there && status.st_ino != root->inode) {
        root->inode = status.st_ino;
        tree_refresh(root);
    }
    return there;
}

void watcher_scan(struct watcher *watcher)
{
    watcher->short_of_watches = watcher->no_leaf_watches = false;
    if (watcher->follow && watcher->inotify < 0 && (watcher->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) < 0)
        note_shortage(watcher, "max_user_instances");
    if (!check_base(watcher))
        return;
    scan(watcher, watcher->tree->root);
    if (watcher->shortage_logged && !watcher->short_of_watches)
        log_info("every cgroup is watched again");
    watcher->shortage_logged = watcher->short_of_watches;
}

void watcher_rescan(struct watcher *watcher)
{
    watcher->rescans++;
    watcher->routine = watcher->witness = true;
    watcher_scan(watcher);
    watcher->routine = watcher->witness = false;
}

/* The BPF back end can still report it, and the other says that it missed it. */
static void announce_departed(struct watcher *watcher, struct directory *parent, const char *name)
{
    struct directory *directory = find_child(watcher, parent, name) ? NULL : add(watcher, parent, name);
    if (!directory)
        return;
    if (directory_is_monitored(directory))
        target_table_commit(watcher->table);
    else if (directory_is_covered(directory))
        target_table_note(watcher->table, directory,
                          tree_is_sealed(watcher->tree, directory) ? TARGET_SEALED : TARGET_COVERED);
    drop(watcher, directory);
}

static const struct inotify_event *event_after(const struct inotify_event *event)
{
    return (const struct inotify_event *)(event->name + event->len);
}

/* If so, whatever has that path now is another cgroup, with an event of its own. */
static bool is_deleted_later(const struct inotify_event *event, const struct inotify_event *end)
{
    for (const struct inotify_event *later = event_after(event); later < end; later = event_after(later))
        if (later->mask & IN_DELETE && later->wd == event->wd && strcmp(later->name, event->name) == 0)
            return true;
    return false;
}

static void on_came(struct watcher *watcher, struct directory *parent, const char *name, bool deleted_later)
{
    struct stat status;
    if (deleted_later || stat(locate(watcher, parent, name), &status) < 0) {
        if (deleted_later || is_gone(errno))
            announce_departed(watcher, parent, name);
        else
            log_trouble(watcher, parent, errno);
        return;
    }
    struct directory *directory = admit(watcher, parent, name, &status);
    if (directory && directory->needs_scan)
        scan(watcher, directory);
    target_table_commit(watcher->table);
}

static void on_went(struct watcher *watcher, struct directory *parent, const char *name)
{
    struct directory *directory = find_child(watcher, parent, name);
    struct stat status;
    if (directory && (stat(watcher->path, &status) < 0 || status.st_ino != directory->inode))
        drop(watcher, directory);
}

/* The write is proof enough: the process may have left again, and the BPF back end still has its work. */
static void on_written(struct watcher *watcher, struct directory *directory, const char *name)
{
    if (strcmp(name, "cgroup.procs") == 0 || strcmp(name, "cgroup.threads") == 0 || strcmp(name, "tasks") == 0)
        tree_note_joined(directory);
    else if (strcmp(name, "cgroup.events") == 0) /* the only sign, if any, of a process that was started there */
        tree_probe_again(watcher->tree, directory);
}

static void apply(struct watcher *watcher, const struct inotify_event *event, const struct inotify_event *end)
{
    if (event->mask & IN_Q_OVERFLOW) {
        log_limited(&watcher->troubles, TROUBLES_A_MINUTE, LOG_LEVEL_WARNING,
                    "the inotify queue overflowed, so cgroups that came and went meanwhile are missed; scanning for "
                    "the others; raise the sysctl fs.inotify.max_queued_events");
        watcher_scan(watcher);
        return;
    }
    struct directory *directory = watched_by(watcher, event->wd);
    if (directory && event->mask & IN_IGNORED)
        forget_watch(watcher, directory);
    if (directory && event->mask & IN_MODIFY && event->len)
        on_written(watcher, directory, event->name);
    if (!directory || !(event->mask & IN_ISDIR))
        return;
    if (event->mask & CAME)
        on_came(watcher, directory, event->name, is_deleted_later(event, end));
    else if (event->mask & WENT)
        on_went(watcher, directory, event->name);
}

bool watcher_read(struct watcher *watcher)
{
    _Alignas(struct inotify_event) char events[EVENTS_BYTES];
    ssize_t size = read(watcher->inotify, events, sizeof events);
    if (size <= 0)
        return false;
    const struct inotify_event *end = (const struct inotify_event *)(events + size);
    for (const struct inotify_event *event = (const void *)events; event < end; event = event_after(event)) {
        watcher->witness = !(event->mask & IN_MOVED_TO);
        apply(watcher, event, end);
    }
    watcher->witness = false;
    target_table_commit(watcher->table);
    return true;
}

struct watcher *watcher_new(const struct hierarchy *hierarchy, struct target_table *table, bool follow,
                            struct error *err)
{
    struct stat base;
    auto_close int fd = open(hierarchy->base, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &base) < 0) {
        error_set_errno(err, STATUS_UNSUPPORTED, "cannot read the cgroup base path %s", hierarchy->base);
        return NULL;
    }
    struct watcher *watcher = allocate(sizeof *watcher, err);
    if (!watcher)
        return NULL;
    watcher->hierarchy = hierarchy;
    watcher->table = table;
    watcher->tree = target_table_tree(table);
    watcher->device = base.st_dev;
    watcher->follow = follow;
    watcher->inotify = -1;
    watcher->base_length = (size_t)(stpcpy(watcher->path, hierarchy->base) - watcher->path);
    /* v2 lists such a process as 0, but v1 leaves it out. */
    struct stat namespace;
    watcher->blind = hierarchy->version == 1 && stat("/proc/self/ns/pid", &namespace) == 0 &&
                     namespace.st_ino != FIRST_PID_NAMESPACE_INODE;
    watcher->tree->probe = has_processes;
    watcher->tree->probe_context = watcher;
    return watcher;
}

static void keep(UNUSED void *watch)
{
}

static void remove_watch(const void *node, VISIT visit, void *watcher)
{
    if (visit == postorder || visit == leaf)
        inotify_rm_watch(((struct watcher *)watcher)->inotify, **(int *const *)node);
}

void watcher_let_go(struct watcher *watcher)
{
    twalk_r(watcher->watches, remove_watch, watcher);
}

void watcher_free(struct watcher *watcher)
{
    if (!watcher)
        return;
    watcher->tree->probe = NULL;
    tdestroy(watcher->watches, keep);
    cleanup_close(&watcher->inotify);
    free(watcher);
}

int watcher_fd(const struct watcher *watcher)
{
    return watcher->inotify;
}

bool watcher_has_gaps(const struct watcher *watcher)
{
    return watcher->short_of_watches || watcher->base_gone;
}
