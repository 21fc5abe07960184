/* Cleanup bound to scope, so that early returns are safe. */
#pragma once

#include <dirent.h>
#include <json-c/json_object.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline void cleanup_free(void *pointer)
{
    free(*(void **)pointer);
}

/* Leaves it -1, so it may be called again. */
static inline void cleanup_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static inline void cleanup_fclose(FILE **file)
{
    if (*file)
        fclose(*file);
}

static inline void cleanup_closedir(DIR **dir)
{
    if (*dir)
        closedir(*dir);
}

static inline void cleanup_json(json_object **json)
{
    json_object_put(*json);
}

#define auto_free __attribute__((cleanup(cleanup_free)))
#define auto_close __attribute__((cleanup(cleanup_close)))
#define auto_fclose __attribute__((cleanup(cleanup_fclose)))
#define auto_closedir __attribute__((cleanup(cleanup_closedir)))
#define auto_json __attribute__((cleanup(cleanup_json)))

/* Takes a pointer out of a variable, and so out of its cleanup. */
#define steal(variable)                                                                                                \
    __extension__({                                                                                                    \
        __typeof__(variable) stolen_ = (variable);                                                                     \
        (variable) = NULL;                                                                                             \
        stolen_;                                                                                                       \
    })
