/* sensor export: a window of time from MongoDB into a folder of CSV files for each node. */
#include "commands.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/log.h>
#include <sensor/base/timestamp.h>
#include <sensor/recording/export.h>

#include <errno.h>
#include <inttypes.h>
#include <string.h>

static const char help[] = "Usage: sensor export [-c FILE] [--from TIME] [--to TIME] [--nodes NAME,...] DIR\n"
                           "\n"
                           "Copies reports from the config's first mongodb output, or the one that -r, -U, -D and -C\n"
                           "describe, into a new or empty directory: a folder of CSV files for each node.\n"
                           "\n"
                           "  --from TIME         copy ticks that end after TIME (all)\n"
                           "  --to TIME           copy ticks that end no later than TIME (all)\n"
                           "  --nodes NAME,...    the sensors to export (all)\n"
                           "\n"
                           "TIME is 2026-03-01T14:30:00Z, with an offset in place of Z or neither for local time;\n"
                           "a Unix time in seconds or milliseconds; or how long ago, such as 15m.\n";

#define PROGRESS_PERIOD_NS (100 * NS_PER_MS)

static bool choose_window(struct export_request *request, const char *from, const char *to, struct error *err)
{
    request->from_ms = -1;
    request->to_ms = INT64_MAX;
    if (from && !timestamp_parse(from, &request->from_ms, err))
        return error_wrap(err, "--from");
    if (to && !timestamp_parse(to, &request->to_ms, err))
        return error_wrap(err, "--to");
    return request->from_ms < request->to_ms || error_set(err, STATUS_INVALID, "--from must come before --to");
}

/* Cuts `list` up in place. */
static bool choose_nodes(struct export_request *request, char *list, struct error *err)
{
    for (char *name = NULL; (name = strsep(&list, ","));) {
        name += strspn(name, " ");
        for (size_t length = strlen(name); length && name[length - 1] == ' ';)
            name[--length] = '\0';
        if (*name)
            request->nodes[request->node_count++] = name;
    }
    return request->node_count || error_set(err, STATUS_INVALID, "--nodes: expected names with commas between them");
}

static bool choose_source(struct export_request *request, struct error *err)
{
    for (size_t i = 0; i < request->config->output_count && !request->source; i++)
        if (request->config->outputs[i].type == OUTPUT_MONGODB)
            request->source = &request->config->outputs[i];
    return request->source ||
           error_set(err, STATUS_INVALID,
                     "expected a config with a mongodb output, or -r mongodb -U URI -D DATABASE -C COLLECTION");
}

/* The csv output appends, so a second export into the same place would repeat rows. */
static bool choose_directory(struct export_request *request, const struct arguments *arguments, struct error *err)
{
    if (arguments->operand_count != 1 || !*arguments->operands[0])
        return error_set(err, STATUS_INVALID, "expected one directory to write to; see --help");
    request->directory = arguments->operands[0];
    auto_closedir DIR *dir = opendir(request->directory);
    if (!dir)
        return errno == ENOENT || error_set_errno(err, STATUS_INVALID, "cannot write to %s", request->directory);
    for (const struct dirent *entry = NULL; (entry = readdir(dir));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return error_set(err, STATUS_INVALID, "%s is not empty; export into a new directory", request->directory);
    return true;
}

/* The cursor goes back to the start of the line, so that a log line overwrites it. */
static void show_progress(const struct export_progress *progress)
{
    static int64_t next_ns;
    if (clock_monotonic_ns() < next_ns)
        return;
    next_ns = clock_monotonic_ns() + PROGRESS_PERIOD_NS;
    fprintf(stderr, "\033[Knode %" PRIu64 " at %s, %" PRIu64 " reports\r", progress->nodes,
            timestamp_text(progress->timestamp_ms).text, progress->reports);
}

static int run(struct export_request *request)
{
    struct error err;
    struct export_progress progress = {0};
    request->on_tick = isatty(STDERR_FILENO) ? show_progress : NULL;
    bool done = export_run(request, &progress, &err);
    if (request->on_tick)
        fputs("\033[K", stderr);
    if (progress.reports)
        log_info("wrote %" PRIu64 " reports, in %" PRIu64 " ticks of %" PRIu64 " node%s, to %s", progress.reports,
                 progress.ticks, progress.nodes, progress.nodes == 1 ? "" : "s", request->directory);
    return done ? STATUS_OK : log_failure(&err);
}

int command_export(int argc, char **argv)
{
    const char *from = NULL;
    const char *to = NULL;
    const char *nodes = NULL;
    const struct command_flag flags[] = {{"from", NULL, &from}, {"to", NULL, &to}, {"nodes", NULL, &nodes}};
    static const struct flag_advice advice[] = {
        {FLAGS_NAME, "to choose nodes, use --nodes"},
        {FLAGS_DURATION, "to choose a window, use --from and --to"},
        {FLAGS_PORT, "MongoDB's port is part of its URI"},
        {0},
    };
    const struct command_syntax syntax = {
        help, flags, COUNT_OF(flags), .takes_operands = true, .common = FLAGS_CONFIG | FLAGS_OUTPUT, .advice = advice};
    auto_invocation struct invocation invocation = {0};
    int status = STATUS_OK;
    if (!invocation_begin(&invocation, argc, argv, &syntax, &status))
        return status;

    struct error err;
    auto_free char *list = strdup(nodes ? nodes : "");
    auto_free char **names = list ? calloc(strlen(list) + 1, sizeof *names) : NULL;
    struct export_request request = {.config = invocation.config, .nodes = names};
    bool valid = (names || error_no_memory(&err)) && choose_source(&request, &err) &&
                 choose_window(&request, from, to, &err) && (!nodes || choose_nodes(&request, list, &err)) &&
                 choose_directory(&request, &invocation.arguments, &err);
    return valid ? run(&request) : log_failure(&err);
}
