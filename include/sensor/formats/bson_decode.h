/* One node's documents back into ticks. hwpc-sensor's documents, whose keys come in any order, do as well as ours. */
#pragma once

#include <sensor/base/buffer.h>
#include <sensor/data/tick.h>

#include <bson/bson.h>

struct tick_builder;

/* NULL when memory ran out. */
struct tick_builder *tick_builder_new(const char *sensor);
/* Accepts NULL. */
void tick_builder_free(struct tick_builder *builder);
/* Adds a report to the tick being built. A document that is no report is STATUS_INVALID, and adds nothing. */
bool tick_builder_add(struct tick_builder *builder, const bson_t *document, struct error *err);
/*
 * One reference to a tick of the reports added since the last, or NULL when memory ran out. Of a target's reports it
 * keeps the first, and adds the number of the others to `repeats`.
 */
struct tick *tick_builder_take(struct tick_builder *builder, int64_t timestamp_ms, uint64_t *repeats);

/* The string under `key`, which lives as long as the document; or NULL. */
const char *mongodb_text(const bson_t *document, const char *key);
/* False if the document's timestamp is not a date. */
bool mongodb_timestamp(const bson_t *document, int64_t *timestamp_ms);
/* A run record as the sensor wrote it, for the caller to free; or NULL. */
char *mongodb_decode_record(const bson_t *document);
