/* How two paths lie to each other, by their text alone. A directory has no trailing slash; the root is "" or "/". */
#pragma once

#include <stdbool.h>

/* What follows `directory` in `path`, or NULL if the path is not at or below it. */
const char *path_below(const char *path, const char *directory);
/* Whether it is below the directory, and not the directory itself. */
bool path_is_inside(const char *path, const char *directory);
