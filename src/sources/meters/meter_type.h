/* What a type of meter defines: how its meters are found, and how one is read. Its row is in METER_TYPES. */
#pragma once

#include <sensor/base/buffer.h>
#include <sensor/base/clock.h>
#include <sensor/config/config.h>
#include <sensor/host/host.h>

struct plan;

enum meter_kind {
    METER_COUNTER, /* microjoules since any fixed time */
    METER_POWER,   /* microwatts, which hold until the next value */
};

/* One domain of one socket, of one device, or of the node. */
struct found_meter {
    enum domain domain;
    unsigned index; /* a socket's id; the plan numbers the devices, in the order of their addresses */
    enum meter_kind kind;
    char name[160];      /* what people know it by */
    char address[32];    /* of a device, as sysfs has it: "0000:3b:00.0" */
    bool relayed;        /* as in struct column */
    int64_t interval_ns; /* between two reads, if the period is longer; 0 for the usual */
    void *state;

    /* Set by meter_search_add(). */
    const struct meter_type *type;
    const char *source; /* the type's name */
    int64_t timeout_ns; /* after which a value is stale */
    bool taken;         /* its reader closes the state, and not the plan */
};

struct meter_search {
    const struct host *host;
    const struct meter_config *config;
    struct plan *plan; /* for plan_note() */
    const struct meter_type *type;
    const char *source; /* the type's name */
};

/* It arrives zeroed, but for `wait_fd`, which is -1. */
struct meter_value {
    uint64_t value;
    uint64_t range; /* where a counter wraps to 0; 0 if it does not */
    bool renewed;   /* a counter that has not advanced is known to be alive */

    /* For a meter whose values come when they will. */
    bool none;             /* there is no new value */
    int64_t at_ns;         /* monotonic: when a power was measured; 0 for now */
    int64_t again_ns;      /* monotonic: when to read again; 0 for the meter's interval */
    int wait_fd;           /* or as soon as this is readable */
    struct error *skipped; /* is set already; fill it to have a piece of input counted as skipped */
};

struct meter_type {
    /*
     * Adds what the machine has, and takes no value, as that may be slow. False, with the remedy, if it has none. Under
     * "auto" that is kept quiet, unless the cause is EACCES or EPERM.
     */
    bool (*find)(struct meter_search *search, struct error *err);
    /*
     * Called in a thread that serves this meter alone, and may take any time. It may outlive the plan, the config and
     * the host, so `state` borrows nothing from them. NULL for RAPL, which its own sources read at the tick.
     */
    bool (*read)(void *state, struct meter_value *value, struct error *err);
    /* Once for each meter that was added, in any thread, and never during its read. */
    void (*close)(void *state);
};

#define DECLARE_METER_TYPE(id, name, definition, keys) extern const struct meter_type definition;
METER_TYPES(DECLARE_METER_TYPE)

/* After this long without a new value, the last one is stale. */
int64_t meter_timeout_ns(const struct meter_config *config);
/* Whether hwmon has a discrete GPU. It needs no plan, and no privilege. */
bool hwmon_has_gpu(const struct host *host);

/* Takes over the meter's state, also when it fails. One that overlaps an earlier meter is left out, with a note. */
bool meter_search_add(struct meter_search *search, struct found_meter meter, struct error *err);
