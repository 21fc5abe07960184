/* The processes below one, from /proc. For any thread. */
#pragma once

#include <sensor/base/buffer.h>

#include <sys/types.h>

/* Adds a pid_t for each child of any of its threads, unless `except`, which may be NULL, has it. Adds none if it is
 * gone. */
void process_list_children(pid_t pid, const struct buffer *except, struct buffer *children);
