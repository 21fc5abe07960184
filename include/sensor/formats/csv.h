/* Reports as rows of CSV, in hwpc-sensor's layout. */
#pragma once

#include <sensor/base/buffer.h>
#include <sensor/data/tick.h>

#define CSV_KEY_COLUMNS "timestamp,sensor,target,socket,cpu"

/* Serves one schema. Belongs to one thread. */
struct csv_encoder;

/* Takes a reference to the schema. NULL when memory ran out. */
struct csv_encoder *csv_encoder_new(struct schema *schema);
/* Accepts NULL. */
void csv_encoder_free(struct csv_encoder *encoder);
/* A group's header line, with its newline. It lives as long as the encoder. */
const char *csv_encoder_header(const struct csv_encoder *encoder, size_t group);
/* Adds each row of one of the tick's reports to `out[GROUP]`. When memory runs out, that buffer's `failed` is set. */
void csv_encoder_add(struct csv_encoder *encoder, const struct tick *tick, const struct report *report,
                     struct buffer *const *out);
