/* What a model predicts, and the list of a machine's models. */
#include <sensor/power/model.h>

#include <math.h>
#include <stdlib.h>

const enum role term_roles[TERM_COUNT] = {
    [TERM_CYCLES] = ROLE_CYCLES,
    [TERM_INSTRUCTIONS] = ROLE_INSTRUCTIONS,
    [TERM_CACHE_MISSES] = ROLE_CACHE_MISSES,
    [TERM_CPU_TIME] = ROLE_CPU_TIME,
};

double model_baseline_w(const struct meter_model *model, const double rates[TERM_COUNT])
{
    double rate = rates[model->knee_term];
    return model->idle_w + model->awake_w * (rate < model->knee_rate ? rate / model->knee_rate : rate > 0);
}

double model_predict_w(const struct meter_model *model, const double rates[TERM_COUNT])
{
    double watts = model_baseline_w(model, rates);
    for (size_t term = 0; term < TERM_COUNT; term++)
        watts += model->weights_j[term] * rates[term];
    return watts;
}

void power_model_clear(struct power_model *model)
{
    for (size_t i = 0; i < model->count; i++)
        learner_free(model->meters[i].learner);
    free(model->meters);
    *model = (struct power_model){0};
}

struct modelled_meter *power_model_find(const struct power_model *model, unsigned socket, enum domain domain)
{
    for (size_t i = 0; i < model->count; i++)
        if (model->meters[i].socket == socket && model->meters[i].domain == domain)
            return &model->meters[i];
    return NULL;
}

struct modelled_meter *power_model_add(struct power_model *model, unsigned socket, enum domain domain)
{
    struct modelled_meter *found = power_model_find(model, socket, domain);
    if (found)
        return found;
    struct modelled_meter *meters = reallocarray(model->meters, model->count + 1, sizeof *meters);
    if (!meters)
        return NULL;
    model->meters = meters;
    meters[model->count] = (struct modelled_meter){
        .socket = socket,
        .domain = domain,
        .model = {.error = NAN, .baseline_doubt_w = INFINITY},
    };
    return &meters[model->count++];
}
