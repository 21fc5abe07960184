/* Insert commands as BSON, written straight into one buffer. */
#pragma once

#include <sensor/base/buffer.h>
#include <sensor/data/tick.h>

#include <bson/bson.h>

enum {
    MONGODB_MAX_DOCUMENT_BYTES = 16 * 1024 * 1024
};

/* Starts zeroed but for `nonce`. When memory runs out, `bytes.failed` is set. */
struct mongodb_insert {
    uint64_t nonce; /* tells this run's ids from those of every other */
    struct buffer bytes;
    size_t document_count;
    size_t documents_at;
    struct schema *schema; /* that of the templates */
    struct buffer *row_templates;
    uint64_t first_id;
};

void mongodb_insert_clear(struct mongodb_insert *insert);
/* Starts a command anew. */
void mongodb_insert_begin(struct mongodb_insert *insert, const char *collection);
/*
 * Adds the tick's report at `index` and returns the document's size. Its _id follows from the nonce, the tick and the
 * index. A document that would take the command past `limit` bytes is left out, and so is one that MongoDB would
 * refuse for its size; `document_count` tells. The first document is not held to `limit`.
 */
size_t mongodb_insert_add_report(struct mongodb_insert *insert, const struct tick *tick, size_t index, size_t limit);
/* Adds a run record, with its timestamp as a date. False if it is no such thing. */
bool mongodb_insert_add_record(struct mongodb_insert *insert, const char *json, struct error *err);
void mongodb_insert_end(struct mongodb_insert *insert);
/* Makes `command` a view of the ended command, which lasts until the next change. False if memory had run out. */
bool mongodb_insert_view(struct mongodb_insert *insert, bool ordered, bson_t *command);
