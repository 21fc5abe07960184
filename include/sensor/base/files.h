/* Whole small files, and whole writes, from any thread. An error has errno as its cause. */
#pragma once

#include <sensor/base/error.h>

#include <stddef.h>

/*
 * The contents of `path` (relative to `dir_fd`, which may be AT_FDCWD) with a NUL after them, for the caller to free.
 * A file over `limit` bytes fails with the cause EFBIG. `size` may be NULL. Never waits for a FIFO to get a writer.
 */
char *file_read(int dir_fd, const char *path, size_t limit, size_t *size, struct error *err);
/* Writes everything, or returns false with errno set. */
bool file_write_all(int fd, const void *bytes, size_t size);
/* Like `mkdir -p`. A failure leaves the directories made so far. */
bool directory_make(const char *path, struct error *err);
