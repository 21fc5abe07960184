/* Prints how well the learned power model, and proportional division, predict a recording and share out its energy. */
#include <sensor/base/cleanup.h>
#include <sensor/power/model.h>
#include <sensor/recording/recording.h>

#include <math.h>
#include <string.h>

enum {
    BLOCK_TICKS = 20,
    MAX_METERS = 64,
    PAIRS = 20000
};

struct series {
    char node[64];
    unsigned socket;
    enum domain domain;
    unsigned terms;
    size_t count;
    struct power_sample *samples;
};

struct meters {
    size_t count;
    struct series series[MAX_METERS];
};

/* The sum of a column on one socket, over `all` or over the cgroups. */
static double column_sum(const struct tick *tick, struct column_ref ref, unsigned socket)
{
    double sum = 0;
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++)
        report_for_each_row (tick->schema, report, row)
            if (row->group == ref.group && row->socket == socket)
                sum += (double)row->values[ref.column];
    return sum;
}

static struct series *series_of(struct meters *meters, const char *node, unsigned socket, enum domain domain)
{
    struct series *series = meters->series;
    for (; series < meters->series + meters->count; series++)
        if (series->socket == socket && series->domain == domain &&
            !strncmp(series->node, node, sizeof series->node - 1))
            return series;
    if (meters->count == MAX_METERS)
        return NULL;
    *series = (struct series){.socket = socket, .domain = domain};
    snprintf(series->node, sizeof series->node, "%s", node);
    meters->count++;
    return series;
}

static bool add_sample(struct series *series, const struct tick *tick, double joules)
{
    double seconds = (double)tick->interval_ns * 1e-9;
    struct power_sample sample = {.seconds = seconds, .watts = joules / seconds};
    unsigned terms = 0;
    for (size_t term = 0; term < TERM_COUNT && !(term == TERM_CPU_TIME && terms); term++) {
        struct column_ref ref = schema_find_column(tick->schema, term != TERM_CPU_TIME, term_roles[term], DOMAIN_NONE);
        if (ref.group < 0)
            ref = schema_find_column(tick->schema, false, term_roles[term], DOMAIN_NONE);
        if (ref.group >= 0) {
            terms |= 1U << term;
            sample.rates[term] = column_sum(tick, ref, series->socket) / seconds;
        }
    }
    struct power_sample *samples = reallocarray(series->samples, series->count + 1, sizeof *samples);
    if (!samples)
        return false;
    series->samples = samples;
    series->terms |= terms;
    samples[series->count++] = sample;
    return true;
}

static bool on_tick(void *context, struct tick *tick, struct error *err)
{
    for (enum domain domain = DOMAIN_PKG; tick->interval_ns && domain <= DOMAIN_DRAM; domain++) {
        struct column_ref ref = schema_find_column(tick->schema, true, ROLE_METER, domain);
        if (ref.group < 0)
            ref = schema_find_column(tick->schema, true, ROLE_ENERGY, domain);
        for (unsigned socket = 0; ref.group >= 0 && socket < MAX_METERS / 2; socket++) {
            double joules = column_sum(tick, ref, socket) * schema_column(tick->schema, ref)->scale;
            struct series *series = joules > 0 ? series_of(context, tick->schema->sensor, socket, domain) : NULL;
            if (series && !add_sample(series, tick, joules))
                return error_no_memory(err);
        }
    }
    return true;
}

static bool is_held_out(size_t index)
{
    return index / BLOCK_TICKS % 2;
}

static double error_percent(const struct series *series, const struct meter_model *model)
{
    double sum = 0;
    double count = 0;
    for (size_t i = 0; i < series->count; i++) {
        sum += is_held_out(i) * fabs(model_predict_w(model, series->samples[i].rates) / series->samples[i].watts - 1);
        count += is_held_out(i);
    }
    return 100 * sum / count;
}

static double work_w(const struct meter_model *model, const struct power_sample *sample)
{
    return model_predict_w(model, sample->rates) - model_baseline_w(model, sample->rates);
}

/* Proportional division as a model: one weight, on cycles or else on CPU time, by least squares. */
static struct meter_model proportional(const struct series *series, enum term load)
{
    double products = 0;
    double squares = 0;
    for (size_t i = 0; i < series->count; i++) {
        products += !is_held_out(i) * series->samples[i].rates[load] * series->samples[i].watts;
        squares += !is_held_out(i) * series->samples[i].rates[load] * series->samples[i].rates[load];
    }
    struct meter_model model = {0};
    model.weights_j[load] = products / squares;
    return model;
}

/*
 * Takes pairs of busy ticks that were held out for two workloads. Alone, each drew its watts above `baseline_w`; side
 * by side they draw the sum of those and one baseline. Gives the mean error of the first one's share, in points, and
 * by how much the watts charged to it differ from those that it is charged alone.
 */
static void side_by_side(const struct series *series, const struct meter_model *model, enum term load,
                         double baseline_w, double *points, double *drift)
{
    double busy = 0;
    for (size_t i = 0; i < series->count; i++)
        busy = fmax(busy, series->samples[i].rates[load] / 4);
    unsigned short seed[3] = {1, 2, 3};
    double pairs = *points = *drift = 0;
    for (int attempt = 0; attempt < 100 * PAIRS && pairs < PAIRS; attempt++) {
        size_t first = (size_t)nrand48(seed) % series->count;
        size_t second = (size_t)nrand48(seed) % series->count;
        const struct power_sample *a = &series->samples[first];
        const struct power_sample *b = &series->samples[second];
        if (!is_held_out(first) || !is_held_out(second) || fmin(a->rates[load], b->rates[load]) < busy ||
            fmin(a->watts, b->watts) <= baseline_w)
            continue;
        double share = work_w(model, a) / (work_w(model, a) + work_w(model, b));
        double taken_w = model->idle_w + model->awake_w;
        *points += fabs(share - (a->watts - baseline_w) / (a->watts + b->watts - 2 * baseline_w));
        *drift += fabs(share * (a->watts + b->watts - baseline_w - taken_w) - (a->watts - taken_w));
        pairs++;
    }
    *points *= 100 / pairs;
    *drift /= pairs;
}

static bool learn(const struct series *series, unsigned terms, struct meter_model *model)
{
    struct learner *learner = learner_new(&(struct learner_options){.terms = terms, .idle_w = NAN});
    for (size_t i = 0; learner && i < series->count; i++)
        if (!is_held_out(i))
            learner_add(learner, &series->samples[i]);
    bool fitted = learner && learner_fit(learner, model);
    learner_free(learner);
    return fitted;
}

/* Where the true baseline is not known, the learned one stands in. */
static bool print_series(const struct series *series, double baseline_w)
{
    static const char *const methods[] = {"proportional", "learned, one term", "learned"};
    struct meter_model models[COUNT_OF(methods)];
    if (!series->terms || series->count <= BLOCK_TICKS || !learn(series, series->terms, &models[2]))
        return false;
    enum term load = models[2].knee_term;
    models[0] = proportional(series, load);
    if (!learn(series, 1U << load, &models[1]))
        return false;
    if (isnan(baseline_w))
        baseline_w = models[2].idle_w + models[2].awake_w;
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        double points;
        double drift;
        side_by_side(series, &models[i], load, baseline_w, &points, &drift);
        printf("%s %s %u\t%s\t%.1f\t%.1f\t%.1f\t%.1f\n", series->node, energy_domains[series->domain].name,
               series->socket, methods[i], models[i].idle_w + models[i].awake_w, error_percent(series, &models[i]),
               points, drift);
    }
    return true;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3) {
        fprintf(stderr, "usage: %s RECORDING [TRUE_BASELINE_WATTS]\n", argv[0]);
        return STATUS_INVALID;
    }
    static struct meters meters;
    struct error err;
    struct recording_request request = {.paths = argv + 1, .path_count = 1};
    struct recording *recording = recording_open(&request, &err);
    bool played = recording &&
                  recording_play(recording, &(struct recording_listener){.on_tick = on_tick, .context = &meters}, &err);
    recording_close(recording);
    size_t printed = 0;
    for (size_t i = 0; i < meters.count; i++) {
        printed += played && print_series(&meters.series[i], argc == 3 ? strtod(argv[2], NULL) : NAN);
        free(meters.series[i].samples);
    }
    if (!printed)
        fprintf(stderr, "%s\n", played ? "the recording needs energy, counters and over 20 ticks" : err.message);
    return printed ? STATUS_OK : STATUS_FAILED;
}
