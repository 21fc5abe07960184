/* Makes, fills and removes a command's cgroups in the sibling hierarchies. */
#include "job_twins.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/log.h>
#include <sensor/base/text.h>
#include <sensor/sources/cgroup_siblings.h>

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum {
    PROCESS_LIST_MAX_BYTES = 64 << 20,
    REMOVAL_ATTEMPTS = 200,
    REMOVAL_PAUSE_US = 5000,
};

/* With NULL the first; NULL after the last. */
static const char *next_text(const struct buffer *texts, const char *text)
{
    size_t at = text ? (size_t)(text - texts->data) + strlen(text) + 1 : 0;
    return at < texts->length ? texts->data + at : NULL;
}

void job_twins_make(struct job_twins *twins, const struct config *config, const struct hierarchy *hierarchy,
                    const char *path)
{
    auto_buffer struct buffer parents = {0};
    cgroup_siblings_list(config, hierarchy, &parents);
    for (const char *parent = NULL; (parent = next_text(&parents, parent));) {
        auto_free char *directory = text_format("%s%s", parent, strrchr(path, '/'));
        if (directory && buffer_reserve(&twins->directories, strlen(directory) + 1) && mkdir(directory, 0755) == 0)
            buffer_add(&twins->directories, directory, strlen(directory) + 1);
        else
            log_warning("cannot make a cgroup for the command in %s: %m; run as root to have its files", parent);
    }
}

static bool write_process(const char *directory, const char *list, const char *pid)
{
    auto_free char *path = text_format("%s/%s", directory, list);
    auto_close int fd = path ? open(path, O_WRONLY | O_CLOEXEC) : -1;
    return fd >= 0 && file_write_all(fd, pid, strlen(pid));
}

bool job_twins_admit(const struct job_twins *twins, pid_t pid)
{
    char text[16];
    snprintf(text, sizeof text, "%d", (int)pid);
    for (const char *directory = NULL; (directory = next_text(&twins->directories, directory));)
        if (!write_process(directory, "cgroup.procs", text))
            return false;
    return true;
}

static void move_out(const char *directory)
{
    struct error ignored;
    auto_free char *path = text_format("%s/cgroup.procs", directory);
    auto_free char *pids = path ? file_read(AT_FDCWD, path, PROCESS_LIST_MAX_BYTES, NULL, &ignored) : NULL;
    for (char *rest = pids; rest;) {
        const char *pid = strsep(&rest, "\n");
        if (*pid && strcmp(pid, "0") != 0)
            write_process(directory, "../cgroup.procs", pid);
    }
}

static void remove_twin(const char *directory)
{
    for (int attempt = 0; rmdir(directory) < 0 && errno != ENOENT; attempt++) {
        if (attempt == REMOVAL_ATTEMPTS) {
            log_warning("cannot remove %s: %m; remove it when its processes have ended", directory);
            return;
        }
        move_out(directory);
        usleep(REMOVAL_PAUSE_US);
    }
}

void job_twins_remove(struct job_twins *twins)
{
    for (const char *directory = NULL; (directory = next_text(&twins->directories, directory));)
        remove_twin(directory);
    buffer_free(&twins->directories);
}
