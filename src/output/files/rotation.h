/* The closed parts of an output: folders named PREFIXpart-NUMBER-TIME, each with a journal that lists its files. */
#pragma once

#include <sensor/config/config.h>

#include <pthread.h>

struct parts {
    const char *directory; /* for messages */
    const char *prefix;
    const char *journal_name;
    struct rotation_config limits;
    struct compressor *compressor; /* or NULL */
    pthread_mutex_t lock;          /* over the names in a part's folder, which the compressor changes too */
    /* As of the last look at the directory. */
    bool scanned;
    unsigned last_number;
    uint64_t size_bytes; /* of the files that retention may delete; compression may have shrunk them since */
    int64_t oldest_ms;   /* the earliest last tick among the parts; INT64_MAX without any */
};

/* Adds the limits that a retention cap implies: it can only delete parts, so there must be several. */
struct rotation_config rotation_limits(const struct rotation_config *configured);
/* Whether the tick `next_ms` belongs in a new part, after files of that size whose last tick is `last_ms`. */
bool rotation_due(const struct rotation_config *limits, uint64_t size_bytes, int64_t last_ms, int64_t next_ms);

/* Makes the folder that gathers the next part, with a copy of the journal. */
bool parts_prepare(const struct parts *parts, int dir_fd, struct error *err);
/* Moves the listed files into that folder and names it. May be repeated after a crash; does nothing if it is done. */
bool parts_complete(struct parts *parts, int dir_fd, int64_t last_ms, struct error *err);
typedef bool part_visitor(void *context, int part_fd, const char *folder);
/* Calls `visit` with the folder of each part that ends at or after that time, newest first. True as soon as it is. */
bool parts_search(const struct parts *parts, int dir_fd, int64_t from_ms, part_visitor *visit, void *context);
/* Deletes the oldest parts while a cap is exceeded. Cheap when none is. Failures are logged. */
void parts_prune(struct parts *parts, int dir_fd, uint64_t live_bytes, int64_t now_ms);
