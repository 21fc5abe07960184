/* Chooses the model, has each tick divided, and adds the energy groups. */
#include <sensor/power/attribution.h>

#include "division.h"
#include "learning.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>

#include <math.h>
#include <string.h>

struct attribution {
    struct step_setup setup; /* only its config and its way to record outlive the opening */
    struct attribution_options options;
    struct division division;
    size_t first_group;     /* of those that it adds */
    struct power_model own; /* what a live run divides by */
    struct learning *learning;
    const char *unrecorded_origin;
    size_t announced; /* the number of meters that the log has said a model divides */
};

static bool add_group(struct schema *schema, const char *name, bool system, const struct power_inputs *inputs,
                      const enum role *parts, size_t part_count)
{
    struct schema_group *group = schema_add_group(schema, name, system);
    for (enum domain d = 0; group && d < DOMAIN_COUNT; d++) {
        char title[64];
        for (size_t part = 0; (inputs->domains >> d & 1) && part < part_count; part++) {
            struct column column = column_of_energy(title, parts[part], d);
            column.relayed = inputs->relayed && system && column.role == ROLE_ENERGY;
            if (!schema_add_column(group, column))
                return false;
        }
    }
    return group != NULL;
}

static struct schema *extend_schema(const struct schema *from, const struct power_inputs *inputs, bool with_model)
{
    static const enum role parts[] = {ROLE_ENERGY, ROLE_IDLE_ENERGY, ROLE_UNATTRIBUTED_ENERGY, ROLE_PREDICTED_ENERGY};
    struct schema *schema = schema_copy(from);
    for (size_t g = 0; schema && g < schema->group_count; g++)
        schema->groups[g].internal |=
            schema->groups[g].roles >> ROLE_ENERGY != 0 && group_is_by_socket(&schema->groups[g]);
    if (schema && add_group(schema, GROUP_ENERGY, false, inputs, parts, 1) &&
        add_group(schema, GROUP_ENERGY_TOTAL, true, inputs, parts, TOTAL_COLUMNS) &&
        (!with_model || add_group(schema, GROUP_ENERGY_MODEL, true, inputs, parts + TOTAL_COLUMNS, 1)))
        return schema;
    schema_unref(schema);
    return NULL;
}

/* The first term that the model needs and the ticks lack, or TERM_COUNT. */
static enum term missing_term(const struct division *division, const struct meter_model *model)
{
    enum term term = 0;
    while (term < TERM_COUNT && ((division->inputs.terms >> term & 1) ||
                                 !(model->weights_j[term] > 0 || (model->awake_w > 0 && model->knee_term == term))))
        term++;
    return term;
}

static bool check_model(const struct division *division, const struct power_model *model, struct error *err)
{
    for (const struct modelled_meter *meter = model->meters; meter < model->meters + model->count; meter++) {
        enum term term = missing_term(division, &meter->model);
        if ((division->inputs.domains >> meter->domain & 1) && term < TERM_COUNT)
            return error_set(
                err, STATUS_UNSUPPORTED,
                "the model of %s needs the %s of each target, which is not counted here; count it, or make a "
                "model with `sensor calibrate --model FILE`",
                energy_domains[meter->domain].name, role_name(term_roles[term]));
    }
    return true;
}

bool attribution_open(struct step *step, const struct step_setup *setup, const struct attribution_options *options,
                      struct error *err)
{
    struct attribution *attribution = step->state ? step->state : (step->state = allocate(sizeof *attribution, err));
    if (!attribution)
        return false;
    attribution->setup = *setup;
    attribution->options = *options;
    attribution->first_group = setup->schema->group_count;
    struct division *division = &attribution->division;
    division->idle = setup->config->idle;
    if (!inputs_find(&division->inputs, setup->schema))
        return error_no_memory(err);
    if (!division->inputs.domains)
        return true;
    for (size_t s = 0; s < setup->socket_count; s++)
        if (!division_socket(division, setup->sockets[s]))
            return error_no_memory(err);
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        if ((division->inputs.domains >> d & 1) && division->idle[d].by_socket &&
            division->idle[d].count != division->socket_count)
            return error_set(err, STATUS_UNSUPPORTED,
                             "idle_watts.%s lists %zu sockets, and this machine has %zu; run `sensor calibrate` on it",
                             energy_domains[d].name, division->idle[d].count, division->socket_count);
    if (options->model && !check_model(division, options->model, err))
        return false;
    step->schema = extend_schema(setup->schema, &division->inputs, options->model && division->inputs.terms);
    return step->schema || error_no_memory(err);
}

void power_model_name_machine(char machine[256], json_object *host)
{
    json_object *cpu = json_object_object_get(host, "cpu");
    json_object *sockets = json_object_object_get(json_object_object_get(host, "topology"), "sockets");
    *machine = '\0';
    if (json_object_is_type(sockets, json_type_object))
        snprintf(machine, 256, "%d x %s", json_object_object_length(sockets),
                 json_text(cpu, *json_text(cpu, "name") ? "name" : "architecture"));
}

bool attribution_load_model(struct power_model *model, const char *path, const char *machine, struct error *err)
{
    if (!power_model_load(model, path, err))
        return false;
    if (*machine && *model->machine && strcmp(machine, model->machine) != 0)
        log_warning("the model %s is of another machine (%s, and not %s), so its joules may be far off; make one here "
                    "with `sensor calibrate --model FILE`",
                    path, model->machine, machine);
    return true;
}

static void warn_of_unmodelled(const struct attribution *attribution)
{
    const struct division *division = &attribution->division;
    for (size_t s = 0; s < division->socket_count; s++)
        for (enum domain d = 0; d < DOMAIN_COUNT; d++)
            if ((division->inputs.domains >> d & 1) && !power_model_find(&attribution->own, division->sockets[s].id, d))
                log_warning("the model lacks %s of socket %u, which is divided in proportion", energy_domains[d].name,
                            division->sockets[s].id);
}

/* A run that has no meter or no target has no use for a model, and does not read one. */
static bool open_live(struct step *step, const struct step_setup *setup, struct error *err)
{
    const struct config *config = setup->config;
    struct power_inputs inputs = {0};
    bool found = inputs_find(&inputs, setup->schema);
    free(inputs.groups);
    if (!found || !(step->state = calloc(1, sizeof(struct attribution))))
        return error_no_memory(err);
    if (!inputs.domains || config->energy == ENERGY_OFF)
        return true;
    struct attribution *attribution = step->state;
    struct power_model names = {0};
    power_model_name_machine(names.machine, setup->host);
    snprintf(names.node, sizeof names.node, "%s", config->name);
    bool models = inputs.terms && config->attribution == ATTRIBUTION_LEARNED;
    if (models && config->model_path &&
        !attribution_load_model(&attribution->own, config->model_path, names.machine, err))
        return false;
    if (!attribution_open(step, setup, &(struct attribution_options){models ? &attribution->own : NULL, NULL}, err))
        return false;
    if (!models || !step->schema)
        return true;
    if (!config->model_path)
        return (attribution->learning = learning_new(&names, config->model_state_path, !config->is_capture, err)) !=
               NULL;
    warn_of_unmodelled(attribution);
    attribution->unrecorded_origin = "file";
    return true;
}

static void close_attribution(void *state)
{
    struct attribution *attribution = state;
    learning_free(attribution->learning);
    power_model_clear(&attribution->own);
    division_clear(&attribution->division);
    free(attribution);
}

/* A state may have been learnt under another config. */
static void drop_unfit_models(struct attribution *attribution)
{
    struct division *division = &attribution->division;
    for (size_t i = 0; i < attribution->own.count; i++) {
        struct modelled_meter *meter = &attribution->own.meters[i];
        size_t s = 0;
        while (s < division->socket_count && division->sockets[s].id != meter->socket)
            s++;
        double idle_w = division_idle_w(division, meter->domain, s);
        if (missing_term(division, &meter->model) < TERM_COUNT || (!isnan(idle_w) && idle_w != meter->model.idle_w))
            meter->model.terms = 0;
    }
}

static void follow_model(struct attribution *attribution, int64_t timestamp_ms)
{
    const char *origin = attribution->learning ? learning_take(attribution->learning, &attribution->own)
                                               : steal(attribution->unrecorded_origin);
    if (!origin)
        return;
    if (attribution->learning)
        drop_unfit_models(attribution);
    auto_json json_object *meters = power_model_describe(&attribution->own);
    if (!meters || !json_object_array_length(meters))
        return;
    if (attribution->learning && json_object_array_length(meters) > attribution->announced)
        log_info("a learnt power model now divides the energy of %zu meter%s", json_object_array_length(meters),
                 json_object_array_length(meters) == 1 ? "" : "s");
    attribution->announced = json_object_array_length(meters);
    json_object *fields = json_object_new_object();
    json_set_text(fields, "origin", origin);
    json_set(fields, "meters", steal(meters));
    attribution->setup.on_record(attribution->setup.context, "model", timestamp_ms, fields);
}

/* Only a reading that covers just its tick teaches anything. False when memory ran out. */
static bool teach(struct attribution *attribution, const struct tick *tick)
{
    const struct division *division = &attribution->division;
    unsigned terms = inputs_model_terms(&division->inputs);
    double seconds = (double)division->span_ns / NS_PER_S;
    for (size_t s = 0; terms && division->span_ns && s < division->socket_count; s++) {
        const struct socket_energy *socket = &division->sockets[s];
        for (enum domain d = 0; d < DOMAIN_COUNT; d++) {
            uint64_t energy_uj = socket->meters[d].total_uj[MEASURED];
            if (!socket->meters[d].column || energy_gap_find(tick->gaps, tick->gap_count, d, socket->id))
                continue;
            struct meter_sample sample = {socket->id,
                                          d,
                                          {terms, division_idle_w(division, d, s), attribution->learning != NULL},
                                          {.seconds = seconds, .watts = (double)energy_uj * J_PER_UJ / seconds}};
            for (enum term t = 0; t < TERM_COUNT; t++)
                sample.sample.rates[t] = terms >> t & 1 ? (double)socket->activity[t] / seconds : 0;
            if (attribution->learning)
                learning_add(attribution->learning, &sample);
            else if (!learning_add_to(attribution->options.learn_into, &sample))
                return false;
        }
    }
    return true;
}

static uint64_t *add_row(struct tick *tick, size_t r, size_t group, const struct socket_energy *socket)
{
    return report_add_row(tick->schema, &tick->reports[r], group, socket->id, socket->lowest_cpu);
}

static void add_shares(const struct attribution *attribution, struct tick *tick, size_t r)
{
    const struct division *division = &attribution->division;
    for (size_t s = 0; s < division->socket_count; s++) {
        uint64_t *values =
            division->sockets[s].measured ? add_row(tick, r, attribution->first_group, &division->sockets[s]) : NULL;
        for (unsigned left = division->inputs.domains; values && left; left &= left - 1)
            *values++ = division_share(division, r, s)->energy_uj[__builtin_ctz(left)];
    }
}

static void add_totals(const struct attribution *attribution, struct tick *tick, size_t r)
{
    const struct division *division = &attribution->division;
    const struct socket_energy *end = division->sockets + division->socket_count;
    for (const struct socket_energy *socket = division->sockets; socket < end; socket++) {
        uint64_t *values = socket->measured ? add_row(tick, r, attribution->first_group + 1, socket) : NULL;
        for (unsigned left = division->inputs.domains; values && left; left &= left - 1)
            values = mempcpy(values, socket->meters[__builtin_ctz(left)].total_uj, TOTAL_COLUMNS * sizeof *values);
    }
    for (const struct socket_energy *socket = division->sockets; socket < end; socket++) {
        bool modelled = false;
        for (enum domain d = 0; d < DOMAIN_COUNT; d++)
            modelled |= socket->measured && socket->meters[d].predicted_uj;
        uint64_t *values = modelled ? add_row(tick, r, attribution->first_group + 2, socket) : NULL;
        for (unsigned left = division->inputs.domains; values && left; left &= left - 1)
            *values++ = socket->meters[__builtin_ctz(left)].predicted_uj;
    }
}

static struct tick *attribute(const struct step *step, struct tick *tick)
{
    struct attribution *attribution = step->state;
    follow_model(attribution, tick->timestamp_ms);
    const struct power_model *model = attribution->division.inputs.terms ? attribution->options.model : NULL;
    if (!division_divide(&attribution->division, tick, model) ||
        ((attribution->learning || attribution->options.learn_into) && !teach(attribution, tick))) {
        tick_unref(tick);
        return NULL;
    }
    tick = tick_extend(tick, step->schema, attribution->division.socket_count);
    for (size_t r = 0; tick && r < tick->report_count; r++)
        (tick->reports[r].target->spec.kind == TARGET_MACHINE ? add_totals : add_shares)(attribution, tick, r);
    return tick;
}

static json_object *describe_domain(const struct division *division, enum domain domain)
{
    json_object *idle = json_object_new_array();
    for (size_t s = 0; s < division->socket_count; s++)
        json_append(
            idle, json_object_new_uint64((uint64_t)llround(fmax(division_idle_w(division, domain, s), 0) / J_PER_UJ)));
    enum term basis = inputs_basis(&division->inputs, domain);
    json_object *description = json_object_new_object();
    json_set_text(description, "basis", basis == TERM_COUNT ? "none" : role_name(term_roles[basis]));
    json_set(description, "idle_uw_by_socket", idle);
    return description;
}

static json_object *describe(const struct step *step)
{
    const struct attribution *attribution = step->state;
    const struct division *division = &attribution->division;
    json_object *domains = json_object_new_object();
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        if (division->inputs.domains >> d & 1)
            json_set(domains, energy_domains[d].name, describe_domain(division, d));
    json_object *description = json_object_new_object();
    json_set(description, "estimated", json_object_new_boolean(true));
    json_set_text(description, "unit", "uJ");
    json_set_text(description, "attribution", attribution->options.model ? "learned" : "proportional");
    json_set_text(description, "method",
                  "per socket and domain: (measured - idle) * target's activity / max(machine's, all targets')");
    json_set(description, "domains", domains);
    return description;
}

const struct step_ops attribution_step = {"energy", open_live, attribute, describe, close_attribution};
