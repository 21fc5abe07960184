/* Gathers a tick's uncounted targets into one record, so that churn cannot flood the records. */
#include "uncounted.h"

#include <string.h>

enum {
    MAX_NAME_BYTES = 64 * 1024
};

void uncounted_add(struct uncounted *uncounted, const struct target *target, const char *cause)
{
    if (!uncounted->count++)
        uncounted->targets = json_object_new_array();
    uncounted->name_bytes += strlen(target->name_json);
    if (uncounted->name_bytes > MAX_NAME_BYTES)
        return;
    json_object *entry = json_object_new_object();
    json_set_text(entry, "target", target->spec.name);
    json_set_text(entry, "cause", cause);
    json_append(uncounted->targets, entry);
}

json_object *uncounted_take(struct uncounted *uncounted)
{
    if (!uncounted->count)
        return NULL;
    json_object *fields = json_object_new_object();
    json_set_u64(fields, "count", uncounted->count);
    json_set(fields, "targets", uncounted->targets);
    *uncounted = (struct uncounted){0};
    return fields;
}
