/* Starts commands under a session, passes on their signals, and has the session read at each start, mark and end. */
#include <sensor/experiment/runner.h>

#include "job_twins.h"
#include "launcher.h"
#include "mark_socket.h"
#include "stretches.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>
#include <sensor/base/text.h>
#include <sensor/daemon/session.h>
#include <sensor/experiment/mark.h>
#include <sensor/host/processes.h>

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum {
    EXIT_SIGNAL_BASE = 128
};

struct runner {
    const struct config *config;
    struct runner_options options;
    struct job job;
    struct job_twins twins;
    char path[PATH_MAX];
    struct buffer strangers; /* without a cgroup, of pid_t: the children that are not of the command under way */
    struct launcher launcher;
    sigset_t mask; /* the caller's */
    struct mark_socket marks;
    struct session *session;
    struct schema *schema;
    json_object *description;
    uint64_t last_initial_id;
    bool sensor_ended;
    int rest_signal;
    int status;

    struct stretches stretches;
    struct stretch stretch; /* the one under way, once `begun_ns` is set */
    int64_t begun_ns;
    size_t run_count;
    int64_t first_run_ns; /* when it began */
    int first_failure;    /* its exit status; or 0 */
    struct strings phases;
    int64_t most_marker_ns; /* of CPU time that starting this program can take */
    int64_t marker_ns;      /* what it last took */
};

/* Ends the stretch under way at `ended_ns`, and begins the next. Without a next one, sampling ends. */
static void turn(struct runner *runner, int64_t ended_ns, const struct stretch *next)
{
    runner->stretch.elapsed_ns = ended_ns - runner->begun_ns;
    stretches_turn(&runner->stretches, runner->begun_ns ? &runner->stretch : NULL, next);
    if (next)
        session_read(runner->session);
    else
        session_finish(runner->session);
    runner->stretch = next ? *next : (struct stretch){0};
    runner->begun_ns = next ? clock_monotonic_ns() : 0;
}

static const char *name_phase(struct runner *runner, const char *bytes, struct error *err)
{
    auto_free char *name = text_printable(bytes);
    struct strings *phases = &runner->phases;
    for (size_t i = 0; name && i < phases->count; i++)
        if (strcmp(phases->items[i], name) == 0)
            return phases->items[i];
    if (phases->count == RUNNER_MAX_PHASES)
        error_format(err, STATUS_INVALID, "the limit is %d phases; marks of the same name add up", RUNNER_MAX_PHASES);
    else if (!name || !strings_add(phases, name))
        error_no_memory(err);
    else
        return phases->items[phases->count - 1];
    return NULL;
}

static bool serve_mark(void *context, json_object *request, UNUSED json_object *reply, struct error *err)
{
    struct runner *runner = context;
    int64_t now_ns = clock_monotonic_ns();
    struct mark mark;
    if (!mark_parse(request, &mark, err))
        return false;
    if (runner->stretch.kind != SLICE_RUN) /* from what an earlier command left behind */
        return true;
    struct stretch next = {SLICE_RUN, runner->stretch.run, .phase = name_phase(runner, mark.name, err)};
    if (!next.phase)
        return false;
    /* A marker with other work on its account is taken to have cost what the last one did. */
    if (mark.reused || mark.cpu_ns > runner->most_marker_ns)
        mark = (struct mark){.sent_ns = mark.sent_ns, .cpu_ns = runner->marker_ns};
    runner->marker_ns = mark.cpu_ns;
    int64_t sent_ns = mark.sent_ns >= runner->begun_ns && mark.sent_ns <= now_ns ? mark.sent_ns : now_ns;
    int64_t ended_ns = MAX(runner->begun_ns, sent_ns - mark.cpu_ns - mark.waited_ns);
    runner->stretch.marked = true;
    runner->stretch.marker_cpu_ns = (uint64_t)mark.cpu_ns;
    runner->stretch.marker_elapsed_ns = now_ns - ended_ns;
    json_object *fields = json_object_new_object();
    json_set_text(fields, "name", next.phase);
    session_record(runner->session, "mark", fields);
    turn(runner, ended_ns, &next);
    return true;
}

/* A base path that was given must be right. Whatever else stands in the way of a cgroup, processes are counted. */
static bool find_place(struct runner *runner, struct error *err)
{
    struct hierarchy hierarchy;
    bool found = hierarchy_find(runner->config->cgroup_basepath, &hierarchy, err);
    if (!found && runner->config->cgroup_basepath)
        return false;
    if (found && privileges_reach(0) == REACH_MACHINE) {
        if (job_make(&runner->job, &hierarchy, err)) {
            snprintf(runner->path, sizeof runner->path, "%s", runner->job.path);
            job_twins_make(&runner->twins, runner->config, &hierarchy, runner->job.path);
            return true;
        }
        if (err->cause != EACCES && err->cause != EPERM && err->cause != EROFS)
            return false;
    }
    /* Process ids repeat. */
    snprintf(runner->path, sizeof runner->path, "/sensor-run-%d-%06x", (int)getpid(),
             (unsigned)(clock_wall_ns() & 0xffffff));
    /* Orphans would take their accounts to init. */
    return prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 || error_set_errno(err, STATUS_FAILED, "cannot adopt processes");
}

/* A recording that nobody asked for is no reason to refuse a command, in a directory of root's for instance. */
static bool can_record(const struct config *config)
{
    const char *path = config->outputs[0].path;
    if (!config->default_output || euidaccess(path, W_OK) == 0 || (errno == ENOENT && euidaccess(".", W_OK) == 0))
        return true;
    log_warning("nothing is recorded, as %s cannot be written: %m; name another place with -r csv -U DIRECTORY", path);
    return false;
}

static bool start(struct runner *runner, const struct invocation *invocation, struct error *err)
{
    if (!config_has_targets(runner->config))
        return error_set(err, STATUS_INVALID, "a command is counted by container groups, and the config has none");
    if (!find_place(runner, err))
        return false;
    static const struct control_request request = {MARK_REQUEST, serve_mark};
    auto_free char *control_path = mark_socket_open(&runner->marks, &request, runner);
    struct launcher_setup setup = {runner->options.commands, &runner->job, &runner->mask, control_path};
    if (!launcher_start(&runner->launcher, &setup, err))
        return false;
    if (!runner->job.path)
        process_list_children(getpid(), NULL, &runner->strangers);
    struct session_options options = {.without_outputs = runner->options.without_outputs || !can_record(runner->config),
                                      .ends_on_hangup = true,
                                      .consumer_context = &runner->stretches,
                                      .own_job = runner->path,
                                      .counted_process = runner->job.path ? 0 : runner->launcher.pid,
                                      .program = runner->options.program,
                                      .on_slice = stretches_listen};
    if (!(runner->session = session_start(invocation, &options, err)))
        return false;
    runner->schema = schema_ref(session_schema(runner->session));
    runner->description = json_object_get(session_describe(runner->session));
    runner->last_initial_id = session_last_initial_id(runner->session);
    return true;
}

struct runner *runner_start(const struct invocation *invocation, const struct runner_options *options,
                            struct error *err)
{
    struct runner *runner = allocate(sizeof *runner, err);
    if (!runner)
        return NULL;
    runner->config = invocation->config;
    runner->options = *options;
    runner->stretches = (struct stretches){PTHREAD_MUTEX_INITIALIZER, &runner->options, .job_path = runner->path};
    runner->most_marker_ns = 3 * clock_process_cpu_ns();
    session_block_signals(true, &runner->mask);
    if (!start(runner, invocation, err))
        runner_free(steal(runner));
    return runner;
}

struct schema *runner_schema(const struct runner *runner)
{
    return runner->schema;
}

const char *runner_path(const struct runner *runner)
{
    return runner->path;
}

json_object *runner_describe(const struct runner *runner)
{
    return runner->description;
}

uint64_t runner_last_initial_id(const struct runner *runner)
{
    return runner->last_initial_id;
}

void runner_record(struct runner *runner, const char *type, json_object *fields)
{
    session_record(runner->session, type, fields);
}

/* Serves the control socket until a signal comes, the sensor ends or the deadline passes. */
static enum session_event await(struct runner *runner, struct session_wait *wait)
{
    wait->input_fd = runner->marks.control ? control_fd(runner->marks.control) : -1;
    for (;;) {
        enum session_event event = session_next(runner->session, wait);
        runner->sensor_ended |= event == SESSION_ENDED;
        if (event == SESSION_INPUT)
            control_serve(runner->marks.control);
        if (event == SESSION_INPUT && clock_monotonic_ns() >= wait->deadline_ns)
            return SESSION_DEADLINE;
        if (event != SESSION_INPUT && event != SESSION_SAMPLING &&
            (event != SESSION_SIGNAL || wait->signal.ssi_signo != SIGWINCH))
            return event;
    }
}

/* A terminal signals a whole process group, and twice would look like impatience; but a hang-up only a leader. */
static void pass_signal(pid_t pid, const struct signalfd_siginfo *signal)
{
    int number = (int)signal->ssi_signo;
    if (signal->ssi_code != SI_KERNEL || getpgid(pid) != getpgrp() || (number == SIGHUP && getsid(0) == getpid()))
        kill(pid, number);
}

/* Waits for the orphans that have ended too. Returns whether `pid` was among them. */
static bool reap(pid_t pid, struct run_result *result)
{
    bool ended = false;
    int how = 0;
    for (pid_t child = 0; (child = waitpid(-1, &how, WNOHANG)) > 0;) {
        if (child != pid)
            continue;
        ended = true;
        result->interrupted = WIFSIGNALED(how) && WTERMSIG(how) == SIGINT;
        result->exit_status = WIFEXITED(how) ? WEXITSTATUS(how) : EXIT_SIGNAL_BASE + WTERMSIG(how);
    }
    return ended;
}

static void record_end(struct runner *runner, const char *type, int exit_status, int64_t elapsed_ns)
{
    json_object *fields = json_object_new_object();
    json_set_u64(fields, "exit_status", (uint64_t)exit_status);
    json_set_u64(fields, "elapsed_ns", (uint64_t)elapsed_ns);
    runner_record(runner, type, fields);
}

static void supervise(struct runner *runner, pid_t pid, struct run_result *result)
{
    /* What came before the process existed reaches it before it is released, whoever sent it. */
    struct session_wait wait = {.deadline_ns = 0};
    while (await(runner, &wait) == SESSION_SIGNAL)
        if (wait.signal.ssi_signo != SIGCHLD)
            kill(pid, result->signal = (int)wait.signal.ssi_signo);
    if (runner->sensor_ended)
        kill(pid, SIGKILL);

    turn(runner, clock_monotonic_ns(), &(struct stretch){SLICE_RUN, .run = runner->run_count++});
    int64_t started_ns = runner->begun_ns;
    launcher_release(&runner->launcher);
    uint64_t duration_ms = runner->config->duration_ms;
    wait.deadline_ns = duration_ms ? started_ns + (int64_t)duration_ms * NS_PER_MS : INT64_MAX;
    while (!reap(pid, result)) {
        enum session_event event = await(runner, &wait);
        if (event != SESSION_SIGNAL) {
            log_info("ending the command: %s",
                     event == SESSION_DEADLINE ? "the duration is over" : "an output has failed");
            kill(pid, SIGTERM);
            wait.deadline_ns = INT64_MAX;
        } else if (wait.signal.ssi_signo != SIGCHLD) {
            result->signal = (int)wait.signal.ssi_signo;
            pass_signal(pid, &wait.signal);
        }
    }
    int64_t ended_ns = clock_monotonic_ns();
    result->elapsed_ns = ended_ns - started_ns;
    result->sensor_ended = runner->sensor_ended;
    /* A tick may hold several runs, so the exit that readers give to ticks is that of all runs together. */
    record_end(runner, runner->options.once ? "exit" : "turn", result->exit_status, result->elapsed_ns);
    runner->first_run_ns = runner->first_run_ns ? runner->first_run_ns : started_ns;
    runner->first_failure = runner->first_failure ? runner->first_failure : result->exit_status;
    turn(runner, ended_ns, runner->options.once ? NULL : &(struct stretch){SLICE_REST, .run = runner->run_count});
}

static void warn_of_leftovers(size_t count, bool still_counted)
{
    if (count)
        log_warning("the command left %zu process%s running; %s", count, count == 1 ? "" : "es",
                    still_counted ? "without a cgroup, later runs are charged for what they do"
                                  : "the totals end where the command did");
}

bool runner_run(struct runner *runner, size_t command, struct run_result *result, struct error *err)
{
    *result = (struct run_result){0};
    pid_t pid = launcher_prepare(&runner->launcher, command, err);
    if (!pid)
        return false;
    if (!job_twins_admit(&runner->twins, pid)) {
        error_format_errno(err, STATUS_UNSUPPORTED, "cannot move the command into its cgroups");
        kill(pid, SIGKILL);
        launcher_release(&runner->launcher);
        waitpid(pid, NULL, 0);
        return false;
    }
    supervise(runner, pid, result);
    if (runner->options.once)
        launcher_dismiss(&runner->launcher);
    if (!runner->job.path) {
        auto_buffer struct buffer left = {0};
        process_list_children(getpid(), &runner->strangers, &left);
        warn_of_leftovers(left.length / sizeof(pid_t), !runner->options.once);
        if (left.length)
            buffer_add(&runner->strangers, left.data, left.length);
    } else if (!runner->options.once) {
        warn_of_leftovers(job_empty(&runner->job), false);
        job_twins_empty(&runner->twins);
    }
    return true;
}

bool runner_rest(struct runner *runner, int64_t duration_ns)
{
    if (!runner->begun_ns)
        turn(runner, 0, &(struct stretch){SLICE_REST, .run = runner->run_count});
    struct session_wait wait = {.deadline_ns = clock_monotonic_ns() + duration_ns};
    while (!runner->sensor_ended && await(runner, &wait) == SESSION_SIGNAL) {
        if (wait.signal.ssi_signo != SIGCHLD) {
            runner->rest_signal = (int)wait.signal.ssi_signo;
            return false;
        }
        reap(0, &(struct run_result){0});
    }
    return !runner->sensor_ended;
}

int runner_signal(const struct runner *runner)
{
    return runner->rest_signal;
}

int runner_stop(struct runner *runner)
{
    if (runner->session) {
        if (!runner->begun_ns && !runner->run_count)
            turn(runner, 0, &(struct stretch){SLICE_REST, .run = 0});
        if (runner->run_count && !runner->options.once)
            record_end(runner, "exit", runner->first_failure, clock_monotonic_ns() - runner->first_run_ns);
        if (runner->begun_ns)
            turn(runner, clock_monotonic_ns(), NULL);
    }
    launcher_dismiss(&runner->launcher);
    mark_socket_close(&runner->marks);
    if (runner->session)
        runner->status = session_stop(steal(runner->session));
    if (runner->stretches.lost && !runner->status) {
        log_error("readings of the command were lost: out of memory");
        runner->status = STATUS_FAILED;
    }
    launcher_stop(&runner->launcher);
    warn_of_leftovers(job_remove(&runner->job), false);
    job_twins_remove(&runner->twins);
    return runner->status;
}

void runner_die_of(int number)
{
    log_flush(false);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    raise(number);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
}

void runner_free(struct runner *runner)
{
    if (!runner)
        return;
    runner_stop(runner);
    schema_unref(runner->schema);
    json_object_put(runner->description);
    buffer_free(&runner->strangers);
    buffer_free(&runner->stretches.queue);
    strings_clear(&runner->phases);
    free(runner);
}
