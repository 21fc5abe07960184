/* Finds the cgroup hierarchy that carries perf_event, and those beside it, in the mount table. */
#include <sensor/host/hierarchy.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/paths.h>

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define USUAL_PLACE "/sys/fs/cgroup"

enum {
    MOUNT_TABLE_MAX_BYTES = 64 << 20,
    MEMBERSHIP_MAX_BYTES = 1 << 20,
};

/* A mount of a cgroup hierarchy. It points into the text of the table. */
struct mount {
    const char *point;
    const char *root; /* the cgroup that is mounted, as seen from this process's cgroup namespace */
    const char *options;
    dev_t device;
    int version;
    bool counts; /* it carries perf_event */
};

/* The mounts that matter to one base path. `point` is NULL in those that were not found. */
struct candidates {
    struct mount around;  /* the one that the base path is in */
    struct mount below;   /* the best that counts, below the base path */
    struct mount overall; /* the best that counts */
};

/* The table spells white space and backslashes as \NNN in octal. */
static char *unescape(char *text)
{
    char *out = text;
    for (const char *in = text; *in; out++) {
        bool escaped = in[0] == '\\' && strspn(in + 1, "01234567") >= 3;
        *out = (char)(escaped ? (in[1] - '0') * 64 + (in[2] - '0') * 8 + (in[3] - '0') : *in);
        in += escaped ? 4 : 1;
    }
    *out = '\0';
    return text;
}

/* Whether a line of mount options or of /proc/self/cgroup lists a v1 controller. */
static bool lists_controller(const char *text, const char *controller)
{
    for (const char *at = text; (at = strstr(at, controller)); at++)
        if ((at == text || strchr(",:", at[-1])) && strchr(",:", at[strlen(controller)]))
            return true;
    return false;
}

/* False for a mount of anything else, and for one that a later mount hides. */
static bool parse_mount(char *line, bool bound_to_v1, struct mount *mount)
{
    char *tail = strstr(line, " - cgroup");
    if (!tail)
        return false;
    *tail = '\0';
    tail += strlen(" - ");
    const char *type = strsep(&tail, " ");
    strsep(&tail, " ");
    strsep(&line, " ");
    strsep(&line, " ");
    const char *major = strsep(&line, ":");
    const char *minor = strsep(&line, " ");
    char *root = strsep(&line, " ");
    char *point = strsep(&line, " ");
    if (!point || !tail)
        return false;
    *mount = (struct mount){
        .point = unescape(point),
        .root = unescape(root),
        .options = tail,
        .device = makedev((unsigned)strtoul(major, NULL, 10), (unsigned)strtoul(minor, NULL, 10)),
        .version = strcmp(type, "cgroup2") == 0 ? 2 : 1,
    };
    mount->counts = mount->version == 2 ? !bound_to_v1 : lists_controller(tail, "perf_event");
    struct stat status;
    return stat(mount->point, &status) == 0 && status.st_dev == mount->device;
}

/* Only the true root has release_agent on v1, and only it lacks cgroup.events on v2. */
static bool shows_whole_machine(const struct mount *mount)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", mount->point, mount->version == 1 ? "release_agent" : "cgroup.events");
    return (access(path, F_OK) == 0) == (mount->version == 1);
}

static int preference(const struct mount *mount)
{
    return mount->point ? 1 + (path_below(mount->point, USUAL_PLACE) != NULL) + 2 * shows_whole_machine(mount) : 0;
}

static struct candidates find_candidates(char *table, bool bound_to_v1, const char *base)
{
    struct candidates found = {0};
    struct mount mount;
    for (char *line = NULL; (line = strsep(&table, "\n"));) {
        if (!parse_mount(line, bound_to_v1, &mount))
            continue;
        if (path_below(base, mount.point) && (!found.around.point || path_below(mount.point, found.around.point)))
            found.around = mount;
        if (mount.counts && path_below(mount.point, base) && preference(&mount) > preference(&found.below))
            found.below = mount;
        if (mount.counts && preference(&mount) > preference(&found.overall))
            found.overall = mount;
    }
    return found;
}

static bool advise(const struct candidates *found, bool bound_to_v1, struct error *err)
{
    if (found->overall.point)
        return error_advise(err, "set cgroup_basepath to %s or a directory below it, or leave it out",
                            found->overall.point);
    return error_advise(err, "in a container, mount the host's " USUAL_PLACE "; on a host, run `mount -t %s DIR`",
                        bound_to_v1 ? "cgroup -o perf_event none" : "cgroup2 none");
}

/* A cgroup outside this process's namespace is spelled from there, as in "/../../system.slice". The root is "". */
static const char *place_of(const struct mount *mount)
{
    const char *root = mount->root;
    while (path_below(root, "/.."))
        root += strlen("/..");
    return strcmp(root, "/") == 0 ? root + 1 : root;
}

static bool describe(const struct mount *mount, const char *base, const char *membership, struct hierarchy *hierarchy,
                     struct error *err)
{
    const char *root = place_of(mount);
    const char *rest = base + strlen(mount->point);
    *hierarchy = (struct hierarchy){.version = mount->version,
                                    .levels_up = (unsigned)((size_t)(root - mount->root) / strlen("/..")),
                                    .ancestor_length = *root ? 0 : strlen(mount->point)};
    snprintf(hierarchy->base, sizeof hierarchy->base, "%s", base);
    if (snprintf(hierarchy->place, PATH_MAX, "%s%s", root, rest) >= PATH_MAX)
        return error_set(err, STATUS_UNSUPPORTED, "the cgroup path of %s is too long", base);

    char own_line_end[PATH_MAX + 2];
    snprintf(own_line_end, sizeof own_line_end, ":%s\n", mount->root);
    bool own = strcmp(mount->root, "/") == 0 || (root == mount->root && strstr(membership, own_line_end));
    hierarchy->confined = !*rest && own && !shows_whole_machine(mount);
    return true;
}

bool hierarchy_find(const char *basepath, struct hierarchy *hierarchy, struct error *err)
{
    auto_free char *table = file_read(AT_FDCWD, "/proc/self/mountinfo", MOUNT_TABLE_MAX_BYTES, NULL, err);
    auto_free char *membership =
        table ? file_read(AT_FDCWD, "/proc/self/cgroup", MEMBERSHIP_MAX_BYTES, NULL, err) : NULL;
    if (!membership) {
        err->status = STATUS_UNSUPPORTED;
        return error_advise(err, "the sensor needs /proc and a kernel with cgroups");
    }
    bool bound_to_v1 = lists_controller(membership, "perf_event");

    char base[PATH_MAX];
    auto_close int fd = open(basepath ? basepath : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool exists = fd >= 0 && realpath(basepath ? basepath : "/", base);
    if (!exists)
        error_set_errno(err, STATUS_UNSUPPORTED, "cannot use the cgroup base path %s", basepath ? basepath : "/");
    struct candidates found = find_candidates(table, bound_to_v1, exists ? base : "/");
    if (!exists)
        return advise(&found, bound_to_v1, err);
    if (found.around.counts)
        return describe(&found.around, base, membership, hierarchy, err);
    if (found.below.point)
        return describe(&found.below, found.below.point, membership, hierarchy, err);

    if (!found.overall.point)
        error_set(err, STATUS_UNSUPPORTED, "no mounted cgroup hierarchy carries perf_event");
    else
        error_set(err, STATUS_UNSUPPORTED, "the cgroup base path %s is %s", basepath,
                  found.around.point ? "in a hierarchy that does not carry perf_event" : "not in a cgroup hierarchy");
    return advise(&found, bound_to_v1, err);
}

bool hierarchy_find_sibling(const struct hierarchy *hierarchy, const char *controller, char base[PATH_MAX],
                            char top[PATH_MAX])
{
    struct error ignored;
    auto_free char *table = file_read(AT_FDCWD, "/proc/self/mountinfo", MOUNT_TABLE_MAX_BYTES, NULL, &ignored);
    struct mount best = {0};
    struct mount mount;
    for (char *rest = table, *line = NULL; (line = strsep(&rest, "\n"));)
        if (parse_mount(line, false, &mount) &&
            (controller ? mount.version == 1 && lists_controller(mount.options, controller) : mount.version == 2) &&
            path_below(hierarchy->place, place_of(&mount)) && preference(&mount) > preference(&best))
            best = mount;
    return best.point && snprintf(top, PATH_MAX, "%s", best.point) < PATH_MAX &&
           snprintf(base, PATH_MAX, "%s%s", best.point, hierarchy->place + strlen(place_of(&best))) < PATH_MAX;
}
