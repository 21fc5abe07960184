/* The targets that went uncounted since the last tick, for the run records. */
#pragma once

#include <sensor/base/json.h>
#include <sensor/data/target.h>

/* Starts zeroed. */
struct uncounted {
    uint64_t count;
    size_t name_bytes;
    json_object *targets;
};

/* `cause` is "refused", "failed" or "gone". Past a bound on the names, a target is only counted. */
void uncounted_add(struct uncounted *uncounted, const struct target *target, const char *cause);
/* The fields of an `uncounted` record, for the caller to own; or NULL if there is none to write. It starts anew. */
json_object *uncounted_take(struct uncounted *uncounted);
