/* The directory of a result, which holds no recording until the whole of it is there. */
#pragma once

#include <sensor/base/error.h>

/* Starts zeroed. */
struct destination {
    const char *path;
    char *draft; /* a hidden directory in it, which readers pass over: write there */
    bool made;   /* `path` was not there before */
};

/* Fails if writing to `path`, which need not exist, would add to or change `recording`. */
bool destination_check_apart(const char *path, const char *recording, struct error *err);
/* Refuses a path that holds anything, or that lies in a recording. Cleared by the caller, also after a failure. */
bool destination_open(struct destination *destination, const char *path, const char *recording, struct error *err);
/* Moves what is in the draft into its place. */
bool destination_publish(struct destination *destination, struct error *err);
/* Removes whatever has not been published. */
void destination_clear(struct destination *destination);
