/* sensor events: the events that open on this machine. */
#include "commands.h"

#include <sensor/analysis/table.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/sources/counters.h>

static const char help[] = "Usage: sensor events [PATTERN] [--json]\n"
                           "\n"
                           "Lists the events that open on this machine. PATTERN is looked for in names and\n"
                           "descriptions, in any letter case, and may hold * and ?.\n"
                           "\n"
                           "  --json    a JSON list\n";

static const char *member(json_object *object, const char *key)
{
    return json_object_get_string(json_object_object_get(object, key));
}

static bool print_table(json_object *events)
{
    static const char *const titles[] = {"EVENT", "GROUPS", "SOURCE", "DESCRIPTION"};
    auto_table struct table table = {0};
    for (size_t i = 0; i < COUNT_OF(titles); i++)
        table_add_column(&table, titles[i], false);
    for (size_t i = 0; i < json_object_array_length(events); i++) {
        json_object *event = json_object_array_get_idx(events, i);
        table_add(&table, member(event, "name"));
        table_add(&table, json_object_get_boolean(json_object_object_get(event, "by_cgroup")) ? "any" : "system");
        table_add(&table, member(event, "source"));
        table_add(&table, member(event, "description"));
    }
    /* Never cut, so that a name can be copied into a config. */
    auto_buffer struct buffer out = {0};
    table_render(&table, 0, &out);
    return buffer_text(&out) && fputs(out.data, stdout) >= 0;
}

static bool list_events(const struct host *host, const char *pattern, bool json, struct error *err)
{
    auto_json json_object *events = counters_list_events(host, pattern, err);
    if (!events)
        return false;
    /* A name with modifiers or terms is in no list, and a mistyped one gets its suggestions. */
    bool none = !json_object_array_length(events);
    if (none && pattern && !json) {
        if (!counters_try_event(host, pattern, err))
            return error_wrap(err, "no event matches");
        printf("%s opens on this machine\n", pattern);
        return true;
    }
    int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    bool printed = json ? puts(json_object_to_json_string_ext(events, style)) >= 0 : print_table(events);
    return (printed && fflush(stdout) == 0) || error_set_errno(err, STATUS_FAILED, "cannot write to standard output");
}

int command_events(int argc, char **argv)
{
    bool json = false;
    const struct command_flag flags[] = {{.name = "json", .given = &json}};
    static const struct flag_advice advice[] = {{FLAGS_GROUPS, "to look for an event, write `sensor events NAME`"},
                                                {0}};
    const struct command_syntax syntax = {.help = help,
                                          .flags = flags,
                                          .flag_count = COUNT_OF(flags),
                                          .takes_operands = true,
                                          .common = FLAGS_CONFIG,
                                          .advice = advice};
    auto_invocation struct invocation invocation = {0};
    int status = STATUS_OK;
    if (!invocation_begin(&invocation, argc, argv, &syntax, &status))
        return status;
    const struct arguments *arguments = &invocation.arguments;
    if (arguments->operand_count > 1) {
        log_error("expected one pattern, but there is also \"%s\"; quote a pattern that holds * or a space",
                  arguments->operands[1]);
        return STATUS_INVALID;
    }
    struct error err;
    struct host *host = host_open(invocation.config->sysfs_root, &err);
    bool listed = host && list_events(host, arguments->operand_count ? arguments->operands[0] : NULL, json, &err);
    host_close(host);
    return listed ? STATUS_OK : log_failure(&err);
}
