/* `sensor mark`: begins a phase of a measured command. It loads no config, as all that it does is measured too. */
#include "commands.h"

#include <sensor/base/log.h>
#include <sensor/experiment/mark.h>

static const char help[] =
    "Usage: sensor mark NAME\n"
    "\n"
    "Inside a command that `sensor --` or `sensor compare` measures, takes a reading and begins\n"
    "the phase NAME. Anywhere else it does nothing, so a script can keep its marks.\n";

int command_mark(int argc, char **argv)
{
    const struct command_syntax syntax = {.help = help, .takes_operands = true, .takes_command = true};
    auto_invocation struct invocation invocation = {0};
    int status = STATUS_OK;
    if (!invocation_parse(&invocation, argc, argv, &syntax, &status))
        return status;
    const struct arguments *arguments = &invocation.arguments;
    bool after_dashes = arguments->command != NULL;
    if (arguments->operand_count != !after_dashes || (after_dashes && arguments->command[1])) {
        log_error("expected the name of a phase, and nothing else; see --help");
        return STATUS_INVALID;
    }
    const char *name = after_dashes ? arguments->command[0] : arguments->operands[0];
    struct error err;
    if (!mark_check_name(name, &err))
        return log_failure(&err);
    if (mark_send(name, &err))
        return STATUS_OK;
    error_prefix(&err, "cannot mark \"%s\"", name);
    return log_failure(&err);
}
