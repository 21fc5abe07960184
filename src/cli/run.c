/* `sensor`: samples until it is stopped. */
#include "commands.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/daemon/session.h>
#include <sensor/experiment/measure.h>

static const char help[] = "Usage: sensor [-c FILE] [--duration 30s] [-- PROGRAM...]\n"
                           "       sensor COMMAND [FLAGS]\n"
                           "\n"
                           "Samples hardware counters and energy per container until it is stopped. Without a config\n"
                           "it writes CSV files of automatically chosen events to ./sensor-data. With a PROGRAM it\n"
                           "runs that at once, samples until it ends, and prints its totals. That needs no privilege.\n"
                           "\n"
                           "      --totals FILE   write the totals of PROGRAM to FILE as JSON; - is standard output\n";

static int sample(const struct invocation *invocation)
{
    struct error err;
    struct session *session = session_start(invocation, &(struct session_options){.serves_status = true}, &err);
    if (!session)
        return log_failure(&err);
    session_run(session);
    return session_stop(session);
}

int command_run(int argc, char **argv)
{
    const char *totals_file = NULL;
    const struct command_flag flags[] = {{"totals", NULL, &totals_file}};
    struct command_syntax syntax = {
        .help = help, .flags = flags, .flag_count = COUNT_OF(flags), .takes_command = true, .estimates = true};
    auto_invocation struct invocation invocation = {0};
    int status = STATUS_OK;
    if (!invocation_begin(&invocation, argc, argv, &syntax, &status))
        return status;
    if (invocation.arguments.command)
        return measure_command(&invocation, totals_file);
    if (!totals_file)
        return sample(&invocation);
    log_error("--totals needs a command after \"--\"; for a recording, see `sensor summary`");
    return STATUS_INVALID;
}
