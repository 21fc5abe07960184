/* Makes, fills and removes the cgroup of `sensor -- COMMAND`. */
#include "job.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/log.h>
#include <sensor/host/own_limits.h>
#include <sensor/host/privileges.h>

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum {
    /* As shells have them. */
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128,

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
static bool make_cgroup(struct job *job, const struct hierarchy *hierarchy, struct error *err)
{
    auto_free char *own = own_cgroup(hierarchy->version == 1 ? "perf_event" : "");
    size_t length = strlen(hierarchy->place);
    bool watched = own && strncmp(own, hierarchy->place, length) == 0 && own[length] == '/' && own[length + 1];
    if ((watched && make_below(job, hierarchy, own + length)) || make_below(job, hierarchy, ""))
        return true;
    error_set_errno(err, STATUS_UNSUPPORTED, "cannot make a cgroup for the command in %s", hierarchy->base);
    return error_advise(err, "%s, or inside `systemd-run --user --scope -p Delegate=yes`",
                        privileges_remedy("run as root"));
}

static bool move_process(const char *directory, const char *pid)
{
    char path[PATH_MAX + sizeof "/cgroup.procs"];
    snprintf(path, sizeof path, "%s/cgroup.procs", directory);
    auto_close int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && file_write_all(fd, pid, strlen(pid));
}

__attribute__((noreturn)) static void run_when_released(int gate_fd, char **command, const sigset_t *mask)
{
    sigprocmask(SIG_SETMASK, mask, NULL);
    char go = 0;
    if (TEMP_FAILURE_RETRY(read(gate_fd, &go, 1)) != 1)
        _exit(EXIT_CANNOT_RUN);
    execvp(command[0], command);
    int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    log_error("cannot run \"%s\": %m", command[0]);
    _exit(status);
}

bool job_prepare(struct job *job, char **command, const struct hierarchy *hierarchy, const sigset_t *mask,
                 struct error *err)
{
    *job = (struct job){.gate_fd = -1};
    if (!make_cgroup(job, hierarchy, err))
        return false;
    int gate[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot start the command");
    auto_close int child_end = gate[0];
    job->gate_fd = gate[1];
    signal(SIGCHLD, SIG_DFL);
    pid_t pid = fork();
    if (pid < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot start the command");
    if (pid == 0) {
        close(job->gate_fd);
        run_when_released(child_end, command, mask);
    }
    job->pid = pid;
    char text[16];
    snprintf(text, sizeof text, "%d", (int)pid);
    return move_process(job->directory, text) ||
           error_set_errno(err, STATUS_UNSUPPORTED, "cannot move the command into %s", job->directory);
}

void job_release(struct job *job)
{
    if (job->gate_fd >= 0)
        send(job->gate_fd, "", 1, MSG_NOSIGNAL);
    cleanup_close(&job->gate_fd);
    job->released = true;
}

void job_pass_signal(struct job *job, int number, bool from_terminal)
{
    job->signalled = true;
    /* A terminal signals a whole process group, and twice would look like impatience; but a hang-up only a leader. */
    bool has_it = from_terminal && getpgid(job->pid) == getpgrp() && !(number == SIGHUP && getsid(0) == getpid());
    if (!has_it)
        kill(job->pid, number);
}

bool job_reap(struct job *job, int *status)
{
    int how = 0;
    if (waitpid(job->pid, &how, WNOHANG) != job->pid)
        return false;
    job->pid = 0;
    job->interrupted = WIFSIGNALED(how) && WTERMSIG(how) == SIGINT;
    *status = WIFEXITED(how) ? WEXITSTATUS(how) : EXIT_SIGNAL_BASE + WTERMSIG(how);
    return true;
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

static bool remove_tree(char *top, const char *destination, size_t *moved)
{
    FTS *walk = fts_open((char *[]){top, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (const FTSENT *entry = NULL; walk && (entry = fts_read(walk));) {
        if (entry->fts_info != FTS_DP)
            continue;
        *moved += empty_into(entry->fts_path, destination);
        rmdir(entry->fts_path);
    }
    if (walk)
        fts_close(walk);
    return rmdir(top) == 0 || errno == ENOENT;
}

void job_clear(struct job *job)
{
    cleanup_close(&job->gate_fd);
    if (job->pid)
        waitpid(job->pid, NULL, 0);
    if (!job->path)
        return;
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%.*s", (int)(strrchr(job->directory, '/') - job->directory), job->directory);
    size_t moved = 0;
    /* A process that is exiting can be neither moved nor left behind. */
    int attempts = 1;
    for (; !remove_tree(job->directory, parent, &moved) && attempts < REMOVAL_ATTEMPTS; attempts++)
        usleep(REMOVAL_PAUSE_US);
    if (attempts == REMOVAL_ATTEMPTS)
        log_warning("cannot remove %s: %m; remove it when its processes have ended", job->directory);
    if (moved)
        log_warning("the command left %zu process%s running; the totals end where the command did", moved,
                    moved == 1 ? "" : "es");
}
