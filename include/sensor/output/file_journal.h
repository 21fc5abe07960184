/*
 * The hidden file beside an output's files. It is their lock, says what was under way, and lists them:
 *
 *     sensor-files 1
 *     00000001798219800000 writing
 *     +core.csv
 *     =rapl.csv
 *
 * "+" marks a file that the sensor made, and "=" one that it found.
 */
#pragma once

#include <sensor/base/error.h>

#include <stdint.h>

enum activity {
    ACTIVITY_RESTING,
    ACTIVITY_WRITING, /* the tick with the journal's timestamp */
    ACTIVITY_CLOSING, /* a part, whose last tick has the journal's timestamp */
};

struct journal_contents {
    enum activity activity;
    int64_t timestamp_ms;
    char *text; /* for the caller to free */
    char *rest; /* the entries not yet returned */
};

/* An empty file is a resting journal. Fails with the cause EEXIST for another format. */
bool journal_read(int dir_fd, const char *name, struct journal_contents *contents, struct error *err);
/* The next file's name, or NULL. */
const char *journal_next_entry(struct journal_contents *contents, bool *found);

/* These return false with errno set. */
bool journal_mark(int fd, enum activity activity, int64_t timestamp_ms);
/* Only after a mark. */
bool journal_add_entry(int fd, const char *name, bool found);
bool journal_clear_entries(int fd);
