/* Reads and writes the journal of an output's files. */
#include <sensor/output/file_journal.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#define VERSION_LINE "sensor-files 1\n"

enum {
    /* The timestamp comes first, so that a short write cannot call the previous tick unfinished. */
    TIMESTAMP_LENGTH = sizeof "00000001798219800000 " - 1,
    ACTIVITY_LENGTH = sizeof "resting" - 1,
    /* Of fixed width, so that a mark is one write in place, which needs no room on a full disk. */
    HEAD_LENGTH = sizeof VERSION_LINE - 1 + TIMESTAMP_LENGTH + ACTIVITY_LENGTH + 1,
    JOURNAL_MAX_BYTES = 1024 * 1024,
};

static const char *const activity_names[] = {
    [ACTIVITY_RESTING] = "resting",
    [ACTIVITY_WRITING] = "writing",
    [ACTIVITY_CLOSING] = "closing",
};

bool journal_read(int dir_fd, const char *name, struct journal_contents *contents, struct error *err)
{
    *contents = (struct journal_contents){.text = file_read(dir_fd, name, JOURNAL_MAX_BYTES, NULL, err)};
    if (!contents->text)
        return false;
    size_t size = strlen(contents->text);
    if (strncmp(contents->text, VERSION_LINE, size < strlen(VERSION_LINE) ? size : strlen(VERSION_LINE))) {
        error_format(err, STATUS_FAILED, "%s is not in a format that this version knows; choose another directory",
                     name);
        err->cause = EEXIST;
        free(steal(contents->text));
        return false;
    }
    if (size < HEAD_LENGTH)
        return true;
    const char *mark = contents->text + strlen(VERSION_LINE);
    for (size_t i = 0; i < COUNT_OF(activity_names); i++)
        if (strncmp(mark + TIMESTAMP_LENGTH, activity_names[i], ACTIVITY_LENGTH) == 0)
            contents->activity = (enum activity)i;
    contents->timestamp_ms = strtoll(mark, NULL, 10);
    contents->rest = contents->text + HEAD_LENGTH;
    return true;
}

const char *journal_next_entry(struct journal_contents *contents, bool *found)
{
    for (;;) {
        const char *line = strsep(&contents->rest, "\n");
        if (!contents->rest)
            return NULL;
        /* A name with a slash could make a planted journal reach outside the directory. */
        if ((line[0] == '+' || line[0] == '=') && line[1] && !strchr(line, '/')) {
            *found = line[0] == '=';
            return line + 1;
        }
    }
}

static bool write_at(int fd, const char *bytes, size_t size, off_t offset)
{
    ssize_t written = pwrite(fd, bytes, size, offset);
    if (written >= 0 && (size_t)written < size)
        errno = ENOSPC;
    return written == (ssize_t)size;
}

bool journal_mark(int fd, enum activity activity, int64_t timestamp_ms)
{
    char head[HEAD_LENGTH + 1];
    snprintf(head, sizeof head, VERSION_LINE "%020" PRId64 " %s\n", timestamp_ms, activity_names[activity]);
    return write_at(fd, head, HEAD_LENGTH, 0);
}

bool journal_add_entry(int fd, const char *name, bool found)
{
    char line[NAME_MAX + 3];
    snprintf(line, sizeof line, "%c%s\n", found ? '=' : '+', name);
    off_t end = lseek(fd, 0, SEEK_END);
    if (end < 0)
        return false;
    if (write_at(fd, line, strlen(line), end))
        return true;
    int cause = errno;
    if (ftruncate(fd, end) == 0)
        errno = cause;
    return false;
}

bool journal_clear_entries(int fd)
{
    return ftruncate(fd, HEAD_LENGTH) == 0;
}
