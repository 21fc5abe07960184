/* Finds the one model or baseline of a comparison, and divides ticks by it through the steps that a run takes. */
#include "pieces.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/host/host.h>
#include <sensor/power/attribution.h>

#include <json-c/linkhash.h>
#include <string.h>

/* A busy CPU that adds less than this part of the baseline has not shown on the meter. */
#define LEAST_WORK_PART 0.01

struct estimator {
    struct schema *schema;
    struct step_setup setup;
    uint16_t sockets[MAX_CPUS];
    struct power_model model;
    struct step attribution; /* has no schema where nothing is divided */
    struct step reshape;
};

static bool set_up(struct estimator *estimator, const struct config *config, const struct schema *schema,
                   const struct comparison *comparison)
{
    struct schema *own = estimator->schema = schema_copy(schema);
    /* The meters that the run's own step reads may be internal, but what it made of them is in every tick. */
    for (size_t g = 0; own && g < own->group_count; g++)
        for (size_t c = 0; c < own->groups[g].column_count; c++)
            own->groups[g].columns[c].is_input &= own->groups[g].columns[c].role != ROLE_METER;
    estimator->setup = (struct step_setup){.config = config, .schema = own, .sockets = estimator->sockets};
    json_object *host = json_object_object_get(comparison->start, "host");
    json_object *sockets = json_object_object_get(json_object_object_get(host, "topology"), "sockets");
    if (sockets) {
        json_object_object_foreach (sockets, id, cpus)
            if (cpus && estimator->setup.socket_count < MAX_CPUS)
                estimator->sockets[estimator->setup.socket_count++] = (uint16_t)strtoul(id, NULL, 10);
    }
    power_model_name_machine(estimator->model.machine, host);
    snprintf(estimator->model.node, sizeof estimator->model.node, "%s", schema->sensor);
    return own != NULL;
}

static bool teach(const struct estimator *estimator, const struct step *step, const struct piece *piece)
{
    if (!piece->tick)
        return true;
    /* Without a reading of a domain, the step learns nothing of it. */
    struct tick *tick = tick_copy(piece->tick, estimator->schema, NULL, 0);
    auto_free struct energy_gap *gaps = calloc(DOMAIN_COUNT * estimator->setup.socket_count + 1, sizeof *gaps);
    if (!tick || !gaps) {
        tick_unref(tick);
        return false;
    }
    tick->gaps = gaps;
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        for (size_t s = 0; (piece->faulty_domains >> d & 1) && s < estimator->setup.socket_count; s++)
            gaps[tick->gap_count++] = (struct energy_gap){.domain = d, .socket = estimator->sockets[s]};
    tick = attribution_step.apply(step, tick);
    bool taught = tick != NULL;
    tick_unref(tick);
    return taught;
}

/* The learner sums ticks that are short. So it gets all rests first, lest it blend each with the run after it. */
static bool learn(struct estimator *estimator, const struct pieces *pieces, size_t command_count, struct error *err)
{
    struct step step = {0};
    bool learnt =
        attribution_open(&step, &estimator->setup, &(struct attribution_options){NULL, &estimator->model}, err);
    for (size_t pass = 0; step.schema && pass <= command_count; pass++)
        for (const struct piece *piece = pieces->items; learnt && piece < pieces->items + pieces->count; piece++)
            if (pass == (piece->is_rest ? 0 : pieces->turns[piece->turn].command + 1))
                learnt = teach(estimator, &step, piece) || error_no_memory(err);
    step_close(&attribution_step, &step);
    power_model_fit(&estimator->model);
    return learnt;
}

/* Two models differ by more than a gate allows, so the baseline's serves wherever it can. */
static bool adopt_model(struct estimator *estimator, const struct comparison *baseline)
{
    if (!baseline || !baseline->model || estimator->setup.config->idle[DOMAIN_PKG].count)
        return false;
    struct power_model model = {0};
    struct step trial = {0};
    struct error ignored;
    bool fits = power_model_from_json(&model, baseline->model, &ignored) && model.count &&
                strcmp(model.machine, estimator->model.machine) == 0 &&
                strcmp(model.node, estimator->model.node) == 0 &&
                attribution_open(&trial, &estimator->setup, &(struct attribution_options){&model, NULL}, &ignored);
    step_close(&attribution_step, &trial);
    if (fits)
        estimator->model = model;
    else
        power_model_clear(&model);
    return fits;
}

static void judge_model(const struct power_model *model, bool knows_idle, struct comparison *comparison)
{
    static const double busy_cpu[TERM_COUNT] = {
        [TERM_CYCLES] = 2e9, [TERM_INSTRUCTIONS] = 2e9, [TERM_CACHE_MISSES] = 2e6, [TERM_CPU_TIME] = 1e9};
    bool costs = false;
    bool determined = true;
    for (const struct modelled_meter *meter = model->meters; meter < model->meters + model->count; meter++) {
        if (meter->domain != DOMAIN_PKG)
            continue;
        costs |= model_predict_w(&meter->model, busy_cpu) >
                 (1 + LEAST_WORK_PART) * model_baseline_w(&meter->model, busy_cpu);
        determined &= meter->model.determined;
    }
    comparison->work_is_free = !costs;
    if (!costs)
        comparison_warn(comparison, "model",
                        "The runs did not show what work costs, so the estimated joules say little, and the verdict "
                        "does not use them. Give a --model from `sensor calibrate`.");
    else if (!determined && knows_idle)
        comparison_warn(comparison, "model",
                        "The cost of work is poorly determined, and so are the estimated joules. Use more --runs on a "
                        "quiet machine, or give a --model from `sensor calibrate`.");
    else if (!determined)
        comparison_warn(comparison, "model",
                        "The baseline power is poorly determined, and so are the estimated joules. Use more --runs "
                        "and a longer --rest on a quiet machine, or give --idle-watts or a --model from `sensor "
                        "calibrate`.");
}

static bool choose_model(struct estimator *estimator, const struct pieces *pieces, struct comparison *comparison,
                         struct error *err)
{
    const struct config *config = estimator->setup.config;
    comparison->origin = ORIGIN_CONFIG;
    if (config->attribution == ATTRIBUTION_PROPORTIONAL)
        return true;
    if (config->model_path) {
        comparison->origin = ORIGIN_FILE;
        return power_model_from_json(&estimator->model, comparison->model, err);
    }
    comparison->origin = adopt_model(estimator, comparison->baseline) ? ORIGIN_BASELINE : ORIGIN_COMPARISON;
    if (comparison->origin == ORIGIN_COMPARISON && !learn(estimator, pieces, comparison->command_count, err))
        return false;
    if (estimator->model.count) {
        judge_model(&estimator->model, config->idle[DOMAIN_PKG].count > 0, comparison);
        comparison->model = power_model_to_json(&estimator->model, false);
    }
    return true;
}

static const char *member_text(json_object *object, const char *outer, const char *inner)
{
    return json_text(json_object_object_get(object, outer), inner);
}

static void warn_of_baseline(struct comparison *comparison, bool estimates)
{
    const struct comparison *baseline = comparison->baseline;
    if (!baseline || !baseline->start)
        return;
    if (strcmp(member_text(baseline->start, "host", "cpu"), member_text(comparison->start, "host", "cpu")) != 0)
        comparison_warn(comparison, "baseline", "The baseline was measured on another kind of CPU.");
    if (estimates && comparison->origin != ORIGIN_BASELINE &&
        (strcmp(json_text(baseline->model, "meters"), json_text(comparison->model, "meters")) != 0 ||
         strcmp(member_text(baseline->start, "energy", "domains"),
                member_text(comparison->start, "energy", "domains")) != 0))
        comparison_warn(comparison, "baseline",
                        "The baseline's joules were not estimated on the same basis, so that alone may make them "
                        "differ. Give both comparisons one --model.");
}

static bool open_steps(struct estimator *estimator, const struct pieces *pieces, struct comparison *comparison,
                       struct error *err)
{
    bool estimates = false;
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        estimates |=
            (DIVIDED_DOMAINS >> d & 1) && schema_find_column(estimator->schema, false, ROLE_ENERGY, d).group >= 0;
    if (estimates && (!choose_model(estimator, pieces, comparison, err) ||
                      !attribution_open(
                          &estimator->attribution, &estimator->setup,
                          &(struct attribution_options){estimator->model.count ? &estimator->model : NULL, NULL}, err)))
        return false;
    warn_of_baseline(comparison, estimates);
    struct step_setup last = estimator->setup;
    last.schema = estimator->attribution.schema ? estimator->attribution.schema : estimator->schema;
    last.shape.scale_multiplexed = true;
    return reshape_step.open(&estimator->reshape, &last, err);
}

struct estimator *estimator_new(const struct config *config, struct schema *schema, const struct pieces *pieces,
                                struct comparison *comparison, struct error *err)
{
    struct estimator *estimator = allocate(sizeof *estimator, err);
    if (estimator && (!(set_up(estimator, config, schema, comparison) || error_no_memory(err)) ||
                      !open_steps(estimator, pieces, comparison, err)))
        estimator_free(steal(estimator));
    return estimator;
}

void estimator_free(struct estimator *estimator)
{
    if (!estimator)
        return;
    step_close(&reshape_step, &estimator->reshape);
    step_close(&attribution_step, &estimator->attribution);
    power_model_clear(&estimator->model);
    schema_unref(estimator->schema);
    free(estimator);
}

struct tick *estimator_apply(const struct estimator *estimator, const struct tick *tick)
{
    struct tick *own = tick_copy(tick, estimator->schema, NULL, 0);
    if (own && estimator->attribution.schema)
        own = attribution_step.apply(&estimator->attribution, own);
    return own ? reshape_step.apply(&estimator->reshape, own) : NULL;
}
