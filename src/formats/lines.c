/* Splits a file into lines, whichever of LF, CRLF and CR ends them. */
#include <sensor/formats/stored_file.h>

#include "spreadsheet.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>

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
    buffer_free(&reader->bytes);
    reader->start = 0;
}

void line_reader_rewind(struct line_reader *reader)
{
    line_reader_park(reader);
    reader->offset = 0;
    reader->line_number = 0;
}

static bool reopen(struct line_reader *reader, struct error *err)
{
    struct stat status;
    reader->fd = open(reader->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (reader->fd < 0 && errno != ENOENT)
        return error_set_errno(err, STATUS_FAILED, "cannot read it");
    if (reader->fd < 0 || fstat(reader->fd, &status) < 0 || status.st_ino != reader->status.st_ino)
        return error_set(err, STATUS_FAILED, "it was rotated or deleted while it was being read; try again");
    return true;
}

/* Sets `ended` instead when there is no more. */
static bool read_more(struct line_reader *reader, bool *ended, struct error *err)
{
    struct buffer *bytes = &reader->bytes;
    size_t held = bytes->length - reader->start;
    if (held > MAX_LINE_BYTES)
        return error_set(err, STATUS_FAILED, "the next line is longer than 16 MiB, which is the limit");
    if (reader->start)
        memmove(bytes->data, bytes->data + reader->start, held);
    bytes->length = held;
    reader->start = 0;

    off_t position = reader->offset + (off_t)held;
    size_t wanted = MIN(MAX(held, READ_CHUNK_BYTES), (size_t)(reader->status.st_size - position));
    char *room = buffer_reserve(bytes, wanted + 1);
    if (!room)
        return error_no_memory(err);
    if (wanted && reader->fd < 0 && !reopen(reader, err))
        return false;
    ssize_t got = wanted ? pread(reader->fd, room, wanted, position) : 0;
    if (got < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot read it");
    bytes->length += (size_t)got;
    room[got] = '\0';
    *ended = got == 0;
    return true;
}

bool line_reader_next(struct line_reader *reader, char **line, struct error *err)
{
    bool ended = false;
    size_t held = reader->bytes.length - reader->start;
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
    reader->start += taken;
    reader->offset += (off_t)taken;
    return true;
}

void stored_file_warn(const struct stored_file *file, const char *message)
{
    if (!file->quiet)
        log_warning("%s, line %zu: %s", file->lines.path, file->lines.line_number, message);
}
