/* Finds the files of a recording. */
#pragma once

#include <sensor/recording/recording_source.h>

/* Starts zeroed. */
struct sources {
    struct source *items;
    size_t count;
};

/* Adds a file, or every .csv and .jsonl file below a directory. */
bool sources_add(struct sources *sources, const char *path, struct error *err);
void sources_clear(struct sources *sources);
