/* The way of the log's text to standard error. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Writes the text in one piece, or after log_never_wait() queues it. */
void log_queue_add(const char *text, size_t size);
/* Waits until all is written, or until the monotonic deadline. */
void log_queue_drain(int64_t deadline_ns);
