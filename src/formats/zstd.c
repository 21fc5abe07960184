/* Drives libzstd. */
#include <sensor/formats/zstd.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>

#include <errno.h>
#include <sys/stat.h>
#include <zstd.h>

enum {
    CHUNK_BYTES = 32 * 1024,
    LEVEL = 3,
    /* A reader needs this much for each file that it has open. Names repeat well within it, and readings never. */
    WINDOW_LOG = 17,
    /* Shorter matches in digits are chance, and cost more than they save. */
    MIN_MATCH = 7,
};

static void free_context(ZSTD_CCtx **context)
{
    ZSTD_freeCCtx(*context);
}

#define auto_context __attribute__((cleanup(free_context)))

static ZSTD_CCtx *new_context(void)
{
    ZSTD_CCtx *context = ZSTD_createCCtx();
    if (!context)
        return NULL;
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(context, ZSTD_c_windowLog, WINDOW_LOG);
    ZSTD_CCtx_setParameter(context, ZSTD_c_minMatch, MIN_MATCH);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    return context;
}

/* Input without bytes ends the frame. */
static bool compress_chunk(ZSTD_CCtx *context, ZSTD_inBuffer in, int fd, struct error *err)
{
    char bytes[CHUNK_BYTES];
    for (size_t left = 1; in.size ? in.pos < in.size : left;) {
        ZSTD_outBuffer out = {bytes, sizeof bytes, 0};
        left = ZSTD_compressStream2(context, &out, &in, in.size ? ZSTD_e_continue : ZSTD_e_end);
        if (ZSTD_isError(left))
            return error_set(err, STATUS_FAILED, "%s", ZSTD_getErrorName(left));
        if (!file_write_all(fd, bytes, out.pos))
            return error_set_errno(err, STATUS_FAILED, "cannot write");
    }
    return true;
}

bool zstd_compress_file(int from_fd, int to_fd, const atomic_bool *stop, struct error *err)
{
    struct stat status;
    if (fstat(from_fd, &status) < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot read");
    auto_context ZSTD_CCtx *context = new_context();
    if (!context)
        return error_no_memory(err);
    ZSTD_CCtx_setPledgedSrcSize(context, (unsigned long long)status.st_size);
    char bytes[CHUNK_BYTES];
    for (ssize_t got = 1; got;) {
        errno = ECANCELED;
        if (atomic_load(stop) || (got = read(from_fd, bytes, sizeof bytes)) < 0)
            return error_set_errno(err, STATUS_FAILED, "cannot read");
        if (!compress_chunk(context, (ZSTD_inBuffer){bytes, (size_t)got, 0}, to_fd, err))
            return false;
    }
    return true;
}

size_t zstd_compressed_size(const void *bytes, size_t size)
{
    auto_context ZSTD_CCtx *context = new_context();
    auto_free char *room = malloc(ZSTD_compressBound(size));
    size_t result = context && room ? ZSTD_compress2(context, room, ZSTD_compressBound(size), bytes, size) : 0;
    return ZSTD_isError(result) ? 0 : result;
}

struct zstd_reader {
    ZSTD_DCtx *context;
    off_t offset;
    bool at_frame_end;
    ZSTD_inBuffer in;
    char bytes[CHUNK_BYTES];
};

struct zstd_reader *zstd_reader_new(void)
{
    struct zstd_reader *reader = calloc(1, sizeof *reader);
    if (reader && !(reader->context = ZSTD_createDCtx()))
        free(steal(reader));
    return reader;
}

void zstd_reader_free(struct zstd_reader *reader)
{
    if (reader)
        ZSTD_freeDCtx(reader->context);
    free(reader);
}

ssize_t zstd_read(struct zstd_reader *reader, int fd, void *bytes, size_t size, struct error *err)
{
    ZSTD_outBuffer out = {bytes, size, 0};
    while (!out.pos) {
        if (reader->in.pos == reader->in.size) {
            ssize_t got = pread(fd, reader->bytes, sizeof reader->bytes, reader->offset);
            if (got < 0) {
                error_format_errno(err, STATUS_FAILED, "cannot read it");
                return -1;
            }
            reader->offset += got;
            reader->in = (ZSTD_inBuffer){reader->bytes, (size_t)got, 0};
        }
        if (!reader->in.size && reader->at_frame_end)
            return 0;
        size_t left = ZSTD_decompressStream(reader->context, &out, &reader->in);
        reader->at_frame_end = !left;
        if (ZSTD_isError(left) || (!reader->in.size && !out.pos && left)) {
            error_format(err, STATUS_FAILED, "the compressed file is %s%s; restore it, or move its folder away",
                         ZSTD_isError(left) ? "damaged: " : "cut short",
                         ZSTD_isError(left) ? ZSTD_getErrorName(left) : "");
            return -1;
        }
    }
    return (ssize_t)out.pos;
}
