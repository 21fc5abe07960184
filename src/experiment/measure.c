/* Runs one command, adds up its slices, and passes on its exit status. */
#include <sensor/experiment/measure.h>

#include <sensor/analysis/totals.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>
#include <sensor/experiment/runner.h>

#include <signal.h>
#include <string.h>

/* The sampler's thread has it from the command's start until the runner has stopped. */
struct measurement {
    struct totals totals;
    struct job_result result;
    struct runner *runner;
};

/* The runner has one string for each name. */
static struct phase *phase_of(struct job_result *result, const struct slice *slice)
{
    if (!slice->phase)
        return slice->kind == SLICE_MARKER ? &result->marks : &result->before_phases;
    size_t i = 0;
    while (i < result->phase_count && result->phases[i].name != slice->phase)
        i++;
    result->phase_count += i == result->phase_count;
    return &result->phases[i];
}

/* The recorded ticks do not end at a mark, so they cannot tell these. */
static void record_phases(const struct measurement *measurement)
{
    for (size_t i = 0; i < measurement->result.phase_count; i++) {
        json_object *fields = json_object_new_object();
        json_set(fields, "totals", totals_describe_phase(&measurement->result.phases[i]));
        runner_record(measurement->runner, "phase", fields);
    }
}

static void add_slice(void *context, const struct slice *slice)
{
    struct measurement *measurement = context;
    struct totals *totals = &measurement->totals;
    if (slice->kind == SLICE_REST)
        return;
    struct phase *phase = phase_of(&measurement->result, slice);
    if (!phase->totals.schema)
        totals_open(&phase->totals, totals->schema, totals->job_path);
    phase->name = slice->phase;
    phase->count += slice->ends;
    phase->elapsed_ns += slice->elapsed_ns;
    totals_add(&phase->totals, slice->tick);
    totals_add(totals, slice->tick);
    if (slice->ends_run)
        record_phases(measurement);
}

static void measurement_clear(struct measurement *measurement)
{
    struct job_result *result = &measurement->result;
    for (size_t i = 0; i < result->phase_count; i++)
        totals_clear(&result->phases[i].totals);
    free(result->phases);
    totals_clear(&result->before_phases.totals);
    totals_clear(&result->marks.totals);
    totals_clear(&measurement->totals);
}

static bool report(const struct totals *totals, const struct job_result *result, FILE *file, struct error *err)
{
    if (!file) {
        auto_free char *text = NULL;
        size_t size = 0;
        FILE *memory = open_memstream(&text, &size);
        if (memory)
            totals_print(totals, result, memory);
        if (!memory || fclose(memory) != 0)
            return error_no_memory(err);
        log_result(text, size);
    } else {
        auto_json json_object *json = totals_describe(totals, result);
        const char *text =
            json_object_to_json_string_ext(json, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_NOSLASHESCAPE);
        if (fprintf(file, "%s\n", text) < 0 || fflush(file) != 0)
            return error_set_errno(err, STATUS_FAILED, "cannot write the totals");
    }
    return totals->job || error_set(err, STATUS_FAILED, "the command was not counted; the log says why");
}

static int measure(const struct invocation *invocation, FILE *file, struct run_result *run)
{
    struct error err;
    __attribute__((cleanup(measurement_clear))) struct measurement measurement = {
        .result = {invocation->arguments.command, .phases = allocate(RUNNER_MAX_PHASES * sizeof(struct phase), &err)}};
    struct job_result *result = &measurement.result;
    struct runner_options options = {&(struct runner_command){.argv = result->command},
                                     1,
                                     .once = true,
                                     .on_slice = add_slice,
                                     .context = &measurement,
                                     .program = result->command[0]};
    struct runner *runner = result->phases ? runner_start(invocation, &options, &err) : NULL;
    if (!runner)
        return log_failure(&err);
    measurement.runner = runner;
    totals_open(&measurement.totals, runner_schema(runner), runner_path(runner));
    measurement.totals.last_initial_id = runner_last_initial_id(runner);
    bool ran = runner_run(runner, 0, run, &err);
    int status = runner_stop(runner);
    result->status = run->exit_status;
    result->elapsed_ns = run->elapsed_ns;
    result->counters = json_object_object_get(runner_describe(runner), "counters");
    if (!ran || !report(&measurement.totals, result, file, &err))
        status = log_failure(&err);
    runner_free(runner);
    return status ? status : run->exit_status;
}

int measure_command(const struct invocation *invocation, const char *totals_file)
{
    struct error err;
    bool to_stdout = totals_file && strcmp(totals_file, "-") == 0;
    /* Opened now, so that a mistyped path does not cost a whole experiment. */
    auto_fclose FILE *file = totals_file && !to_stdout ? fopen(totals_file, "we") : NULL;
    if (totals_file && !to_stdout && !file) {
        error_set_errno(&err, STATUS_FAILED, "cannot write %s", totals_file);
        return log_failure(&err);
    }
    sigset_t before;
    pthread_sigmask(SIG_BLOCK, NULL, &before);
    struct run_result run = {0};
    int status = measure(invocation, to_stdout ? stdout : file, &run);
    if (run.interrupted) {
        runner_die_of(SIGINT);
    } else if (!run.signal && !totals_file) {
        /* The totals wait for a slow reader, such as a pager, but a signal ends the wait. */
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        log_flush(true);
    }
    return status;
}
