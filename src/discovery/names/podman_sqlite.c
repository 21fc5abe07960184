/* Reads one container's config from a copy of Podman's db.sql. */
#include "podman.h"

#include "json.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/error.h>

#include <sqlite3.h>

enum {
    MAX_DATABASE_BYTES = 16 * 1024 * 1024,
    MAX_VALUE_BYTES = 1024 * 1024,
    MAX_STEPS = 20000,
};

static int give_up(UNUSED void *context)
{
    return 1;
}

/* A schema can hold programs, and this one may be a user's. */
static void distrust(sqlite3 *database)
{
    sqlite3_db_config(database, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_drop_modules(database, NULL);
    sqlite3_limit(database, SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES);
    sqlite3_limit(database, SQLITE_LIMIT_SQL_LENGTH, 4096);
    sqlite3_limit(database, SQLITE_LIMIT_FUNCTION_ARG, 0);
    sqlite3_progress_handler(database, MAX_STEPS, give_up, NULL);
}

static json_object *select_config(sqlite3 *database, const char *id)
{
    static const char sql[] = "SELECT JSON FROM ContainerConfig WHERE ID = ?";
    sqlite3_stmt *query = NULL;
    json_object *config = NULL;
    if (sqlite3_prepare_v2(database, sql, -1, &query, NULL) == SQLITE_OK &&
        sqlite3_bind_text(query, 1, id, -1, SQLITE_STATIC) == SQLITE_OK && sqlite3_step(query) == SQLITE_ROW) {
        const char *text = sqlite3_column_blob(query, 0);
        config = text ? names_json_parse(text, (size_t)sqlite3_column_bytes(query, 0)) : NULL;
    }
    sqlite3_finalize(query);
    return config;
}

json_object *names_podman_from_sqlite(int fd, size_t size, const char *id)
{
    auto_free unsigned char *copy = size && size <= MAX_DATABASE_BYTES ? malloc(size) : NULL;
    if (!copy || pread(fd, copy, size, 0) != (ssize_t)size)
        return NULL;
    sqlite3 *database = NULL;
    json_object *config = NULL;
    if (sqlite3_open(":memory:", &database) == SQLITE_OK) {
        distrust(database);
        if (sqlite3_deserialize(database, "main", copy, (int64_t)size, (int64_t)size, SQLITE_DESERIALIZE_READONLY) ==
            SQLITE_OK)
            config = select_config(database, id);
    }
    sqlite3_close(database);
    return config;
}
