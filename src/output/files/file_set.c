/* Keeps an output's files consistent with each other through crashes, full disks and rotation. */
#include "file_set.h"

#include "compressor.h"
#include "rotation.h"
#include "standing_records.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/files.h>
#include <sensor/base/log.h>
#include <sensor/base/text.h>
#include <sensor/output/file_journal.h>

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>

struct file_set {
    char *directory;
    char *stem;
    char *journal_name;
    char *journal_path;
    int dir_fd;
    int journal_fd;
    bool loaded;       /* the members below, and the files' own, agree with the disk */
    int64_t last_ms;   /* the last tick in the open files */
    int64_t stored_ms; /* the last tick stored, even if its part is closed */
    bool header_changed;
    struct line_file *files;
    struct line_file *runs;
    struct parts parts;
    int64_t placed_ms; /* a record has already settled that this tick goes into the open part */
    bool comparing;    /* what is pending is not to be written */
    struct standing_record *standing;
};

static bool journal_failed(const struct file_set *set, struct error *err)
{
    return error_set_errno(err, STATUS_FAILED, "cannot write %s", set->journal_path);
}

static bool mark(const struct file_set *set, enum activity activity, int64_t timestamp_ms, struct error *err)
{
    return journal_mark(set->journal_fd, activity, timestamp_ms) || journal_failed(set, err);
}

static struct line_file *file_named(struct file_set *set, const char *name)
{
    struct line_file **link = &set->files;
    while (*link && strcmp((*link)->name, name))
        link = &(*link)->next;
    if (!*link)
        *link = line_file_new(set->directory, name);
    return *link;
}

static void unlock(struct file_set *set)
{
    cleanup_close(&set->journal_fd);
    cleanup_close(&set->dir_fd);
    set->loaded = set->parts.scanned = false;
}

static bool lock(struct file_set *set, struct error *err)
{
    if (!directory_make(set->directory, err))
        return false;
    set->dir_fd = open(set->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (set->dir_fd >= 0)
        set->journal_fd = openat(set->dir_fd, set->journal_name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (set->journal_fd >= 0 && flock(set->journal_fd, LOCK_EX | LOCK_NB) == 0) {
        if (set->parts.compressor)
            compressor_wake(set->parts.compressor, set->dir_fd);
        return true;
    }
    if (errno == EWOULDBLOCK) {
        error_format(err, STATUS_FAILED, "another sensor is writing to %s%s%s%s; stop it, or give each its own %s",
                     set->directory, *set->stem ? "/" : "", set->stem, *set->stem ? "*" : "",
                     *set->stem ? "file" : "directory");
        err->cause = EEXIST;
    } else {
        error_format_errno(err, STATUS_FAILED, "cannot write in the directory %s", set->directory);
    }
    unlock(set);
    return false;
}

static bool list_file(struct file_set *set, struct line_file *file, bool found, struct error *err)
{
    if (!journal_add_entry(set->journal_fd, file->name, found))
        return journal_failed(set, err);
    file->listed = true;
    return true;
}

/* Every step can be repeated, so the next start finishes what a crash cut short. */
static bool finish_closing(struct file_set *set, int64_t last_ms, struct error *err)
{
    if (!parts_complete(&set->parts, set->dir_fd, last_ms, err))
        return false;
    if (set->parts.compressor)
        compressor_wake(set->parts.compressor, set->dir_fd);
    for (struct line_file *file = set->files; file; file = file->next) {
        line_file_release(file);
        file->listed = false;
    }
    set->last_ms = NO_TIMESTAMP;
    set->header_changed = false;
    return journal_clear_entries(set->journal_fd) || journal_failed(set, err);
}

static bool close_part(struct file_set *set, struct error *err)
{
    int64_t last_ms = set->last_ms == NO_TIMESTAMP ? clock_wall_ns() / NS_PER_MS : set->last_ms;
    set->loaded = parts_prepare(&set->parts, set->dir_fd, err) && mark(set, ACTIVITY_CLOSING, last_ms, err) &&
                  finish_closing(set, last_ms, err) && mark(set, ACTIVITY_RESTING, set->stored_ms, err);
    return set->loaded;
}

static bool resume_files(struct file_set *set, int64_t torn_ms, struct error *err)
{
    set->last_ms = NO_TIMESTAMP;
    set->header_changed = false;
    for (struct line_file *file = set->files; file; file = file->next) {
        if (!file->listed && !file->signature)
            continue;
        if (!line_file_resume(file, set->dir_fd, torn_ms, &set->last_ms, err))
            return false;
        if (!line_file_suits_header(file)) {
            log_info("%s has other columns; the files so far move into a part of their own", file->path);
            set->header_changed = true;
        }
    }
    return true;
}

static bool load(struct file_set *set, struct error *err)
{
    struct journal_contents journal;
    if (!journal_read(set->dir_fd, set->journal_name, &journal, err))
        return error_wrap(err, "%s", set->directory);
    auto_free char *text = journal.text;
    for (struct line_file *file = set->files; file; file = file->next)
        file->listed = false;
    bool found = false;
    for (const char *name = NULL; text && (name = journal_next_entry(&journal, &found));) {
        struct line_file *file = file_named(set, name);
        if (!file)
            return error_no_memory(err);
        file->listed = true;
    }
    if (journal.activity == ACTIVITY_CLOSING && !finish_closing(set, journal.timestamp_ms, err))
        return false;
    bool torn = journal.activity == ACTIVITY_WRITING;
    if (!resume_files(set, torn ? journal.timestamp_ms : NO_TIMESTAMP, err))
        return false;
    if (set->last_ms != NO_TIMESTAMP)
        set->stored_ms = set->last_ms;
    else if (!torn)
        set->stored_ms = journal.timestamp_ms;
    if (!mark(set, ACTIVITY_RESTING, set->stored_ms, err))
        return false;
    for (struct line_file *file = set->files; file; file = file->next)
        if (file->size && !file->listed && !list_file(set, file, true, err))
            return false;
    set->loaded = true;
    return true;
}

/* Rows written to a file that someone has deleted, or moved as logrotate does, would be lost without a word. */
static void notice_interference(struct file_set *set)
{
    struct stat status;
    if (file_has_moved(set->journal_fd, set->journal_path, &status)) {
        log_warning("%s was removed or moved; starting the files anew", set->journal_path);
        unlock(set);
    }
    for (const struct line_file *file = set->files; set->loaded && file; file = file->next) {
        if (line_file_disturbed(file)) {
            log_warning("%s was removed, moved or changed by another program; opening it again", file->path);
            set->loaded = false;
        }
    }
}

static bool make_ready(struct file_set *set, struct error *err)
{
    if (set->journal_fd >= 0)
        notice_interference(set);
    return (set->journal_fd >= 0 || lock(set, err)) && (set->loaded || load(set, err)) &&
           (!set->header_changed || close_part(set, err));
}

static bool lacks_room(const struct error *err)
{
    return err->cause == ENOSPC || err->cause == EDQUOT || err->cause == EFBIG;
}

bool file_set_check(struct file_set *set, struct error *err)
{
    return make_ready(set, err) || lacks_room(err);
}

static bool name_files(struct file_set *set, const char *directory, const char *stem)
{
    set->journal_name = text_format(".%ssensor-files", stem);
    set->journal_path = text_format("%s/.%ssensor-files", directory, stem);
    auto_free char *runs_name = text_format("%sruns.jsonl", stem);
    set->directory = strdup(directory);
    set->stem = strdup(stem);
    if (set->journal_name && set->journal_path && runs_name && set->directory && set->stem)
        set->runs = file_set_declare(set, runs_name, "{", NULL);
    return set->runs != NULL;
}

struct file_set *file_set_open(const char *directory, const char *stem, const struct output_config *output,
                               struct error *err)
{
    struct file_set *set = calloc(1, sizeof *set);
    if (set)
        set->dir_fd = set->journal_fd = -1;
    if (!set || !name_files(set, directory, stem)) {
        file_set_close(set);
        error_no_memory(err);
        return NULL;
    }
    set->parts = (struct parts){.directory = set->directory,
                                .prefix = set->stem,
                                .journal_name = set->journal_name,
                                .limits = rotation_limits(&output->rotation),
                                .lock = PTHREAD_MUTEX_INITIALIZER};
    set->placed_ms = NO_TIMESTAMP;
    if ((!output->rotation.compress || (set->parts.compressor = compressor_start(&set->parts, err))) &&
        (lock(set, err) || lacks_room(err)))
        return set;
    file_set_close(set);
    return NULL;
}

void file_set_close(struct file_set *set)
{
    if (!set)
        return;
    compressor_stop(set->parts.compressor);
    for (struct line_file *file = set->files, *next = NULL; file; file = next) {
        next = file->next;
        line_file_free(file);
    }
    unlock(set);
    standing_records_clear(&set->standing);
    free(set->journal_path);
    free(set->journal_name);
    free(set->stem);
    free(set->directory);
    free(set);
}

struct line_file *file_set_declare(struct file_set *set, const char *name, const char *signature, const char *header)
{
    struct line_file *file = file_named(set, name);
    if (!file || (file->signature && (!header || (file->header && strcmp(file->header, header) == 0))))
        return file;
    char *copy = header ? strdup(header) : NULL;
    if (header && !copy)
        return NULL;
    free(file->header);
    file->header = copy;
    file->signature = signature;
    set->loaded = false;
    return file;
}

static bool flush_from(struct file_set *set, size_t min_bytes, struct error *err)
{
    for (struct line_file *file = set->files; file; file = file->next) {
        if (file->pending.length < min_bytes && !file->pending.failed)
            continue;
        if ((!file->listed && !list_file(set, file, false, err)) || !line_file_flush(file, set->dir_fd, err))
            return false;
    }
    return true;
}

bool file_set_drain(struct file_set *set, struct error *err)
{
    return set->comparing || flush_from(set, WRITE_CHUNK_BYTES, err);
}

static enum sink_result commit(struct file_set *set)
{
    for (struct line_file *file = set->files; file; file = file->next)
        file->committed_size = file->size;
    return SINK_DONE;
}

static enum sink_result roll_back(struct file_set *set, const struct error *err)
{
    for (struct line_file *file = set->files; file; file = file->next) {
        /* If a file cannot be cut now, the journal still names the tick, and the next load tries again. */
        if (set->dir_fd >= 0 && (file->size != file->committed_size || !file->size))
            line_file_roll_back(file, set->dir_fd);
        buffer_clear(&file->pending);
    }
    set->loaded = false;
    return err->cause == EEXIST || err->cause == ENAMETOOLONG ? SINK_FATAL : SINK_RETRY;
}

static uint64_t live_bytes(const struct file_set *set)
{
    uint64_t size_bytes = 0;
    for (const struct line_file *file = set->files; file; file = file->next)
        size_bytes += file->size;
    return size_bytes;
}

static bool rotate_if_due(struct file_set *set, int64_t timestamp_ms, struct error *err)
{
    /* First, as it may be what frees a full disk. */
    parts_prune(&set->parts, set->dir_fd, live_bytes(set), timestamp_ms);
    if (set->last_ms == NO_TIMESTAMP || live_bytes(set) == set->runs->size || timestamp_ms == set->placed_ms)
        return true;
    if (timestamp_ms <= set->last_ms)
        log_warning("%s already has later timestamps, as when a spool is replayed or the clock was set back; the files "
                    "so far move into a part of their own",
                    set->directory);
    else if (!rotation_due(&set->parts.limits, live_bytes(set), set->last_ms, timestamp_ms))
        return true;
    return close_part(set, err);
}

static void repeat_run_records(struct file_set *set, int64_t timestamp_ms)
{
    if (!set->runs->size)
        standing_records_repeat(set->standing, timestamp_ms, &set->runs->pending);
}

struct wanted_lines {
    const struct line_file *file;
    int64_t timestamp_ms;
};

static bool holds_lines(void *context, int dir_fd, UNUSED const char *folder)
{
    const struct wanted_lines *wanted = context;
    return line_file_holds_pending(wanted->file, dir_fd, wanted->timestamp_ms);
}

/*
 * A run that is killed may have stored ticks that its spool still holds. An old timestamp does not prove that: the
 * spool may be another output's. So the files are searched for the very lines of the tick's first report.
 */
static bool is_stored(struct file_set *set, const struct tick *tick, tick_writer *write, void *sink)
{
    struct tick head = {.schema = tick->schema,
                        .timestamp_ms = tick->timestamp_ms,
                        .interval_ns = tick->interval_ns,
                        .report_count = MIN(1, tick->report_count),
                        .reports = tick->reports};
    struct error ignored;
    set->comparing = true;
    write(sink, &head, &ignored);
    set->comparing = false;
    struct wanted_lines wanted = {.timestamp_ms = tick->timestamp_ms};
    for (const struct line_file *file = set->files; file; file = file->next)
        if (file->pending.length) /* files of readings are declared last */
            wanted.file = file;
    bool stored = wanted.file && (holds_lines(&wanted, set->dir_fd, NULL) ||
                                  parts_search(&set->parts, set->dir_fd, tick->timestamp_ms, holds_lines, &wanted));
    for (struct line_file *file = set->files; file; file = file->next)
        buffer_clear(&file->pending);
    return stored || !tick->report_count;
}

enum sink_result file_set_write_tick(struct file_set *set, const struct tick *tick, tick_writer *write, void *sink,
                                     struct error *err)
{
    int64_t timestamp_ms = tick->timestamp_ms;
    if (!make_ready(set, err))
        return roll_back(set, err);
    if (timestamp_ms <= set->stored_ms && is_stored(set, tick, write, sink))
        return SINK_DONE;
    if (!rotate_if_due(set, timestamp_ms, err) || !mark(set, ACTIVITY_WRITING, timestamp_ms, err))
        return roll_back(set, err);
    repeat_run_records(set, timestamp_ms);
    if (!write(sink, tick, err) || !flush_from(set, 1, err) || !mark(set, ACTIVITY_RESTING, timestamp_ms, err))
        return roll_back(set, err);
    set->last_ms = set->stored_ms = timestamp_ms;
    parts_prune(&set->parts, set->dir_fd, live_bytes(set), timestamp_ms);
    return commit(set);
}

enum sink_result file_set_write_record(struct file_set *set, const char *json, struct error *err)
{
    struct record_role role = record_role_of(json);
    if (!make_ready(set, err))
        return roll_back(set, err);
    /* A record goes into the part of the tick that it tells of: retention must not separate them. */
    bool goes_back = role.timestamp_ms < set->last_ms;
    bool places = role.of_next_tick ? role.timestamp_ms != set->last_ms : role.starts_run && goes_back;
    if (places && !rotate_if_due(set, role.timestamp_ms, err))
        return roll_back(set, err);
    if (places)
        set->placed_ms = role.timestamp_ms;
    if (!role.starts_run)
        repeat_run_records(set, role.timestamp_ms);
    buffer_printf(&set->runs->pending, "%s\n", json);
    if (!flush_from(set, 1, err))
        return roll_back(set, err);
    standing_records_note(&set->standing, json, &role);
    return commit(set);
}
