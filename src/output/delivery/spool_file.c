/* Opens a spool, or refuses a file that is in use, of another version, or no spool at all. */
#include "spool_file.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/formats/spool.h>

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

enum {
    APPLICATION_ID = 0x534e5350, /* "SNSP" */
    MAX_LOG_BYTES = 4 * 1024 * 1024,
};

/* `parcels` holds the items, and `rosters` the headers of ticks. A run record has no header. */
static const char tables[] = "CREATE TABLE run (nonce INTEGER NOT NULL);"
                             "CREATE TABLE rosters (id INTEGER PRIMARY KEY, body BLOB NOT NULL);"
                             "CREATE TABLE parcels (id INTEGER PRIMARY KEY, roster INTEGER, timestamp_ms INTEGER,"
                             " body BLOB NOT NULL);"
                             "CREATE INDEX parcels_by_roster ON parcels (roster);"
                             "CREATE TRIGGER drop_unused_roster AFTER DELETE ON parcels BEGIN"
                             " DELETE FROM rosters WHERE id = old.roster"
                             " AND NOT EXISTS (SELECT 1 FROM parcels WHERE roster = old.roster); END;";

static uint64_t log_bytes(const struct spool_config *config)
{
    return MIN(config->max_size_bytes / 8, MAX_LOG_BYTES);
}

uint64_t spool_file_capacity(const struct spool_config *config)
{
    return config->max_size_bytes - 2 * log_bytes(config);
}

bool spool_file_error(sqlite3 *db, const char *action, struct error *err)
{
    int code = sqlite3_errcode(db);
    error_format(err, STATUS_FAILED, "cannot %s the spool: %s", action, sqlite3_errmsg(db));
    if (code == SQLITE_BUSY)
        error_format(err, STATUS_FAILED, "another sensor or output is using the spool; give each its own");
    else if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        error_suffix(err, "move the file away to start with an empty spool");
    else if ((code == SQLITE_CANTOPEN || code == SQLITE_IOERR) && sqlite3_system_errno(db))
        error_suffix(err, "%s", strerror(sqlite3_system_errno(db)));
    return false;
}

bool spool_file_number(sqlite3 *db, const char *sql, int64_t *number)
{
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(db, sql, -1, &statement, NULL) != SQLITE_OK)
        return false;
    if (sqlite3_step(statement) == SQLITE_ROW)
        *number = sqlite3_column_int64(statement, 0);
    return sqlite3_finalize(statement) == SQLITE_OK;
}

__attribute__((format(printf, 2, 3))) static bool execute(sqlite3 *db, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *sql = sqlite3_vmprintf(format, arguments);
    va_end(arguments);
    bool done = sql && sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK;
    sqlite3_free(sql);
    return done;
}

/* Nothing is written before the file is known to be a spool, or empty. */
static bool check_or_create(sqlite3 *db, struct error *err)
{
    int64_t application = 0;
    int64_t version = 0;
    int64_t table_count = 0;
    if (!execute(db, "PRAGMA locking_mode = EXCLUSIVE") ||
        !spool_file_number(db, "PRAGMA application_id", &application) ||
        !spool_file_number(db, "PRAGMA user_version", &version) ||
        !spool_file_number(db, "SELECT count(*) FROM sqlite_master", &table_count))
        return spool_file_error(db, "open", err);
    if (!application && !table_count)
        return execute(db,
                       "PRAGMA page_size = %d; PRAGMA auto_vacuum = INCREMENTAL; BEGIN EXCLUSIVE; %s"
                       "PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT",
                       SPOOL_PAGE_BYTES, tables, APPLICATION_ID, SPOOL_FORMAT_VERSION) ||
               spool_file_error(db, "create", err);
    if (application != APPLICATION_ID)
        return error_set(err, STATUS_FAILED, "this database is not a spool; choose another path");
    if (version != SPOOL_FORMAT_VERSION)
        return error_set(err, STATUS_FAILED,
                         "the spool has format %d, and this sensor reads format %d; let the sensor that wrote it empty "
                         "it, or move it away",
                         (int)version, SPOOL_FORMAT_VERSION);
    return true;
}

/* With these settings a commit survives the process without waiting for the disk, and no power cut damages the file. */
static bool configure(sqlite3 *db, const struct spool_config *config, struct error *err)
{
    int log_size = (int)log_bytes(config);
    return execute(db,
                   "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF;"
                   "PRAGMA temp_store = MEMORY; PRAGMA cache_size = -256; PRAGMA wal_autocheckpoint = %d;"
                   "PRAGMA journal_size_limit = %d; BEGIN EXCLUSIVE; COMMIT",
                   MAX(log_size / SPOOL_PAGE_BYTES, 1), log_size) ||
           spool_file_error(db, "open", err);
}

static const char *file_of(sqlite3 *db)
{
    return sqlite3_db_filename(db, "main");
}

/* It holds every tenant's names and readings. A file that is another user's keeps its mode. */
static void make_private(sqlite3 *db)
{
    chmod(file_of(db), S_IRUSR | S_IWUSR);
    chmod(sqlite3_filename_wal(file_of(db)), S_IRUSR | S_IWUSR);
}

sqlite3 *spool_file_open(const struct spool_config *config, struct error *err)
{
    /* With a directory in front, no name has a special meaning, as ":memory:" and "file:" do. */
    char *path = sqlite3_mprintf("%s%s", config->path[0] == '/' ? "" : "./", config->path);
    auto_free char *directory = strdup(config->path);
    sqlite3 *db = NULL;
    bool opened = path && directory ? directory_make(dirname(directory), err) : error_no_memory(err);
    if (opened) /* so that nobody can open it before it is private; SQLite tells of any failure */
        mknod(path, S_IFREG | S_IRUSR | S_IWUSR, 0);
    if (opened && sqlite3_open_v2(path, &db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, NULL) != SQLITE_OK)
        opened = spool_file_error(db, "open", err);
    sqlite3_free(path);
    if (opened && check_or_create(db, err) && configure(db, config, err)) {
        make_private(db);
        return db;
    }
    sqlite3_close(db);
    return NULL;
}

static bool lacks_its_file(sqlite3 *db)
{
    int moved = 0;
    return sqlite3_file_control(db, "main", SQLITE_FCNTL_HAS_MOVED, &moved) == SQLITE_OK && moved;
}

bool spool_file_has_moved(sqlite3 *db)
{
    return lacks_its_file(db) || (access(sqlite3_filename_wal(file_of(db)), F_OK) < 0 && errno == ENOENT);
}

static bool copy_into(sqlite3 *copy, sqlite3 *db, struct error *err)
{
    int64_t items = 0;
    if (spool_file_number(copy, "SELECT count(*) FROM parcels", &items) && items)
        return error_set(err, STATUS_FAILED, "another spool has taken its place");
    sqlite3_backup *backup = sqlite3_backup_init(copy, "main", db, "main");
    bool copied = backup && sqlite3_backup_step(backup, -1) == SQLITE_DONE;
    if (sqlite3_backup_finish(backup) != SQLITE_OK || !copied)
        return spool_file_error(copy, "write", err);
    execute(copy, "PRAGMA wal_checkpoint(TRUNCATE)");
    return true;
}

sqlite3 *spool_file_copy(sqlite3 *db, const struct spool_config *config, struct error *err)
{
    /* Whichever of the two is left belongs to the open file, and would spoil a new one. */
    if (!lacks_its_file(db))
        unlink(file_of(db));
    else if (access(file_of(db), F_OK) < 0)
        unlink(sqlite3_filename_wal(file_of(db)));
    sqlite3 *copy = spool_file_open(config, err);
    if (copy && copy_into(copy, db, err))
        return copy;
    sqlite3_close(copy);
    return NULL;
}
