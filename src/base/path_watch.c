/* Resolves a path step by step, and has inotify watch each step itself, so that its neighbours wake nobody. */
#include <sensor/base/path_watch.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/text.h>

#include <errno.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define GONE (IN_DELETE_SELF | IN_MOVE_SELF)
#define NAME_CAME (IN_CREATE | IN_MOVED_TO)
#define NAME_WENT (IN_DELETE | IN_MOVED_FROM)
/* A rename over a file or a link shows as a change of its count of links. */
#define CONTENT (GONE | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE)

enum {
    MAX_LINKS = 40,
    ZFS_MAGIC = 0x2fc12fc1,
};

/* Those that change only through this kernel. */
static bool is_local(const char *directory)
{
    static const uint32_t types[] = {EXT4_SUPER_MAGIC,      XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC,      ZFS_MAGIC,       TMPFS_MAGIC,
                                     OVERLAYFS_SUPER_MAGIC, RAMFS_MAGIC,     SQUASHFS_MAGIC};
    struct statfs status;
    if (statfs(directory, &status) < 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if ((uint32_t)status.f_type == types[i])
            return true;
    return false;
}

static bool watch_step(struct path_watch *watch, const char *path, uint32_t events)
{
    int id = inotify_add_watch(watch->fd, path, events | IN_DONT_FOLLOW | IN_MASK_ADD);
    if (id >= 0)
        buffer_add(&watch->ids, &id, sizeof id);
    return id >= 0 && !watch->ids.failed;
}

/* Only its parent tells at once of a directory that is removed while somebody holds it open. */
static bool watch_names(struct path_watch *watch, const char *directory, uint32_t events)
{
    auto_free char *parent = text_format("%s/..", directory);
    return parent && watch_step(watch, parent, IN_DELETE | IN_MOVED_TO) && watch_step(watch, directory, events);
}

static bool follow(struct path_watch *watch, const char *directory, const char *rest, unsigned links_left);

static bool follow_link(struct path_watch *watch, const char *directory, const char *link, const char *rest,
                        unsigned links_left)
{
    auto_free char *text = calloc(1, PATH_MAX + 1);
    if (!text || !links_left || !watch_step(watch, link, CONTENT) || readlink(link, text, PATH_MAX) < 0)
        return false;
    auto_free char *path = text_format("%s/%s", text, rest);
    return path && follow(watch, *path == '/' ? "/" : directory, path, links_left - 1);
}

/* `directory` has no link in it. A step that changes under the walk fails it, or is heard of. */
static bool follow(struct path_watch *watch, const char *directory, const char *rest, unsigned links_left)
{
    rest += strspn(rest, "/");
    if (!is_local(directory))
        return false;
    if (!*rest)
        return watch_names(watch, directory, NAME_CAME | NAME_WENT | IN_ATTRIB);
    size_t length = strcspn(rest, "/");
    auto_free char *step = text_format("%s/%.*s", directory, (int)length, rest);
    struct stat status;
    if (!step)
        return false;
    if (lstat(step, &status) < 0)
        return errno == ENOENT && watch_names(watch, directory, NAME_CAME) && lstat(step, &status) < 0;
    if (S_ISLNK(status.st_mode))
        return follow_link(watch, directory, step, rest + length, links_left);
    if (S_ISDIR(status.st_mode))
        return watch_step(watch, step, GONE) && follow(watch, step, rest + length, links_left);
    /* A file may be mounted by itself. */
    return is_local(step) && watch_step(watch, step, CONTENT);
}

bool path_watch_add(struct path_watch *watch, const char *path)
{
    if (watch->fd < 0)
        watch->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    return watch->fd >= 0 && follow(watch, *path == '/' ? "/" : ".", path, MAX_LINKS);
}

void path_watch_forget(struct path_watch *watch)
{
    const int *ids = (const int *)watch->ids.data;
    for (size_t i = 0; i < watch->ids.length / sizeof *ids; i++)
        inotify_rm_watch(watch->fd, ids[i]);
    buffer_free(&watch->ids);
    char events[sizeof(struct inotify_event) + PATH_MAX];
    while (watch->fd >= 0 && read(watch->fd, events, sizeof events) > 0)
        ;
}

void path_watch_close(struct path_watch *watch)
{
    buffer_free(&watch->ids);
    cleanup_close(&watch->fd);
}
