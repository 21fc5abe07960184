/* sensor check: will this config work here, and if not, why. */
#include "commands.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/daemon/check_report.h>
#include <sensor/output/outputs.h>

static const char help[] = "Usage: sensor check [-c FILE] [--json] [--config-only]\n"
                           "\n"
                           "Says whether the config would work on this machine, with a remedy for each failure.\n"
                           "It writes no file and opens no connection. The exit status is 2 for an invalid\n"
                           "config, and 3 for one that this machine cannot serve.\n"
                           "\n"
                           "  --json           a JSON object, with each event's encoding\n"
                           "  --config-only    do not look at the machine\n";

static bool check_config(struct check_report *report, struct invocation *invocation)
{
    struct error err;
    struct config *config = invocation->config = config_load(&invocation->arguments, &err);
    if (!config || !outputs_validate(config, &err)) {
        log_failure(&err); /* a pipeline may keep only standard error */
        return report_failure(report, "config", &err);
    }
    report_add(report, "config", VERDICT_OK, "%s: %zu group%s and %zu output%s, every %llu ms",
               config->file ? config->file : "no file", config->group_count, config->group_count == 1 ? "" : "s",
               config->output_count, config->output_count == 1 ? "" : "s", (unsigned long long)config->period_ms);
    return true;
}

int command_check(int argc, char **argv)
{
    bool json = false;
    bool config_only = false;
    const struct command_flag flags[] = {{.name = "json", .given = &json},
                                         {.name = "config-only", .given = &config_only}};
    const struct command_syntax syntax = {help, flags, COUNT_OF(flags), .estimates = true, .common = FLAGS_ALL};
    auto_invocation struct invocation invocation = {0};
    int status = STATUS_OK;
    /* A bad config is a finding here. */
    if (!invocation_parse(&invocation, argc, argv, &syntax, &status))
        return status;
    struct check_report report = {0};
    if (check_config(&report, &invocation) && !config_only) {
        log_set_level(invocation.config->verbose ? LOG_LEVEL_DEBUG : LOG_LEVEL_ERROR);
        check_machine(&report, invocation.config);
    }
    return report_finish(&report, json);
}
