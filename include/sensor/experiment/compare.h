/* The runs of `sensor compare`: which there are, in what order, and what each used. For the main thread. */
#pragma once

#include <sensor/analysis/comparison.h>
#include <sensor/config/config.h>

enum {
    COMPARE_MAX_COMMANDS = 1000,
    COMPARE_MAX_RUNS = 100000, /* of all commands, warm-ups included */
};

/* What the shell is given, by the comparison's commands. Starts zeroed, and its owner clears both. */
struct scripts {
    struct strings commands;
    struct strings preparations; /* empty without --prepare */
};

/*
 * Adds a command to `comparison` and `scripts` for each of `commands` and each value of the parameters that it or the
 * settings' `prepare` uses. A parameter is "NAME=A,B,...".
 */
bool compare_expand(struct comparison *comparison, struct scripts *scripts, char *const *commands, size_t count,
                    const struct strings *parameters, struct error *err);

struct compare_request {
    const struct invocation *invocation;
    const struct scripts *scripts;
    bool shows_output;
    /* Or NULL. Called before each run, and at the end with `done` at `total`. `left_ns` is negative if unknown. */
    void (*on_progress)(size_t done, size_t total, int64_t left_ns);
    /* Gets the comparison once the runs are over, while signals are still held back. Returns an exit status. */
    int (*on_results)(void *context, const struct comparison *comparison);
    void *context;
};

/*
 * Call it before any thread starts. It fills the comparison, and returns the exit status with any failure logged.
 * After Ctrl-C the process dies of SIGINT, once the results are out.
 */
int compare_run(const struct compare_request *request, struct comparison *comparison);
