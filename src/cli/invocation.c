/* The start that commands share: flags, help, config and log level. */
#include "commands.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>

static bool check_syntax(const struct arguments *arguments, const struct command_syntax *syntax, struct error *err)
{
    if (arguments->operand_count && !syntax->takes_operands) {
        auto_free char *word = secrets_hide(arguments->operands[0]);
        return error_set(err, STATUS_INVALID, "unexpected argument \"%s\"; see --help", word ? word : "");
    }
    if (arguments->estimating_flag && !syntax->estimates)
        return error_set(err, STATUS_INVALID, "--%s has no use here, as this command divides no energy; see --help",
                         arguments->estimating_flag);
    if (arguments->command && !syntax->takes_command)
        return error_set(err, STATUS_INVALID, "unexpected \"--\": this command runs no other; see --help");
    if (arguments->command && !arguments->command[0])
        return error_set(err, STATUS_INVALID, "expected a command after \"--\"");
    return true;
}

bool invocation_begin(struct invocation *invocation, int argc, char **argv, const struct command_syntax *syntax,
                      int *status)
{
    struct arguments *arguments = &invocation->arguments;
    struct error err;
    *status = STATUS_OK;
    bool parsed = arguments_parse(argc, argv, syntax->flags, syntax->flag_count, arguments, &err);
    if (parsed && arguments->help) {
        printf("%s%s", syntax->help, syntax->lists_own_flags ? "" : "\nCommon flags:\n");
        if (!syntax->lists_own_flags)
            arguments_print_flags(syntax->estimates, stdout);
        return false;
    }
    if (parsed && arguments->version) {
        puts("sensor " SENSOR_VERSION);
        return false;
    }
    if (parsed && check_syntax(arguments, syntax, &err))
        invocation->config = config_load(arguments, &err);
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
