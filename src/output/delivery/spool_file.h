/* The spool's SQLite file: its lock, its tables and its version. */
#pragma once

#include <sensor/config/config.h>

#include <sqlite3.h>

enum {
    SPOOL_PAGE_BYTES = 4096
};

/* Makes the file if there is none, and holds it against every other process until it is closed. NULL on failure. */
sqlite3 *spool_file_open(const struct spool_config *config, struct error *err);
/* Whether the path no longer leads to the open file, or to its write-ahead log. */
bool spool_file_has_moved(sqlite3 *db);
/* For such a one: opens a file at the path again, with the same contents. The caller then closes `db`. */
sqlite3 *spool_file_copy(sqlite3 *db, const struct spool_config *config, struct error *err);
/* How much of the size cap is the database's; the rest is for its write-ahead log. */
uint64_t spool_file_capacity(const struct spool_config *config);
/* Fills the error from the database's last failure, and returns false. */
bool spool_file_error(sqlite3 *db, const char *action, struct error *err);
/* Runs a statement that yields at most one number; without a row, `number` stays as it is. */
bool spool_file_number(sqlite3 *db, const char *sql, int64_t *number);
