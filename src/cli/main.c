/* Chooses the command. */
#include "commands.h"

#include <sensor/base/log.h>

#ifdef SENSOR_WITH_MONGODB
#include <sensor/output/mongodb_client.h>
#endif

static int command_help(int argc, char **argv);

static const struct command commands[] = {
    {"check", command_check, false, "will this config work here, and if not, why"},
    {"status", command_status, false, "is the running sensor losing data, and why"},
    {"targets", command_targets, false, "what would be monitored, by which rule"},
    {"explain", command_explain, false, "what the rules make of a cgroup path"},
    {"events", command_events, false, "events that open on this machine"},
    {"calibrate", command_calibrate, true, "measure this node's idle power, or its power model"},
    {"top", command_top, true, "a live table of workloads"},
    {"mark", command_mark, false, "begin a phase of the command that is being measured"},
    {"compare", command_compare, true, "which of several commands uses the least time and energy"},
    {"capture", command_capture, true, "a short recording beside a running daemon"},
    {"summary", command_summary, false, "totals of a recording, or a table to analyse"},
    {"report", command_report, false, "a recording as one HTML page, with charts"},
    {"attribute", command_attribute, false, "divide a recording's energy among its targets"},
    {"export", command_export, false, "from MongoDB to files"},
    {"help", command_help, false, "this help, or that of a command"},
    {0},
};

static void prepare_to_sample(void)
{
    log_never_wait();
#ifdef SENSOR_WITH_MONGODB
    mongodb_remove_statistics_file();
#endif
}

/* `command` is NULL for the plain `sensor`. */
static int run(const struct command *command, int argc, char **argv)
{
    invocation_choose(commands, command);
    return (command ? command->run : command_run)(argc, argv);
}

static int refuse(const char *word)
{
    struct error err;
    command_refuse(commands, word, false, &err);
    return log_failure(&err);
}

static int command_help(int argc, char **argv)
{
    const struct command_syntax syntax = {.help = "Usage: sensor help [COMMAND]\n"
                                                  "\n"
                                                  "Prints the help of the sensor, or of one of its commands.\n",
                                          .takes_operands = true};
    auto_invocation struct invocation invocation = {0};
    int status = STATUS_OK;
    if (!invocation_parse(&invocation, argc, argv, &syntax, &status))
        return status;
    if (invocation.arguments.operand_count > 1) {
        log_error("expected one command; see `sensor help`");
        return STATUS_INVALID;
    }
    const char *name = invocation.arguments.operands[0];
    const struct command *command = name ? command_named(commands, name) : NULL;
    return name && !command ? refuse(name) : run(command, 2, (char *[]){argv[0], "--help", NULL});
}

static int dispatch(int argc, char **argv)
{
    bool plain = argc < 2 || argv[1][0] == '-';
    const struct command *command = plain ? NULL : command_named(commands, argv[1]);
    if (!plain && !command)
        return refuse(argv[1]);
    if (plain || command->samples)
        prepare_to_sample();
    return plain ? run(NULL, argc, argv) : run(command, argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);
    log_flush(false);
    return status;
}
