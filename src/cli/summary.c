/* sensor summary: totals and mean power of a recording. */
#include "commands.h"

#include <sensor/analysis/summary_print.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/base/parse.h>
#include <sensor/base/timestamp.h>

#include <errno.h>
#include <string.h>
#include <sys/resource.h>

enum {
    MAX_PUE = 10
};

static const char help[] =
    "Usage: sensor summary [FLAGS] [DIRECTORY|FILE]...\n"
    "Totals and mean power of recordings, by default of ./sensor-data.\n"
    "\n"
    "      --by KEYS          target (default), pod, namespace, node, label:KEY or a metadata key, with commas\n"
    "      --where KEY=VALUE  count only what matches, such as label:run=3 or 'pod!=web-*'; can be repeated\n"
    "      --scope SCOPES     print only the rows of workload, unattributed, idle, machine or other, with commas\n"
    "      --from TIME        count ticks that end after TIME\n"
    "      --to TIME          count ticks that end no later than TIME\n"
    "      --every DURATION   a time series with this step, such as 1s; or tick, for a row for each tick and target\n"
    "      --share-idle       give each tick's idle energy to the workloads, in proportion to their own\n"
    "      --carbon GRAMS     add kWh and CO2e, at these grams per kWh or by a CSV file of time and intensity\n"
    "      --pue FACTOR       multiply kWh and CO2e by the site's power usage effectiveness, such as 1.4\n"
    "      --format FORMAT    table, csv or json; the default is table, and csv with --every\n"
    "      --csv, --json      the same as --format csv and --format json\n"
    "\n"
    "TIME is 2026-03-01T14:30:00Z, with an offset in place of Z or neither for local time; a Unix time in\n"
    "seconds or milliseconds; how long ago, such as 15m; or how long after the start, such as +30s.\n";

static const struct flag_advice advice[] = {
    {FLAGS_LABEL, "to keep only the rows with a label, use --where label:KEY=VALUE"},
    {FLAGS_NAME, "to keep only the rows of a node, use --where node=NAME"},
    {FLAGS_BASEPATH, "to keep only the rows below a cgroup, use --where 'target=/PATH/*'"},
    {FLAGS_DURATION, "to choose a window, use --from and --to"},
    {FLAGS_PERIOD, "for a time series, use --every"},
    {FLAGS_CONFIG, "summary reads no config; name the directory or the file of the recording"},
    {FLAGS_OUTPUT | FLAGS_PORT, "summary reads files and prints to standard output; see --format and `sensor export`"},
    {FLAGS_ATTRIBUTION, "to divide a recording's energy anew, use `sensor attribute`"},
    {0},
};

struct flags {
    struct strings by;
    struct strings where;
    struct strings scope;
    const char *from;
    const char *to;
    const char *every;
    const char *format;
    const char *carbon;
    const char *pue;
    bool share_idle;
    bool csv;
    bool json;
};

static void flags_clear(struct flags *flags)
{
    strings_clear(&flags->by);
    strings_clear(&flags->where);
    strings_clear(&flags->scope);
}

static bool parse_span(const char *text, uint64_t *span_ms, struct error *err)
{
    return parse_duration_ms(text, span_ms, err) &&
           (*span_ms < INT64_MAX / 1024 || error_set(err, STATUS_INVALID, "%s is too long", text));
}

static bool parse_moment(const char *flag, const char *text, struct moment *moment, struct error *err)
{
    if (!text)
        return true;
    moment->kind = *text == '+' ? MOMENT_AFTER_START : MOMENT_ABSOLUTE;
    if (moment->kind == MOMENT_AFTER_START)
        return parse_span(text + 1, (uint64_t *)&moment->ms, err) || error_wrap(err, "%s", flag);
    if (timestamp_parse(text, &moment->ms, err))
        return true;
    error_suffix(err, "+30s counts from the start of the recording");
    return error_wrap(err, "%s", flag);
}

bool parse_pue(const char *text, double *pue, struct error *err)
{
    char *end = NULL;
    *pue = strtod(text, &end);
    return (!*end && *pue >= 1 && *pue <= MAX_PUE) ||
           error_set(err, STATUS_INVALID, "--pue: expected a factor from 1 to %d, such as 1.4, not \"%.40s\"", MAX_PUE,
                     text);
}

/* Cuts `list` up in place. */
static bool parse_scopes(char *list, unsigned *scopes, struct error *err)
{
    const char *names[SCOPE_COUNT + 1] = {0};
    for (enum summary_scope scope = 0; scope < SCOPE_COUNT; scope++)
        names[scope] = summary_scopes[scope].name;
    for (char *word = NULL; (word = strsep(&list, ","));) {
        auto_json json_object *value = json_object_new_string(word + strspn(word, " "));
        unsigned scope = 0;
        if (!field_choice(value, names, &scope, err))
            return error_wrap(err, "--scope");
        *scopes |= 1U << scope;
    }
    return true;
}

static bool parse_step(const char *text, struct summary_request *request, struct error *err)
{
    request->every_tick = strcasecmp(text, "tick") == 0;
    if (request->every_tick)
        return true;
    if (!parse_span(text, &request->every_ms, err))
        return error_advise(err, "\"tick\" gives each tick its rows");
    return request->every_ms || error_set(err, STATUS_INVALID, "expected at least 1ms");
}

static bool parse_request(const struct flags *flags, struct summary_request *request, struct error *err)
{
    request->where = flags->where.items;
    request->where_count = flags->where.count;
    for (size_t i = 0; i < flags->scope.count; i++)
        if (!parse_scopes(flags->scope.items[i], &request->scopes, err))
            return false;
    request->share_idle = flags->share_idle;
    if (flags->pue && !parse_pue(flags->pue, &request->pue, err))
        return false;
    if (flags->every && !parse_step(flags->every, request, err))
        return error_wrap(err, "--every");
    if (!parse_moment("--from", flags->from, &request->recording.from, err) ||
        !parse_moment("--to", flags->to, &request->recording.to, err))
        return false;
    if (flags->from && request->recording.from.kind == request->recording.to.kind &&
        request->recording.from.ms >= request->recording.to.ms)
        return error_set(err, STATUS_INVALID, "--from must be earlier than --to");
    return true;
}

static bool choose_format(const struct flags *flags, summary_visitor **print, struct error *err)
{
    static const struct {
        const char *name;
        summary_visitor *print;
    } formats[] = {{"table", summary_print_table}, {"csv", summary_print_csv}, {"json", summary_print_json}};
    if (flags->csv + flags->json + (flags->format != NULL) > 1)
        return error_set(err, STATUS_INVALID, "give only one of --format, --csv and --json");
    const char *name = flags->json ? "json" : flags->format;
    if (!name)
        name = flags->csv || flags->every ? "csv" : "table";
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (strcasecmp(name, formats[i].name) == 0)
            *print = formats[i].print;
    return *print || error_set(err, STATUS_INVALID, "--format: expected table, csv or json, not \"%s\"", name);
}

static bool summarise(const struct flags *flags, const struct arguments *arguments, struct error *err)
{
    static char *const default_path[] = {"sensor-data"};
    struct summary_request request = {
        .recording = {.paths = arguments->operands, .path_count = arguments->operand_count}};
    if (!arguments->operand_count)
        request.recording = (struct recording_request){.paths = default_path, .path_count = 1};
    auto_buffer struct buffer by = {0};
    for (size_t i = 0; i < flags->by.count; i++)
        buffer_printf(&by, "%s,", flags->by.items[i]);
    if (!(request.by = flags->by.count ? buffer_text(&by) : "target"))
        return error_no_memory(err);
    summary_visitor *print = NULL;
    if (!parse_request(flags, &request, err) || !choose_format(flags, &print, err))
        return false;

    __attribute__((cleanup(intensity_clear))) struct intensity carbon = {0};
    if (flags->carbon && !intensity_load(&carbon, flags->carbon, err))
        return error_wrap(err, "--carbon");
    request.carbon = flags->carbon ? &carbon : NULL;

    /* A cluster's export has a few files open for each node. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    struct summary_printer printer = {.series = summary_is_series(&request)};
    if (!summary_run(&request, print, &printer, err))
        return false;
    if (print == summary_print_json)
        puts(printer.begun ? "\n]" : "[]");
    return summary_flush(err);
}

int command_summary(int argc, char **argv)
{
    __attribute__((cleanup(flags_clear))) struct flags given = {0};
    const struct list_flag lists[] = {{"by", &given.by}, {"where", &given.where}, {"scope", &given.scope}, {0}};
    const struct command_flag flags[] = {
        {"from", NULL, &given.from},     {"to", NULL, &given.to},     {"every", NULL, &given.every},
        {"csv", &given.csv, NULL},       {"json", &given.json, NULL}, {"format", NULL, &given.format},
        {"carbon", NULL, &given.carbon}, {"pue", NULL, &given.pue},   {"share-idle", &given.share_idle, NULL},
    };
    const struct command_syntax syntax = {help,           flags,           COUNT_OF(flags), .takes_operands = true,
                                          .lists = lists, .advice = advice};
    auto_invocation struct invocation invocation = {0};
    int status = STATUS_OK;
    if (!invocation_begin(&invocation, argc, argv, &syntax, &status))
        return status;
    struct error err;
    if (summarise(&given, &invocation.arguments, &err))
        return STATUS_OK;
    /* A reader that has had enough, as `head` has, is no failure. */
    return err.cause == EPIPE ? STATUS_OK : log_failure(&err);
}
