/* Loads of rising size and of several sorts, in threads of this process. */
#pragma once

#include <sensor/host/host.h>

struct ladder;

extern const size_t ladder_step_count;

/* Starts a resting thread on each CPU that this process may use. NULL on failure. */
struct ladder *ladder_new(const struct host *host, struct error *err);
/* Ends the threads. Accepts NULL. */
void ladder_free(struct ladder *ladder);
/* Changes to the load of this step, and describes it in `words`. */
void ladder_enter(struct ladder *ladder, size_t step, struct buffer *words);
