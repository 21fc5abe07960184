/* Reads the lists of children in /proc. */
#include <sensor/host/processes.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>

#include <limits.h>

enum {
    MAX_LIST_BYTES = 64 << 20
};

static bool has(const struct buffer *pids, pid_t pid)
{
    for (size_t i = 0; pids && i < pids->length / sizeof pid; i++)
        if (((const pid_t *)pids->data)[i] == pid)
            return true;
    return false;
}

void process_list_children(pid_t pid, const struct buffer *except, struct buffer *children)
{
    char path[NAME_MAX + sizeof "/children"];
    snprintf(path, sizeof path, "/proc/%d/task", (int)pid);
    auto_closedir DIR *threads = opendir(path);
    for (const struct dirent *thread = NULL; threads && (thread = readdir(threads));) {
        struct error gone;
        snprintf(path, sizeof path, "%s/children", thread->d_name);
        auto_free char *list =
            thread->d_name[0] == '.' ? NULL : file_read(dirfd(threads), path, MAX_LIST_BYTES, NULL, &gone);
        pid_t child = 0;
        for (char *rest = list; rest && (child = (pid_t)strtol(rest, &rest, 10)) > 0;)
            if (!has(except, child))
                buffer_add(children, &child, sizeof child);
    }
}
