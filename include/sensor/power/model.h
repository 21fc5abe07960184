/* A model of one meter's power, and how it is learnt. All of it is pure arithmetic, for one thread at a time. */
#pragma once

#include <sensor/base/error.h>
#include <sensor/data/column.h>

#include <stdint.h>

/* The activity that a model can weigh. Sets of terms have a bit for each. */
enum term {
    TERM_CYCLES,
    TERM_INSTRUCTIONS,
    TERM_CACHE_MISSES,
    TERM_CPU_TIME, /* in ns */
    TERM_COUNT,
};

extern const enum role term_roles[TERM_COUNT];

/* One tick of one domain of one socket. */
struct power_sample {
    double seconds;
    double watts;
    double rates[TERM_COUNT]; /* the whole socket's activity in a second; 0 for a term that is not counted */
};

/* watts = idle_w + awake_w × min(1, the rate of knee_term ÷ knee_rate) + the sum of weights_j × rates. */
struct meter_model {
    unsigned terms; /* what it reads; 0 for no model */
    double idle_w;
    double awake_w;
    enum term knee_term;
    double knee_rate;
    double weights_j[TERM_COUNT]; /* for each unit of activity; none is negative */
    /* How far to trust it. */
    uint64_t ticks;
    double error;            /* the mean absolute relative error on ticks that it had not seen; NAN if unknown */
    double baseline_doubt_w; /* how far off idle_w + awake_w may be; INFINITY if the data say nothing of it */
    bool determined;         /* the data tell the baseline from the work */
};

/* The idle power and the step for being awake. */
double model_baseline_w(const struct meter_model *model, const double rates[TERM_COUNT]);
double model_predict_w(const struct meter_model *model, const double rates[TERM_COUNT]);

struct learner_options {
    unsigned terms;
    double idle_w; /* fixed; or NAN, to learn it */
    bool forgets;  /* slowly, for a run with no end; if not, all samples count alike */
};

/* What is kept of one meter's samples, in bounded memory. */
struct learner;

/* NULL when memory ran out. */
struct learner *learner_new(const struct learner_options *options);
/* Accepts NULL. */
void learner_free(struct learner *learner);
/* Takes a few microseconds at most, and allocates nothing. It copes with a sample that a faulty meter gave. */
void learner_add(struct learner *learner, const struct power_sample *sample);
/* The best model of what it has had, determined or not. False if it has had no sample, or memory ran out. */
bool learner_fit(struct learner *learner, struct meter_model *model);

/* The models of one machine, as a file holds them. Starts zeroed. */
struct power_model {
    char machine[256]; /* its CPU and their number, as text; "" if unknown */
    char node[256];    /* the sensor's name */
    size_t count;
    struct modelled_meter {
        unsigned socket;
        enum domain domain;
        struct meter_model model;
        struct learner *learner; /* or NULL; a file of state holds it too */
    } * meters;
};

/* Frees the meters and their learners, and zeroes it. */
void power_model_clear(struct power_model *model);
/* That meter, or NULL. */
struct modelled_meter *power_model_find(const struct power_model *model, unsigned socket, enum domain domain);
/* The same, added with no model if it is new, which moves the others. NULL when memory ran out. */
struct modelled_meter *power_model_add(struct power_model *model, unsigned socket, enum domain domain);
/* Fits each meter to its learner, which it frees. A meter that gets no model is taken out. */
void power_model_fit(struct power_model *model);
/* The meters that have a model, as a file and a `model` record list them. The caller owns the array. */
json_object *power_model_describe(const struct power_model *model);
/* Cleared by the caller, also after a failure. The cause is ENOENT if there is no such file. */
bool power_model_load(struct power_model *model, const char *path, struct error *err);
/* What a file holds, for the caller to own; and the reverse, whose model the caller clears, also after a failure. */
json_object *power_model_to_json(const struct power_model *model, bool with_learners);
bool power_model_from_json(struct power_model *model, json_object *json, struct error *err);
/* Replaces the file in one step. */
bool power_model_save(const struct power_model *model, const char *path, bool with_learners, struct error *err);
/* Whether a learner, such as one from a file, was made with these options. */
bool learner_has_options(const struct learner *learner, const struct learner_options *options);
