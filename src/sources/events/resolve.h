/* From an event's name to an encoding that the kernel has opened. */
#pragma once

#include "sources/plan.h"

/*
 * Tries each encoder for each core type until the kernel accepts. RAPL's names are not known here (rapl.h). A name
 * that no encoder knows fails with the cause ENOENT.
 */
bool event_resolve(const struct host *host, const char *name, struct event *event, struct error *err);
/* Adds the nearest names that open here to the error. Returns false. */
bool event_suggest(const struct host *host, const char *name, struct error *err);
/* Sets `role` and `excluded_modes` of an event whose scope is known. */
void event_find_role(const struct host *host, const struct perf_event_attr *attr, struct event *event);

struct encoding {
    struct perf_event_attr attr;
    const char *counted_as; /* or NULL */
    char unit[32];
    double scale;
};

enum encoder_result {
    ENCODED,
    NOT_KNOWN,
    MALFORMED, /* the name is meant for this encoder, and the error says what is wrong with it */
};

/* `encoding` arrives zeroed. */
typedef enum encoder_result encoder(const struct host *host, const char *name, unsigned core_type,
                                    struct encoding *encoding, struct error *err);

encoder encode_with_libpfm;
encoder encode_generic;    /* the kernel's own names: "cycles", "cpu-clock" */
encoder encode_from_sysfs; /* "msr/tsc/", "cpu/event=0x3c,umask=1/u", or bare: "TSC" */
encoder encode_raw;        /* "r13c" */
encoder encode_equivalent; /* the published names that libpfm lacks for this CPU */

/* Fills `err` and returns true if the name is of an event of the msr PMU, and this machine lacks that PMU or event. */
bool explain_missing_msr_event(const struct host *host, const char *name, struct error *err);

/* Applies perf's modifiers, such as "uk". */
bool modifiers_apply(const char *letters, struct perf_event_attr *attr, struct error *err);
/* Whether one of the events that a PMU describes has this code. */
bool pmu_describes_code(const struct host *host, const struct pmu *pmu, uint64_t code);

/* Takes the names that an encoder knows, whether or not they open. `description` may be "". */
typedef void name_visitor(void *context, const char *name, const char *description);

void list_libpfm_names(name_visitor *visit, void *context);
void list_sysfs_names(const struct host *host, name_visitor *visit, void *context);
/* The generic names and the published ones. */
void list_known_names(name_visitor *visit, void *context);
