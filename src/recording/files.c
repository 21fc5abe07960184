/* Walks directories for files of reports, and asks their journals which tick is unfinished. */
#include "files.h"

#include <sensor/base/cleanup.h>
#include <sensor/formats/zstd.h>
#include <sensor/output/file_journal.h>
#include <sensor/output/file_lines.h>

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <string.h>

#define JOURNAL_SUFFIX "sensor-files"

enum {
    MAX_FILES = 1000000
};

static bool ends_with(const char *text, const char *suffix)
{
    return strlen(text) >= strlen(suffix) && strcasecmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

struct plain_name {
    char text[PATH_MAX];
};

/* What a file was called before it was compressed. */
static struct plain_name plain_name(const char *path)
{
    struct plain_name name;
    size_t length = strlen(path) - (ends_with(path, ZSTD_SUFFIX) ? strlen(ZSTD_SUFFIX) : 0);
    snprintf(name.text, sizeof name.text, "%.*s", (int)length, path);
    return name;
}

/* The tick that was being written when the sensor was killed, or is being written now. */
static int64_t unfinished_tick(const char *path, int stem_length)
{
    const char *name = basename(path);
    char journal_path[PATH_MAX];
    snprintf(journal_path, sizeof journal_path, "%.*s.%.*s%s" JOURNAL_SUFFIX, (int)(name - path), path, stem_length,
             name, stem_length ? "." : "");
    struct journal_contents journal;
    struct error ignored;
    if (!journal_read(AT_FDCWD, journal_path, &journal, &ignored))
        return NO_TIMESTAMP;
    free(journal.text);
    return journal.activity == ACTIVITY_WRITING ? journal.timestamp_ms : NO_TIMESTAMP;
}

static bool add_file(struct stored_files *files, const char *path, const struct stat *status, bool named,
                     struct error *err)
{
    if (files->count == MAX_FILES)
        return error_set(err, STATUS_FAILED, "more than %d files, which is the limit", MAX_FILES);
    if ((files->count & (files->count - 1)) == 0) {
        struct stored_file *items = reallocarray(files->items, files->count * 2 + 1, sizeof *items);
        if (!items)
            return error_no_memory(err);
        files->items = items;
    }
    const struct plain_name name = plain_name(path);
    const char *plain = name.text;
    bool json = ends_with(plain, ".jsonl") || ends_with(plain, ".json") || ends_with(plain, ".ndjson");
    size_t stem_length = json ? strlen(basename(plain)) - (ends_with(plain, ".jsonl") ? strlen(".jsonl") : 0) : 0;
    struct stored_file *file = &files->items[files->count++];
    *file = (struct stored_file){
        .lines = {.path = strdup(path), .status = *status, .fd = -1, .compressed = ends_with(path, ZSTD_SUFFIX)},
        .format = json ? &json_format : &csv_format,
        .named = named,
        .torn_ms = unfinished_tick(plain, (int)stem_length),
    };
    return file->lines.path || error_no_memory(err);
}

/* Adds the file or else its compressed copy, if either is there. */
static bool add_either(struct stored_files *files, const char *plain, struct error *err)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s" ZSTD_SUFFIX, plain);
    struct stat status;
    bool is_plain = stat(plain, &status) == 0;
    return (!is_plain && stat(path, &status) < 0) || !S_ISREG(status.st_mode) ||
           add_file(files, is_plain ? plain : path, &status, false, err);
}

/* A jsonl output keeps the records of out.jsonl in out.runs.jsonl. */
static bool add_run_records(struct stored_files *files, const char *path, struct error *err)
{
    if (!ends_with(path, ".jsonl"))
        return true;
    char sibling[PATH_MAX];
    snprintf(sibling, sizeof sibling, "%.*s.runs.jsonl", (int)(strlen(path) - strlen(".jsonl")), path);
    return add_either(files, sibling, err);
}

/* A part has a file in both forms while it is being compressed, or if that was cut short. They sort side by side. */
static bool is_second_form(const struct stored_files *files, const FTSENT *entry)
{
    return files->count && entry->fts_level > FTS_ROOTLEVEL && strstr(entry->fts_path, "part-") &&
           strcmp(plain_name(files->items[files->count - 1].lines.path).text, plain_name(entry->fts_path).text) == 0;
}

static int compare_entries(const FTSENT **a, const FTSENT **b)
{
    return strverscmp((*a)->fts_name, (*b)->fts_name);
}

static bool add_entry(struct stored_files *files, FTS *walk, FTSENT *entry, struct error *err)
{
    bool named = entry->fts_level == FTS_ROOTLEVEL;
    if (!named && entry->fts_name[0] == '.') {
        fts_set(walk, entry, FTS_SKIP);
        return true;
    }
    const struct plain_name plain = plain_name(entry->fts_path);
    bool is_recording = ends_with(plain.text, ".csv") || ends_with(plain.text, ".jsonl");
    if (is_second_form(files, entry))
        return true;
    /* It may have been compressed since its folder was listed. */
    if (!named && entry->fts_info == FTS_NS && entry->fts_errno == ENOENT) {
        size_t count = files->count;
        if (is_recording && !add_either(files, plain.text, err))
            return false;
        if (files->count > count || strstr(entry->fts_name, ZSTD_SUFFIX "."))
            return true;
    }
    if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS) {
        errno = entry->fts_errno;
        return error_set_errno(err, named ? STATUS_INVALID : STATUS_FAILED, "cannot read %s", entry->fts_path);
    }
    if (entry->fts_info != FTS_F)
        return !named || S_ISDIR(entry->fts_statp->st_mode) ||
               error_set(err, STATUS_INVALID, "%s is neither a file nor a directory", entry->fts_path);
    if (!named && !is_recording)
        return true;
    return add_file(files, entry->fts_path, entry->fts_statp, named, err) &&
           (!named || add_run_records(files, plain.text, err));
}

bool stored_files_add(struct stored_files *files, const char *path, struct error *err)
{
    FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL, compare_entries);
    if (!walk)
        return error_set_errno(err, STATUS_INVALID, "cannot read \"%s\"", path);
    bool added = true;
    for (FTSENT *entry = NULL; added && (entry = fts_read(walk));)
        added = add_entry(files, walk, entry, err);
    fts_close(walk);
    return added;
}

void stored_files_clear(struct stored_files *files)
{
    for (size_t i = 0; i < files->count; i++) {
        struct stored_file *file = &files->items[i];
        file->format->forget(file->state);
        line_reader_rewind(&file->lines);
        free(file->lines.path);
    }
    free(files->items);
    *files = (struct stored_files){0};
}
