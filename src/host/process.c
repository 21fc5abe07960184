/* Finds the cgroups of processes through /proc, also from inside a cgroup namespace. */
#include <sensor/host/process.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/files.h>
#include <sensor/base/paths.h>
#include <sensor/base/text.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

/* The kernel's PROC_PID_INIT_INO and PF_EXITING. */
#define INITIAL_PID_NAMESPACE_INODE 0xeffffffcU
#define FLAG_EXITING 0x4U

enum {
    MAX_FILE_BYTES = 1 << 20,
    /* Fields of /proc/PID/stat, counted from 1. */
    FIELD_STATE = 3,
    FIELD_FLAGS = 9,
    FIELD_START = 22,
};

bool process_pids_are_hosts(struct error *err)
{
    struct stat namespace;
    return stat("/proc/self/ns/pid", &namespace) < 0 || namespace.st_ino == INITIAL_PID_NAMESPACE_INODE ||
           error_set(err, STATUS_UNSUPPORTED,
                     "the sensor does not see the host's PIDs; run it with `--pid=host`, or with `hostPID: true`");
}

/* The path in the line of the hierarchy, for the caller to free; "" for the root. */
static char *path_in(int version, const char *membership)
{
    auto_free char *copy = strdup(membership);
    for (char *lines = copy, *line = NULL; (line = strsep(&lines, "\n"));) {
        const char *number = strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        bool found = version == 2 && strcmp(number, "0") == 0;
        for (const char *name = NULL; version == 1 && (name = strsep(&controllers, ","));)
            found |= strcmp(name, "perf_event") == 0;
        if (found && line)
            return strdup(strcmp(line, "/") == 0 ? "" : line);
    }
    return NULL;
}

char *process_view_cgroup(const struct process_view *view, const char *membership)
{
    auto_free char *spelled = path_in(view->hierarchy.version, membership);
    if (!spelled)
        return NULL;
    const char *path = spelled;
    unsigned up = 0;
    for (const char *rest = NULL; (rest = path_below(path, "/..")); up++)
        path = rest;
    if (up > view->hierarchy.levels_up || (up < view->hierarchy.levels_up && !*view->namespace_root))
        return NULL;
    const char *shared_end = view->namespace_root;
    for (; up < view->hierarchy.levels_up; up++)
        shared_end = strchrnul(shared_end + 1, '/');
    auto_free char *whole = text_format("%.*s%s", (int)(shared_end - view->namespace_root), view->namespace_root, path);
    const char *inside = whole ? path_below(whole, view->hierarchy.place) : NULL;
    return inside ? strdup(*inside ? inside : "/") : NULL;
}

static bool holds_this_process(const char *directory, const char *own_path)
{
    auto_free char *path = text_format("%s%s/cgroup.procs", directory, own_path);
    auto_fclose FILE *file = path ? fopen(path, "re") : NULL;
    char line[32];
    while (file && fgets(line, sizeof line, file))
        if (strtol(line, NULL, 10) == getpid())
            return true;
    return false;
}

/* Extends `path` by `levels` directories, to the one below which this process has the cgroup `own_path`. */
static bool find_namespace_root(char path[PATH_MAX], unsigned levels, const char *own_path)
{
    if (!levels)
        return holds_this_process(path, own_path);
    size_t length = strlen(path);
    auto_closedir DIR *directory = opendir(path);
    for (const struct dirent *entry = NULL; directory && (entry = readdir(directory));)
        if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
            (size_t)snprintf(path + length, PATH_MAX - length, "/%s", entry->d_name) < PATH_MAX - length &&
            find_namespace_root(path, levels - 1, own_path))
            return true;
    return false;
}

bool process_view_open(struct process_view *view, const struct hierarchy *hierarchy, struct error *err)
{
    *view = (struct process_view){*hierarchy, ""};
    auto_free char *first = file_read(AT_FDCWD, "/proc/1/cgroup", MAX_FILE_BYTES, NULL, err);
    if (!first)
        return error_set(err, STATUS_UNSUPPORTED,
                         "/proc hides the processes of other users; mount it without hidepid, or in the service's "
                         "unit set ProtectProc=default");
    if (!hierarchy->levels_up || !hierarchy->ancestor_length)
        return true;
    /* The kernel does not tell a namespace the names of the cgroups above it. */
    auto_free char *membership = file_read(AT_FDCWD, "/proc/self/cgroup", MAX_FILE_BYTES, NULL, err);
    auto_free char *own_path = membership ? path_in(hierarchy->version, membership) : NULL;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s", (int)hierarchy->ancestor_length, hierarchy->base);
    if (!own_path || path_below(own_path, "/..") || !find_namespace_root(path, hierarchy->levels_up, own_path))
        return error_set(err, STATUS_UNSUPPORTED,
                         "cannot find the sensor's cgroup namespace below %.*s; run it with `--cgroupns=host`",
                         (int)hierarchy->ancestor_length, hierarchy->base);
    snprintf(view->namespace_root, sizeof view->namespace_root, "%s", path + hierarchy->ancestor_length);
    return true;
}

int process_open(uint32_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%" PRIu32, pid);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* The state is read last, because v1 puts a process that is ending into the root cgroup. */
bool process_read(const struct process_view *view, int directory, struct process *process)
{
    struct error err;
    auto_free char *membership = file_read(directory, "cgroup", MAX_FILE_BYTES, NULL, &err);
    auto_free char *status = membership ? file_read(directory, "stat", MAX_FILE_BYTES, NULL, &err) : NULL;
    char *fields = status ? strrchr(status, ')') : NULL; /* the name may hold anything */
    const char *field = strsep(&fields, " ");
    for (int number = FIELD_STATE; field && number <= FIELD_START; number++) {
        field = strsep(&fields, " ");
        if (field && number == FIELD_FLAGS && (strtoul(field, NULL, 10) & FLAG_EXITING))
            return false;
    }
    if (!field)
        return false;
    *process = (struct process){strtoll(field, NULL, 10) * (NS_PER_S / sysconf(_SC_CLK_TCK)),
                                process_view_cgroup(view, membership)};
    return true;
}
