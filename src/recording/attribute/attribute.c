/* Plays a recording up to three times: to find its runs, to fit their models, and to write the result. */
#include <sensor/recording/attribute.h>

#include "../node_folder.h"
#include "bare_targets.h"
#include "destination.h"
#include "node.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/commit.h>
#include <sensor/base/files.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>
#include <sensor/base/text.h>
#include <sensor/base/timestamp.h>
#include <sensor/power/attribution.h>
#include <sensor/recording/recording.h>

#include <sys/param.h>

#define NO_METER                                                                                                       \
    "no energy meter whose joules can be divided: the target \"all\" has neither RAPL_ENERGY_PKG or its like, nor "    \
    "the group " GROUP_ENERGY_TOTAL
#define NO_ACTIVITY "no activity to divide the energy by: no target has cycles, instructions, cache misses or cpu-clock"

struct rewrite {
    const struct attribute_request *request;
    struct attribute_progress *progress;
    struct recording *recording;
    struct destination destination;
    struct rule_set *recorded_rules;
    bool fits;
    struct power_model fixed; /* of the config's `model` */
    zhashx_t *by_name;
    struct node *nodes; /* those with ticks or records, in the order of their first */
    struct node **nodes_end;
    bool told_of_nesting;
};

static struct node *node_named(struct rewrite *rewrite, const char *sensor)
{
    auto_free char *name = text_printable(sensor);
    struct node *node = name ? zhashx_lookup(rewrite->by_name, name) : NULL;
    if (name && !node && (node = calloc(1, sizeof *node))) {
        zhashx_insert(rewrite->by_name, name, node);
        node->name = steal(name);
        node->number = zhashx_size(rewrite->by_name);
        *rewrite->nodes_end = node;
        rewrite->nodes_end = &node->next;
    }
    return node;
}

static bool count_tick(const struct rewrite *rewrite, struct error *err)
{
    rewrite->progress->ticks++;
    return rewrite->request->on_tick(rewrite->progress) ||
           error_set(err, STATUS_FAILED, "stopped by a signal, so there is no result");
}

static bool survey_record(void *rewrite, json_object *record, struct error *err)
{
    struct node *node = node_named(rewrite, json_text(record, "sensor"));
    if (node)
        runs_note_record(&node->runs, record);
    return node || error_no_memory(err);
}

static bool survey_tick(void *context, struct tick *tick, struct error *err)
{
    struct rewrite *rewrite = context;
    struct node *node = node_named(rewrite, tick->schema->sensor);
    if (!node)
        return error_no_memory(err);
    rewrite->progress->nodes += !node->runs.first;
    return runs_note_tick(&node->runs, tick, err) && count_tick(rewrite, err);
}

/* Opens the steps that the present pass takes. */
static bool enter_run(struct rewrite *rewrite, struct node *node, const struct run *run, struct error *err)
{
    const struct config *config = rewrite->request->config;
    struct power_model *own = rewrite->fits ? node_model_of(node, run) : NULL;
    if (rewrite->fits && !own)
        return error_no_memory(err);
    if (rewrite->progress->pass == PASS_FIT)
        return node_open_steps(node, run, config, NULL, own, err);
    const struct power_model *model = own ? own : &rewrite->fixed;
    return node_open_steps(node, run, config, model->count && run_terms(run) ? model : NULL, NULL, err);
}

static const struct run *next_run(const struct node *node)
{
    return node->run ? node->run->next : node->runs.first;
}

/* The tick after the steps, for the caller to own. Our own targets never count the same work. */
static struct tick *divide(struct rewrite *rewrite, struct node *node, const struct tick *recorded, struct error *err)
{
    const struct run *next = next_run(node);
    if (next && next->first_ms <= recorded->timestamp_ms && !enter_run(rewrite, node, next, err))
        return NULL;
    if (!node->run) {
        error_format(err, STATUS_FAILED, "the recording changed while it was read");
        return NULL;
    }
    struct tick *tick = run_copy_tick(node->run, recorded);
    bool ours = node->run->start_ms >= 0;
    if (tick && !ours && bare_targets_separate(tick) && !rewrite->told_of_nesting) {
        log_info("some targets lie inside others; each outer one is written less the targets inside it");
        rewrite->told_of_nesting = true;
    }
    const struct rule_set *rules = ours ? rewrite->request->config->rules : rewrite->recorded_rules;
    if (tick && rewrite->progress->pass == PASS_WRITE && !bare_targets_describe(tick, rules, node->described))
        tick_unref(steal(tick));
    if (!tick || !(tick = node_apply_steps(node, tick)))
        error_no_memory(err);
    return tick;
}

static bool learn_tick(void *rewrite, struct tick *recorded, struct error *err)
{
    struct node *node = node_named(rewrite, recorded->schema->sensor);
    struct tick *tick = node || error_no_memory(err) ? divide(rewrite, node, recorded, err) : NULL;
    bool learnt = tick && count_tick(rewrite, err);
    tick_unref(tick);
    return learnt;
}

static bool write_start(const struct rewrite *rewrite, struct node *node, json_object *start, struct error *err)
{
    if (start)
        node_describe(node, rewrite->fits && node->model, start);
    return node_writer_add_record(&node->writer, start, err);
}

/* A start record with no period, ahead of all else, does not change how the time is read. */
static bool begin_writing(struct rewrite *rewrite, struct node *node, int64_t timestamp_ms, struct error *err)
{
    if (node->writer.sink)
        return true;
    const char *draft = rewrite->destination.draft;
    char *directory = rewrite->progress->nodes > 1 ? node_folder(draft, node->name, node->number) : strdup(draft);
    if (!node_writer_open(&node->writer, rewrite->request->config, directory, err))
        return false;
    const struct run *run = node->runs.first;
    if (run->start_ms >= 0)
        return true;
    int64_t start_ms = MAX(0, run->first_ms - (int64_t)(run->first_interval_ns / NS_PER_MS));
    auto_json json_object *start = record_new("start", MIN(start_ms, timestamp_ms), node->name);
    json_set_u64(start, "format", 1);
    json_set_text(start, "version", SENSOR_VERSION);
    json_set_text(start, "commit", sensor_commit);
    return enter_run(rewrite, node, run, err) && write_start(rewrite, node, start, err);
}

static bool write_record(void *context, json_object *record, struct error *err)
{
    struct rewrite *rewrite = context;
    const char *type = json_text(record, "type");
    int64_t timestamp_ms = json_object_get_int64(json_object_object_get(record, "timestamp"));
    struct node *node = node_named(rewrite, json_text(record, "sensor"));
    if (!node)
        return error_no_memory(err);
    if (!node->runs.first || strcmp(type, "model") == 0 || strcmp(type, "phase") == 0 || strcmp(type, "interval") == 0)
        return true;
    if (!begin_writing(rewrite, node, timestamp_ms, err))
        return false;
    if (strcmp(type, RECORD_SUMMED) == 0) /* each sum is divided anew, as a whole */
        json_object_object_del(record, "basis");
    if (strcmp(type, "start") == 0) {
        json_object_object_del(record, attribution_step.key);
        const struct run *next = next_run(node);
        if (next && next->start_ms == timestamp_ms && !enter_run(rewrite, node, next, err))
            return false;
        if (node->run && node->run->start_ms == timestamp_ms)
            return write_start(rewrite, node, record, err);
    }
    return node_writer_add_record(&node->writer, record, err);
}

static bool write_model(const struct rewrite *rewrite, struct node *node, struct error *err)
{
    if (!node->model || !node_has_meter(node))
        return true;
    auto_json json_object *record = record_new("model", node->run->first_ms, node->name);
    json_set_text(record, "origin", rewrite->fits ? "recording" : "file");
    json_set(record, "meters", power_model_describe(node->model));
    return node_writer_add_record(&node->writer, record, err);
}

static bool write_tick(void *rewrite, struct tick *recorded, struct error *err)
{
    struct node *node = node_named(rewrite, recorded->schema->sensor);
    if (!node)
        return error_no_memory(err);
    if (!node->runs.first)
        return true;
    struct tick *tick =
        begin_writing(rewrite, node, recorded->timestamp_ms, err) ? divide(rewrite, node, recorded, err) : NULL;
    bool written = tick && (tick->timestamp_ms != node->run->first_ms || write_model(rewrite, node, err)) &&
                   node_writer_add_tick(&node->writer, tick, err) && count_tick(rewrite, err);
    tick_unref(tick);
    return written;
}

static bool play(struct rewrite *rewrite, enum attribute_pass pass, struct error *err)
{
    const struct recording_listener listeners[] = {[PASS_SURVEY] = {survey_tick, survey_record, rewrite},
                                                   [PASS_FIT] = {learn_tick, NULL, rewrite},
                                                   [PASS_WRITE] = {write_tick, write_record, rewrite}};
    struct attribute_progress *progress = rewrite->progress;
    *progress = (struct attribute_progress){.pass = pass, .total_ticks = progress->ticks, .nodes = progress->nodes};
    bool played = recording_play(rewrite->recording, &listeners[pass], err);
    for (struct node *node = rewrite->nodes; node; node = node->next) {
        node_close_steps(node);
        node_writer_close(&node->writer);
        if (played && pass == PASS_SURVEY && !runs_finish(&node->runs))
            played = error_no_memory(err);
        for (struct fit *fit = node->fits; played && pass == PASS_FIT && fit; fit = fit->next)
            power_model_fit(&fit->model);
    }
    return played && (pass == PASS_SURVEY || progress->ticks == progress->total_ticks ||
                      error_set(err, STATUS_FAILED, "the recording changed while it was read"));
}

/* Loaded again for each other machine, so that it warns of that one. */
static bool load_fixed(struct rewrite *rewrite, const char *machine, const char **loaded_for, struct error *err)
{
    const char *path = rewrite->request->config->model_path;
    if (!path || (*loaded_for && strcmp(*loaded_for, machine) == 0))
        return true;
    *loaded_for = machine;
    power_model_clear(&rewrite->fixed);
    return attribution_load_model(&rewrite->fixed, path, machine, err);
}

/* Where the hardware was not recorded, as by hwpc-sensor, only the names tell. */
static void warn_of_other_node(const struct power_model *model, const struct node *node, const struct run *run)
{
    if (*model->node && strcmp(model->node, node->name) != 0 && !(*model->machine && *run->machine))
        log_warning("the model is of the node %s, and nothing tells whether %s is the same kind of machine; if it is "
                    "not, the joules may be far off",
                    model->node, node->name);
}

static void warn_of_unmodelled(const struct node *node)
{
    const struct schema *schema = node->attribution.schema;
    for (enum domain domain = 0; domain < RAPL_DOMAIN_COUNT; domain++)
        for (unsigned socket = 0; socket < MAX_STORED_SOCKETS; socket++)
            if (isset(node->run->sockets, socket) && schema_find_column(schema, true, ROLE_ENERGY, domain).group >= 0 &&
                !(node->model && power_model_find(node->model, socket, domain)))
                log_warning("%s of socket %u on %s has no model, and is divided in proportion",
                            energy_domains[domain].name, socket, node->name);
}

/* Tries the steps of every run before anything is written. */
static bool review_runs(struct rewrite *rewrite, struct error *err)
{
    const char *loaded_for = NULL;
    bool any_meter = false;
    bool any_divided = false;
    auto_buffer struct buffer lacking = {0};
    for (struct node *node = rewrite->nodes; node; node = node->next) {
        for (const struct run *run = node->runs.first; run; run = run->next) {
            if (!load_fixed(rewrite, run->machine, &loaded_for, err) || !enter_run(rewrite, node, run, err))
                return false;
            if (run == node->runs.first)
                warn_of_other_node(&rewrite->fixed, node, run);
            bool divided = node_has_meter(node) && run_terms(run);
            any_meter |= node_has_meter(node);
            any_divided |= divided || run->device_count;
            if (!divided && (node_has_meter(node) || !run->device_count))
                buffer_printf(&lacking, "the run of %s from %s has %s\n", node->name,
                              timestamp_text(run->first_ms).text, node_has_meter(node) ? NO_ACTIVITY : NO_METER);
            else if (divided && rewrite->request->config->attribution == ATTRIBUTION_LEARNED)
                warn_of_unmodelled(node);
        }
        node_close_steps(node);
    }
    if (!any_divided)
        return error_set(err, STATUS_FAILED, "%s has %s", rewrite->request->recording,
                         any_meter ? NO_ACTIVITY : NO_METER);
    char *lines = (char *)buffer_text(&lacking);
    for (const char *line = NULL; (line = strsep(&lines, "\n")) && *line;)
        log_warning("%s; its targets get no joules", line);
    return true;
}

/* That of its latest run that has one, or NULL. */
static const struct power_model *latest_model(const struct node *node)
{
    const struct fit *fit = node->fits;
    while (fit && !fit->model.count)
        fit = fit->next;
    return fit ? &fit->model : NULL;
}

static char *model_path_of(const struct rewrite *rewrite, const struct node *node)
{
    if (rewrite->progress->nodes == 1)
        return strdup(rewrite->request->model_file);
    auto_free char *stem = node_folder(rewrite->request->model_file, node->name, node->number);
    return stem ? text_format("%s.json", stem) : NULL;
}

/* Without `saves` it only makes sure that it could. */
static bool save_models(const struct rewrite *rewrite, bool saves, struct error *err)
{
    const char *place = rewrite->request->model_file;
    if (!place)
        return true;
    if (rewrite->progress->nodes > 1 && !saves && !directory_make(place, err))
        return error_wrap(err, "--save-model");
    bool any = false;
    for (const struct node *node = rewrite->nodes; node; node = node->next) {
        const struct power_model *model = latest_model(node);
        if (!node->runs.first || (saves && !model))
            continue;
        auto_free char *path = model_path_of(rewrite, node);
        if (!path)
            return error_no_memory(err);
        if (!(saves ? power_model_save(model, path, false, err) : model_file_check(path, err)))
            return error_wrap(err, "--save-model");
        if (saves)
            log_info("saved the model of %s as %s", node->name, path);
        any = true;
    }
    return any || error_set(err, STATUS_FAILED, "--save-model: no tick has both a meter's reading and a known length");
}

static bool prepare(struct rewrite *rewrite, const struct recording_request *source, struct error *err)
{
    const struct attribute_request *request = rewrite->request;
    const struct config *config = request->config;
    if (request->model_file && !rewrite->fits)
        return error_set(err, STATUS_INVALID,
                         "--save-model: nothing is fitted with a fixed model or by the proportional method");
    rewrite->recorded_rules = rule_set_load_recorded(field_get(config->json, "rules", NULL), config->rules_directory,
                                                     field_get(config->json, "builtin_rules", NULL), err);
    return rewrite->recorded_rules && load_fixed(rewrite, "", &(const char *){NULL}, err) &&
           (rewrite->recording = recording_open(source, err)) &&
           (!request->model_file || destination_check_apart(request->model_file, request->recording, err)) &&
           destination_open(&rewrite->destination, request->result, request->recording, err);
}

bool attribute_recording(const struct attribute_request *request, struct attribute_progress *progress,
                         struct error *err)
{
    const struct recording_request source = {.paths = &request->recording, .path_count = 1};
    struct rewrite rewrite = {
        request, progress, .fits = request->config->attribution == ATTRIBUTION_LEARNED && !request->config->model_path,
        .by_name = zhashx_new(), .nodes_end = &rewrite.nodes};
    bool done = prepare(&rewrite, &source, err) && play(&rewrite, PASS_SURVEY, err) &&
                save_models(&rewrite, false, err) && (!rewrite.fits || play(&rewrite, PASS_FIT, err));
    progress->pass = PASS_WRITE;
    done = done && review_runs(&rewrite, err) && play(&rewrite, PASS_WRITE, err) && save_models(&rewrite, true, err) &&
           destination_publish(&rewrite.destination, err);
    while (rewrite.nodes) {
        struct node *node = rewrite.nodes;
        rewrite.nodes = node->next;
        for (const struct fit *fit = node->fits; done && fit; fit = fit->next)
            if (fit->model.count)
                request->on_model(&fit->model);
        node_free(node);
    }
    zhashx_destroy(&rewrite.by_name);
    power_model_clear(&rewrite.fixed);
    rule_set_free(rewrite.recorded_rules);
    destination_clear(&rewrite.destination);
    recording_close(rewrite.recording);
    return done;
}
