/* Makes, fills and removes the cgroup in which commands are measured. */
#include "job.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/log.h>
#include <sensor/base/paths.h>
#include <sensor/host/own_limits.h>

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

enum {
    PROCESS_LIST_MAX_BYTES = 64 << 20,
    REMOVAL_ATTEMPTS = 200,
    REMOVAL_PAUSE_US = 5000,
};

static bool make_below(struct job *job, const struct hierarchy *hierarchy, const char *parent)
{
    char directory[PATH_MAX];
    /* Process ids repeat across containers and after a crash, so the name gets a random end. */
    snprintf(directory, sizeof directory, "%s%s/sensor-run-%d-XXXXXX", hierarchy->base, parent, (int)getpid());
    if (!mkdtemp(directory))
        return false;
    chmod(directory, 0755);
    memcpy(job->directory, directory, sizeof directory);
    job->path = job->directory + strlen(hierarchy->base);
    return true;
}

/* Below the sensor's own cgroup where that is watched, so that the command stays under its caller's limits. */
bool job_make(struct job *job, const struct hierarchy *hierarchy, struct error *err)
{
    auto_free char *own = own_cgroup(hierarchy->version == 1 ? "perf_event" : "");
    bool watched = own && path_is_inside(own, hierarchy->place);
    return (watched && make_below(job, hierarchy, path_below(own, hierarchy->place))) ||
           make_below(job, hierarchy, "") ||
           error_set_errno(err, STATUS_UNSUPPORTED, "cannot make a cgroup for the command in %s", hierarchy->base);
}

static bool move_process(const char *directory, const char *pid)
{
    char path[PATH_MAX + sizeof "/cgroup.procs"];
    snprintf(path, sizeof path, "%s/cgroup.procs", directory);
    auto_close int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && file_write_all(fd, pid, strlen(pid));
}

bool job_admit(const struct job *job, pid_t pid)
{
    char text[16];
    snprintf(text, sizeof text, "%d", (int)pid);
    return move_process(job->directory, text);
}

/* Returns how many processes it moved. */
static size_t empty_into(const char *directory, const char *destination)
{
    char path[PATH_MAX + sizeof "/cgroup.procs"];
    snprintf(path, sizeof path, "%s/cgroup.procs", directory);
    struct error ignored;
    auto_free char *pids = file_read(AT_FDCWD, path, PROCESS_LIST_MAX_BYTES, NULL, &ignored);
    size_t moved = 0;
    for (char *rest = pids; rest;) {
        const char *pid = strsep(&rest, "\n");
        /* A process of another namespace is listed as 0, which written back would mean this one. */
        moved += *pid && strcmp(pid, "0") != 0 && move_process(destination, pid);
    }
    return moved;
}

static size_t empty_tree(char *top, bool removes)
{
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%.*s", (int)(strrchr(top, '/') - top), top);
    size_t moved = 0;
    FTS *walk = fts_open((char *[]){top, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    for (const FTSENT *entry = NULL; walk && (entry = fts_read(walk));) {
        if (entry->fts_info != FTS_DP)
            continue;
        moved += empty_into(entry->fts_path, parent);
        if (removes || entry->fts_level != FTS_ROOTLEVEL)
            rmdir(entry->fts_path);
    }
    if (walk)
        fts_close(walk);
    return moved;
}

size_t job_empty(struct job *job)
{
    return empty_tree(job->directory, false);
}

size_t job_remove(struct job *job)
{
    size_t moved = 0;
    /* A process that is exiting can be neither moved nor left behind. */
    for (int attempt = 0; job->path && rmdir(job->directory) < 0 && errno != ENOENT; attempt++) {
        if (attempt == REMOVAL_ATTEMPTS) {
            log_warning("cannot remove %s: %m; remove it when its processes have ended", job->directory);
            break;
        }
        if (attempt)
            usleep(REMOVAL_PAUSE_US);
        moved += empty_tree(job->directory, true);
    }
    job->path = NULL;
    return moved;
}
