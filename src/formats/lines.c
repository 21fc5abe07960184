/* Splits a file into lines, whichever of LF, CRLF and CR ends them. */
#include <sensor/formats/stored_file.h>

#include "spreadsheet.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>
#include <sensor/base/text.h>
#include <sensor/formats/zstd.h>

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

enum {
    READ_CHUNK_BYTES = 16 * 1024,
    MAX_LINE_BYTES = 16 * 1024 * 1024,
};

void line_reader_park(struct line_reader *reader)
{
    cleanup_close(&reader->fd);
    reader->fd = -1;
    /* Its place could be found again only by reading all that lies before it. */
    if (reader->zstd)
        return;
    buffer_free(&reader->bytes);
    reader->start = reader->plain = 0;
}

void line_reader_rewind(struct line_reader *reader)
{
    zstd_reader_free(steal(reader->zstd));
    line_reader_park(reader);
    reader->offset = reader->unpacked = 0;
    reader->line_number = 0;
}

/* A running sensor may have compressed the part since it was found. */
static void follow_compression(struct line_reader *reader)
{
    auto_free char *path = text_format("%s" ZSTD_SUFFIX, reader->path);
    reader->fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (reader->fd >= 0 && !reader->replaced && fstat(reader->fd, &reader->status) == 0)
        reader->replaced = reader->compressed = true;
}

static bool reopen(struct line_reader *reader, struct error *err)
{
    struct stat status;
    reader->fd = reader->replaced ? -1 : open(reader->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (reader->fd < 0 && (reader->replaced || (errno == ENOENT && !reader->compressed)))
        follow_compression(reader);
    if (reader->fd < 0 && errno != ENOENT)
        return error_set_errno(err, STATUS_FAILED, "cannot read it");
    if (reader->fd < 0 || fstat(reader->fd, &status) < 0 || status.st_ino != reader->status.st_ino)
        return error_set(err, STATUS_FAILED, "it was rotated or deleted while it was being read; try again");
    return true;
}

/* As pread(), but with the error. */
static ssize_t read_at(struct line_reader *reader, char *room, size_t size, off_t position, struct error *err)
{
    if (!reader->compressed && position >= reader->status.st_size)
        return 0;
    if (reader->fd < 0 && !reopen(reader, err))
        return -1;
    if (!reader->compressed) {
        ssize_t got = pread(reader->fd, room, MIN(size, (size_t)(reader->status.st_size - position)), position);
        if (got < 0)
            error_format_errno(err, STATUS_FAILED, "cannot read it");
        return got;
    }
    if (!reader->zstd && !(reader->zstd = zstd_reader_new())) {
        error_no_memory(err);
        return -1;
    }
    for (;;) {
        size_t skipped = (size_t)(position - reader->unpacked);
        ssize_t got = zstd_read(reader->zstd, reader->fd, room, skipped ? MIN(size, skipped) : size, err);
        reader->unpacked += MAX(got, 0);
        if (got <= 0 || !skipped)
            return got;
    }
}

/* Sets `ended` instead when there is no more. */
static bool read_more(struct line_reader *reader, bool *ended, struct error *err)
{
    struct buffer *bytes = &reader->bytes;
    size_t held = bytes->length - reader->start;
    if (held > MAX_LINE_BYTES)
        return error_set(err, STATUS_FAILED, "the next line is longer than 16 MiB, which is the limit");
    if (reader->start && bytes->data)
        memmove(bytes->data, bytes->data + reader->start, held);
    bytes->length = held;
    reader->start = 0;

    off_t position = reader->offset + (off_t)held;
    size_t wanted = MAX(held, READ_CHUNK_BYTES);
    if (!reader->compressed)
        wanted = MIN(wanted, (size_t)(reader->status.st_size - position));
    char *room = buffer_reserve(bytes, wanted + 1 + LINE_PADDING_BYTES);
    if (!room)
        return error_no_memory(err);
    ssize_t got = read_at(reader, room, wanted, position, err);
    if (got < 0)
        return false;
    bytes->length += (size_t)got;
    memset(room + got, 0, 1 + LINE_PADDING_BYTES);
    reader->plain = (size_t)(strchrnul(bytes->data, '\r') - bytes->data);
    *ended = got == 0;
    return true;
}

static bool next_of_any_sort(struct line_reader *reader, char **line, struct error *err)
{
    bool ended = false;
    size_t held = reader->bytes.data ? reader->bytes.length - reader->start : 0;
    size_t length = held ? strcspn(reader->bytes.data + reader->start, "\r\n") : 0;
    /* One byte more than the line and its end tells CR from CRLF. */
    while (length + 1 >= held && !ended) {
        if (!read_more(reader, &ended, err))
            return false;
        held = reader->bytes.length;
        length = strcspn(reader->bytes.data, "\r\n");
    }
    *line = held ? reader->bytes.data + reader->start : NULL;
    if (!*line)
        return true;
    reader->line_number++;
    char *end = *line + length;
    reader->unterminated = length == held;
    if (!reader->unterminated && !*end)
        return error_set(err, STATUS_FAILED, "a NUL byte: the file is damaged, or is not UTF-8 (save it as UTF-8)");
    size_t taken = length + !reader->unterminated + (end[0] == '\r' && end[1] == '\n');
    *end = '\0';
    if (reader->offset == 0)
        *line = spreadsheet_first_line(*line);
    reader->length = (size_t)(end - *line);
    reader->start += taken;
    reader->offset += (off_t)taken;
    return true;
}

bool line_reader_next(struct line_reader *reader, char **line, struct error *err)
{
    char *start = reader->offset && reader->start < reader->plain ? reader->bytes.data + reader->start : NULL;
    char *end = start ? memchr(start, '\n', reader->plain - reader->start) : NULL;
    if (!end)
        return next_of_any_sort(reader, line, err);
    *end = '\0';
    *line = start;
    reader->line_number++;
    reader->unterminated = false;
    reader->length = (size_t)(end - start);
    reader->start += reader->length + 1;
    reader->offset += (off_t)reader->length + 1;
    return true;
}

void stored_file_warn(const struct stored_file *file, const char *message)
{
    if (!file->quiet)
        log_warning("%s, line %zu: %s", file->lines.path, file->lines.line_number, message);
}
