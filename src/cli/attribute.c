/* sensor attribute: a recording with its joules per target made anew. */
#include "commands.h"
#include "model_text.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/log.h>
#include <sensor/host/own_limits.h>
#include <sensor/recording/attribute.h>

#include <inttypes.h>
#include <signal.h>
#include <string.h>

static const char help[] =
    "Usage: sensor attribute RECORDING RESULT [-c FILE] [--attribution METHOD] [--idle-watts W]\n"
    "                        [--model FILE] [--save-model FILE]\n"
    "\n"
    "Divides the energy of a recording among its targets, and writes it with their joules as CSV\n"
    "into the new or empty directory RESULT. RECORDING is a directory or a JSON Lines file, of\n"
    "this sensor or of hwpc-sensor. Without --model, it fits a power model to each node. The\n"
    "config's rules give metadata to the targets that have none.\n"
    "\n"
    "      --save-model FILE  save the fitted model; of several nodes, as FILE/NODE.json\n";

#define PROGRESS_PERIOD_NS (100 * NS_PER_MS)

static volatile sig_atomic_t stop_signal;
static bool shows_progress;
static bool any_undetermined;

static void note_signal(int number)
{
    stop_signal = number;
}

/* The cursor goes back to the start of the line, so that a log line overwrites it. */
static bool follow(const struct attribute_progress *progress)
{
    static int64_t next_ns;
    if (shows_progress && (progress->ticks == 1 || clock_monotonic_ns() >= next_ns)) {
        next_ns = clock_monotonic_ns() + PROGRESS_PERIOD_NS;
        if (progress->pass == PASS_SURVEY)
            fprintf(stderr, "\033[Kreading: %" PRIu64 " ticks\r", progress->ticks);
        else
            fprintf(stderr, "\033[K%s: %" PRIu64 " %%\r", progress->pass == PASS_FIT ? "fitting" : "writing",
                    100 * progress->ticks / progress->total_ticks);
    }
    return !stop_signal;
}

static void clear_progress(void)
{
    if (shows_progress)
        fputs("\033[K", stderr);
}

static void show_model(const struct power_model *model)
{
    clear_progress();
    model_print(model);
    for (size_t i = 0; i < model->count; i++)
        any_undetermined |= !model->meters[i].model.determined;
}

static bool check_usage(const struct arguments *arguments, struct error *err)
{
    return (arguments->operand_count == 2 && *arguments->operands[1]) ||
           error_set(err, STATUS_INVALID, "expected a recording, and a directory for the result; see --help");
}

static int run(const struct attribute_request *request)
{
    static const int stopping[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(stopping); i++)
        if (signal(stopping[i], note_signal) == SIG_IGN)
            signal(stopping[i], SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    own_raise_descriptor_limit();
    shows_progress = isatty(STDERR_FILENO);
    struct error err;
    struct attribute_progress progress = {0};
    bool done = attribute_recording(request, &progress, &err);
    clear_progress();
    fflush(stdout);
    if (!done)
        return log_failure(&err);
    if (any_undetermined)
        log_warning("where the baseline is poorly determined, so are the targets' joules; record a more varied load, "
                    "or give --idle-watts or a --model from `sensor calibrate`");
    log_info("wrote %" PRIu64 " ticks of %zu node%s to %s", progress.ticks, progress.nodes,
             progress.nodes == 1 ? "" : "s", request->result);
    return STATUS_OK;
}

int command_attribute(int argc, char **argv)
{
    struct attribute_request request = {.on_tick = follow, .on_model = show_model};
    const struct command_flag flags[] = {{"save-model", NULL, &request.model_file}};
    const struct command_syntax syntax = {
        help, flags, COUNT_OF(flags), .takes_operands = true, .estimates = true, .common = FLAGS_CONFIG};
    auto_invocation struct invocation invocation = {0};
    int status = STATUS_OK;
    if (!invocation_begin(&invocation, argc, argv, &syntax, &status))
        return status;
    struct error err;
    if (!check_usage(&invocation.arguments, &err))
        return log_failure(&err);
    request.config = invocation.config;
    request.recording = invocation.arguments.operands[0];
    request.result = invocation.arguments.operands[1];
    return run(&request);
}
