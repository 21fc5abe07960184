/* Which set of each scope a target belongs to, and that set's labels. */
#pragma once

#include "series.h"

/* Adds `name="value",` unless `value` is NULL. */
void prometheus_add_label(struct buffer *out, const char *name, const char *value);
/* Closes the labels that `out` ends in, which start with "{". */
void prometheus_end_labels(struct buffer *out);

/* NULL if the target belongs to none. It lives until `scratch` changes. */
const char *labels_key_of(const struct config *config, enum scope scope, const struct target *target,
                          struct buffer *scratch);
/* For a target that has a key in the scope. */
void labels_add(const struct config *config, enum scope scope, const struct target *target, struct buffer *out);
