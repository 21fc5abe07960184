/* sensor compare: which of several commands uses least, and by how much. */
#include "commands.h"

#include <sensor/analysis/report.h>
#include <sensor/analysis/table.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/files.h>
#include <sensor/base/log.h>
#include <sensor/base/parse.h>
#include <sensor/experiment/compare.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

static const char help[] =
    "Usage: sensor compare [FLAGS] 'COMMAND' ...\n"
    "\n"
    "Runs each COMMAND many times through the shell, in shuffled order, and says which uses the\n"
    "least time and energy. --duration limits each run.\n"
    "\n"
    "      --runs N                     measured runs of each command (30)\n"
    "      --warmup N                   runs of each before those (1)\n"
    "      --rest TIME                  the pause before each measured run (250ms)\n"
    "      --prepare COMMAND            run this before each run, and do not measure it\n"
    "      --parameter NAME=A,B,...     replace {NAME} by each value; may be repeated\n"
    "      --seed N                     the seed of the order (a random one)\n"
    "      --show-output                let the commands print\n"
    "      --json FILE                  write the results as JSON; - is standard output\n"
    "      --csv FILE                   write a row for each run; likewise\n"
    "      --html FILE                  write a page with charts\n"
    "      --figures DIRECTORY          with --html, save each chart as SVG\n"
    "      --baseline FILE              compare with the JSON of an earlier comparison\n"
    "      --fail-above METRIC=PERCENT  exit 4 if a command is shown to use so much more than the\n"
    "                                   baseline, or than the first command; may be repeated\n";

enum {
    DEFAULT_RUNS = 30,
    DEFAULT_WARMUP = 1,
    DEFAULT_REST_MS = 250,
    MAX_REST_MS = 24 * 3600 * 1000,
    MAX_GATES = 64,
    BAR_WIDTH = 24,
};

enum {
    AS_JSON,
    AS_CSV,
    AS_HTML,
    FORM_COUNT
};

struct result_file {
    const char *path; /* or NULL */
    FILE *stream;
    bool is_new; /* it was made for this comparison, and is still empty */
};

struct flags {
    const char *runs, *warmup, *rest, *seed, *baseline, *figures;
    struct strings preparations, parameters, limits;
    bool shows_output;
    struct result_file files[FORM_COUNT];
    struct gate gates[MAX_GATES];
};

static void flags_clear(struct flags *flags)
{
    strings_clear(&flags->preparations);
    strings_clear(&flags->parameters);
    strings_clear(&flags->limits);
    for (struct result_file *file = flags->files; file < flags->files + FORM_COUNT; file++) {
        if (file->stream && file->stream != stdout)
            fclose(file->stream);
        if (file->is_new)
            unlink(file->path);
    }
}

static bool read_count(const char *flag, const char *text, uint64_t least, uint64_t most, uint64_t *count,
                       struct error *err)
{
    if (text && !parse_u64(text, count, err))
        return error_wrap(err, "%s", flag);
    return (*count >= least && *count <= most) ||
           error_set(err, STATUS_INVALID, "%s: expected a number from %" PRIu64 " to %" PRIu64, flag, least, most);
}

static bool read_settings(const struct flags *flags, struct comparison_settings *settings, struct error *err)
{
    *settings = (struct comparison_settings){DEFAULT_RUNS, DEFAULT_WARMUP, DEFAULT_REST_MS, (uint32_t)clock_wall_ns(),
                                             flags->preparations.count ? flags->preparations.items[0] : NULL};
    if (flags->preparations.count > 1)
        return error_set(err, STATUS_INVALID, "expected one --prepare, which serves all commands");
    if (flags->rest && !parse_duration_ms(flags->rest, &settings->rest_ms, err))
        return error_wrap(err, "--rest");
    if (settings->rest_ms > MAX_REST_MS)
        return error_set(err, STATUS_INVALID, "--rest: expected at most a day");
    return read_count("--runs", flags->runs, 1, COMPARE_MAX_RUNS, &settings->runs, err) &&
           read_count("--warmup", flags->warmup, 0, COMPARE_MAX_RUNS, &settings->warmup, err) &&
           read_count("--seed", flags->seed, 0, UINT64_MAX, &settings->seed, err);
}

/* An event's name may have "=" in it, so the last one counts. */
static bool read_gate(const char *text, struct gate *gate, struct error *err)
{
    const char *equals = strrchr(text, '=');
    char *end = NULL;
    gate->limit_percent = equals ? strtod(equals + 1, &end) : NAN;
    if (!equals || equals == text || end == equals + 1 || end[strspn(end, " %")] || !isfinite(gate->limit_percent) ||
        gate->limit_percent <= -100)
        return error_set(err, STATUS_INVALID, "--fail-above: expected METRIC=PERCENT, such as cpu_time_ns=5");
    snprintf(gate->metric, sizeof gate->metric, "%.*s", (int)(equals - text), text);
    field_trim(gate->metric);
    return true;
}

static bool read_gates(struct flags *flags, struct comparison *comparison, struct error *err)
{
    comparison->gates = flags->gates;
    comparison->gate_count = flags->limits.count;
    if (flags->limits.count > MAX_GATES)
        return error_set(err, STATUS_INVALID, "expected --fail-above at most %d times", MAX_GATES);
    for (size_t g = 0; g < flags->limits.count; g++)
        if (!read_gate(flags->limits.items[g], &flags->gates[g], err))
            return false;
    if (flags->limits.count && !flags->baseline && comparison->command_count < 2)
        return error_set(err, STATUS_INVALID, "--fail-above needs a --baseline, or a second command");
    return !flags->limits.count || comparison->settings.runs > 1 ||
           error_set(err, STATUS_INVALID, "--fail-above needs at least 2 --runs");
}

static bool read_commands(const struct arguments *arguments, const struct flags *flags, struct comparison *comparison,
                          struct scripts *scripts, struct error *err)
{
    if (arguments->command || !arguments->operand_count)
        return error_set(err, STATUS_INVALID,
                         "expected commands, each in quotes and with no \"--\", such as 'gzip <big' 'xz <big'");
    for (size_t c = 0; c < arguments->operand_count; c++)
        if (!arguments->operands[c][strspn(arguments->operands[c], " \t\r\n")])
            return error_set(err, STATUS_INVALID, "command %zu is empty", c + 1);
    const struct comparison_settings *settings = &comparison->settings;
    return compare_expand(comparison, scripts, arguments->operands, arguments->operand_count, &flags->parameters,
                          err) &&
           ((settings->warmup + settings->runs) * comparison->command_count <= COMPARE_MAX_RUNS ||
            error_set(err, STATUS_INVALID, "expected at most %d runs of all commands together", COMPARE_MAX_RUNS));
}

/* Before the runs, so that a mistyped path does not cost them; but what a file holds stays until there are results. */
static bool open_file(struct result_file *file, struct error *err)
{
    if (strcmp(file->path, "-") == 0)
        return (file->stream = stdout);
    int fd = open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
    file->is_new = fd >= 0;
    if (fd < 0 && errno == EEXIST)
        fd = open(file->path, O_WRONLY | O_CREAT | O_CLOEXEC, DEFFILEMODE);
    if (fd >= 0 && (file->stream = fdopen(fd, "w")))
        return true;
    error_format_errno(err, STATUS_FAILED, "cannot write %s", file->path);
    cleanup_close(&fd);
    return false;
}

static bool is_same_file(FILE *a, FILE *b)
{
    struct stat of_a, of_b;
    return a && b && fstat(fileno(a), &of_a) == 0 && fstat(fileno(b), &of_b) == 0 && of_a.st_dev == of_b.st_dev &&
           of_a.st_ino == of_b.st_ino && (a == b || !S_ISCHR(of_a.st_mode));
}

static bool open_files(struct flags *flags, struct error *err)
{
    if (flags->figures && !flags->files[AS_HTML].path)
        return error_set(err, STATUS_INVALID, "--figures needs --html");
    if (flags->files[AS_HTML].path && strcmp(flags->files[AS_HTML].path, "-") == 0)
        return error_set(err, STATUS_INVALID, "--html: expected a file, and not standard output");
    for (struct result_file *file = flags->files; file < flags->files + FORM_COUNT; file++) {
        if (file->path && !open_file(file, err))
            return false;
        for (const struct result_file *other = flags->files; other < file; other++)
            if (is_same_file(file->stream, other->stream))
                return error_set(err, STATUS_INVALID, "two results would go to %s; give each a file", file->path);
    }
    return !flags->figures || directory_make(flags->figures, err);
}

/* The cursor goes back to the start of the line, so that a log line overwrites it. */
static void show_progress(size_t done, size_t total, int64_t left_ns)
{
    char bar[BAR_WIDTH + 1] = {0};
    memset(bar, '-', BAR_WIDTH);
    memset(bar, '#', BAR_WIDTH * done / total);
    if (done == total)
        fputs("\033[K", stderr);
    else
        fprintf(stderr, "\033[K[%s] run %zu of %zu%s%s%s\r", bar, done + 1, total, left_ns < 0 ? "" : ", ",
                left_ns < 0 ? "" : human_duration((double)left_ns / NS_PER_S).text, left_ns < 0 ? "" : " left");
}

static bool write_file(const struct flags *flags, size_t form, const struct comparison *comparison, json_object *json,
                       struct error *err)
{
    const struct result_file *file = &flags->files[form];
    struct stat status;
    if (file->stream != stdout && fstat(fileno(file->stream), &status) == 0 && S_ISREG(status.st_mode) &&
        ftruncate(fileno(file->stream), 0) != 0)
        return error_set_errno(err, STATUS_FAILED, "cannot write %s", file->path);
    if (form == AS_HTML)
        return report_comparison(json, file->path, flags->figures, err);
    int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    const char *text = form == AS_JSON ? json_object_to_json_string_ext(json, style) : NULL;
    if (form == AS_JSON ? !text : !comparison_write_csv(comparison, file->stream))
        return error_no_memory(err);
    if (text)
        fprintf(file->stream, "%s\n", text);
    return (fflush(file->stream) == 0 && !ferror(file->stream)) ||
           error_set_errno(err, STATUS_FAILED, "cannot write %s", file->path);
}

/* The files come first, since a reader of the text may have gone with the same Ctrl-C. */
static int write_results(void *context, const struct comparison *comparison)
{
    struct flags *flags = context;
    struct error err;
    int status = STATUS_OK;
    FILE *out = stdout;
    auto_json json_object *json = comparison_describe(comparison);
    for (size_t form = 0; form < FORM_COUNT; form++) {
        struct result_file *file = &flags->files[form];
        out = is_same_file(file->stream, stdout) ? stderr : out;
        if (file->stream && !(json ? write_file(flags, form, comparison, json, &err) : error_no_memory(&err)))
            status = log_failure(&err);
        else
            file->is_new = false;
    }
    if (!comparison_print(comparison, out) || fflush(out) != 0) {
        error_format_errno(&err, STATUS_FAILED, "cannot print the results");
        status = log_failure(&err);
    }
    return status;
}

static int compare(const struct invocation *invocation, struct flags *flags)
{
    struct comparison comparison = {0};
    struct scripts scripts = {0};
    struct error err;
    bool ready = read_settings(flags, &comparison.settings, &err) &&
                 read_commands(&invocation->arguments, flags, &comparison, &scripts, &err) &&
                 read_gates(flags, &comparison, &err) &&
                 (!flags->baseline || comparison_load_baseline(&comparison, flags->baseline, &err)) &&
                 open_files(flags, &err);
    struct compare_request request = {
        .invocation = invocation,
        .scripts = &scripts,
        .shows_output = flags->shows_output,
        .on_progress = isatty(STDERR_FILENO) && !flags->shows_output ? show_progress : NULL,
        .on_results = write_results,
        .context = flags,
    };
    int status = ready ? compare_run(&request, &comparison) : log_failure(&err);
    comparison_clear(&comparison);
    strings_clear(&scripts.commands);
    strings_clear(&scripts.preparations);
    return status;
}

int command_compare(int argc, char **argv)
{
    __attribute__((cleanup(flags_clear))) struct flags flags = {0};
    const struct command_flag own[] = {
        {"runs", NULL, &flags.runs},
        {"warmup", NULL, &flags.warmup},
        {"rest", NULL, &flags.rest},
        {"seed", NULL, &flags.seed},
        {"show-output", &flags.shows_output, NULL},
        {"json", NULL, &flags.files[AS_JSON].path},
        {"csv", NULL, &flags.files[AS_CSV].path},
        {"html", NULL, &flags.files[AS_HTML].path},
        {"figures", NULL, &flags.figures},
        {"baseline", NULL, &flags.baseline},
    };
    const struct list_flag lists[] = {
        {"prepare", &flags.preparations}, {"parameter", &flags.parameters}, {"fail-above", &flags.limits}, {0}};
    const struct command_syntax syntax = {
        .help = help,
        .flags = own,
        .flag_count = COUNT_OF(own),
        .takes_operands = true,
        .takes_command = true,
        .estimates = true,
        .common = FLAGS_ALL,
        .lists = lists,
    };
    auto_invocation struct invocation invocation = {0};
    int status = STATUS_OK;
    if (!invocation_parse(&invocation, argc, argv, &syntax, &status))
        return status;
    struct error err;
    invocation.arguments.wants_energy = true;
    if (!(invocation.config = config_load(&invocation.arguments, &err)))
        return log_failure(&err);
    log_set_level(invocation.config->verbose ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING);
    return compare(&invocation, &flags);
}
