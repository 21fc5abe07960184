/* Warms up, then runs the commands in shuffled rounds with rests between, and turns what was counted into results. */
#include <sensor/experiment/compare.h>

#include "pieces.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>
#include <sensor/power/model.h>

#include <math.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

/* /proc/stat rounds idle time. */
#define IDLE_DOUBT_S 0.04

struct variant {
    char *argv[4];
    char *prepare_argv[4];
    bool has_succeeded;
    size_t turns_left;
    size_t turns_taken;
    int64_t spent_ns; /* in those, with their preparations */
};

struct schedule {
    const struct compare_request *request;
    struct comparison *comparison;
    struct variant *variants;
    struct runner_command *commands; /* one for each variant, and then one for each preparation */
    struct turn *turns;
    size_t turns_per_run; /* 2 with a preparation */
    size_t turns_done;
    struct pieces pieces;
    struct runner *runner;
    int status;
    int signal; /* that stopped it; or 0 */
};

static void schedule_clear(struct schedule *schedule)
{
    runner_free(schedule->runner);
    pieces_clear(&schedule->pieces);
    free(schedule->variants);
    free(schedule->commands);
    free(schedule->turns);
}

/* Every command runs once in each round, so that drift, and a stop half-way, are fair to all. */
static void lay_out_turns(struct schedule *schedule, size_t *order)
{
    const struct comparison *comparison = schedule->comparison;
    const struct comparison_settings *settings = &comparison->settings;
    uint64_t mixed = (settings->seed + 1) * UINT64_C(0x9e3779b97f4a7c15);
    unsigned short state[3] = {(unsigned short)(mixed >> 16U), (unsigned short)(mixed >> 32U),
                               (unsigned short)(mixed >> 48U)};
    struct turn *turn = schedule->turns;
    for (size_t round = 0; round < settings->warmup + settings->runs; round++) {
        bool measured = round >= settings->warmup;
        for (size_t c = 0; c < comparison->command_count; c++) {
            size_t place = measured ? (size_t)(erand48(state) * (double)(c + 1)) : c;
            order[c] = order[place];
            order[place] = c;
        }
        for (size_t c = 0; c < comparison->command_count; c++)
            for (size_t left = schedule->turns_per_run; left--;)
                *turn++ = (struct turn){.command = order[c], .measured = measured && !left};
    }
}

static bool plan(struct schedule *schedule, struct error *err)
{
    const struct scripts *scripts = schedule->request->scripts;
    const struct comparison_settings *settings = &schedule->comparison->settings;
    size_t count = scripts->commands.count;
    size_t rounds = settings->warmup + settings->runs;
    schedule->turns_per_run = settings->prepare ? 2 : 1;
    schedule->pieces.turn_count = count * rounds * schedule->turns_per_run;
    schedule->pieces.turns = schedule->turns = calloc(schedule->pieces.turn_count, sizeof *schedule->turns);
    schedule->variants = calloc(count, sizeof *schedule->variants);
    schedule->commands = calloc(2 * count, sizeof *schedule->commands);
    auto_free size_t *order = calloc(count, sizeof *order);
    if (!schedule->turns || !schedule->variants || !schedule->commands || !order)
        return error_no_memory(err);
    bool silent = !schedule->request->shows_output;
    for (size_t c = 0; c < count; c++) {
        struct variant *variant = &schedule->variants[c];
        *variant = (struct variant){
            .argv = {"/bin/sh", "-c", scripts->commands.items[c]},
            .prepare_argv = {"/bin/sh", "-c", settings->prepare ? scripts->preparations.items[c] : NULL},
            .turns_left = rounds,
        };
        schedule->commands[c] = (struct runner_command){variant->argv, .without_input = true, .without_output = silent};
        schedule->commands[count + c] = schedule->commands[c];
        schedule->commands[count + c].argv = variant->prepare_argv;
    }
    lay_out_turns(schedule, order);
    return true;
}

/* A command that has not run yet is taken to be like those that have. */
static int64_t time_left_ns(const struct schedule *schedule)
{
    const struct comparison *comparison = schedule->comparison;
    const struct variant *end = schedule->variants + comparison->command_count;
    double spent_ns = 0;
    double taken = 0;
    for (const struct variant *variant = schedule->variants; variant < end; variant++) {
        spent_ns += (double)variant->spent_ns;
        taken += (double)variant->turns_taken;
    }
    double left_ns = 0;
    for (const struct variant *variant = schedule->variants; taken > 0 && variant < end; variant++)
        left_ns +=
            (double)variant->turns_left *
                (variant->turns_taken ? (double)variant->spent_ns / (double)variant->turns_taken : spent_ns / taken) +
            (double)MIN(variant->turns_left, comparison->settings.runs) * (double)comparison->settings.rest_ms *
                NS_PER_MS;
    return taken > 0 ? (int64_t)fmin(left_ns, 1e18) : -1;
}

/* A command that has never worked is mistyped, and is not worth the wait. One that fails now and then goes on. */
static bool note_failure(struct schedule *schedule, const struct turn *turn, bool prepares, int64_t elapsed_ns)
{
    const struct variant *variant = &schedule->variants[turn->command];
    uint64_t limit_ms = schedule->request->invocation->config->duration_ms;
    const char *advice = schedule->request->shows_output ? "" : "; --show-output shows what it prints";
    const char *role = turn->measured ? "" : "a warm-up of ";
    log_error("%s'%s' exited with status %d%s", prepares ? "--prepare " : role,
              (prepares ? variant->prepare_argv : variant->argv)[2], turn->exit_status,
              limit_ms && (uint64_t)(elapsed_ns / NS_PER_MS) >= limit_ms ? ", as its --duration was over" : advice);
    schedule->status = STATUS_FAILED;
    return !prepares && variant->has_succeeded;
}

static bool rest(struct schedule *schedule, uint64_t rest_ms)
{
    bool whole = runner_rest(schedule->runner, (int64_t)rest_ms * NS_PER_MS);
    schedule->signal = whole ? 0 : runner_signal(schedule->runner);
    return whole;
}

/* False if the comparison ends here. A run that a signal cut short does not count. */
static bool take_turn(struct schedule *schedule, struct turn *turn, bool prepares)
{
    const struct comparison *comparison = schedule->comparison;
    if (!rest(schedule, turn->measured ? comparison->settings.rest_ms : 0))
        return false;
    struct run_result result;
    struct error err;
    int64_t start_ns = clock_monotonic_ns();
    if (!runner_run(schedule->runner, turn->command + (prepares ? comparison->command_count : 0), &result, &err)) {
        schedule->status = log_failure(&err);
        return false;
    }
    schedule->signal = result.signal;
    /* The command may have died of Ctrl-C before this process has looked at its own signals. */
    if (result.signal || result.sensor_ended || !rest(schedule, 0))
        return false;
    struct variant *variant = &schedule->variants[turn->command];
    variant->spent_ns += clock_monotonic_ns() - start_ns;
    variant->turns_taken += !prepares;
    variant->turns_left -= !prepares;
    variant->has_succeeded |= !prepares && !result.exit_status;
    turn->exit_status = result.exit_status;
    schedule->turns_done++;
    return !result.exit_status || note_failure(schedule, turn, prepares, result.elapsed_ns);
}

static void take_turns(struct schedule *schedule)
{
    size_t step = schedule->turns_per_run;
    size_t total = schedule->pieces.turn_count / step;
    for (size_t t = 0; t < schedule->pieces.turn_count && !atomic_load(&schedule->pieces.full); t++) {
        if (t % step == 0 && schedule->request->on_progress)
            schedule->request->on_progress(t / step, total, time_left_ns(schedule));
        if (!take_turn(schedule, &schedule->turns[t], t % step + 1 < step))
            break;
    }
    if (schedule->request->on_progress)
        schedule->request->on_progress(total, total, 0);
}

/* CPU seconds since some moment, in which neither the idle task nor this process ran; NAN if that is not known. */
static double foreign_seconds(void)
{
    auto_fclose FILE *file = fopen("/proc/stat", "re");
    char line[256];
    if (!file || !fgets(line, sizeof line, file))
        return NAN;
    char *cursor = line + strlen("cpu");
    double fields[5]; /* the last two are idle time, without and with a wait for I/O */
    for (size_t f = 0; f < COUNT_OF(fields); f++)
        fields[f] = strtod(cursor, &cursor);
    return (double)clock_monotonic_ns() / NS_PER_S * (double)sysconf(_SC_NPROCESSORS_ONLN) -
           (fields[3] + fields[4]) / (double)sysconf(_SC_CLK_TCK) - (double)clock() / CLOCKS_PER_SEC;
}

static void sample(struct schedule *schedule)
{
    int64_t start_ns = clock_monotonic_ns();
    double before_s = foreign_seconds();
    take_turns(schedule);
    double foreign_s = foreign_seconds() - before_s;
    double elapsed_s = (double)(clock_monotonic_ns() - start_ns) / NS_PER_S;
    int stopped = runner_stop(schedule->runner);
    schedule->status = stopped ? stopped : schedule->status;
    schedule->comparison->other_cpus =
        (foreign_s - (double)schedule->pieces.cpu_time_ns / NS_PER_S - IDLE_DOUBT_S) / elapsed_s;
    if (atomic_load(&schedule->pieces.full)) {
        log_error("the readings of the runs outgrew 1 GiB, or the memory; use fewer runs, phases or events");
        schedule->status = STATUS_FAILED;
        schedule->turns_done = MIN(schedule->turns_done, schedule->pieces.lost_turn);
    }
}

static bool conclude(struct schedule *schedule, struct error *err)
{
    struct comparison *comparison = schedule->comparison;
    comparison->complete = schedule->turns_done == schedule->pieces.turn_count;
    struct estimator *estimator = estimator_new(schedule->request->invocation->config, runner_schema(schedule->runner),
                                                &schedule->pieces, comparison, err);
    bool concluded = estimator && (metrics_add_runs(comparison, &schedule->pieces, schedule->turns_done, estimator) ||
                                   error_no_memory(err));
    estimator_free(estimator);
    if (concluded)
        comparison_review(comparison);
    return concluded;
}

/* Now, since the sensor gives up its privileges, and a command may change the file. */
static bool load_model(const struct config *config, struct comparison *comparison, struct error *err)
{
    if (!config->model_path || config->attribution != ATTRIBUTION_LEARNED)
        return true;
    struct power_model model = {0};
    bool loaded = power_model_load(&model, config->model_path, err);
    comparison->model = loaded ? power_model_to_json(&model, false) : NULL;
    power_model_clear(&model);
    return loaded;
}

static bool start(struct schedule *schedule, struct runner_options *options, struct error *err)
{
    struct comparison *comparison = schedule->comparison;
    const struct config *config = schedule->request->invocation->config;
    if (!load_model(config, comparison, err) || !plan(schedule, err))
        return false;
    *options = (struct runner_options){
        .commands = schedule->commands,
        .command_count = comparison->command_count * schedule->turns_per_run,
        .without_outputs = config->default_output,
        .on_slice = pieces_take,
        .context = &schedule->pieces,
        .program = "sensor compare",
    };
    if (!(schedule->runner = runner_start(schedule->request->invocation, options, err)))
        return false;
    atomic_store(&schedule->pieces.path, runner_path(schedule->runner));
    comparison->start = json_object_get(runner_describe(schedule->runner));
    return (metrics_define(comparison, runner_schema(schedule->runner)) || error_no_memory(err)) &&
           comparison_check_gates(comparison, err);
}

static int run(const struct compare_request *request, struct comparison *comparison, int *signal)
{
    struct runner_options options;
    __attribute__((cleanup(schedule_clear))) struct schedule schedule = {.request = request, .comparison = comparison};
    struct error err;
    if (!start(&schedule, &options, &err))
        return log_failure(&err);
    sample(&schedule);
    *signal = schedule.signal;
    if (!conclude(&schedule, &err))
        return log_failure(&err);
    log_flush(false);
    int written = request->on_results(request->context, comparison);
    if (written || schedule.status || !comparison->complete)
        return written ? written : schedule.status ? schedule.status : STATUS_FAILED;
    return (int)comparison_gate_status(comparison);
}

int compare_run(const struct compare_request *request, struct comparison *comparison)
{
    int stopping = 0;
    int status = run(request, comparison, &stopping);
    if (stopping)
        runner_die_of(stopping);
    return status;
}
