/* Says of each meter what its baseline is, what work costs, and how far to trust both. */
#include "model_text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static const struct {
    double per_joule; /* from a weight to the unit of the words */
    const char *words;
} costs[TERM_COUNT] = {
    [TERM_CYCLES] = {1e9, "nJ a cycle"},
    [TERM_INSTRUCTIONS] = {1e9, "nJ an instruction"},
    [TERM_CACHE_MISSES] = {1e9, "nJ a cache miss"},
    [TERM_CPU_TIME] = {1e9, "W a busy CPU"},
};

static void print_baseline(const struct meter_model *model)
{
    printf("  baseline: %.1f W", model->idle_w + model->awake_w);
    if (model->awake_w > 0)
        printf(" (%.1f W idle, and %.1f W for being awake)", model->idle_w, model->awake_w);
    if (isfinite(model->baseline_doubt_w))
        printf(", give or take %.1f W", model->baseline_doubt_w);
    puts(model->determined ? "; well determined" : "; poorly determined");
}

static void print_work(const struct meter_model *model)
{
    bool any = false;
    printf("  work:     ");
    for (enum term term = 0; term < TERM_COUNT; term++) {
        if (model->weights_j[term] > 0)
            printf("%s%.3g %s", any ? ", " : "", model->weights_j[term] * costs[term].per_joule, costs[term].words);
        any |= model->weights_j[term] > 0;
    }
    puts(any ? "" : "no cost shows");
}

void model_print(const struct power_model *model)
{
    for (const struct modelled_meter *meter = model->meters; meter < model->meters + model->count; meter++) {
        printf("%s, socket %u, %s, from %" PRIu64 " ticks\n", model->node, meter->socket,
               energy_domains[meter->domain].name, meter->model.ticks);
        print_baseline(&meter->model);
        print_work(&meter->model);
        if (isnan(meter->model.error))
            puts("  error:    unknown, as there are too few ticks");
        else
            printf("  error:    %.1f %% on ticks that it had not seen\n", 100 * meter->model.error);
    }
}
