/* What a learner keeps, for its fit and its file. */
#pragma once

#include <sensor/power/model.h>

/* No sample, and so no model, goes beyond these. */
#define MAX_WATTS 1e5
#define MAX_RATE 1e15

enum {
    LEARNER_SPANS = 1024,
    LEARNER_FOLDS = 5,
    LOAD_LEVELS = 32,
    MIX_CLASSES = 3,
    LOAD_KINDS = LOAD_LEVELS * MIX_CLASSES * MIX_CLASSES,
};

/* About what one busy CPU does in a second. Only the order of magnitude matters. */
extern const double busy_cpu_rates[TERM_COUNT];

/* One tick, or the mean of several short ones. */
struct span {
    float watts;
    float rates[TERM_COUNT];
    uint16_t kind;
    uint16_t fold; /* the spans of a fold are held out together */
};

struct learner {
    struct learner_options options;
    enum term load_term;
    uint64_t ticks;
    uint64_t spans_seen;
    struct power_sample open; /* the sums of a span that is still too short */
    size_t count;
    struct span spans[LEARNER_SPANS];
    struct load_kind {
        double seconds; /* that its spans stand for */
        unsigned count;
    } kinds[LOAD_KINDS];
};

/* The one of them that best says how busy a socket is. */
enum term load_term_of(unsigned terms);
/* The mean of the open span. False if it is empty, or no working meter gives it. */
bool learner_open_span(const struct learner *learner, struct span *span);
/* Puts back a span that was saved, with the seconds of its kind. False if it is impossible, or there is no room. */
bool learner_restore(struct learner *learner, const struct power_sample *sample, unsigned fold);
