/* `sensor mark NAME`: the request that a measured command sends to its sensor. */
#pragma once

#include <sensor/base/error.h>

#include <json-c/json_object.h>
#include <stdint.h>

#define MARK_REQUEST "mark"

struct mark {
    const char *name;
    /* What the sending process says of itself; 0 where it does not. */
    int64_t sent_ns;   /* monotonic */
    int64_t cpu_ns;    /* since it was forked */
    int64_t waited_ns; /* for a CPU, likewise */
    bool reused;       /* the process ran another program first, so those two are not the mark's */
};

/* Whether it can name a phase. */
bool mark_check_name(const char *name, struct error *err);
/* Returns once the sensor of $SENSOR_CONTROL has taken a reading, and at once where there is no such sensor. */
bool mark_send(const char *name, struct error *err);
/* For the sensor. The name lives as long as the request. */
bool mark_parse(json_object *request, struct mark *mark, struct error *err);
