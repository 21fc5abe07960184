/* `sensor`: samples until it is stopped. */
#include "commands.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/daemon/session.h>
#include <sensor/experiment/measure.h>

static const char help[] =
    "Usage: sensor [-c FILE] [--duration 30s] [-- COMMAND...]\n"
    "       sensor check|targets|explain|events|calibrate|top|mark|summary|attribute|export ...\n"
    "\n"
    "Samples hardware counters and energy per container until it is stopped. Without a config\n"
    "it writes CSV files of automatically chosen events to ./sensor-data. With a COMMAND it\n"
    "runs that at once, samples until it ends, and prints its totals. That needs no privilege.\n"
    "\n"
    "      --totals FILE   write the totals of COMMAND to FILE as JSON; - is standard output\n"
    "\n"
    "Commands, each with a --help of its own:\n"
    "  check      will this config work here, and if not, why\n"
    "  targets    what would be monitored, by which rule\n"
    "  explain    what the rules make of a cgroup path\n"
    "  events     events that open on this machine\n"
    "  calibrate  measure this node's idle power, or its power model\n"
    "  top        a live table of workloads\n"
    "  mark       begin a phase of the command that is being measured\n"
    "  summary    totals of a recording\n"
    "  attribute  divide a recording's energy among its targets\n"
    "  export     from MongoDB to files\n";

static int sample(const struct invocation *invocation)
{
    struct error err;
    struct session *session = session_start(invocation, &(struct session_options){0}, &err);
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
