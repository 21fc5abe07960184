/* Reports as lines of JSON, for the socket and for JSON Lines files. */
#pragma once

#include <sensor/base/buffer.h>
#include <sensor/data/tick.h>

/* Keeps the escaped names of the last schema that it saw. Belongs to one thread. */
struct json_encoder;

/* NULL when memory ran out. */
struct json_encoder *json_encoder_new(void);
/* Accepts NULL. */
void json_encoder_free(struct json_encoder *encoder);
/* Adds one of the tick's reports and a newline. When memory runs out, `out->failed` is set. */
void json_encoder_add(struct json_encoder *encoder, const struct tick *tick, const struct report *report,
                      struct buffer *out);
