/* Finds the files of a recording. */
#pragma once

#include <sensor/formats/stored_file.h>

/* Starts zeroed. */
struct stored_files {
    struct stored_file *items;
    size_t count;
};

/* Adds a file, or every .csv and .jsonl file below a directory. */
bool stored_files_add(struct stored_files *files, const char *path, struct error *err);
void stored_files_clear(struct stored_files *files);
