/* Non-negative least squares of relative error, weighted again and again so that outliers lose their say. */
#include "regression.h"

#include "nnls.h"

#include <math.h>

/*
 * A relative error counts by its square up to twice the usual one, so that the fit finds the mean of lopsided
 * noise, as from a meter that moves in steps. From there it counts by its size, and once it is gross, hardly at all.
 */
#define SMALL_ERRORS 2.0
#define LEAST_SMALL_ERROR 0.02
#define GROSS_ERROR 0.7
/* A bend at a higher load than either of these is the work getting cheaper, and not the socket waking. */
#define HIGHEST_KNEE_PART 0.25
#define HIGHEST_KNEE_CPUS 4.0
#define KNEES_PER_DOUBLING 3.0

enum {
    ROUNDS = 8,
    KNEES = 28,
    LEAST_POINTS = 4, /* on each side of a knee */
    NO_FOLD = LEARNER_FOLDS,
};

/* The columns of the sums. The terms come first. */
enum {
    IDLE = TERM_COUNT,
    AWAKE,
    WATTS,
    COLUMNS
};

struct sums {
    double of[COLUMNS][COLUMNS]; /* products of two columns */
};

struct training {
    const struct points *points;
    const struct shape *shape;
    double weights[LEARNER_SPANS];
};

static void add_point(struct sums *sums, const struct training *training, size_t index)
{
    const struct point *point = &training->points->items[index];
    double idle_w = training->shape->idle_w;
    double row[COLUMNS] = {[IDLE] = 1, [WATTS] = point->watts - (isnan(idle_w) ? 0 : idle_w)};
    for (size_t term = 0; term < TERM_COUNT; term++)
        row[term] = point->rates[term];
    for (size_t i = 0; i <= IDLE; i++)
        for (size_t j = 0; row[i] > 0 && j < COLUMNS; j++)
            sums->of[i][j] += training->weights[index] * row[i] * row[j];
}

/* Keeps the solution in `model` if it gains more than `best_gain`. A `knee` of 0 is none. */
static void solve(const struct training *training, const struct sums *all, const struct sums *below, double knee,
                  double *best_gain, struct meter_model *model)
{
    enum term load = training->points->load_term;
    double idle_w = training->shape->idle_w;
    struct sums sums = *all;
    if (knee > 0) {
        for (size_t i = 0; i < COLUMNS; i++)
            sums.of[i][AWAKE] = sums.of[AWAKE][i] = below->of[load][i] / knee + all->of[IDLE][i] - below->of[IDLE][i];
        sums.of[AWAKE][AWAKE] = below->of[load][load] / (knee * knee) + all->of[IDLE][IDLE] - below->of[IDLE][IDLE];
    }
    unsigned used = training->shape->terms | (isnan(idle_w) ? 1U << IDLE : 0) | 1U << AWAKE;
    struct nnls_problem problem = {.count = WATTS};
    for (size_t i = 0; i < WATTS; i++) {
        for (size_t j = 0; j < WATTS; j++)
            problem.gram[i][j] = used >> i & used >> j & 1U ? sums.of[i][j] : 0;
        problem.moments[i] = used >> i & 1U ? sums.of[i][WATTS] : 0;
    }
    double x[NNLS_MAX_UNKNOWNS];
    double gain = nnls_solve(&problem, x);
    if (gain <= *best_gain * (1 + 1e-12))
        return;
    *best_gain = gain;
    *model = (struct meter_model){
        .idle_w = isnan(idle_w) ? fmin(x[IDLE], MAX_WATTS) : idle_w,
        .awake_w = fmin(x[AWAKE], MAX_WATTS),
        .knee_term = load,
        .knee_rate = x[AWAKE] > 0 ? knee : 0,
    };
    for (size_t term = 0; term < TERM_COUNT; term++)
        model->weights_j[term] = fmin(x[term], MAX_WATTS / busy_cpu_rates[term]);
}

static size_t count_below(const struct points *points, double load)
{
    size_t low = 0;
    for (size_t high = points->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (points->items[middle].rates[points->load_term] < load)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Without varied loads above the knee, the step could stand in for the work; without any below, for the idle power. */
static bool can_tell_step(const struct training *training, double knee)
{
    const struct points *points = training->points;
    size_t asleep = count_below(points, knee);
    size_t middling = count_below(points, 0.6 * points->high_load) - asleep;
    return middling >= LEAST_POINTS && 20 * middling >= points->count - asleep &&
           (!isnan(training->shape->idle_w) || count_below(points, knee / 2) >= LEAST_POINTS);
}

static void solve_best_knee(const struct training *training, struct meter_model *model)
{
    const struct points *points = training->points;
    struct sums all = {0};
    struct sums below[KNEES];
    double knees[KNEES];
    size_t next = 0;
    double highest = fmin(HIGHEST_KNEE_PART * points->high_load, HIGHEST_KNEE_CPUS * busy_cpu_rates[points->load_term]);
    size_t count = training->shape->awake ? KNEES : 0;
    for (size_t i = 0; i < count; i++) {
        knees[i] = highest * exp2(-(double)(KNEES - 1 - i) / KNEES_PER_DOUBLING);
        for (size_t end = count_below(points, knees[i]); next < end; next++)
            add_point(&all, training, next);
        below[i] = all;
    }
    for (; next < points->count; next++)
        add_point(&all, training, next);
    double gain = -1;
    solve(training, &all, &all, 0, &gain, model);
    for (size_t i = 0; i < count; i++)
        if (can_tell_step(training, knees[i]))
            solve(training, &all, &below[i], knees[i], &gain, model);
}

static void train(const struct points *points, const struct shape *shape, unsigned held_out, struct meter_model *model)
{
    struct training training = {.points = points, .shape = shape};
    double usual_error = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double small_error = fmax(LEAST_SMALL_ERROR, SMALL_ERRORS * usual_error);
        double roots = 0;
        double total = 0;
        for (size_t i = 0; i < points->count; i++) {
            /* Dividing by the greater of the two keeps a reading near 0 W from outweighing all the others. */
            const struct point *point = &points->items[i];
            double expected = round ? model_predict_w(model, point->rates) : points->median_w;
            double greater = fmax(point->watts, expected);
            double error = round ? fabs(point->watts - expected) / greater : 0;
            double weight = point->fold == held_out ? 0 : point->weight * (error > GROSS_ERROR ? 0.01 : 1);
            training.weights[i] = weight / (greater * greater * fmax(error, small_error));
            roots += weight * sqrt(error);
            total += weight;
        }
        /* Outliers move a mean of roots far less than a plain mean. */
        usual_error = pow(roots / total, 2);
        solve_best_knee(&training, model);
    }
}

double regress(const struct points *points, const struct shape *shape, struct meter_model *model)
{
    train(points, shape, NO_FOLD, model);
    model->error = NAN;
    model->baseline_doubt_w = INFINITY;
    unsigned folds = 0;
    for (size_t i = 0; i < points->count; i++)
        folds |= 1U << points->items[i].fold;
    if (__builtin_popcount(folds) < 3)
        return NAN;

    struct meter_model others[LEARNER_FOLDS];
    double squares = 0;
    for (unsigned fold = 0; fold < LEARNER_FOLDS; fold++) {
        train(points, shape, fold, &others[fold]);
        squares += pow(others[fold].idle_w + others[fold].awake_w - model->idle_w - model->awake_w, 2);
    }
    /* Twice the jackknife's standard error. */
    model->baseline_doubt_w = 2 * sqrt(squares * (LEARNER_FOLDS - 1) / LEARNER_FOLDS);

    double by_time[2] = {0};
    double by_weight[2] = {0};
    for (const struct point *point = points->items; point < points->items + points->count; point++) {
        double error = fmin(1, fabs(model_predict_w(&others[point->fold], point->rates) / point->watts - 1));
        by_time[0] += point->seconds * error;
        by_time[1] += point->seconds;
        by_weight[0] += point->weight * error;
        by_weight[1] += point->weight;
    }
    model->error = by_time[0] / by_time[1];
    return by_weight[0] / by_weight[1];
}
