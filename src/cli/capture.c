/* `sensor capture`: a short recording beside a running daemon. */
#include "commands.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/daemon/session.h>

#include <fcntl.h>
#include <json-c/json_object.h>

static const char help[] = "Usage: sensor capture [-c FILE] [-f MS] --duration TIME DIRECTORY\n"
                           "\n"
                           "Records CSV files in DIRECTORY beside a running daemon, whose config is FILE. It counts\n"
                           "what the daemon counts, and uses none of its outputs, its spool, its port or its control\n"
                           "socket. Ctrl-C ends it early, and keeps what it has recorded.\n";

static bool holds_a_recording(const char *directory)
{
    auto_close int fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && faccessat(fd, "runs.jsonl", F_OK, 0) == 0;
}

static bool load(struct invocation *invocation, struct error *err)
{
    struct arguments *arguments = &invocation->arguments;
    if (arguments->operand_count != 1 || !*arguments->operands[0])
        return error_set(err, STATUS_INVALID, "expected one directory, as in `sensor capture --duration 10s burst`");
    if (!json_object_object_get(arguments->overrides, "duration"))
        return error_set(err, STATUS_INVALID, "expected --duration, such as --duration 10s; Ctrl-C ends it earlier");
    arguments->capture_directory = arguments->operands[0];
    /* It may be the daemon's, and a summary would add the two runs. */
    if (holds_a_recording(arguments->capture_directory))
        return error_set(err, STATUS_INVALID, "%s already holds a recording; give the capture a new directory",
                         arguments->capture_directory);
    invocation->config = config_load(arguments, err);
    return invocation->config != NULL;
}

int command_capture(int argc, char **argv)
{
    static const struct flag_advice advice[] = {
        {FLAGS_OUTPUT | FLAGS_PORT, "a capture writes only CSV files, to the directory that follows the flags"},
        {0},
    };
    const struct command_syntax syntax = {.help = help,
                                          .takes_operands = true,
                                          .estimates = true,
                                          .common = FLAGS_ALL & ~(FLAGS_OUTPUT | FLAGS_PORT),
                                          .advice = advice};
    auto_invocation struct invocation invocation = {0};
    int status = STATUS_OK;
    if (!invocation_parse(&invocation, argc, argv, &syntax, &status))
        return status;
    struct error err;
    if (!load(&invocation, &err))
        return log_failure(&err);
    if (invocation.config->verbose)
        log_set_level(LOG_LEVEL_DEBUG);
    struct session *session = session_start(&invocation, &(struct session_options){.ends_on_hangup = true}, &err);
    if (!session)
        return log_failure(&err);
    session_run(session);
    return session_stop(session);
}
