/* Learns this machine's power model from loads that it runs itself. */
#pragma once

#include <sensor/config/config.h>
#include <sensor/power/model.h>

/* The first fault of a meter. Its consumer's thread has it until the session has stopped. */
struct fault_watch {
    struct error fault; /* STATUS_OK without one */
    int fd;             /* an eventfd, which becomes readable then */
};

/* Takes any run record. */
void fault_watch_note(struct fault_watch *watch, const char *json);

/*
 * Counts what a run of the invocation's config would, which it changes to suit, and logs its progress. It keeps the
 * privileges that writing `file` takes. Returns the exit status, with any failure logged. `model` starts zeroed, and is
 * cleared by the caller.
 */
int calibration_run(struct invocation *invocation, const char *file, struct power_model *model);
