/* The reply to a status request. */
#pragma once

#include <sensor/data/basis.h>
#include <sensor/output/outputs.h>

enum {
    MAX_NOTED_FAULTS = 64
};

/* The last fault of one meter. */
struct noted_fault {
    char domain[64]; /* or the name of another event of a RAPL group */
    char source[32];
    unsigned socket;
    bool ongoing;
    bool harmless;    /* unless it lasts */
    int64_t noted_ns; /* monotonic: when it began, if it is ongoing; else when it ended */
    char message[512];
};

/* What ticks and run records have told. */
struct status_notes {
    struct basis latest; /* of the last tick in which each domain was divided */
    struct basis whole;
    int64_t lost_tick_ns; /* monotonic: when a tick was last lost before it reached the outputs; or 0 */
    size_t fault_count;
    struct noted_fault faults[MAX_NOTED_FAULTS];
};

struct status_subject {
    const struct config *config;
    const struct health *health;
    const struct outputs *outputs;
    const struct schema *schema;
    int64_t started_ns; /* monotonic */
};

/* Adds the members that docs/status.md lists. */
void status_answer(const struct status_subject *subject, const struct status_notes *notes, json_object *reply);
