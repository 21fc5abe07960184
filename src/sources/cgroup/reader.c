/* Opens, reads and parses each file that some probe names, once for a look. */
#include "reader.h"

#include "sources/perf/perf_group.h"

#include <sensor/base/cleanup.h>

#include <errno.h>
#include <fcntl.h>
#include <string.h>

enum {
    TEXT_BYTES = 1 << 20 /* the I/O of thousands of devices; only what is used takes memory */
};

bool reader_init(struct reader *reader)
{
    reader->text = malloc(TEXT_BYTES);
    reader->firsts = calloc(reader->probe_count + 1, sizeof *reader->firsts);
    reader->own = calloc(reader->probe_count + 1, sizeof *reader->own);
    for (size_t p = 0; reader->firsts && reader->own && p < reader->probe_count; p++) {
        const struct probe *probe = &reader->probes[p];
        const struct probe *first = reader->probes;
        while (strcmp(first->file, probe->file) != 0 || strcmp(first->base, probe->base) != 0)
            first++;
        reader->firsts[p] = (size_t)(first - reader->probes);
        reader->own[p] = first == probe && !reader->system ? probe_own_directory(probe) : NULL;
    }
    return reader->text && reader->firsts && reader->own;
}

void reader_clear(struct reader *reader)
{
    for (size_t p = 0; reader->own && p < reader->probe_count; p++)
        free(reader->own[p]);
    free(reader->own);
    free(reader->text);
    free(reader->firsts);
}

/* Returns an errno value, or 0. */
static int read_text(struct reader *reader, int directory, const char *path)
{
    auto_close int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
    size_t size = 0;
    ssize_t got = -1;
    while (fd >= 0 && (got = read(fd, reader->text + size, TEXT_BYTES - 1 - size)) > 0)
        size += (size_t)got;
    reader->text[size] = '\0';
    if (got < 0)
        return errno == ENODEV ? ENOENT : errno; /* kernfs, for a file that is being removed */
    return size == TEXT_BYTES - 1 ? EFBIG : 0;
}

static int read_file_of(struct reader *reader, size_t p, const struct target *target, int directory)
{
    const struct probe *probe = &reader->probes[p];
    if (!reader->system && !probe->in_sibling)
        return read_text(reader, directory, probe->file);
    char path[3 * PATH_MAX];
    snprintf(path, sizeof path, "%s%s/%s", reader->system ? probe->top : probe->base, target->spec.path, probe->file);
    int cause = read_text(reader, AT_FDCWD, path);
    if (cause != ENOENT || target->spec.kind != TARGET_JOB || !reader->own[p])
        return cause;
    /* A measured command stays below its caller in each hierarchy. */
    snprintf(path, sizeof path, "%s%s/%s", reader->own[p], strrchr(target->spec.path, '/'), probe->file);
    return read_text(reader, AT_FDCWD, path);
}

bool reader_read(void *context, const struct target *target, struct figure *figures)
{
    struct reader *reader = context;
    struct error err;
    auto_close int directory = reader->system ? -1 : cgroup_directory_open(reader->hierarchy, target, &err);
    int failure = reader->system || directory >= 0 ? 0 : err.cause;
    if (failure == ENOENT)
        return false;
    bool missing = false;
    for (size_t first = 0; first < reader->probe_count; first++) {
        if (reader->firsts[first] != first)
            continue;
        int cause = failure ? failure : read_file_of(reader, first, target, directory);
        for (size_t p = first; p < reader->probe_count; p++) {
            if (reader->firsts[p] != first)
                continue;
            figures[p] = (struct figure){.cause = cause};
            if (!cause && !probe_parse(&reader->probes[p], reader->text, &figures[p].value))
                figures[p].cause = ENOENT;
            missing |= figures[p].cause == ENOENT;
        }
    }
    /* A cgroup that is being removed loses its files before its directory. */
    return !missing || reader->system || faccessat(directory, "cgroup.procs", F_OK, 0) == 0 || errno != ENOENT;
}
