/* The commands, and what they share. Each gets its own name as argv[0] and returns the exit status. */
#pragma once

#include <sensor/config/syntax.h>

int command_run(int argc, char **argv);
int command_mark(int argc, char **argv);
int command_status(int argc, char **argv);
int command_check(int argc, char **argv);
int command_targets(int argc, char **argv);
int command_explain(int argc, char **argv);
int command_events(int argc, char **argv);
int command_calibrate(int argc, char **argv);
int command_top(int argc, char **argv);
int command_compare(int argc, char **argv);
int command_capture(int argc, char **argv);
int command_summary(int argc, char **argv);
int command_report(int argc, char **argv);
int command_export(int argc, char **argv);
int command_attribute(int argc, char **argv);

/* The value of --pue. */
bool parse_pue(const char *text, double *pue, struct error *err);

struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    bool samples;
    const char *purpose; /* for the main help */
};

/* `commands` ends in a zeroed one. `chosen` is NULL for the plain `sensor`, which takes every common flag. */
void invocation_choose(const struct command *commands, const struct command *chosen);
/* NULL if there is none of that name. */
const struct command *command_named(const struct command *commands, const char *name);
/* Says what may have been meant by a word that stands in the place of a command. Returns false. */
bool command_refuse(const struct command *commands, const char *word, bool after_flags, struct error *err);

#define auto_invocation __attribute__((cleanup(invocation_clear)))

/*
 * Parses the command line, serves --help and --version, loads the config and sets the log level. False when the
 * command is over, with its exit status in `status` and any error logged.
 */
bool invocation_begin(struct invocation *invocation, int argc, char **argv, const struct command_syntax *syntax,
                      int *status);
/* The same, but it stops short of the config. */
bool invocation_parse(struct invocation *invocation, int argc, char **argv, const struct command_syntax *syntax,
                      int *status);
void invocation_clear(struct invocation *invocation);
