/* Documents back into stored items. hwpc-sensor's, whose keys come in any order, do as well as ours. */
#pragma once

#include <sensor/formats/stored.h>

#include <bson/bson.h>

/* With its target and rows, for the caller to free; or NULL. A document that is no report is STATUS_INVALID. */
struct stored_item *mongodb_decode_report(const bson_t *document, struct catalog *catalog, struct error *err);
/* A run record as the sensor wrote it, for the caller to free; or NULL. */
char *mongodb_decode_record(const bson_t *document);

/* The string under `key`, which lives as long as the document; or NULL. */
const char *mongodb_text(const bson_t *document, const char *key);
/* False if the document's timestamp is not a date. */
bool mongodb_timestamp(const bson_t *document, int64_t *timestamp_ms);
