/* Runs commands one after another under one sensor, which is read at each start, mark and end. For the main thread. */
#pragma once

#include <sensor/config/config.h>
#include <sensor/data/tick.h>

enum {
    RUNNER_MAX_PHASES = 1000, /* different names, over all runs */
    RUNNER_MAX_NAME_BYTES = 200,
};

struct runner_command {
    char **argv;         /* ends in NULL; the program is looked up in PATH */
    bool without_input;  /* its standard input is /dev/null */
    bool without_output; /* and so are its standard output and error */
};

enum slice_kind {
    SLICE_REST,   /* no command ran */
    SLICE_RUN,    /* a command did */
    SLICE_MARKER, /* the CPU time and estimated joules of a `sensor mark`, taken out of the slice before it */
};

/* What was counted between two readings. A tick boundary is a reading too, so a long run has many slices. */
struct slice {
    enum slice_kind kind;
    size_t run;         /* counts the calls of runner_run() from 0; for a rest, the run that follows it */
    const char *phase;  /* printable, and the runner's; NULL in a rest, in a marker and before a run's first mark */
    bool ends;          /* it is the last of this rest, of this stay in a phase, or of this marker */
    int64_t elapsed_ns; /* if it ends one, how long all of that took, without the markers; else 0 */
    /*
     * Borrowed, and as outputs would get it, so it can be attributed again. It has the reports of all targets. That of
     * a marker has only the command's, and covers no time.
     */
    struct tick *tick;
    bool ends_run; /* no slice of this run follows */
};

struct runner_options {
    const struct runner_command *commands; /* all that may be run */
    size_t command_count;
    bool once;            /* the end of the first run is the end of sampling */
    bool without_outputs; /* nothing is recorded */
    /*
     * Gets every slice in order, on the sampler's thread, and must not block. A slice comes when its tick is over,
     * since only then are the meters' faults known: within a period, and at the latest in runner_stop().
     */
    void (*on_slice)(void *context, const struct slice *slice);
    void *context;
    const char *program; /* what the recording calls the commands; never their arguments, which may hold secrets */
};

struct run_result {
    int exit_status; /* as a shell would give it */
    int64_t elapsed_ns;
    bool interrupted;  /* SIGINT ended the command */
    int signal;        /* the last that the sensor got meanwhile, and passed on; or 0 */
    bool sensor_ended; /* an output has failed for good, so the command was ended; runner_stop() says why */
};

struct runner;

/*
 * Call it before any thread starts: commands get the process as it is now. They are counted in a cgroup, or where none
 * is to be had as a tree of processes, and the log says what that leaves out. The config's duration limits each run.
 * The arguments, and what they point to, outlive it. NULL on failure.
 */
struct runner *runner_start(const struct invocation *invocation, const struct runner_options *options,
                            struct error *err);
/* Of the slices' ticks. Borrowed until runner_free(). */
struct schema *runner_schema(const struct runner *runner);
/* The `spec.path` of the commands' target, for struct totals. Borrowed until runner_free(). */
const char *runner_path(const struct runner *runner);
/* The fields of the `start` record: the host, the counters, and in "counters"."notes" what was left out. Likewise. */
json_object *runner_describe(const struct runner *runner);
/* The highest id among the targets that were there at the start. */
uint64_t runner_last_initial_id(const struct runner *runner);
/* Adds a run record of this moment, and frees `fields`. `on_slice` may call it too. */
void runner_record(struct runner *runner, const char *type, json_object *fields);

/* Runs a command to its end, and records its marks and its exit. False only if it could not be started at all. */
bool runner_run(struct runner *runner, size_t command, struct run_result *result, struct error *err);
/* Samples for so long with no command. False if a signal, such as Ctrl-C, or a failed output cut that short. */
bool runner_rest(struct runner *runner, int64_t duration_ns);
/* The last signal that cut a rest short; or 0. */
int runner_signal(const struct runner *runner);

/* Delivers the last slices, flushes the outputs and removes the cgroup. Returns the exit status, with a failure logged.
 */
int runner_stop(struct runner *runner);
/* Ends this process by the signal, since a shell leaves a loop on Ctrl-C only if its child died of that. */
void runner_die_of(int number);
/* Stops it if need be. Signals stay blocked, so that none cuts the results short. Accepts NULL. */
void runner_free(struct runner *runner);
