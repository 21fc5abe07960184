/* Where a node's files go, among those of others. */
#pragma once

#include <stdint.h>

/*
 * A path in `directory`, for the caller to free; NULL when memory ran out. Any name is safe: no two get one path, as
 * long as their numbers differ, and none leaves the directory.
 */
char *node_folder(const char *directory, const char *name, uint64_t number);
