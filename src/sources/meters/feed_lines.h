/* The lines that other programs write to a FIFO or a file. It never waits for them. */
#pragma once

#include <sensor/base/error.h>

#include <stdint.h>
#include <sys/stat.h>

enum {
    FEED_BUFFER_BYTES = 16 * 1024,
    FEED_LINE_BYTES = 256,
    FEED_TAIL_BYTES = 64,
};

/* Starts zeroed but for `path`, which its owner frees, `spares_fifo`, and the two descriptors, which are -1. */
struct feed_lines {
    char *path;
    bool spares_fifo; /* a FIFO is not even opened, as that would wake its writer, and then break its pipe */
    int fifo;
    int claim;          /* holds a lock on the FIFO, which keeps other sensors from its lines */
    bool from_before;   /* the lines were in the file at the first look */
    int64_t written_ns; /* by the wall clock: when they were written, as far as is known */
    int64_t again_ns;   /* when there is none: the monotonic time at which to ask again, */
    int wait_fd;        /* or a descriptor to wait for, or -1 */

    struct stat seen; /* at the last look */
    bool looked;
    int64_t changed_ns; /* when the file last changed, or the FIFO was last at its end */
    bool unfinished;    /* the whole file is one line without its end, which was not taken */
    bool overlong;      /* the start of the next line is lost */
    int64_t rest_until_ns;
    off_t offset;               /* where the file's first line that was not taken starts */
    char tail[FEED_TAIL_BYTES]; /* the file's last bytes, which tell an addition from a new content */
    size_t start;
    size_t end;
    char text[FEED_BUFFER_BYTES + 1];
    char line[FEED_LINE_BYTES];
};

/*
 * Lends the next line without its newline, and leaves it there; `*line` is NULL if there is none. A line that is too
 * long, or is no text, comes as "...".
 */
bool feed_lines_peek(struct feed_lines *lines, const char **line, struct error *err);
/* Closes its descriptors. */
void feed_lines_close(struct feed_lines *lines);
/* Drops the line that was lent. */
void feed_lines_pop(struct feed_lines *lines);
