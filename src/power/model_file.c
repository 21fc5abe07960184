/* A machine's models, and what their learners keep, as a JSON file. */
#include "learner.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/json.h>
#include <sensor/config/fields.h>

#include <errno.h>
#include <fcntl.h>
#include <float.h>
#include <json-c/json.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

enum {
    FORMAT = 1,
    MAX_FILE_BYTES = 8 * 1024 * 1024,
    MAX_METERS = 64,
    PERCENT = 100,
    NS_PER_SECOND = 1000000000,
};

static const char *const input_names[TERM_COUNT + 1] = {"cycles", "instructions", "cache_misses", "cpu_time"};
static const char *const weight_keys[TERM_COUNT] = {"joules_per_cycle", "joules_per_instruction",
                                                    "joules_per_cache_miss", "joules_per_cpu_second"};
/* From a weight to its key's unit. */
static const double weight_scales[TERM_COUNT] = {1, 1, 1, NS_PER_SECOND};

/* The wider type keeps a change of unit from costing the last bit. */
static double parse_real(const char *text, double scale, char **end)
{
    return (double)(strtold(text, end) / scale);
}

/* Writes value × scale with no more digits than it takes to read it back. What is not finite is left out. */
static void set_real(json_object *object, const char *key, double value, double scale)
{
    if (!isfinite(value))
        return;
    char text[48];
    int digits = 6;
    do
        snprintf(text, sizeof text, "%.*Lg", digits++, (long double)value * scale);
    while (digits <= DBL_DECIMAL_DIG + 2 && parse_real(text, scale, NULL) != value);
    json_set(object, key, json_object_new_double_s(value * scale, text));
}

static json_object *describe_inputs(unsigned terms)
{
    json_object *inputs = json_object_new_array();
    for (size_t term = 0; term < TERM_COUNT; term++)
        if (terms >> term & 1U)
            json_append(inputs, json_new_text(input_names[term]));
    return inputs;
}

/* A span is one line of text, which takes a tenth of the memory of a list to read. */
static json_object *describe_learner(const struct learner *learner)
{
    json_object *json = json_object_new_object();
    json_set(json, "inputs", describe_inputs(learner->options.terms));
    set_real(json, "idle_watts", learner->options.idle_w, 1);
    json_set(json, "forgets", json_object_new_boolean(learner->options.forgets));
    json_set_u64(json, "ticks", learner->ticks);
    json_set_u64(json, "spans_seen", learner->spans_seen);
    json_object *spans = json_object_new_array();
    for (const struct span *span = learner->spans; span < learner->spans + learner->count; span++) {
        char line[160];
        snprintf(line, sizeof line, "%u %.17g %.9g %.9g %.9g %.9g %.9g", span->fold, learner->kinds[span->kind].seconds,
                 span->watts, span->rates[0], span->rates[1], span->rates[2], span->rates[3]);
        json_append(spans, json_object_new_string(line));
    }
    json_set(json, "spans", spans);
    return json;
}

static void describe_model(json_object *json, const struct meter_model *model)
{
    json_set(json, "inputs", describe_inputs(model->terms));
    set_real(json, "idle_watts", model->idle_w, 1);
    set_real(json, "awake_watts", model->awake_w, 1);
    json_set_text(json, "knee_input", input_names[model->knee_term]);
    set_real(json, "knee_per_second", model->knee_rate, 1);
    for (size_t term = 0; term < TERM_COUNT; term++)
        if (model->terms >> term & 1U)
            set_real(json, weight_keys[term], model->weights_j[term], weight_scales[term]);
    set_real(json, "error_percent", model->error, PERCENT);
    set_real(json, "baseline_doubt_watts", model->baseline_doubt_w, 1);
    json_set(json, "determined", json_object_new_boolean(model->determined));
    json_set_u64(json, "ticks", model->ticks);
}

static json_object *describe_meters(const struct power_model *model, bool with_learners)
{
    json_object *meters = json_object_new_array();
    for (size_t i = 0; i < model->count; i++) {
        const struct modelled_meter *meter = &model->meters[i];
        const struct learner *learner = with_learners ? meter->learner : NULL;
        if (!meter->model.terms && !learner)
            continue;
        json_object *json = json_object_new_object();
        json_set_u64(json, "socket", meter->socket);
        json_set_text(json, "domain", energy_domains[meter->domain].name);
        if (meter->model.terms)
            describe_model(json, &meter->model);
        if (learner)
            json_set(json, "learner", describe_learner(learner));
        json_append(meters, json);
    }
    return meters;
}

json_object *power_model_describe(const struct power_model *model)
{
    return describe_meters(model, false);
}

static bool replace_file(const char *path, const char *text, struct error *err)
{
    auto_free char *resolved = realpath(path, NULL);
    const char *target = resolved ? resolved : path;
    struct stat status = {.st_mode = 0644};
    if (stat(target, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(err, STATUS_FAILED, "cannot write %s: it is not a regular file", path);
    char temporary[PATH_MAX + 8];
    snprintf(temporary, sizeof temporary, "%s.XXXXXX", target);
    auto_close int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd >= 0 && fchmod(fd, status.st_mode & ACCESSPERMS) == 0 && file_write_all(fd, text, strlen(text)) &&
        file_write_all(fd, "\n", 1) && fsync(fd) == 0 && rename(temporary, target) == 0)
        return true;
    error_format_errno(err, STATUS_FAILED, "cannot write %s", path);
    if (fd >= 0)
        unlink(temporary);
    return false;
}

json_object *power_model_to_json(const struct power_model *model, bool with_learners)
{
    json_object *json = json_object_new_object();
    json_set_u64(json, "format", FORMAT);
    json_set_text(json, "machine", model->machine);
    json_set_text(json, "node", model->node);
    json_set(json, "meters", describe_meters(model, with_learners));
    return json;
}

bool power_model_save(const struct power_model *model, const char *path, bool with_learners, struct error *err)
{
    if (model->count > MAX_METERS)
        return error_set(err, STATUS_FAILED, "cannot write %s: a model file holds at most %d meters", path, MAX_METERS);
    auto_json json_object *json = power_model_to_json(model, with_learners);
    int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    const char *text = json ? json_object_to_json_string_ext(json, style) : NULL;
    return text ? replace_file(path, text, err) : error_no_memory(err);
}

static bool read_real(json_object *value, double scale, double most, double *real, struct error *err)
{
    const char *text = value ? json_object_get_string(value) : "";
    char *end = NULL;
    *real = text ? parse_real(text, scale, &end) : NAN;
    if (*real >= 0 && *real <= most && end != text && !end[strspn(end, " \t\r\n")])
        return true;
    char expected[64];
    snprintf(expected, sizeof expected, "a number from 0 to %g", most * scale);
    return field_refuse(value, expected, err);
}

static bool read_watts(json_object *value, void *destination, struct error *err)
{
    return read_real(value, 1, MAX_WATTS, destination, err);
}

static bool read_amount(json_object *value, void *destination, struct error *err)
{
    return read_real(value, 1, MAX_RATE, destination, err);
}

static bool read_percent(json_object *value, void *destination, struct error *err)
{
    return read_real(value, PERCENT, 1, destination, err);
}

static bool read_total(json_object *value, void *destination, struct error *err)
{
    return field_number(value, 0, INT64_MAX, destination, err);
}

static bool read_input(json_object *value, void *destination, struct error *err)
{
    unsigned term = 0;
    bool known = field_choice(value, input_names, &term, err);
    *(enum term *)destination = term;
    return known;
}

static bool read_inputs(json_object *value, void *destination, struct error *err)
{
    size_t count = field_item_count(value);
    for (size_t i = 0; i < count; i++) {
        enum term term;
        if (!read_input(field_item_at(value, i), &term, err))
            return false;
        *(unsigned *)destination |= 1U << term;
    }
    return count || field_refuse(value, "at least one input", err);
}

static bool read_domain(json_object *value, void *destination, struct error *err)
{
    const char *names[DOMAIN_COUNT + 1] = {0};
    for (size_t i = 0; i < DOMAIN_COUNT; i++)
        names[i] = energy_domains[i].name;
    return field_choice(value, names, destination, err);
}

static bool read_later(json_object *value, void *destination, struct error *err __attribute__((unused)))
{
    *(json_object **)destination = value;
    return true;
}

static bool read_list(json_object *value, void *destination, struct error *err)
{
    return json_object_is_type(value, json_type_array) ? read_later(value, destination, err)
                                                       : field_refuse(value, "a list in [ ]", err);
}

static bool read_name(json_object *value, void *destination, struct error *err)
{
    auto_free char *text = NULL;
    if (!field_string(value, (void *)&text, err))
        return false;
    auto_json json_object *printable = json_new_text(text);
    if (!printable)
        return error_no_memory(err);
    size_t size = sizeof((struct power_model){0}).machine;
    return (size_t)snprintf(destination, size, "%s", json_object_get_string(printable)) < size ||
           error_set(err, STATUS_INVALID, "expected at most %zu bytes", size - 1);
}

static bool missing(const char *key, struct error *err)
{
    return error_set(err, STATUS_INVALID, "\"%s\" is missing", key);
}

static bool read_span(json_object *value, struct learner *learner)
{
    const char *text = json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
    double numbers[3 + TERM_COUNT];
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        char *end = NULL;
        numbers[i] = strtod(text, &end);
        if (end == text)
            return false;
        text = end;
    }
    struct power_sample sample = {.seconds = numbers[1], .watts = numbers[2]};
    memcpy(sample.rates, numbers + 3, sizeof sample.rates);
    return !*text && numbers[0] >= 0 && numbers[0] < LEARNER_FOLDS &&
           learner_restore(learner, &sample, (unsigned)numbers[0]);
}

static bool read_learner(json_object *value, struct learner **learner, struct error *err)
{
    struct saved {
        struct learner_options options;
        uint64_t ticks, spans_seen;
        json_object *spans;
    } saved = {.options.idle_w = NAN};
    static const struct field fields[] = {
        {"inputs", NULL, read_inputs, offsetof(struct saved, options.terms)},
        {"idle_watts", NULL, read_watts, offsetof(struct saved, options.idle_w)},
        {"forgets", NULL, field_bool, offsetof(struct saved, options.forgets)},
        {"ticks", NULL, read_total, offsetof(struct saved, ticks)},
        {"spans_seen", NULL, read_total, offsetof(struct saved, spans_seen)},
        {"spans", NULL, read_list, offsetof(struct saved, spans)},
    };
    if (!fields_read(value, fields, COUNT_OF(fields), &saved, err))
        return false;
    if (!saved.options.terms || !saved.spans)
        return missing(saved.spans ? "inputs" : "spans", err);
    *learner = learner_new(&saved.options);
    if (!*learner)
        return error_no_memory(err);
    (*learner)->ticks = saved.ticks;
    (*learner)->spans_seen = saved.spans_seen;
    for (size_t i = 0; i < json_object_array_length(saved.spans); i++)
        if (!read_span(json_object_array_get_idx(saved.spans, i), *learner))
            return error_set(err, STATUS_INVALID, "span %zu is damaged; take out \"learner\" to learn afresh", i + 1);
    return true;
}

struct saved_meter {
    uint64_t socket;
    unsigned domain;
    struct meter_model model;
    json_object *weights[TERM_COUNT];
    json_object *learner;
};

static bool finish_model(struct saved_meter *saved, struct error *err)
{
    struct meter_model *model = &saved->model;
    if (model->knee_term == TERM_COUNT)
        model->knee_term = load_term_of(model->terms);
    double weights_j = 0;
    for (size_t term = 0; term < TERM_COUNT; term++) {
        bool listed = model->terms >> term & 1U;
        if (!listed && (saved->weights[term] || (model->awake_w > 0 && model->knee_term == term)))
            return error_set(err, STATUS_INVALID, "\"%s\" needs \"%s\" among the \"inputs\"",
                             saved->weights[term] ? weight_keys[term] : "knee_input", input_names[term]);
        if (listed && !saved->weights[term])
            return missing(weight_keys[term], err);
        if (listed && !read_real(saved->weights[term], weight_scales[term], MAX_WATTS / busy_cpu_rates[term],
                                 &model->weights_j[term], err))
            return error_wrap(err, "%s", weight_keys[term]);
        weights_j += model->weights_j[term];
    }
    if (model->terms && weights_j == 0)
        return error_set(err, STATUS_INVALID, "expected at least one weight above 0, to divide the joules by");
    return model->terms || saved->learner || missing("inputs", err);
}

static bool read_meter(json_object *json, struct power_model *model, struct error *err)
{
#define AT(member) offsetof(struct saved_meter, member)
    const struct field fields[] = {
        {"socket", NULL, field_count, AT(socket)},
        {"domain", NULL, read_domain, AT(domain)},
        {"inputs", NULL, read_inputs, AT(model.terms)},
        {"idle_watts", NULL, read_watts, AT(model.idle_w)},
        {"awake_watts", NULL, read_watts, AT(model.awake_w)},
        {"knee_input", NULL, read_input, AT(model.knee_term)},
        {"knee_per_second", NULL, read_amount, AT(model.knee_rate)},
        {weight_keys[TERM_CYCLES], NULL, read_later, AT(weights[TERM_CYCLES])},
        {weight_keys[TERM_INSTRUCTIONS], NULL, read_later, AT(weights[TERM_INSTRUCTIONS])},
        {weight_keys[TERM_CACHE_MISSES], NULL, read_later, AT(weights[TERM_CACHE_MISSES])},
        {weight_keys[TERM_CPU_TIME], NULL, read_later, AT(weights[TERM_CPU_TIME])},
        {"error_percent", NULL, read_percent, AT(model.error)},
        {"baseline_doubt_watts", NULL, read_amount, AT(model.baseline_doubt_w)},
        {"determined", NULL, field_bool, AT(model.determined)},
        {"ticks", NULL, read_total, AT(model.ticks)},
        {"learner", NULL, read_later, AT(learner)},
    };
#undef AT
    struct saved_meter saved = {
        .socket = UINT64_MAX,
        .domain = DOMAIN_NONE,
        .model = {.knee_term = TERM_COUNT, .error = NAN, .baseline_doubt_w = INFINITY},
    };
    if (!fields_read(json, fields, COUNT_OF(fields), &saved, err) || !finish_model(&saved, err))
        return false;
    /* Taken as 0, it would charge the whole baseline to the targets. */
    json_object *idle = NULL;
    if (json_object_object_get_ex(json, "idle_watts", &idle) && !idle)
        return missing("idle_watts", err);
    if (saved.socket == UINT64_MAX || saved.domain == DOMAIN_NONE)
        return missing(saved.domain == DOMAIN_NONE ? "domain" : "socket", err);
    if (power_model_find(model, (unsigned)saved.socket, saved.domain))
        return error_set(err, STATUS_INVALID, "\"%s\" of socket %u is there twice; keep one",
                         energy_domains[saved.domain].name, (unsigned)saved.socket);
    struct modelled_meter *meter = power_model_add(model, (unsigned)saved.socket, saved.domain);
    if (!meter)
        return error_no_memory(err);
    meter->model = saved.model;
    return !saved.learner || read_learner(saved.learner, &meter->learner, err) || error_wrap(err, "learner");
}

static bool read_meters(json_object *value, void *destination, struct error *err)
{
    json_object *list = NULL;
    if (!read_list(value, (void *)&list, err))
        return false;
    size_t count = json_object_array_length(list);
    if (count > MAX_METERS)
        return error_set(err, STATUS_INVALID, "expected at most %d meters, not %zu", MAX_METERS, count);
    for (size_t i = 0; i < count; i++)
        if (!read_meter(json_object_array_get_idx(list, i), destination, err))
            return error_wrap(err, "item %zu", i + 1);
    return true;
}

static bool read_format(json_object *value, void *destination __attribute__((unused)), struct error *err)
{
    uint64_t format = 0;
    return field_number(value, 1, INT32_MAX, &format, err) &&
           (format == FORMAT ||
            error_set(err, STATUS_INVALID, "this sensor reads format %d, not %u; use a later release", FORMAT,
                      (unsigned)format));
}

bool power_model_from_json(struct power_model *model, json_object *json, struct error *err)
{
    static const struct field fields[] = {
        {"format", NULL, read_format, 0},
        {"machine", NULL, read_name, offsetof(struct power_model, machine)},
        {"node", NULL, read_name, offsetof(struct power_model, node)},
        {"meters", NULL, read_meters, 0},
    };
    /* The format comes first, since a later one may have other keys. */
    json_object *format = field_get(json, "format", NULL);
    if (!format)
        return error_set(err, STATUS_INVALID, "not a model file: \"format\" is missing");
    if (!read_format(format, NULL, err))
        return error_wrap(err, "format");
    return fields_read(json, fields, COUNT_OF(fields), model, err) &&
           (field_get(json, "meters", NULL) || missing("meters", err));
}

bool power_model_load(struct power_model *model, const char *path, struct error *err)
{
    size_t size = 0;
    auto_free char *text = file_read(AT_FDCWD, path, MAX_FILE_BYTES, &size, err);
    if (!text && err->cause == EFBIG)
        return error_set(err, STATUS_INVALID, "%s: the file is larger than the limit of 8 MiB", path);
    if (!text) {
        err->status = err->cause == ENOMEM ? STATUS_FAILED : STATUS_INVALID;
        return false;
    }
    auto_json json_object *json = json_text_load(text, size, err);
    return (json && power_model_from_json(model, json, err)) || error_wrap(err, "%s", path);
}
