/* Hands samples to the learners, fits ever more rarely, and publishes the models that are determined. */
#include "learning.h"

#include <sensor/base/buffer.h>
#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/log.h>
#include <sensor/base/threads.h>

#include <errno.h>
#include <string.h>
#include <sys/param.h>

enum {
    MAX_WAITING_BYTES = 1024 * 1024,      /* a second's samples at the shortest period; later ones teach nothing more */
    ENOUGH_BYTES = MAX_WAITING_BYTES / 8, /* to be worth a wake-up before the next fit */
    AGE_PER_PAUSE = 20,                   /* the time between fits is this part of the run's */
    TICKS_PER_PAUSE = 10,                 /* and at least this many */
    MAX_PAUSE_S = 60,
    SAVE_EVERY_S = 240, /* with the next fit, and so within five minutes */
};

struct learning {
    const char *state_path;
    struct power_model model; /* the thread's, with the learners */
    double tick_s;            /* what the last sample covered */
    bool unsaved;
    bool warned_of_state;
    pthread_t thread;
    bool started;

    pthread_mutex_t lock;
    pthread_cond_t woken;
    bool stopping;
    int64_t due_ns; /* a sample from then on wakes the thread, which has no timer of its own */
    bool due;
    struct buffer samples;        /* of struct meter_sample */
    struct power_model published; /* without learners */
    const char *origin;           /* NULL once that is taken */
};

bool learning_add_to(struct power_model *model, const struct meter_sample *sample)
{
    struct modelled_meter *meter = power_model_add(model, sample->socket, sample->domain);
    if (meter && meter->learner && !learner_has_options(meter->learner, &sample->options))
        learner_free(steal(meter->learner));
    if (!meter || (!meter->learner && !(meter->learner = learner_new(&sample->options))))
        return false;
    learner_add(meter->learner, &sample->sample);
    return true;
}

static void publish(struct learning *learning, const char *origin)
{
    struct power_model copy = {0};
    for (size_t i = 0; i < learning->model.count; i++) {
        const struct modelled_meter *meter = &learning->model.meters[i];
        struct modelled_meter *added =
            meter->model.determined ? power_model_add(&copy, meter->socket, meter->domain) : NULL;
        if (added)
            added->model = meter->model;
    }
    lock_scope(&learning->lock);
    power_model_clear(&learning->published);
    learning->published = copy;
    learning->origin = copy.count ? origin : NULL;
}

/* A meter keeps its last good model while the data do not determine a new one. */
static void fit(struct learning *learning)
{
    bool changed = false;
    for (size_t i = 0; i < learning->model.count; i++) {
        struct modelled_meter *meter = &learning->model.meters[i];
        struct meter_model fitted;
        if (!meter->learner || !learner_fit(meter->learner, &fitted) || (meter->model.determined && !fitted.determined))
            continue;
        meter->model = fitted;
        changed |= fitted.determined;
    }
    if (changed)
        publish(learning, "learned");
}

static void save(struct learning *learning)
{
    struct error err;
    if (learning->state_path && learning->unsaved &&
        !power_model_save(&learning->model, learning->state_path, true, &err) && !learning->warned_of_state) {
        log_warning("%s; what was learnt of this machine's power will be lost at the exit", err.message);
        learning->warned_of_state = true;
    }
    learning->unsaved = false;
}

/* Learns from what has come by that time, or in a second if that is later. False once it is told to stop. */
static bool take_samples(struct learning *learning, int64_t due_ns)
{
    pthread_mutex_lock(&learning->lock);
    learning->due_ns = MAX(due_ns, clock_monotonic_ns() + NS_PER_S);
    learning->due = false;
    while (!learning->stopping && !learning->due)
        pthread_cond_wait(&learning->woken, &learning->lock);
    auto_buffer struct buffer samples = learning->samples;
    learning->samples = (struct buffer){0};
    bool stopping = learning->stopping;
    pthread_mutex_unlock(&learning->lock);
    for (size_t i = 0; i < samples.length / sizeof(struct meter_sample); i++) {
        const struct meter_sample *sample = (const struct meter_sample *)samples.data + i;
        learning->unsaved |= learning_add_to(&learning->model, sample);
        learning->tick_s = sample->sample.seconds;
    }
    return !stopping;
}

static void *learn(void *argument)
{
    struct learning *learning = argument;
    int64_t start_ns = clock_monotonic_ns();
    int64_t save_ns = start_ns; /* at once, so that a path that cannot be written shows at the start */
    for (int64_t fit_ns = 0; take_samples(learning, fit_ns);) {
        int64_t now_ns = clock_monotonic_ns();
        if (now_ns >= fit_ns) {
            fit(learning);
            int64_t ticks_ns = (int64_t)(TICKS_PER_PAUSE * learning->tick_s * NS_PER_S);
            fit_ns = now_ns + MIN(MAX(ticks_ns, (now_ns - start_ns) / AGE_PER_PAUSE), MAX_PAUSE_S * NS_PER_S);
        }
        if (now_ns >= save_ns && learning->unsaved) {
            save(learning);
            save_ns = now_ns + MIN(now_ns - start_ns, SAVE_EVERY_S * NS_PER_S);
        }
    }
    if (learning->state_path) {
        fit(learning);
        save(learning);
    }
    return NULL;
}

static void restore(struct learning *learning, const char *machine)
{
    struct error err;
    if (!power_model_load(&learning->model, learning->state_path, &err)) {
        if (err.cause != ENOENT)
            log_warning("%s; learning this machine's power anew", err.message);
    } else if (strcmp(learning->model.machine, machine) != 0) {
        log_warning("%s was learnt on another machine (%s); learning this one's power anew", learning->state_path,
                    learning->model.machine);
    } else {
        publish(learning, "state");
        return;
    }
    power_model_clear(&learning->model);
}

struct learning *learning_new(const struct power_model *names, const char *state_path, bool saves_state,
                              struct error *err)
{
    struct learning *learning = allocate(sizeof *learning, err);
    if (!learning)
        return NULL;
    *learning = (struct learning){
        .state_path = state_path, .lock = PTHREAD_MUTEX_INITIALIZER, .woken = PTHREAD_COND_INITIALIZER};
    if (state_path)
        restore(learning, names->machine);
    if (!saves_state)
        learning->state_path = NULL;
    memcpy(learning->model.machine, names->machine, sizeof names->machine);
    memcpy(learning->model.node, names->node, sizeof names->node);
    learning->started = thread_start(&learning->thread, "sensor-learner", learn, learning, err);
    if (!learning->started)
        learning_free(steal(learning));
    return learning;
}

void learning_free(struct learning *learning)
{
    if (!learning)
        return;
    pthread_mutex_lock(&learning->lock);
    learning->stopping = true;
    pthread_cond_signal(&learning->woken);
    pthread_mutex_unlock(&learning->lock);
    if (learning->started)
        pthread_join(learning->thread, NULL);
    buffer_free(&learning->samples);
    power_model_clear(&learning->model);
    power_model_clear(&learning->published);
    free(learning);
}

void learning_add(struct learning *learning, const struct meter_sample *sample)
{
    pthread_mutex_lock(&learning->lock);
    if (learning->samples.length < MAX_WAITING_BYTES)
        buffer_add(&learning->samples, sample, sizeof *sample);
    bool wakes =
        !learning->due && (learning->samples.length >= ENOUGH_BYTES || clock_monotonic_ns() >= learning->due_ns);
    learning->due |= wakes;
    pthread_mutex_unlock(&learning->lock);
    if (wakes)
        pthread_cond_signal(&learning->woken);
}

const char *learning_take(struct learning *learning, struct power_model *model)
{
    lock_scope(&learning->lock);
    if (learning->origin) {
        power_model_clear(model);
        *model = learning->published;
        learning->published = (struct power_model){0};
    }
    return steal(learning->origin);
}
