/* Starts commands from a process that has kept the capabilities, limits and signals which the sensor gives up. */
#include "launcher.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/daemon/control.h>

#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* As shells have them. */
enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
};

struct request {
    size_t command;
    uint64_t ticket; /* what opens the gate for it: a command that died there leaves its own behind */
};

struct reply {
    pid_t pid; /* -1 without a process */
    int cause; /* of that, or of its not being in the cgroup; or 0 */
};

static bool receive(int fd, void *message, size_t size)
{
    return TEMP_FAILURE_RETRY(recv(fd, message, size, 0)) == (ssize_t)size;
}

static bool post(int fd, const void *message, size_t size)
{
    return TEMP_FAILURE_RETRY(send(fd, message, size, MSG_NOSIGNAL)) == (ssize_t)size;
}

static void redirect(const struct runner_command *command)
{
    if (!command->without_input && !command->without_output)
        return;
    int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if ((fd == STDIN_FILENO ? command->without_input : command->without_output) && dup2(null, fd) < 0) {
            log_error("cannot open /dev/null: %m");
            _exit(EXIT_CANNOT_RUN);
        }
    }
    if (null > STDERR_FILENO)
        close(null);
}

__attribute__((noreturn)) static void run_when_released(const struct launcher_setup *setup, struct request request,
                                                        int gate_fd)
{
    const struct runner_command *command = &setup->commands[request.command];
    redirect(command);
    sigprocmask(SIG_SETMASK, setup->mask, NULL);
    for (uint64_t ticket = 0; ticket != request.ticket;)
        if (!receive(gate_fd, &ticket, sizeof ticket))
            _exit(EXIT_CANNOT_RUN);
    execvp(command->argv[0], command->argv);
    int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    log_error("cannot run \"%s\": %m", command->argv[0]);
    _exit(status);
}

/* As fork(). A process that is born in a cgroup, as on v2 since Linux 5.7, spares the wait that moving one takes. */
static struct reply fork_sibling(const struct job *job)
{
    auto_close int cgroup_fd = job->path ? open(job->directory, O_PATH | O_CLOEXEC) : -1;
    struct clone_args arguments = {.flags = (unsigned)CLONE_PARENT | CLONE_INTO_CGROUP, .cgroup = (unsigned)cgroup_fd};
    pid_t pid = cgroup_fd < 0 ? -1 : (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    if (pid >= 0)
        return (struct reply){pid, 0};
    pid = (pid_t)syscall(SYS_clone, CLONE_PARENT | SIGCHLD, NULL, NULL, NULL, NULL);
    bool failed = pid < 0 || (pid > 0 && job->path && !job_admit(job, pid));
    return (struct reply){pid, failed ? errno : 0};
}

__attribute__((noreturn)) static void serve(const struct launcher_setup *setup, int request_fd, int gate_fd)
{
    if (setup->control_path)
        setenv(CONTROL_VARIABLE, setup->control_path, 1);
    else
        unsetenv(CONTROL_VARIABLE);
    for (struct request request; receive(request_fd, &request, sizeof request);) {
        struct reply reply = fork_sibling(setup->job);
        if (!reply.pid)
            run_when_released(setup, request, gate_fd);
        post(request_fd, &reply, sizeof reply);
    }
    _exit(0);
}

bool launcher_start(struct launcher *launcher, const struct launcher_setup *setup, struct error *err)
{
    int requests[2] = {-1, -1};
    int gate[2] = {-1, -1};
    signal(SIGCHLD, SIG_DFL);
    bool connected = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, requests) == 0 &&
                     socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, gate) == 0;
    pid_t pid = connected ? fork() : -1;
    if (pid < 0)
        error_format_errno(err, STATUS_FAILED, "cannot start the command");
    if (pid <= 0) {
        cleanup_close(&requests[0]);
        cleanup_close(&gate[0]);
    }
    if (pid == 0)
        serve(setup, requests[1], gate[1]);
    cleanup_close(&requests[1]);
    cleanup_close(&gate[1]);
    *launcher = (struct launcher){pid < 0 ? 0 : pid, requests[0], gate[0], 0};
    return pid > 0;
}

pid_t launcher_prepare(struct launcher *launcher, size_t command, struct error *err)
{
    struct request request = {command, ++launcher->launched};
    struct reply reply;
    if (!post(launcher->request_fd, &request, sizeof request) || !receive(launcher->request_fd, &reply, sizeof reply)) {
        error_format(err, STATUS_FAILED, "cannot start the command: the process that starts it was killed");
        return 0;
    }
    if (!reply.cause)
        return reply.pid;
    errno = reply.cause;
    if (reply.pid < 0) {
        error_format_errno(err, STATUS_FAILED, "cannot start the command");
        return 0;
    }
    error_format_errno(err, STATUS_UNSUPPORTED, "cannot move the command into its cgroup");
    kill(reply.pid, SIGKILL);
    waitpid(reply.pid, NULL, 0);
    return 0;
}

void launcher_release(const struct launcher *launcher)
{
    post(launcher->gate_fd, &launcher->launched, sizeof launcher->launched);
}

void launcher_dismiss(struct launcher *launcher)
{
    if (!launcher->pid)
        return;
    cleanup_close(&launcher->request_fd);
    cleanup_close(&launcher->gate_fd);
}

void launcher_stop(struct launcher *launcher)
{
    launcher_dismiss(launcher);
    if (launcher->pid)
        waitpid(launcher->pid, NULL, 0);
    launcher->pid = 0;
}
