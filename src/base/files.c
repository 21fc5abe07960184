/* Reads and writes whole files. */
#include <sensor/base/files.h>

#include <sensor/base/buffer.h>
#include <sensor/base/cleanup.h>

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum {
    READ_CHUNK_BYTES = 4096
};

static bool read_to_end(int fd, size_t limit, struct buffer *contents)
{
    for (;;) {
        char *room = buffer_reserve(contents, READ_CHUNK_BYTES);
        if (!room) {
            errno = ENOMEM;
            return false;
        }
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, room, contents->capacity - contents->length));
        if (got <= 0)
            return got == 0;
        contents->length += (size_t)got;
        if (contents->length > limit) {
            errno = EFBIG;
            return false;
        }
    }
}

char *file_read(int dir_fd, const char *path, size_t limit, size_t *size, struct error *err)
{
    auto_buffer struct buffer contents = {0};
    auto_close int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0 || fcntl(fd, F_SETFL, 0) < 0 || !read_to_end(fd, limit, &contents)) {
        error_set_errno(err, STATUS_FAILED, "cannot read %s", path);
        if (err->cause == EFBIG)
            error_advise(err, "the limit is %zu bytes", limit);
        return NULL;
    }
    if (size)
        *size = contents.length;
    return buffer_take_text(&contents); /* cannot fail: the last read left room */
}

bool file_write_all(int fd, const void *bytes, size_t size)
{
    for (const char *rest = bytes; size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, rest, size));
        if (written < 0)
            return false;
        rest += written;
        size -= (size_t)written;
    }
    return true;
}

bool directory_make(const char *path, struct error *err)
{
    auto_free char *partial = strdup(path);
    if (!partial)
        return error_no_memory(err);
    for (char *end = partial + strspn(partial, "/");; end++) {
        end = strchrnul(end, '/');
        bool last = !*end;
        *end = '\0';
        if (mkdir(partial, 0777) < 0 && errno != EEXIST)
            return error_set_errno(err, STATUS_FAILED, "cannot make the directory %s", partial);
        if (last)
            return true;
        *end = '/';
    }
}
