/*
 * Keeps a random sample of a meter's ticks for each kind of load: its level, and its mix of instructions and cache
 * misses. Ticks displace only their own kind, or the kind with the most, so one long load leaves the others in place.
 */
#include "learner.h"

#include <math.h>
#include <stdlib.h>

/* Shorter ticks are summed, since meters and /proc/stat move in steps. It lets a tick at 4 Hz stand alone. */
#define LEAST_SPAN_S 0.22
/* A meter that has not moved may yet give those joules with its next step. */
#define LONGEST_WAIT_S 2.0
/* A span is forgotten after about this much more of its kind of load. */
#define MEMORY_S (6 * 3600.0)
#define LEAST_WATTS 1e-6

/* Neighbours in time are alike, so they are held out together. */
enum {
    SPANS_PER_BLOCK = 4
};

const double busy_cpu_rates[TERM_COUNT] = {
    [TERM_CYCLES] = 2e9,
    [TERM_INSTRUCTIONS] = 2e9,
    [TERM_CACHE_MISSES] = 2e6,
    [TERM_CPU_TIME] = 1e9,
};

enum term load_term_of(unsigned terms)
{
    static const enum term best_first[] = {TERM_CYCLES, TERM_CPU_TIME, TERM_INSTRUCTIONS, TERM_CACHE_MISSES};
    for (size_t i = 0; i < TERM_COUNT; i++)
        if (terms >> best_first[i] & 1U)
            return best_first[i];
    return TERM_CYCLES;
}

struct learner *learner_new(const struct learner_options *options)
{
    struct learner *learner = calloc(1, sizeof *learner);
    if (!learner)
        return NULL;
    learner->options = *options;
    learner->load_term = load_term_of(options->terms);
    return learner;
}

void learner_free(struct learner *learner)
{
    free(learner);
}

bool learner_has_options(const struct learner *learner, const struct learner_options *options)
{
    const struct learner_options *own = &learner->options;
    return own->terms == options->terms && own->forgets == options->forgets &&
           (own->idle_w == options->idle_w || (isnan(own->idle_w) && isnan(options->idle_w)));
}

static bool is_possible(const struct power_sample *sample)
{
    for (size_t term = 0; term < TERM_COUNT; term++)
        if (!(sample->rates[term] >= 0 && sample->rates[term] <= MAX_RATE))
            return false;
    return sample->seconds > 0 && sample->seconds < 1e12 && sample->watts >= 0 && sample->watts <= MAX_WATTS;
}

/* There are two levels to each doubling of the load, from 1/128 of a CPU. */
static uint16_t kind_of(const struct learner *learner, const float *rates)
{
    double load = rates[learner->load_term];
    double level = fmin(2 * log2(fmax(1, 128 * load / busy_cpu_rates[learner->load_term])), LOAD_LEVELS - 1);
    int instructions = (rates[TERM_INSTRUCTIONS] > 0.6 * load) + (rates[TERM_INSTRUCTIONS] > 1.5 * load);
    int misses = (rates[TERM_CACHE_MISSES] > 3e-4 * load) + (rates[TERM_CACHE_MISSES] > 2e-3 * load);
    return (uint16_t)(((int)level * MIX_CLASSES + instructions) * MIX_CLASSES + misses);
}

static bool make_span(const struct learner *learner, const struct power_sample *sums, double divisor, struct span *span)
{
    span->watts = (float)(sums->watts / divisor);
    for (size_t term = 0; term < TERM_COUNT; term++)
        span->rates[term] = learner->options.terms >> term & 1U ? (float)(sums->rates[term] / divisor) : 0;
    span->kind = kind_of(learner, span->rates);
    span->fold = (uint16_t)(learner->spans_seen / SPANS_PER_BLOCK % LEARNER_FOLDS);
    return span->watts > LEAST_WATTS;
}

bool learner_open_span(const struct learner *learner, struct span *span)
{
    return learner->open.seconds > 0 && make_span(learner, &learner->open, learner->open.seconds, span);
}

bool learner_restore(struct learner *learner, const struct power_sample *sample, unsigned fold)
{
    struct span span;
    if (learner->count == LEARNER_SPANS || !is_possible(sample) || !make_span(learner, sample, 1, &span))
        return false;
    span.fold = (uint16_t)(fold % LEARNER_FOLDS);
    learner->spans[learner->count++] = span;
    learner->kinds[span.kind].count++;
    learner->kinds[span.kind].seconds = sample->seconds;
    return true;
}

/* From 0 to below 1. Multiples of the golden ratio spread evenly, and fall in with no period of a load. */
static double draw(uint64_t index)
{
    return (double)(index * UINT64_C(0x9e3779b97f4a7c15) >> 11U) * 0x1p-53;
}

/* The place for a new span in a full learner, or NULL to let it go. */
static struct span *place_for(struct learner *learner, const struct span *span, double seconds)
{
    const struct load_kind *own = &learner->kinds[span->kind];
    const struct load_kind *giver = own;
    for (const struct load_kind *kind = learner->kinds; kind < learner->kinds + LOAD_KINDS; kind++)
        if (kind->count > own->count + 1 && kind->count > giver->count)
            giver = kind;
    double skip = floor(draw(learner->spans_seen) * fmax(giver->count, giver == own ? own->seconds / seconds : 0));
    for (size_t i = 0; skip < giver->count && i < learner->count; i++)
        if (&learner->kinds[learner->spans[i].kind] == giver && --skip < 0)
            return &learner->spans[i];
    return NULL;
}

static void keep(struct learner *learner, const struct span *span, double seconds)
{
    struct load_kind *kind = &learner->kinds[span->kind];
    kind->seconds = fmin(kind->seconds + seconds, learner->options.forgets ? MEMORY_S : INFINITY);
    learner->spans_seen++;
    bool full = learner->count == LEARNER_SPANS;
    struct span *place = full ? place_for(learner, span, seconds) : &learner->spans[learner->count++];
    if (!place)
        return;
    if (full)
        learner->kinds[place->kind].count--;
    *place = *span;
    kind->count++;
}

void learner_add(struct learner *learner, const struct power_sample *sample)
{
    if (!is_possible(sample))
        return;
    struct power_sample *open = &learner->open;
    learner->ticks++;
    open->seconds += sample->seconds;
    open->watts += sample->watts * sample->seconds;
    for (size_t term = 0; term < TERM_COUNT; term++)
        open->rates[term] += sample->rates[term] * sample->seconds;
    if (open->seconds < (sample->watts > 0 ? LEAST_SPAN_S : LONGEST_WAIT_S))
        return;
    struct span span;
    if (learner_open_span(learner, &span))
        keep(learner, &span, open->seconds);
    *open = (struct power_sample){0};
}
