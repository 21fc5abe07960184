/* A recording's energy divided anew, through the step that a live run takes, into a CSV recording. */
#pragma once

#include <sensor/config/config.h>
#include <sensor/power/model.h>

enum attribute_pass {
    PASS_SURVEY,
    PASS_FIT,
    PASS_WRITE,
};

struct attribute_progress {
    enum attribute_pass pass;
    uint64_t ticks;       /* of this pass, so far */
    uint64_t total_ticks; /* 0 during the survey */
    size_t nodes;
};

struct attribute_request {
    const struct config *config; /* gives the method, the idle power, a fixed model and the rules */
    char *recording;             /* a file or a directory */
    const char *result;          /* a new or empty directory */
    const char *model_file;      /* where to save what is fitted, or NULL; a directory if there are several nodes */
    /* After each tick. False gives up. */
    bool (*on_tick)(const struct attribute_progress *progress);
    /* Once the result is whole, for each model that was fitted. */
    void (*on_model)(const struct power_model *model);
};

/* Holds one tick in memory at a time. The result appears whole or not at all. `progress` starts zeroed. */
bool attribute_recording(const struct attribute_request *request, struct attribute_progress *progress,
                         struct error *err);

/* Whether a model can be saved there, with no loss but that of an earlier model. */
bool model_file_check(const char *path, struct error *err);
