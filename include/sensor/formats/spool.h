/*
 * A tick as two runs of bytes. Its header, the schema and the targets, is shared by the ticks that follow for as long
 * as none of it changes. Its readings are its own.
 */
#pragma once

#include <sensor/base/buffer.h>
#include <sensor/data/tick.h>

/* Of these bytes and of the tables that hold them. */
enum {
    SPOOL_FORMAT_VERSION = 1
};

/* Starts zeroed. */
struct spool_header {
    struct schema *schema;
    size_t target_count;
    struct target **targets;
};

void spool_header_clear(struct spool_header *header);
bool spool_header_is_shared(const struct tick *a, const struct tick *b);
void spool_header_encode(const struct tick *tick, struct buffer *out);
void spool_readings_encode(const struct tick *tick, struct buffer *out);

/* The decoders fail with errno EBADMSG for bytes that make no sense, or ENOMEM. */

/* Replaces `header`, which is left cleared by a failure. It keeps its schema if the new one is the same. */
bool spool_header_decode(struct spool_header *header, const char *bytes, size_t size);
/* One reference, or NULL. The caller sets the timestamp. */
struct tick *spool_readings_decode(const struct spool_header *header, const char *bytes, size_t size);
