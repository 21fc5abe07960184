/* One file of lines that only grows, and that can be taken back to its last whole tick. */
#pragma once

#include <sensor/base/buffer.h>

#include <sys/stat.h>

enum {
    /* Large enough that system calls cost little, small enough to stay in the cache. */
    WRITE_CHUNK_BYTES = 64 * 1024
};

#define NO_TIMESTAMP INT64_MIN
/* How a JSON report, and a line of targets.jsonl, start. */
#define JSON_TIMESTAMP_KEY "{\"timestamp\":"

struct line_file {
    struct line_file *next;
    char *name;
    char *path;            /* for messages */
    const char *signature; /* how a file of this sort starts; NULL if this run does not write to it */
    char *header;          /* written before the first line; or NULL */
    int fd;                /* -1 while there is no file */
    bool listed;           /* in the journal */
    uint64_t size;
    uint64_t committed_size;
    struct buffer pending; /* whole lines, not yet written */
};

/* Not yet opened. NULL when memory ran out. */
struct line_file *line_file_new(const char *directory, const char *name);
void line_file_free(struct line_file *file);

/*
 * Opens the file if it exists, and cuts off a torn last line and the lines of the tick `torn_ms`; a file left with no
 * row is removed. Raises `last_ms` to its last timestamp. Fails with the cause EEXIST if it lacks its signature.
 */
bool line_file_resume(struct line_file *file, int dir_fd, int64_t torn_ms, int64_t *last_ms, struct error *err);
/* Whether lines that suit `header` may be added. */
bool line_file_suits_header(const struct line_file *file);
/* Whether someone else has removed, moved, cut or extended it. */
bool line_file_disturbed(const struct line_file *file);
/* Whether its namesake in that directory, compressed or not, has `pending` as the first lines of the tick
 * `timestamp_ms`. */
bool line_file_holds_pending(const struct line_file *file, int dir_fd, int64_t timestamp_ms);
/* Writes `pending`, and creates the file if need be. */
bool line_file_flush(struct line_file *file, int dir_fd, struct error *err);
/* Goes back to `committed_size`. False if the file could not be cut. */
bool line_file_roll_back(struct line_file *file, int dir_fd);
/* Closes it; it counts as absent until it is resumed. */
void line_file_release(struct line_file *file);

/* Whether `path` no longer leads to the open file, whose status it gives. */
bool file_has_moved(int fd, const char *path, struct stat *status);
