/* What the fuzz targets share. An input that stands for several files holds them in turn, between form feeds. */
#pragma once

#include <sensor/base/cleanup.h>
#include <sensor/base/error.h>

#include <stdint.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define HOLD(condition)                                                                                                \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            fprintf(stderr, "%s:%d: does not hold: %s\n", __FILE__, __LINE__, #condition);                             \
            abort();                                                                                                   \
        }                                                                                                              \
    } while (0)

/* Makes a directory that goes at exit the working directory, quietens the log, and returns its path. */
char *scratch_enter(void);
void scratch_write(const char *path, const void *bytes, size_t size);
/* Writes a part to each of `paths`, which end in NULL; an empty part is no file. Returns the rest as text, to free. */
char *scratch_scatter(const uint8_t *data, size_t size, const char *const *paths);
/* Whether it is fit for a terminal and for any output. */
bool is_printable(const char *text);
