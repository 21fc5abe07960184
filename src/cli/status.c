/* `sensor status`: asks a running sensor how it is doing. */
#include "commands.h"

#include <sensor/analysis/table.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>
#include <sensor/base/text.h>
#include <sensor/daemon/control.h>

#include <errno.h>
#include <inttypes.h>
#include <string.h>

static const char help[] =
    "Usage: sensor status [--control PATH] [--json]\n"
    "\n"
    "Shows the targets, meters, model, outputs and last problems of a running sensor whose config\n"
    "has \"control\". The exit status is 1 if it is losing data, or if no sensor answers.\n"
    "\n"
    "      --control PATH  the sensor's socket; by default your own sensor's, or else the machine's\n"
    "      --json          print a JSON object\n";

static uint64_t number(json_object *json, const char *key)
{
    return json_object_get_uint64(json_object_object_get(json, key));
}

static double figure(json_object *json, const char *key)
{
    return json_object_get_double(json_object_object_get(json, key));
}

static void add_sensor(struct buffer *line, json_object *status, UNUSED json_object *item)
{
    buffer_printf(line, "%s, version %s, process %" PRIu64 ", up for %s", json_text(status, "sensor"),
                  json_text(status, "version"), number(status, "pid"),
                  human_duration(figure(status, "uptime_ms") / MS_PER_S).text);
}

static void add_ticks(struct buffer *line, json_object *status, UNUSED json_object *item)
{
    buffer_printf(line, "%" PRIu64 " read, one every %" PRIu64 " ms, %" PRIu64 " held up", number(status, "ticks"),
                  number(status, "period_ms"), number(status, "overruns"));
}

static void add_targets(struct buffer *line, json_object *status, UNUSED json_object *item)
{
    buffer_printf(line,
                  "%" PRIu64 " counted, %" PRIu64 " refused, %" PRIu64 " failing, %" PRIu64 " left out by selection",
                  number(status, "targets"), number(status, "refused_targets"), number(status, "failing_targets"),
                  number(status, "excluded_targets"));
    if (number(status, "missed_targets"))
        buffer_printf(line, "; %" PRIu64 " ended too soon to be counted", number(status, "missed_targets"));
}

static void add_meter(struct buffer *line, UNUSED json_object *status, json_object *meter)
{
    buffer_printf(line, "%s: %s", json_text(meter, "domain"), json_text(meter, "state"));
}

static void add_model(struct buffer *line, UNUSED json_object *status, json_object *model)
{
    const char *method = json_text(model, "method");
    buffer_printf(line, "%s: %s", json_text(model, "domain"), *method ? method : "no energy has been divided yet");
    if (figure(model, "baseline_watts") > 0)
        buffer_printf(line, ", with a baseline of %s", human_quantity(figure(model, "baseline_watts"), "W").text);
    else if (*method)
        buffer_add_text(line, ", with no baseline");
    if (json_object_object_get(model, "error_percent"))
        buffer_printf(line, "; the model's error is %.1f %%", figure(model, "error_percent"));
}

static void add_backlog(struct buffer *line, uint64_t ticks, const char *where, double bytes, double limit_bytes)
{
    if (limit_bytes > 0)
        buffer_printf(line, ", %" PRIu64 " %s (%.0f %% full)", ticks, where, 100 * bytes / limit_bytes);
}

static void add_output(struct buffer *line, UNUSED json_object *status, json_object *output)
{
    buffer_printf(line, "%s: %s; %" PRIu64 " ticks written, %" PRIu64 " dropped", json_text(output, "output"),
                  json_text(output, "state"), number(output, "written_ticks"), number(output, "dropped_ticks"));
    if (number(output, "withheld_ticks"))
        buffer_printf(line, ", %" PRIu64 " withheld", number(output, "withheld_ticks"));
    add_backlog(line, number(output, "queued_ticks"), "in the queue", figure(output, "queued_bytes"),
                figure(output, "queue_limit_bytes"));
    add_backlog(line, number(output, "spooled_ticks"), "in the spool", figure(output, "spooled_bytes"),
                figure(output, "spool_limit_bytes"));
}

static void add_problem(struct buffer *line, json_object *status, json_object *problem)
{
    double age_ms = figure(status, "timestamp") - figure(problem, "timestamp");
    buffer_printf(line, "%s ago: %s", human_duration(age_ms > 0 ? age_ms / MS_PER_S : 0).text,
                  json_text(problem, "message"));
    if (number(problem, "count") > 1)
        buffer_printf(line, " (and %" PRIu64 " more like it)", number(problem, "count") - 1);
}

static void add_loss(struct buffer *line, UNUSED json_object *status, json_object *loss)
{
    buffer_add_text(line, loss ? json_object_get_string(loss) : "");
}

static const struct section {
    const char *title;
    void (*add)(struct buffer *line, json_object *status, json_object *item);
    const char *list;  /* the member that has an item for each line; NULL for one line */
    const char *empty; /* the line for an empty list; or NULL */
} sections[] = {
    {"sensor", add_sensor, NULL, NULL},
    {"ticks", add_ticks, NULL, NULL},
    {"targets", add_targets, NULL, NULL},
    {"meter", add_meter, "meters", "none is read"},
    {"model", add_model, "model", "none; no energy is divided among targets"},
    {"output", add_output, "outputs", NULL},
    {"problem", add_problem, "problems", NULL},
    {"losing", add_loss, "losses", NULL},
};

static size_t list_length(json_object *list)
{
    return json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
}

static void add_section(struct buffer *out, const struct section *section, json_object *status)
{
    json_object *list = section->list ? json_object_object_get(status, section->list) : NULL;
    size_t count = section->list ? list_length(list) : 1;
    if (!count && section->empty)
        buffer_printf(out, "%-8s %s\n", section->title, section->empty);
    for (size_t i = 0; i < count; i++) {
        auto_buffer struct buffer line = {0};
        buffer_printf(&line, "%-8s ", section->title);
        section->add(&line, status, list ? json_object_array_get_idx(list, i) : NULL);
        text_add_printable(out, buffer_text(&line) ? line.data : "");
        buffer_add_char(out, '\n');
        out->failed |= line.failed;
    }
}

static const char *verdict(json_object *status, bool losing)
{
    if (losing)
        return "Data is being lost.";
    json_object *outputs = json_object_object_get(status, "outputs");
    for (size_t i = 0; i < list_length(outputs); i++)
        if (strcmp(json_text(json_object_array_get_idx(outputs, i), "state"), "ok") != 0)
            return "No data is being lost yet, but ticks are waiting for an output.";
    return "No data is being lost.";
}

static bool print(json_object *status, bool losing, bool json, struct error *err)
{
    auto_buffer struct buffer out = {0};
    for (size_t i = 0; !json && i < COUNT_OF(sections); i++)
        add_section(&out, &sections[i], status);
    if (!json)
        buffer_printf(&out, "\n%s", verdict(status, losing));
    const char *text = json ? json_object_to_json_string_ext(status, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED |
                                                                         JSON_C_TO_STRING_NOSLASHESCAPE)
                            : buffer_text(&out);
    if (!text)
        return error_no_memory(err);
    return (puts(text) >= 0 && fflush(stdout) == 0) || error_set_errno(err, STATUS_FAILED, "cannot print the status");
}

static int reach(const char *path, struct error *err)
{
    int fd = path ? control_connect(path, err) : control_connect_usual(err);
    if (fd >= 0)
        return fd;
    int cause = err->cause;
    if (path && cause == ENOENT)
        error_format(err, STATUS_FAILED, "no sensor answers at %s", path);
    else if (path && err->status != STATUS_INVALID)
        error_prefix(err, "%s", path);
    if (cause == EACCES)
        error_suffix(err, "run this with sudo");
    else if (cause == ENOENT)
        error_suffix(err, path ? "start one whose config has that path as \"control\""
                               : "start one with \"control\": true in its config, or name its socket with --control");
    return -1;
}

static json_object *ask(const char *path, struct error *err)
{
    auto_close int fd = reach(path, err);
    if (fd < 0)
        return NULL;
    auto_json json_object *request = json_object_new_object();
    json_set_text(request, "request", STATUS_REQUEST);
    auto_json json_object *reply = control_ask(fd, request, err);
    if (json_object_is_type(json_object_object_get(reply, "losing_data"), json_type_boolean))
        return steal(reply);
    if (reply)
        error_format(err, STATUS_FAILED, "what answered on the control socket is no sensor");
    return NULL;
}

int command_status(int argc, char **argv)
{
    const char *path = NULL;
    bool json = false;
    const struct command_flag flags[] = {{"control", NULL, &path}, {"json", &json, NULL}};
    const struct flag_advice advice[] = {{FLAGS_CONFIG, "name the sensor's socket with --control"}, {0}};
    const struct command_syntax syntax = {
        .help = help, .flags = flags, .flag_count = COUNT_OF(flags), .advice = advice};
    auto_invocation struct invocation invocation = {0};
    int status = STATUS_OK;
    if (!invocation_parse(&invocation, argc, argv, &syntax, &status))
        return status;
    if (path && !*path) {
        log_error("--control needs the path of a socket");
        return STATUS_INVALID;
    }
    struct error err;
    auto_json json_object *reply = ask(path, &err);
    bool losing = json_object_get_boolean(json_object_object_get(reply, "losing_data"));
    if (!reply || !print(reply, losing, json, &err))
        return log_failure(&err);
    return losing ? STATUS_FAILED : STATUS_OK;
}
