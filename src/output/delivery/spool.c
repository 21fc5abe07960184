/* Appends, takes and evicts items, each change in one transaction. */
#include "spool.h"

#include "spool_file.h"

#include <sensor/formats/spool.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    RECENT_ITEMS = 64, /* a tick that is larger than the whole spool does not cost the records around it */
    KEPT_FREE_PAGES = 256,
};

enum statement {
    SQL_BEGIN,
    SQL_COMMIT,
    SQL_ROLLBACK,
    SQL_PAGES,
    SQL_FREE_PAGES,
    SQL_SET_NONCE,
    SQL_ADD_HEADER,
    SQL_ADD_ITEM,
    SQL_HEADER,
    SQL_NEXT_ITEM,
    SQL_NEXT_TICK,
    SQL_REMOVE,
    SQL_REMOVE_OVERRUNS,
    SQL_REMOVE_LESSER_RECORD,
    SQL_COUNT,
};

#define IS_RECORD(type) "(substr(body, 1, length('{\"type\":\"" type "\"')) = CAST('{\"type\":\"" type "\"' AS BLOB))"

static const char *const sql[SQL_COUNT] = {
    [SQL_BEGIN] = "BEGIN",
    [SQL_COMMIT] = "COMMIT",
    [SQL_ROLLBACK] = "ROLLBACK",
    [SQL_PAGES] = "PRAGMA page_count",
    [SQL_FREE_PAGES] = "PRAGMA freelist_count",
    [SQL_SET_NONCE] = "REPLACE INTO run (rowid, nonce) VALUES (1, ?)",
    [SQL_ADD_HEADER] = "INSERT INTO rosters VALUES (?, ?)",
    [SQL_ADD_ITEM] = "INSERT INTO parcels VALUES (?, nullif(?, 0), ?, ?)",
    [SQL_HEADER] = "SELECT body FROM rosters WHERE id = ?",
    [SQL_NEXT_ITEM] = "SELECT id, timestamp_ms, roster, body FROM parcels WHERE id > ? ORDER BY id LIMIT 1",
    [SQL_NEXT_TICK] = "SELECT id, timestamp_ms FROM parcels WHERE id > ? AND +roster NOT NULL ORDER BY id LIMIT 1",
    [SQL_REMOVE] = "DELETE FROM parcels WHERE id BETWEEN ? AND ?",
    [SQL_REMOVE_OVERRUNS] =
        "DELETE FROM parcels WHERE id BETWEEN ? AND ? AND +roster IS NULL AND " IS_RECORD("overrun"),
    [SQL_REMOVE_LESSER_RECORD] = "DELETE FROM parcels WHERE id = (SELECT min(id) FROM parcels WHERE id BETWEEN ? AND ?"
                                 " AND +roster IS NULL AND NOT " IS_RECORD("start") " AND NOT " IS_RECORD(
                                     "stop") " AND NOT " IS_RECORD("drop") ")",
};

enum {
    RESULT_ID,
    RESULT_TIMESTAMP,
    RESULT_HEADER,
    RESULT_BODY,
};

/* What a transaction changes outside the file, and so has to undo when it fails. */
struct position {
    struct spool_count count;
    int64_t last_id;    /* of any item yet; a header has the id of its first tick */
    int64_t evicted_id; /* up to it there are only records, and the items in the batch */
    int64_t header_id;  /* that of the newest tick */
    bool has_nonce;     /* the file has this run's */
};

struct spool {
    struct spool_config config;
    uint64_t nonce;
    sqlite3 *db;
    sqlite3_stmt *statements[SQL_COUNT];
    int64_t capacity_pages;
    struct position position;
    struct buffer bytes;
    struct tick *newest; /* the last tick appended, while its header is in the file; or NULL */

    int64_t taken_id;   /* the last that was taken */
    int64_t removed_id; /* and the last that was finished */
    struct spool_count batch;
    struct spool_header header; /* the last one read */
    int64_t header_id;
};

static bool run(struct spool *spool, enum statement which)
{
    sqlite3_step(spool->statements[which]);
    return sqlite3_reset(spool->statements[which]) == SQLITE_OK;
}

/* The statement at its first row, for the caller to reset. `*found` tells whether there is one. NULL on failure. */
static sqlite3_stmt *query(struct spool *spool, enum statement which, int64_t id, bool *found)
{
    sqlite3_stmt *statement = spool->statements[which];
    if (sqlite3_bind_parameter_count(statement))
        sqlite3_bind_int64(statement, 1, id);
    *found = sqlite3_step(statement) == SQLITE_ROW;
    return *found || sqlite3_reset(statement) == SQLITE_OK ? statement : NULL;
}

static int64_t count_pages(struct spool *spool, enum statement which)
{
    bool found = false;
    sqlite3_stmt *row = query(spool, which, 0, &found);
    int64_t pages = found ? sqlite3_column_int64(row, 0) : 0;
    sqlite3_reset(row);
    return pages;
}

/* Returns the pages in use, and keeps their size for spool_count(), which must not wait for the disk. */
static int64_t measure(struct spool *spool)
{
    int64_t pages = count_pages(spool, SQL_PAGES) - count_pages(spool, SQL_FREE_PAGES);
    spool->position.count.bytes = (uint64_t)MAX(pages, 0) * SPOOL_PAGE_BYTES;
    return pages;
}

static bool remove_range(struct spool *spool, enum statement which, int64_t first_id, int64_t last_id)
{
    sqlite3_bind_int64(spool->statements[which], 1, first_id);
    sqlite3_bind_int64(spool->statements[which], 2, last_id);
    return run(spool, which);
}

static bool remove_records(struct spool *spool, enum statement which, int64_t first_id, int64_t last_id)
{
    if (!remove_range(spool, which, first_id, last_id))
        return false;
    spool->position.count.records -= (uint64_t)sqlite3_changes(spool->db);
    return true;
}

/*
 * The oldest ticks go, each with the overrun that told of it, and then the oldest records that are not essential. The
 * items in the batch stay, and so does the one just added.
 */
static bool evict(struct spool *spool, struct loss *evicted)
{
    struct position *position = &spool->position;
    while (measure(spool) > spool->capacity_pages) {
        bool found = false;
        int64_t after_id = MAX(position->evicted_id, spool->taken_id);
        sqlite3_stmt *row = query(spool, SQL_NEXT_TICK, after_id, &found);
        if (!row)
            return false;
        int64_t id = found ? sqlite3_column_int64(row, RESULT_ID) : position->last_id;
        int64_t timestamp_ms = found ? sqlite3_column_int64(row, RESULT_TIMESTAMP) : 0;
        sqlite3_reset(row);
        if (id == position->last_id) {
            uint64_t records = position->count.records;
            if (!remove_records(spool, SQL_REMOVE_LESSER_RECORD, spool->taken_id + 1, position->last_id - RECENT_ITEMS))
                return false;
            if (position->count.records == records)
                break;
            continue;
        }
        if (!remove_range(spool, SQL_REMOVE, id, id) || !remove_records(spool, SQL_REMOVE_OVERRUNS, after_id + 1, id))
            return false;
        position->evicted_id = id;
        position->count.ticks--;
        loss_add(evicted, timestamp_ms);
    }
    return true;
}

/* The body is the statement's last parameter. */
static bool insert(struct spool *spool, enum statement which)
{
    sqlite3_stmt *statement = spool->statements[which];
    sqlite3_bind_int64(statement, 1, spool->position.last_id);
    return !spool->bytes.failed &&
           sqlite3_bind_blob64(statement, sqlite3_bind_parameter_count(statement), spool->bytes.data,
                               spool->bytes.length, SQLITE_STATIC) == SQLITE_OK &&
           run(spool, which);
}

static bool insert_item(struct spool *spool, const struct queue_item *item)
{
    const struct tick *tick = item->tick;
    struct position *position = &spool->position;
    position->last_id++;
    buffer_clear(&spool->bytes);
    if (tick && !(spool->newest && spool_header_is_shared(spool->newest, tick))) {
        position->header_id = position->last_id;
        spool_header_encode(tick, &spool->bytes);
        if (!insert(spool, SQL_ADD_HEADER))
            return false;
        buffer_clear(&spool->bytes);
    }
    if (tick)
        spool_readings_encode(tick, &spool->bytes);
    else
        buffer_add_text(&spool->bytes, item->record);
    ++*(tick ? &position->count.ticks : &position->count.records);
    sqlite3_bind_int64(spool->statements[SQL_ADD_ITEM], 2, tick ? position->header_id : 0);
    sqlite3_bind_int64(spool->statements[SQL_ADD_ITEM], 3, tick ? tick->timestamp_ms : 0);
    return insert(spool, SQL_ADD_ITEM);
}

static void set_newest(struct spool *spool, struct tick *tick)
{
    tick_unref(spool->newest);
    spool->newest = tick ? tick_ref(tick) : NULL;
}

/* With the first item, so that a spool opens on a full disk. */
static bool store_nonce(struct spool *spool)
{
    sqlite3_bind_int64(spool->statements[SQL_SET_NONCE], 1, (int64_t)spool->nonce);
    spool->position.has_nonce = spool->position.has_nonce || run(spool, SQL_SET_NONCE);
    return spool->position.has_nonce;
}

static bool append(struct spool *spool, const struct queue_item *item, struct loss *evicted, struct error *err)
{
    if (!run(spool, SQL_BEGIN) || !store_nonce(spool) || !insert_item(spool, item) || !evict(spool, evicted))
        return spool->bytes.failed ? error_no_memory(err) : spool_file_error(spool->db, "write", err);
    return run(spool, SQL_COMMIT) || spool_file_error(spool->db, "write", err);
}

bool spool_append(struct spool *spool, const struct queue_item *item, bool in_batch, struct loss *evicted,
                  struct error *err)
{
    struct position before = spool->position;
    struct loss loss = {0};
    if (!append(spool, item, &loss, err)) {
        run(spool, SQL_ROLLBACK);
        spool->position = before;
        return false;
    }
    loss_merge(evicted, &loss);
    if (item->tick)
        set_newest(spool, item->tick);
    else if (loss.count)
        set_newest(spool, NULL);
    if (in_batch) {
        spool->taken_id = spool->position.last_id;
        ++*(item->tick ? &spool->batch.ticks : &spool->batch.records);
    }
    return true;
}

/* The next three fail with errno set: EIO if SQLite has the cause. */
static bool load_header(struct spool *spool, int64_t id)
{
    if (spool->header.schema && spool->header_id == id)
        return true;
    bool found = false;
    sqlite3_stmt *row = query(spool, SQL_HEADER, id, &found);
    if (!found) {
        errno = row ? EBADMSG : EIO;
        return false;
    }
    const char *bytes = sqlite3_column_blob(row, 0);
    int failure = spool_header_decode(&spool->header, bytes, (size_t)sqlite3_column_bytes(row, 0)) ? 0 : errno;
    sqlite3_reset(row);
    spool->header_id = id;
    errno = failure;
    return !failure;
}

static struct queue_item *load_tick(struct spool *spool, sqlite3_stmt *row)
{
    if (!load_header(spool, sqlite3_column_int64(row, RESULT_HEADER)))
        return NULL;
    const char *bytes = sqlite3_column_blob(row, RESULT_BODY);
    struct tick *tick = spool_readings_decode(&spool->header, bytes, (size_t)sqlite3_column_bytes(row, RESULT_BODY));
    if (!tick)
        return NULL;
    tick->timestamp_ms = sqlite3_column_int64(row, RESULT_TIMESTAMP);
    struct queue_item *item = queue_item_of_tick(tick);
    tick_unref(tick);
    return item;
}

static struct queue_item *load_record(sqlite3_stmt *row)
{
    const char *json = (const char *)sqlite3_column_text(row, RESULT_BODY);
    errno = ENOMEM;
    return json ? queue_item_of_record(json) : NULL;
}

bool spool_take(struct spool *spool, struct queue_item **item, struct loss *damaged, struct error *err)
{
    struct spool_count *count = &spool->position.count;
    for (*item = NULL; !*item && (count->ticks > spool->batch.ticks || count->records > spool->batch.records);) {
        bool found = false;
        sqlite3_stmt *row = query(spool, SQL_NEXT_ITEM, spool->taken_id, &found);
        if (!found)
            return spool_file_error(spool->db, "read", err);
        spool->taken_id = sqlite3_column_int64(row, RESULT_ID);
        bool is_tick = sqlite3_column_type(row, RESULT_HEADER) != SQLITE_NULL;
        int64_t timestamp_ms = sqlite3_column_int64(row, RESULT_TIMESTAMP);
        *item = is_tick ? load_tick(spool, row) : load_record(row);
        int failure = *item ? 0 : errno;
        if (failure == EIO)
            spool_file_error(spool->db, "read", err);
        else if (failure)
            (void)error_no_memory(err);
        sqlite3_reset(row);
        if (failure && failure != EBADMSG)
            return false;
        bool first_of_batch = !spool->batch.ticks && !spool->batch.records;
        ++*(is_tick ? &spool->batch.ticks : &spool->batch.records);
        if (failure)
            loss_add(damaged, timestamp_ms);
        if (failure && first_of_batch)
            spool_remove_batch(spool);
    }
    return true;
}

void spool_remove_batch(struct spool *spool)
{
    struct spool_count *count = &spool->position.count;
    count->ticks -= spool->batch.ticks;
    count->records -= spool->batch.records;
    spool->batch = (struct spool_count){0};
    spool->removed_id = spool->taken_id;
    /* What a full disk keeps from being removed goes with the next batch, and is not taken again meanwhile. */
    remove_range(spool, SQL_REMOVE, 0, spool->taken_id);
    measure(spool);
    if (count->ticks)
        return;
    set_newest(spool, NULL);
    spool_header_clear(&spool->header);
    if (!count->records && count_pages(spool, SQL_FREE_PAGES) > KEPT_FREE_PAGES)
        sqlite3_exec(spool->db, "PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)", NULL, NULL, NULL);
}

struct spool_count spool_count(const struct spool *spool)
{
    return spool->position.count;
}

struct loss spool_held_ticks(struct spool *spool)
{
    struct loss held = {0};
    bool found = true;
    for (int64_t id = spool->removed_id; found;) {
        sqlite3_stmt *row = query(spool, SQL_NEXT_TICK, id, &found);
        if (found) {
            id = sqlite3_column_int64(row, RESULT_ID);
            loss_add(&held, sqlite3_column_int64(row, RESULT_TIMESTAMP));
            sqlite3_reset(row);
        }
    }
    return held;
}

void spool_stop_evicting(struct spool *spool)
{
    spool->capacity_pages = INT64_MAX;
}

static bool take_stock(struct spool *spool, uint64_t *nonce)
{
    int64_t ticks = 0;
    int64_t records = 0;
    int64_t stored_nonce = 0;
    if (!spool_file_number(spool->db, "SELECT count(roster) FROM parcels", &ticks) ||
        !spool_file_number(spool->db, "SELECT count(*) FROM parcels WHERE roster IS NULL", &records) ||
        !spool_file_number(spool->db, "SELECT max(id) FROM parcels", &spool->position.last_id) ||
        !spool_file_number(spool->db, "SELECT nonce FROM run", &stored_nonce))
        return false;
    spool->position.count = (struct spool_count){.ticks = (uint64_t)ticks, .records = (uint64_t)records};
    spool->position.count.limit_bytes = (uint64_t)spool->capacity_pages * SPOOL_PAGE_BYTES;
    measure(spool);
    if (ticks || records)
        *nonce = (uint64_t)stored_nonce;
    spool->nonce = *nonce;
    return true;
}

static void close_file(sqlite3 *db, sqlite3_stmt **statements)
{
    for (size_t i = 0; i < SQL_COUNT; i++)
        sqlite3_finalize(statements[i]);
    sqlite3_close(db);
}

/* Takes the database, also on failure. */
static bool use_file(struct spool *spool, sqlite3 *db, struct error *err)
{
    sqlite3_stmt *statements[SQL_COUNT] = {0};
    for (size_t i = 0; i < SQL_COUNT; i++) {
        if (sqlite3_prepare_v2(db, sql[i], -1, &statements[i], NULL) != SQLITE_OK) {
            spool_file_error(db, "open", err);
            close_file(db, statements);
            return false;
        }
    }
    close_file(spool->db, spool->statements);
    spool->db = db;
    memcpy(spool->statements, statements, sizeof statements);
    return true;
}

bool spool_is_displaced(struct spool *spool)
{
    return spool_file_has_moved(spool->db);
}

bool spool_restore(struct spool *spool, struct error *err)
{
    sqlite3 *copy = spool_file_copy(spool->db, &spool->config, err);
    return copy && use_file(spool, copy, err);
}

static bool set_up(struct spool *spool, const struct spool_config *config, uint64_t *nonce, struct error *err)
{
    spool->config = *config;
    spool->capacity_pages = (int64_t)(spool_file_capacity(config) / SPOOL_PAGE_BYTES);
    sqlite3 *db = spool_file_open(config, err);
    return db && use_file(spool, db, err) && (take_stock(spool, nonce) || spool_file_error(spool->db, "open", err));
}

struct spool *spool_open(const struct spool_config *config, uint64_t *nonce, struct error *err)
{
    struct spool *spool = allocate(sizeof *spool, err);
    if (spool && set_up(spool, config, nonce, err))
        return spool;
    spool_close(spool);
    error_prefix(err, "%s", config->path);
    return NULL;
}

void spool_close(struct spool *spool)
{
    if (!spool)
        return;
    close_file(spool->db, spool->statements);
    tick_unref(spool->newest);
    spool_header_clear(&spool->header);
    buffer_free(&spool->bytes);
    free(spool);
}

bool spool_is_built(UNUSED struct error *err)
{
    return true;
}
