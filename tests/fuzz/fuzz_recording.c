/* The files of a recording, then the keys to sum it by. */
#include "fuzz.h"

#include <sensor/analysis/summary.h>

static bool check_step(void *context __attribute__((unused)), const struct summary_step *step,
                       struct error *err __attribute__((unused)))
{
    for (size_t i = 0; i < step->measure_count; i++)
        HOLD(is_printable(step->measures[i].title));
    for (size_t i = 0; i < step->row_count; i++)
        for (size_t key = 0; key < step->key_count; key++)
            HOLD(is_printable(step->rows[i]->keys[key]));
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const files[] = {"core.csv",      "rapl.csv",   "energy.csv",    "energy_total.csv",
                                        "targets.jsonl", "runs.jsonl", "reports.jsonl", NULL};
    auto_free char *by = scratch_scatter(data, size, files);
    char *path = scratch_enter();
    struct summary_request request = {.recording = {.paths = &path, .path_count = 1}, .by = *by ? by : "target"};
    struct error err;
    summary_run(&request, check_step, NULL, &err);
    request.every_ms = 1000;
    request.recording.from = (struct moment){MOMENT_AFTER_START, 100};
    summary_run(&request, check_step, NULL, &err);
    return 0;
}
