/* The commands, and what they share. Each gets its own name as argv[0] and returns the exit status. */
#pragma once

#include <sensor/config/config.h>

int command_run(int argc, char **argv);
int command_check(int argc, char **argv);
int command_targets(int argc, char **argv);
int command_explain(int argc, char **argv);
int command_events(int argc, char **argv);
int command_calibrate(int argc, char **argv);
int command_top(int argc, char **argv);
int command_summary(int argc, char **argv);
int command_export(int argc, char **argv);
int command_attribute(int argc, char **argv);

struct command_syntax {
    const char *help; /* the usage line, what it does, and its own flags */
    const struct command_flag *flags;
    size_t flag_count;
    bool takes_operands;
    bool takes_command;
    bool estimates;       /* it takes the flags of attribution */
    bool lists_own_flags; /* `help` has all that it takes, the common ones included */
};

#define auto_invocation __attribute__((cleanup(invocation_clear)))

/*
 * Parses the command line, serves --help and --version, loads the config and sets the log level. False when the
 * command is over, with its exit status in `status` and any error logged.
 */
bool invocation_begin(struct invocation *invocation, int argc, char **argv, const struct command_syntax *syntax,
                      int *status);
void invocation_clear(struct invocation *invocation);
