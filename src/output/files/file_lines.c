/* Appends to, repairs and rolls back one file of lines. */
#include <sensor/output/file_lines.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/base/log.h>
#include <sensor/base/text.h>
#include <sensor/formats/stored_file.h>
#include <sensor/formats/zstd.h>

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

/* The sensor often runs as root in a directory that others can write to, so it follows no link there. */
#define OPEN_FLAGS (O_RDWR | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NOCTTY | O_NONBLOCK)
#define READ_FLAGS (O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NOCTTY | O_NONBLOCK)

struct line_file *line_file_new(const char *directory, const char *name)
{
    struct line_file *file = calloc(1, sizeof *file);
    if (!file)
        return NULL;
    file->fd = -1;
    file->name = strdup(name);
    file->path = text_format("%s/%s", directory, name);
    if (file->name && file->path)
        return file;
    line_file_free(file);
    return NULL;
}

void line_file_release(struct line_file *file)
{
    cleanup_close(&file->fd);
    file->size = file->committed_size = 0;
    buffer_clear(&file->pending);
}

void line_file_free(struct line_file *file)
{
    line_file_release(file);
    buffer_free(&file->pending);
    free(file->header);
    free(file->path);
    free(file->name);
    free(file);
}

/* `line` ends in a newline or a NUL. A header and a run record have no timestamp at their start. */
static int64_t timestamp_of_line(const char *line)
{
    if (strncmp(line, JSON_TIMESTAMP_KEY, strlen(JSON_TIMESTAMP_KEY)) == 0)
        line += strlen(JSON_TIMESTAMP_KEY);
    return *line >= '0' && *line <= '9' ? strtoll(line, NULL, 10) : NO_TIMESTAMP;
}

/* The offset after the last newline before `end`, or 0. */
static size_t after_last_newline(const char *bytes, size_t end)
{
    const char *newline = memrchr(bytes, '\n', end);
    return newline ? (size_t)(newline - bytes) + 1 : 0;
}

static size_t sound_size(const char *bytes, size_t size, int64_t torn_ms, int64_t *last_ms)
{
    for (size_t end = after_last_newline(bytes, size); end;) {
        size_t start = after_last_newline(bytes, end - 1);
        int64_t timestamp_ms = timestamp_of_line(bytes + start);
        if (timestamp_ms == NO_TIMESTAMP) {
            bool only_a_header = start == 0 && bytes[0] != '{';
            return only_a_header ? 0 : end;
        }
        if (timestamp_ms != torn_ms) {
            *last_ms = MAX(*last_ms, timestamp_ms);
            return end;
        }
        end = start;
    }
    return 0;
}

static bool refuse_foreign(const struct line_file *file, const char *why, struct error *err)
{
    error_format(err, STATUS_FAILED, "cannot write to %s: %s; move it, or choose another place for this output",
                 file->path, why);
    err->cause = EEXIST;
    return false;
}

static bool has_signature(const struct line_file *file, const char *bytes, size_t size)
{
    /* A power cut can leave a new file full of zeros. */
    if (!file->signature || (file->listed && bytes[0] == '\0'))
        return true;
    return memcmp(bytes, file->signature, MIN(size, strlen(file->signature))) == 0;
}

static bool find_sound_size(struct line_file *file, size_t size, int64_t torn_ms, int64_t *last_ms, struct error *err)
{
    if (!size)
        return true;
    char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file->fd, 0);
    if (bytes == MAP_FAILED)
        return error_set_errno(err, STATUS_FAILED, "cannot read %s", file->path);
    bool known = has_signature(file, bytes, size);
    if (known)
        file->size = file->committed_size = sound_size(bytes, size, torn_ms, last_ms);
    munmap(bytes, size);
    return known || refuse_foreign(file, "it holds something other than what the sensor writes there", err);
}

static bool repair(struct line_file *file, int dir_fd, int64_t torn_ms, int64_t *last_ms, struct error *err)
{
    struct stat status;
    if (fstat(file->fd, &status) < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot read %s", file->path);
    if (!S_ISREG(status.st_mode))
        return refuse_foreign(file, "it is not a regular file", err);
    if (!find_sound_size(file, (size_t)status.st_size, torn_ms, last_ms, err))
        return false;
    /* An empty file stays: its owner and mode may have been prepared, or it may be a mount point. */
    if (file->size == (uint64_t)status.st_size)
        return true;
    log_warning("%s: removed the last %llu bytes, which an earlier run left unfinished", file->path,
                (unsigned long long)((uint64_t)status.st_size - file->size));
    return line_file_roll_back(file, dir_fd) || error_set_errno(err, STATUS_FAILED, "cannot repair %s", file->path);
}

bool line_file_resume(struct line_file *file, int dir_fd, int64_t torn_ms, int64_t *last_ms, struct error *err)
{
    line_file_release(file);
    file->fd = openat(dir_fd, file->name, OPEN_FLAGS);
    if (file->fd < 0 && errno == ELOOP)
        return refuse_foreign(file, "it is a symbolic link", err);
    if (file->fd < 0)
        return errno == ENOENT || error_set_errno(err, STATUS_FAILED, "cannot open %s", file->path);
    if (repair(file, dir_fd, torn_ms, last_ms, err))
        return true;
    line_file_release(file);
    return false;
}

bool line_file_suits_header(const struct line_file *file)
{
    if (!file->header || !file->size)
        return true;
    char chunk[256];
    size_t length = strlen(file->header);
    for (size_t at = 0; at < length; at += sizeof chunk) {
        size_t wanted = MIN(sizeof chunk, length - at);
        if (pread(file->fd, chunk, wanted, (off_t)at) != (ssize_t)wanted || memcmp(chunk, file->header + at, wanted))
            return false;
    }
    return true;
}

bool file_has_moved(int fd, const char *path, struct stat *status)
{
    struct stat named;
    return fstat(fd, status) < 0 || stat(path, &named) < 0 || named.st_ino != status->st_ino ||
           named.st_dev != status->st_dev;
}

bool line_file_disturbed(const struct line_file *file)
{
    struct stat status;
    return file->fd >= 0 && (file_has_moved(file->fd, file->path, &status) || (uint64_t)status.st_size != file->size);
}

/* The offset of the first line that is not of an earlier tick. Time never goes back within a file. */
static size_t find_tick(const char *bytes, size_t size, int64_t timestamp_ms)
{
    size_t low = 0;
    for (size_t high = after_last_newline(bytes, size); low < high;) {
        size_t line = after_last_newline(bytes, low + (high - low) / 2);
        if (timestamp_of_line(bytes + line) >= timestamp_ms)
            high = line;
        else
            low = (size_t)((const char *)memchr(bytes + line, '\n', size - line) - bytes) + 1;
    }
    return low;
}

/* A compressed file cannot be bisected, so it is read up to the tick. */
static bool compressed_holds_pending(const struct line_file *file, int dir_fd, int64_t timestamp_ms)
{
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%s" ZSTD_SUFFIX, file->name);
    struct line_reader reader = {.fd = openat(dir_fd, name, READ_FLAGS), .compressed = true};
    struct error ignored;
    size_t matched = 0;
    for (char *line = NULL;
         reader.fd >= 0 && matched < file->pending.length && line_reader_next(&reader, &line, &ignored) && line;) {
        if (!matched && timestamp_of_line(line) < timestamp_ms)
            continue;
        const char *wanted = file->pending.data + matched;
        size_t length = strlen(line);
        if (length >= file->pending.length - matched || wanted[length] != '\n' || memcmp(line, wanted, length) != 0)
            break;
        matched += length + 1;
    }
    line_reader_rewind(&reader);
    return matched == file->pending.length;
}

bool line_file_holds_pending(const struct line_file *file, int dir_fd, int64_t timestamp_ms)
{
    auto_close int fd = openat(dir_fd, file->name, READ_FLAGS);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return compressed_holds_pending(file, dir_fd, timestamp_ms);
    size_t size = (size_t)status.st_size;
    char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return false;
    size_t at = find_tick(bytes, size, timestamp_ms);
    bool holds = size - at >= file->pending.length && memcmp(bytes + at, file->pending.data, file->pending.length) == 0;
    munmap(bytes, size);
    return holds;
}

static bool append(struct line_file *file, const char *bytes, size_t size, struct error *err)
{
    /* Raised first, so that a write that fails half way is rolled back too. */
    file->size += size;
    return file_write_all(file->fd, bytes, size) || error_set_errno(err, STATUS_FAILED, "cannot write %s", file->path);
}

bool line_file_flush(struct line_file *file, int dir_fd, struct error *err)
{
    if (file->pending.failed)
        return error_no_memory(err);
    if (!file->pending.length)
        return true;
    if (file->fd < 0 && (file->fd = openat(dir_fd, file->name, OPEN_FLAGS | O_CREAT | O_EXCL, 0666)) < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot create %s", file->path);
    if (!file->size && file->header && !append(file, file->header, strlen(file->header), err))
        return false;
    if (!append(file, file->pending.data, file->pending.length, err))
        return false;
    buffer_clear(&file->pending);
    return true;
}

bool line_file_roll_back(struct line_file *file, int dir_fd)
{
    buffer_clear(&file->pending);
    if (file->fd < 0)
        return true;
    if (ftruncate(file->fd, (off_t)file->committed_size) < 0)
        return false;
    file->size = file->committed_size;
    if (!file->size && unlinkat(dir_fd, file->name, 0) == 0)
        line_file_release(file);
    return true;
}
