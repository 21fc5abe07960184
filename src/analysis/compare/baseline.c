/* Reads the JSON of an earlier comparison, and pairs its commands with the present ones. */
#include "results.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/json.h>

#include <errno.h>
#include <fcntl.h>
#include <json-c/linkhash.h>
#include <string.h>

enum {
    MAX_FILE_BYTES = 256 << 20,
    MAX_TREE_BYTES = 1 << 30,
    MAX_METRICS = 1000,
};

/* Of a member that is no list, 0. */
static size_t length_of(json_object *object, const char *key)
{
    json_object *list = field_get(object, key, NULL);
    return json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
}

static json_object *item_of(json_object *object, const char *key, size_t index)
{
    return json_object_array_get_idx(field_get(object, key, NULL), index);
}

static json_object *metrics_of(json_object *part)
{
    json_object *metrics = field_get(part, "metrics", NULL);
    return json_object_is_type(metrics, json_type_object) ? metrics : NULL;
}

static bool learn_metrics(struct comparison *baseline, json_object *command, struct error *err)
{
    for (size_t r = 0; r < length_of(command, "runs"); r++) {
        json_object *metrics = metrics_of(item_of(command, "runs", r));
        if (!metrics)
            continue;
        json_object_object_foreach (metrics, name, value) {
            if (!value || metric_named(baseline, name) != NO_INDEX)
                continue;
            if (baseline->metric_count == MAX_METRICS)
                return error_set(err, STATUS_INVALID, "expected at most %d metrics", MAX_METRICS);
            if (!comparison_add_metric(baseline, name, name, METRIC_COUNTER, DOMAIN_NONE))
                return error_no_memory(err);
        }
    }
    return true;
}

static bool read_part(const struct comparison *baseline, struct compared_run *run, size_t part, json_object *json,
                      struct error *err)
{
    double *values = comparison_values(baseline, run, part);
    for (size_t m = 0; values && m < baseline->metric_count; m++) {
        json_object *value = json_object_object_get(metrics_of(json), baseline->metrics[m].name);
        const char *text = json_object_get_string(value);
        char *end = NULL;
        values[m] = text ? strtod(text, &end) : NAN;
        if (text && (end == text || *end || !(values[m] >= 0 && values[m] <= 0x1p64))) {
            field_refuse(value, "a number that is not negative", err);
            return error_wrap(err, "%s", baseline->metrics[m].name);
        }
    }
    return values || error_no_memory(err);
}

static bool read_run(struct comparison *baseline, json_object *json, struct error *err)
{
    json_object *exit_status = field_get(json, "exit_status", NULL);
    uint64_t status = 0;
    if (exit_status && !field_number(exit_status, 0, UINT8_MAX, &status, err))
        return error_wrap(err, "exit_status");
    struct compared_run *run = comparison_add_run(baseline, baseline->command_count - 1, (int)status);
    if (!run)
        return error_no_memory(err);
    for (size_t p = 0; p < length_of(json, "phases"); p++) {
        json_object *phase = item_of(json, "phases", p);
        size_t part = comparison_add_phase(baseline, json_text(phase, "name"));
        if (part != NO_INDEX && !read_part(baseline, run, part, phase, err))
            return false;
    }
    return read_part(baseline, run, WHOLE_RUN, json, err);
}

static bool read_command(struct comparison *baseline, json_object *json, struct error *err)
{
    const char *text = json_text(json, "command");
    if (!comparison_add_command(baseline, text, *json_text(json, "label") ? json_text(json, "label") : text, NULL))
        return error_no_memory(err);
    for (size_t r = 0; r < length_of(json, "runs"); r++)
        if (!read_run(baseline, item_of(json, "runs", r), err))
            return error_wrap(err, "run %zu", r + 1);
    return true;
}

static bool read_comparison(struct comparison *baseline, json_object *json, struct error *err)
{
    size_t count = length_of(json, "commands");
    uint64_t format = 0;
    if (!count || !field_number(field_get(json, "format", NULL), 1, INT32_MAX, &format, err))
        return error_set(err, STATUS_INVALID, "expected what `sensor compare --json` writes");
    if (format != COMPARISON_FORMAT)
        return error_set(err, STATUS_INVALID, "this sensor reads format %d, not %u; use a later release",
                         COMPARISON_FORMAT, (unsigned)format);
    for (size_t c = 0; c < count; c++)
        if (!learn_metrics(baseline, item_of(json, "commands", c), err))
            return false;
    if (!baseline->metric_count)
        return error_set(err, STATUS_INVALID, "it has no run with metrics");
    for (size_t c = 0; c < count; c++)
        if (!read_command(baseline, item_of(json, "commands", c), err))
            return error_wrap(err, "command %zu", c + 1);
    baseline->model = json_object_get(field_get(json, "model", NULL));
    baseline->start = json_object_get(field_get(json, "start", NULL));
    return true;
}

/* The search starts at `hint`, so that commands which are alike pair up in order. */
static size_t command_labelled(const struct comparison *comparison, const char *label, size_t hint)
{
    for (size_t i = 0; i < comparison->command_count; i++)
        if (strcmp(comparison->commands[(hint + i) % comparison->command_count].label, label) == 0)
            return (hint + i) % comparison->command_count;
    return NO_INDEX;
}

static bool pair_command(struct comparison *comparison, size_t index, struct error *err)
{
    const struct comparison *baseline = comparison->baseline;
    struct compared_command *command = &comparison->commands[index];
    command->counterpart = command_labelled(baseline, command->label, index);
    if (command->counterpart != NO_INDEX)
        return true;
    bool replaces = baseline->command_count == comparison->command_count &&
                    command_labelled(comparison, baseline->commands[index].label, 0) == NO_INDEX;
    if (!replaces && baseline->command_count > 1)
        return error_set(err, STATUS_INVALID, "it has no command '%s'; make a baseline of the same commands",
                         command->label);
    command->counterpart = replaces ? index : 0;
    comparison_warn(comparison, "baseline", "The baseline has no '%s', so that is compared with its '%s'.",
                    command->label, baseline->commands[command->counterpart].label);
    return true;
}

static json_object *load(const char *path, struct error *err)
{
    size_t size = 0;
    auto_free char *text = file_read(AT_FDCWD, path, MAX_FILE_BYTES, &size, err);
    if (text ? json_tree_bytes(text, size) > MAX_TREE_BYTES : err->cause == EFBIG) {
        error_format(err, STATUS_INVALID, "%s is too large: the limit is 256 MiB, or about 200,000 runs and phases",
                     path);
        return NULL;
    }
    if (!text && err->cause != ENOMEM)
        err->status = STATUS_INVALID;
    json_object *json = text ? json_text_parse(text, size, err) : NULL;
    if (text && !json)
        error_prefix(err, "%s", path);
    return json;
}

bool comparison_load_baseline(struct comparison *comparison, const char *path, struct error *err)
{
    auto_json json_object *json = load(path, err);
    if (!json || !(comparison->baseline = allocate(sizeof *comparison->baseline, err)))
        return error_wrap(err, "--baseline");
    bool paired = read_comparison(comparison->baseline, json, err);
    for (size_t c = 0; paired && c < comparison->command_count; c++)
        paired = pair_command(comparison, c, err);
    return paired || error_wrap(err, "--baseline: %s", path);
}
