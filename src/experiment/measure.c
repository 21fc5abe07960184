/* Samples for as long as a command runs, and passes on its signals and its exit status. */
#include <sensor/experiment/measure.h>

#include "job.h"
#include "job_twins.h"

#include <sensor/analysis/totals.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/log.h>
#include <sensor/daemon/session.h>

static struct job_result supervise(struct session *session, struct job *job, const struct invocation *invocation)
{
    struct job_result result = {.command = invocation->arguments.command};
    struct session_wait wait = {.input_fd = -1, .deadline_ns = INT64_MAX};
    int64_t started_ns = clock_monotonic_ns();
    while (!job_reap(job, &result.status)) {
        switch (session_next(session, &wait)) {
        case SESSION_SAMPLING:
            started_ns = clock_monotonic_ns();
            job_release(job);
            if (invocation->config->duration_ms)
                wait.deadline_ns = started_ns + (int64_t)invocation->config->duration_ms * NS_PER_MS;
            break;
        case SESSION_SIGNAL:
            if (wait.signal.ssi_signo != SIGCHLD && wait.signal.ssi_signo != SIGWINCH)
                job_pass_signal(job, (int)wait.signal.ssi_signo, wait.signal.ssi_code == SI_KERNEL);
            break;
        default:
            log_info("ending the command: %s",
                     wait.deadline_ns <= clock_monotonic_ns() ? "the duration is over" : "an output has failed");
            job_pass_signal(job, job->released ? SIGTERM : SIGKILL, false);
            wait.deadline_ns = INT64_MAX;
        }
    }
    result.elapsed_ns = clock_monotonic_ns() - started_ns;
    return result;
}

static bool report(const struct totals *totals, const struct job_result *result, FILE *file, struct error *err)
{
    if (!file) {
        auto_free char *text = NULL;
        size_t size = 0;
        FILE *memory = open_memstream(&text, &size);
        if (memory)
            totals_print(totals, result, memory);
        if (!memory || fclose(memory) != 0)
            return error_no_memory(err);
        log_result(text, size);
    } else {
        auto_json json_object *json = totals_describe(totals, result);
        const char *text =
            json_object_to_json_string_ext(json, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_NOSLASHESCAPE);
        if (fprintf(file, "%s\n", text) < 0 || fflush(file) != 0)
            return error_set_errno(err, STATUS_FAILED, "cannot write the totals");
    }
    return totals->job || error_set(err, STATUS_FAILED, "the command's cgroup was not counted; the log says why");
}

static int measure(const struct invocation *invocation, struct job *job, struct totals *totals, FILE *file)
{
    struct session_options options = {.ends_on_hangup = true,
                                      .consumer = &totals_sink,
                                      .consumer_context = totals,
                                      .own_job = job->path,
                                      .command = invocation->arguments.command};
    struct error err;
    struct session *session = session_start(invocation, &options, &err);
    if (!session)
        return log_failure(&err);
    totals->last_initial_id = session_last_initial_id(session);
    struct job_result result = supervise(session, job, invocation);
    int own_status = session_stop(session);
    if (!job->released)
        log_info("the command was not started");
    else if (!report(totals, &result, file, &err))
        own_status = log_failure(&err);
    return own_status ? own_status : result.status;
}

/* A shell leaves a loop on Ctrl-C only if its child died of the signal. */
static void die_of_interrupt(void)
{
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    signal(SIGINT, SIG_DFL);
    raise(SIGINT);
    pthread_sigmask(SIG_UNBLOCK, &interrupt, NULL);
}

int measure_command(const struct invocation *invocation, const char *totals_file)
{
    struct error err;
    if (!config_has_targets(invocation->config)) {
        error_set(&err, STATUS_INVALID, "a command is counted by container groups, and the config has none");
        return log_failure(&err);
    }
    struct hierarchy hierarchy;
    if (!hierarchy_find(invocation->config->cgroup_basepath, &hierarchy, &err))
        return log_failure(&err);
    /* Opened now, so that a mistyped path does not cost a whole experiment. */
    auto_fclose FILE *file = totals_file ? fopen(totals_file, "we") : NULL;
    if (totals_file && !file) {
        error_set_errno(&err, STATUS_FAILED, "cannot write %s", totals_file);
        return log_failure(&err);
    }

    sigset_t before;
    session_block_signals(true, &before);
    struct job job;
    struct totals totals = {.last_initial_id = UINT64_MAX};
    bool prepared = job_prepare(&job, invocation->arguments.command, &hierarchy, &before, &err);
    struct job_twins twins = {0};
    if (prepared)
        job_twins_make(&twins, invocation->config, &hierarchy, job.path);
    prepared = prepared && (job_twins_admit(&twins, job.pid) ||
                            error_set_errno(&err, STATUS_UNSUPPORTED, "cannot move the command into its cgroups"));
    totals.job_path = job.path;
    int status = prepared ? measure(invocation, &job, &totals, file) : log_failure(&err);
    job_clear(&job);
    job_twins_remove(&twins);
    totals_clear(&totals);
    if (job.interrupted) {
        log_flush(false);
        die_of_interrupt();
    } else if (!job.signalled && !file) {
        /* The totals wait for a slow reader, such as a pager, but a signal ends the wait. */
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        log_flush(true);
    }
    return status;
}
