/* Learns a machine's model while it is sampled, on a thread of its own, and keeps it across restarts. */
#pragma once

#include <sensor/power/model.h>

struct meter_sample {
    unsigned socket;
    enum domain domain;
    struct learner_options options;
    struct power_sample sample;
};

struct learning;

/* Adds the sample to its meter's learner, which it makes anew if that has other options. False without memory. */
bool learning_add_to(struct power_model *model, const struct meter_sample *sample);

/*
 * `names` gives the machine and the node. `state_path`, which may be NULL, outlives it; a state that it cannot use is
 * logged and passed over. The models of that state are the first that learning_take() gives. Without
 * `saves_state` the file is only read.
 */
struct learning *learning_new(const struct power_model *names, const char *state_path, bool saves_state,
                              struct error *err);
/* Saves the state if it has learnt anything, and frees. Accepts NULL. */
void learning_free(struct learning *learning);
/* These two are for the sampling thread, and never wait for a fit. */
void learning_add(struct learning *learning, const struct meter_sample *sample);
/* If there are newer models that tell the baseline from the work, replaces `model` and returns their origin. */
const char *learning_take(struct learning *learning, struct power_model *model);
