/* The findings of `sensor check`, for people and for scripts. */
#pragma once

#include <sensor/config/config.h>

enum verdict {
    VERDICT_OK,
    VERDICT_WARNING, /* the sensor would run */
    VERDICT_FAILED,
};

/* Starts zeroed, and owns its JSON. For one thread. */
struct check_report {
    enum status status;    /* of the first failure */
    json_object *findings; /* an array of {"subject", "verdict", "message"} */
    json_object *host;     /* as in runs.jsonl; or NULL */
    json_object *counters; /* likewise */
    json_object *cgroups;  /* {"version", "base"}; or NULL */
    json_object *volumes;  /* an array of {"output", "idle", "busy"}; or NULL */
};

/* Adds a finding. If memory runs out, the status becomes STATUS_FAILED. */
void report_add(struct check_report *report, const char *subject, enum verdict verdict, const char *format, ...)
    PRINTF_LIKE(4);
/* Adds the error as a failed finding, and returns false. */
bool report_failure(struct check_report *report, const char *subject, const struct error *err);
/* Prints and frees it, and returns the exit status. */
int report_finish(struct check_report *report, bool json);

/* Adds what this machine makes of a valid config. It drops privileges, and opens and closes the counters. */
void check_machine(struct check_report *report, struct config *config);
