/* `sensor mark`: begins a phase of a measured command. It loads no config, as all that it does is measured too. */
#include "commands.h"

#include <sensor/base/log.h>
#include <sensor/experiment/mark.h>

#include <string.h>

static const char help[] =
    "Usage: sensor mark NAME\n"
    "\n"
    "Inside a command that `sensor --` or `sensor compare` measures, takes a reading and begins\n"
    "the phase NAME. Anywhere else it does nothing, so a script can keep its marks.\n"
    "\n"
    "  -h, --help  print this help\n";

int command_mark(int argc, char **argv)
{
    if (argc == 2 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)) {
        fputs(help, stdout);
        return STATUS_OK;
    }
    bool after_dashes = argc > 1 && strcmp(argv[1], "--") == 0;
    if (argc != 2 + after_dashes || (!after_dashes && argv[1][0] == '-')) {
        log_error("expected the name of a phase, and nothing else; see --help");
        return STATUS_INVALID;
    }
    struct error err;
    if (!mark_check_name(argv[argc - 1], &err))
        return log_failure(&err);
    if (mark_send(argv[argc - 1], &err))
        return STATUS_OK;
    error_prefix(&err, "cannot mark \"%s\"", argv[argc - 1]);
    return log_failure(&err);
}
