/* Decides when a part ends, gathers its files in a folder, and deletes old parts. */
#include "rotation.h"

#include "compressor.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/files.h>
#include <sensor/base/log.h>
#include <sensor/base/threads.h>
#include <sensor/formats/zstd.h>
#include <sensor/output/file_journal.h>

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>

#define TIME_FORMAT "%Y%m%dT%H%M%SZ"
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

enum {
    PARTS_PER_CAP = 4
};

struct rotation_config rotation_limits(const struct rotation_config *configured)
{
    struct rotation_config limits = *configured;
    if (limits.keep_size_bytes && (!limits.size_bytes || limits.size_bytes > limits.keep_size_bytes / 2))
        limits.size_bytes = MAX(1, limits.keep_size_bytes / (limits.size_bytes ? 2 : PARTS_PER_CAP));
    if (limits.keep_for_ms && !limits.every_ms)
        limits.every_ms = MAX(1, limits.keep_for_ms / PARTS_PER_CAP);
    return limits;
}

bool rotation_due(const struct rotation_config *limits, uint64_t size_bytes, int64_t last_ms, int64_t next_ms)
{
    if (limits->size_bytes && size_bytes >= limits->size_bytes)
        return true;
    return limits->every_ms && (uint64_t)last_ms / limits->every_ms != (uint64_t)next_ms / limits->every_ms;
}

static bool parse_part_name(const struct parts *parts, const char *name, unsigned *number, int64_t *last_ms)
{
    size_t length = strlen(parts->prefix);
    if (strncmp(name, parts->prefix, length) || strncmp(name + length, "part-", strlen("part-")))
        return false;
    char *end = NULL;
    *number = (unsigned)strtoul(name + length + strlen("part-"), &end, 10);
    struct tm time = {0};
    end = strptime(end, "-" TIME_FORMAT, &time);
    /* The name leaves out the milliseconds. */
    *last_ms = (timegm(&time) + 1) * MS_PER_S - 1;
    return end && !*end;
}

/* The bytes in one listed file, in whatever forms it is there, which are deleted if asked. */
static int64_t visit_file(const struct parts *parts, int part_fd, const char *folder, const char *file, bool deleting)
{
    static const char *const suffixes[] = {"", DRAFT_SUFFIX, ZSTD_SUFFIX};
    int64_t sizes[COUNT_OF(suffixes)] = {0};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        char name[PATH_MAX];
        snprintf(name, sizeof name, "%s%s", file, suffixes[i]);
        struct stat status;
        if (fstatat(part_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        sizes[i] = status.st_size;
        if (deleting && unlinkat(part_fd, name, 0) < 0 && errno != ENOENT)
            log_warning("cannot delete %s/%s/%s: %s; it no longer counts towards the cap", parts->directory, folder,
                        name, strerror(errno));
    }
    /* While it is being compressed, a file is there twice for a moment. No older part is deleted for that. */
    return MAX(sizes[0], sizes[2]);
}

/* The bytes in the files that the sensor made, which are deleted if asked. -1 if the folder is no part of ours. */
static int64_t visit_part(struct parts *parts, int dir_fd, const char *name, bool deleting)
{
    lock_scope(&parts->lock);
    struct error ignored;
    struct journal_contents journal;
    auto_close int part_fd = openat(dir_fd, name, FOLDER_FLAGS);
    if (part_fd < 0 || !journal_read(part_fd, parts->journal_name, &journal, &ignored))
        return -1;
    int64_t size_bytes = 0;
    bool found = false;
    for (const char *file = NULL; (file = journal_next_entry(&journal, &found));)
        size_bytes += found ? 0 : visit_file(parts, part_fd, name, file, deleting);
    free(journal.text);
    if (deleting) {
        unlinkat(part_fd, parts->journal_name, 0);
        unlinkat(dir_fd, name, AT_REMOVEDIR); /* fails, as it should, if anything else is in it */
    }
    return size_bytes;
}

static bool over_size(const struct parts *parts, uint64_t size_bytes)
{
    return parts->limits.keep_size_bytes && size_bytes > parts->limits.keep_size_bytes;
}

static bool too_old(const struct parts *parts, int64_t last_ms, int64_t now_ms)
{
    return parts->limits.keep_for_ms && last_ms < now_ms && (uint64_t)(now_ms - last_ms) > parts->limits.keep_for_ms;
}

static bool has_cap(const struct parts *parts)
{
    return parts->limits.keep_size_bytes || parts->limits.keep_for_ms;
}

/* Goes from the newest part to the oldest, and deletes from the first that does not fit. */
static void scan_parts(struct parts *parts, int dir_fd, uint64_t live_bytes, int64_t now_ms)
{
    struct dirent **entries = NULL;
    int count = scandirat(dir_fd, ".", &entries, NULL, versionsort);
    parts->scanned = count >= 0;
    parts->size_bytes = 0;
    parts->oldest_ms = INT64_MAX;
    uint64_t seen_bytes = live_bytes;
    while (count-- > 0) {
        auto_free struct dirent *entry = entries[count];
        unsigned number = 0;
        int64_t last_ms = 0;
        if (!parse_part_name(parts, entry->d_name, &number, &last_ms))
            continue;
        parts->last_number = MAX(parts->last_number, number);
        int64_t size_bytes = has_cap(parts) ? visit_part(parts, dir_fd, entry->d_name, false) : -1;
        if (size_bytes < 0)
            continue;
        seen_bytes += (uint64_t)size_bytes;
        if (over_size(parts, seen_bytes) || too_old(parts, last_ms, now_ms)) {
            log_info("deleting %s/%s, which is past the retention cap", parts->directory, entry->d_name);
            visit_part(parts, dir_fd, entry->d_name, true);
        } else {
            parts->size_bytes += (uint64_t)size_bytes;
            parts->oldest_ms = MIN(parts->oldest_ms, last_ms);
        }
    }
    free(entries);
}

bool parts_search(const struct parts *parts, int dir_fd, int64_t from_ms, part_visitor *visit, void *context)
{
    struct dirent **entries = NULL;
    bool found = false;
    for (int count = scandirat(dir_fd, ".", &entries, NULL, versionsort); count-- > 0;) {
        auto_free struct dirent *entry = entries[count];
        unsigned number = 0;
        int64_t last_ms = 0;
        if (found || !parse_part_name(parts, entry->d_name, &number, &last_ms) || last_ms < from_ms)
            continue;
        auto_close int part_fd = openat(dir_fd, entry->d_name, FOLDER_FLAGS);
        found = part_fd >= 0 && visit(context, part_fd, entry->d_name);
    }
    free(entries);
    return found;
}

void parts_prune(struct parts *parts, int dir_fd, uint64_t live_bytes, int64_t now_ms)
{
    if (!has_cap(parts))
        return;
    if (!parts->scanned || (parts->size_bytes && over_size(parts, parts->size_bytes + live_bytes)) ||
        too_old(parts, parts->oldest_ms, now_ms))
        scan_parts(parts, dir_fd, live_bytes, now_ms);
}

static void name_gathering_folder(const struct parts *parts, char name[static PATH_MAX])
{
    snprintf(name, PATH_MAX, "%spart-closing", parts->prefix);
}

bool parts_prepare(const struct parts *parts, int dir_fd, struct error *err)
{
    char folder[PATH_MAX];
    name_gathering_folder(parts, folder);
    size_t size = 0;
    auto_free char *journal = file_read(dir_fd, parts->journal_name, SIZE_MAX, &size, err);
    if (!journal)
        return error_wrap(err, "%s", parts->directory);
    bool made = mkdirat(dir_fd, folder, 0777) == 0 || errno == EEXIST;
    auto_close int folder_fd = made ? openat(dir_fd, folder, FOLDER_FLAGS) : -1;
    int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK;
    auto_close int copy_fd = folder_fd < 0 ? -1 : openat(folder_fd, parts->journal_name, flags, 0666);
    if (copy_fd < 0 || !file_write_all(copy_fd, journal, size))
        return error_set_errno(err, STATUS_FAILED, "cannot make %s/%s", parts->directory, folder);
    return true;
}

static bool gather(const struct parts *parts, int dir_fd, int folder_fd, struct error *err)
{
    struct journal_contents journal;
    if (!journal_read(folder_fd, parts->journal_name, &journal, err))
        return error_wrap(err, "cannot close a part of %s", parts->directory);
    auto_free char *text = journal.text;
    bool found = false;
    for (const char *file = NULL; text && (file = journal_next_entry(&journal, &found));)
        if (renameat(dir_fd, file, folder_fd, file) < 0 && errno != ENOENT)
            return error_set_errno(err, STATUS_FAILED, "cannot move %s/%s into a part", parts->directory, file);
    return true;
}

bool parts_complete(struct parts *parts, int dir_fd, int64_t last_ms, struct error *err)
{
    char folder[PATH_MAX];
    name_gathering_folder(parts, folder);
    auto_close int folder_fd = openat(dir_fd, folder, FOLDER_FLAGS);
    if (folder_fd < 0)
        return errno == ENOENT || error_set_errno(err, STATUS_FAILED, "cannot open %s/%s", parts->directory, folder);
    if (!gather(parts, dir_fd, folder_fd, err))
        return false;
    if (!parts->scanned)
        scan_parts(parts, dir_fd, 0, last_ms);

    char time_text[32] = "";
    struct tm time;
    if (gmtime_r(&(time_t){last_ms / MS_PER_S}, &time))
        strftime(time_text, sizeof time_text, TIME_FORMAT, &time);
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%spart-%06u-%s", parts->prefix, ++parts->last_number, time_text);
    if (renameat(dir_fd, folder, dir_fd, name) < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot make %s/%s", parts->directory, name);
    log_debug("closed %s/%s", parts->directory, name);
    parts->size_bytes += (uint64_t)MAX(0, visit_part(parts, dir_fd, name, false));
    parts->oldest_ms = MIN(parts->oldest_ms, last_ms);
    return true;
}
