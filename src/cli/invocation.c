/* The start that commands share: flags, help, config and log level. */
#include "commands.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>

static const struct command *all_commands;
static const struct command *chosen_command;

void invocation_choose(const struct command *commands, const struct command *chosen)
{
    all_commands = commands;
    chosen_command = chosen;
}

static void print_help(const struct command_syntax *syntax)
{
    fputs(syntax->help, stdout);
    if (!chosen_command) {
        puts("\nCommands, each with a --help of its own:");
        for (const struct command *command = all_commands; command->name; command++)
            printf("  %-10s %s\n", command->name, command->purpose);
    }
    puts("\nCommon flags:");
    syntax_print_flags(syntax, stdout);
}

static bool check_syntax(const struct arguments *arguments, const struct command_syntax *syntax, struct error *err)
{
    if (arguments->operand_count && !syntax->takes_operands) {
        if (!chosen_command)
            return command_refuse(all_commands, arguments->operands[0], true, err);
        auto_free char *word = secrets_hide(arguments->operands[0]);
        return error_set(err, STATUS_INVALID, "unexpected argument \"%s\"; %ssee --help", word ? word : "",
                         syntax->common & FLAGS_CONFIG ? "a config file follows -c; " : "");
    }
    if (arguments->command && !syntax->takes_command)
        return error_set(err, STATUS_INVALID, "unexpected \"--\": this command runs no other; see --help");
    if (arguments->command && !arguments->command[0])
        return error_set(err, STATUS_INVALID, "expected a command after \"--\"");
    return true;
}

bool invocation_parse(struct invocation *invocation, int argc, char **argv, const struct command_syntax *syntax,
                      int *status)
{
    struct command_syntax taken = *syntax;
    if (!chosen_command)
        taken.common = FLAGS_ALL;
    struct arguments *arguments = &invocation->arguments;
    struct error err;
    *status = STATUS_OK;
    bool parsed = syntax_parse(&taken, argc, argv, arguments, &err);
    if (parsed && arguments->help)
        print_help(&taken);
    else if (parsed && arguments->version)
        puts("sensor " SENSOR_VERSION);
    else if (parsed && check_syntax(arguments, &taken, &err))
        return true;
    else
        *status = log_failure(&err);
    return false;
}

bool invocation_begin(struct invocation *invocation, int argc, char **argv, const struct command_syntax *syntax,
                      int *status)
{
    if (!invocation_parse(invocation, argc, argv, syntax, status))
        return false;
    struct error err;
    invocation->config = config_load(&invocation->arguments, &err);
    if (!invocation->config) {
        *status = log_failure(&err);
        return false;
    }
    if (invocation->config->verbose)
        log_set_level(LOG_LEVEL_DEBUG);
    return true;
}

void invocation_clear(struct invocation *invocation)
{
    config_unref(invocation->config);
    arguments_clear(&invocation->arguments);
}
