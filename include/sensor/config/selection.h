/* Allow and deny lists on metadata, labels and annotations. */
#pragma once

#include <sensor/base/error.h>
#include <sensor/data/metadata.h>

#include <json-c/json_object.h>

/* Immutable, so threads may share it. */
struct selection;

/* From the value of `select`, where NULL selects everything. The caller frees it. */
struct selection *selection_load(json_object *select, struct error *err);
/* Accepts NULL. */
void selection_free(struct selection *selection);

/* `known` holds all that is known of a target, with every `label_KEY` and `annotation_KEY`. */
bool selection_admits(const struct selection *selection, const struct metadata *known);
/* Whether the verdict can depend on keys that only a look-up brings. */
bool selection_needs_names(const struct selection *selection);
/* Whether the sensor itself gives targets this key. If so, it is changed to the spelling of their metadata. */
bool selection_respell_key(char *key);
/* Logs a warning for each key that looks misspelt, or that no enabled look-up can bring. */
void selection_review(const struct selection *selection, bool names_enabled, bool watch_pods);
