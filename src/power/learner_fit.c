/* Chooses the simplest model that a learner's spans call for, and judges whether they determine its baseline. */
#include "regression.h"

#include <sensor/base/cleanup.h>

#include <math.h>

/* In a run with no end, no kind of load weighs more in the fit than this much of it. */
#define MOST_WEIGHT_S 60.0
/* A level of load counts as seen after this time, in LEAST_SPANS spans. */
#define LEAST_SEEN_S 1.9
/* Loads that differ by less than this part of a CPU are the noise of an idle machine. */
#define LEAST_SPREAD_CPUS 0.3
/* Of a low load to a high one: varied beyond doubt, and varied if the meter follows it. */
#define WIDE_RATIO 0.25
#define NARROW_RATIO 0.6
/* Each further unknown must lower the held-out error by this part of it, and by this much. */
#define UNKNOWN_COST 0.03
#define UNKNOWN_FLOOR 0.001
#define MOST_ERROR 0.3
#define MOST_DOUBT 0.15 /* of the power at high load */

enum {
    LEAST_SPANS = 4,
    LEAST_SPANS_TO_DETERMINE = 20
};

static int by_watts(const void *a, const void *b)
{
    double difference = ((const struct point *)a)->watts - ((const struct point *)b)->watts;
    return (difference > 0) - (difference < 0);
}

static int by_load(const void *a, const void *b, void *term)
{
    enum term load = *(enum term *)term;
    double difference = ((const struct point *)a)->rates[load] - ((const struct point *)b)->rates[load];
    return difference != 0 ? (difference > 0) - (difference < 0) : by_watts(a, b);
}

/* The highest or lowest load that counts as seen, and has `part` of all weight at or beyond it. */
static const struct point *edge(const struct points *points, bool top, double part)
{
    double weight = 0;
    for (size_t i = 0; i < points->count; i++)
        weight += part * points->items[i].weight;
    weight = fmax(weight, LEAST_SEEN_S);
    for (size_t i = 0;; i++) {
        const struct point *point = &points->items[top ? points->count - 1 - i : i];
        weight -= point->weight;
        if ((weight <= 0 && i + 1 >= LEAST_SPANS) || i + 1 == points->count)
            return point;
    }
}

static void gather(const struct learner *learner, const struct span *spans, struct points *points)
{
    for (size_t i = 0; i < points->count; i++) {
        struct load_kind kind = learner->count ? learner->kinds[spans[i].kind] : (struct load_kind){1, 1};
        struct point *point = &points->items[i];
        *point = (struct point){
            .watts = spans[i].watts,
            .seconds = kind.seconds / kind.count,
            .weight = fmin(kind.seconds, learner->options.forgets ? MOST_WEIGHT_S : INFINITY) / kind.count,
            .fold = spans[i].fold,
        };
        for (size_t term = 0; term < TERM_COUNT; term++)
            point->rates[term] = spans[i].rates[term];
    }
    qsort(points->items, points->count, sizeof *points->items, by_watts);
    points->median_w = points->items[points->count / 2].watts;
    qsort_r(points->items, points->count, sizeof *points->items, by_load, &points->load_term);
    points->high_load = edge(points, true, 0)->rates[points->load_term];
}

/* Every shape has the term of load. Returns the held-out error of the chosen one. */
static double choose(const struct points *points, const struct learner_options *options, struct meter_model *model)
{
    unsigned load = 1U << points->load_term;
    double best_error = regress(points, &(struct shape){load, false, options->idle_w}, model);
    double best_score = best_error + UNKNOWN_FLOOR;
    double cost = 1 + UNKNOWN_COST + 4.0 / (double)points->count;
    for (unsigned choice = 1; !isnan(best_error) && choice < 2U << TERM_COUNT; choice++) {
        struct shape shape = {choice >> 1U | load, choice & 1U, options->idle_w};
        if (choice >> 1U & (load | ~options->terms))
            continue;
        struct meter_model other;
        double error = regress(points, &shape, &other);
        int unknowns = __builtin_popcount(choice) + shape.awake; /* the step has a height and a knee */
        double score = (error + UNKNOWN_FLOOR) * pow(cost, unknowns) + UNKNOWN_FLOOR * unknowns;
        if (score < best_score) {
            best_score = score;
            best_error = error;
            *model = other;
        }
    }
    return best_error;
}

/* Whether the load was both at some level and at `ratio` of that or less, each for `part` of the weight. */
static bool has_varied(const struct points *points, double part, double ratio)
{
    enum term load = points->load_term;
    double low = edge(points, false, part)->rates[load];
    double high = edge(points, true, part)->rates[load];
    return low <= ratio * high && high - low >= LEAST_SPREAD_CPUS * busy_cpu_rates[load];
}

/*
 * For loads that say too little. The fit stands if it had a glimpse of another load. If not, an idle machine draws only
 * its baseline, and a steady load all that is not known to be idle power, as under proportional division.
 */
static void guess(const struct points *points, double idle_w, struct meter_model *model)
{
    enum term load = points->load_term;
    const struct point *least = &points->items[0];
    const struct point *most = &points->items[points->count - 1];
    double spread = LEAST_SPREAD_CPUS * busy_cpu_rates[load];
    double ratio = points->count < LEAST_SPANS_TO_DETERMINE ? NARROW_RATIO : WIDE_RATIO;
    if (least->rates[load] <= fmin(ratio * most->rates[load], most->rates[load] - spread) &&
        most->watts > 1.1 * least->watts)
        return;
    bool idles = isnan(idle_w) && points->items[points->count / 2].rates[load] < spread;
    regress(points, &(struct shape){idles ? 0 : 1U << load, false, idles ? NAN : fmax(idle_w, 0)}, model);
}

/* Joules above the baseline need a weight to be divided by, even if the meter does not follow the load. */
static void ensure_weight(const struct points *points, struct meter_model *model)
{
    for (size_t term = 0; term < TERM_COUNT; term++)
        if (model->weights_j[term] > 0)
            return;
    enum term load = points->load_term;
    model->weights_j[load] = 1e-4 * points->median_w / fmax(points->high_load, busy_cpu_rates[load]);
}

bool learner_fit(struct learner *learner, struct meter_model *model)
{
    struct span open;
    if (!learner->count && !learner_open_span(learner, &open))
        return false;
    const struct learner_options *options = &learner->options;
    enum term load = learner->load_term;
    struct points points = {.count = learner->count ? learner->count : 1, .load_term = load};
    auto_free struct point *items = points.items = calloc(points.count, sizeof *items);
    if (!items)
        return false;
    gather(learner, learner->count ? learner->spans : &open, &points);

    struct meter_model flat;
    double error = choose(&points, options, model);
    bool follows_load = error < 0.7 * regress(&points, &(struct shape){.idle_w = NAN}, &flat);
    /* Noise in the counters also looks like a small change of load, but the meter does not follow it. */
    bool wide = has_varied(&points, 0, WIDE_RATIO);
    bool varied = wide || (follows_load && has_varied(&points, 0.05, NARROW_RATIO));
    double low = edge(&points, false, 0)->rates[load];
    double high_w = model_predict_w(model, edge(&points, true, 0)->rates);

    if ((wide || follows_load) && points.high_load > low) {
        /* What the model gets wrong within the loads that it saw grows on the way from them down to none. */
        double reach = isnan(options->idle_w) || model->awake_w > 0 ? low / (points.high_load - low) : 0;
        model->baseline_doubt_w = isnan(error) ? INFINITY : model->baseline_doubt_w + error * high_w * reach;
    } else {
        guess(&points, options->idle_w, model);
        model->baseline_doubt_w = INFINITY;
    }
    ensure_weight(&points, model);
    model->terms = options->terms;
    model->ticks = learner->ticks;
    model->determined = varied && points.count >= LEAST_SPANS_TO_DETERMINE && error <= MOST_ERROR &&
                        model->baseline_doubt_w <= MOST_DOUBT * high_w;
    return true;
}

void power_model_fit(struct power_model *model)
{
    size_t kept = 0;
    for (size_t i = 0; i < model->count; i++) {
        struct modelled_meter meter = model->meters[i];
        bool fitted = meter.learner && learner_fit(meter.learner, &meter.model);
        learner_free(meter.learner);
        meter.learner = NULL;
        if (fitted)
            model->meters[kept++] = meter;
    }
    model->count = kept;
}
