/* Files in the zstd format, written and read as streams. */
#pragma once

#include <sensor/base/error.h>

#include <stdatomic.h>
#include <sys/types.h>

#define ZSTD_SUFFIX ".zst"

/* Compresses a whole file into one frame with a checksum. It fails with the cause ECANCELED once `stop` is set. */
bool zstd_compress_file(int from_fd, int to_fd, const atomic_bool *stop, struct error *err);
/* The size that these bytes would have in such a file; 0 when memory ran out. */
size_t zstd_compressed_size(const void *bytes, size_t size);

/* Keeps its own place in the file, so the descriptor may be closed and opened again between two reads. */
struct zstd_reader;

/* NULL when memory ran out. */
struct zstd_reader *zstd_reader_new(void);
/* Accepts NULL. */
void zstd_reader_free(struct zstd_reader *reader);
/* The next bytes, up to `size`, which is not 0. Returns 0 at the end, and -1 for a file that is damaged or cut short.
 */
ssize_t zstd_read(struct zstd_reader *reader, int fd, void *bytes, size_t size, struct error *err);
