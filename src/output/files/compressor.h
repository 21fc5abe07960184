/* The thread that compresses an output's closed parts, while the output goes on writing. */
#pragma once

#include <sensor/base/error.h>

/* What NAME is called until it is whole and becomes NAME.zst. No reader takes it for a recording. */
#define DRAFT_SUFFIX ".zst.tmp"

struct parts;
struct compressor;

/* It sleeps until it is woken. `parts` outlives it. NULL on failure. */
struct compressor *compressor_start(struct parts *parts, struct error *err);
/* Has it go through the parts in that directory. Never waits for a compression. */
void compressor_wake(struct compressor *compressor, int dir_fd);
/* Gives up the file under way, which the next start compresses. Accepts NULL. */
void compressor_stop(struct compressor *compressor);
