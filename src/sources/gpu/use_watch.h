/* A thread that keeps looking at the use of some GPUs, so that a tick only takes what it has found. */
#pragma once

#include "use.h"

#include <sensor/base/clock.h>

/* No look stands in for later ones for longer than this. */
#define USE_MAX_AGE_NS (10 * NS_PER_S)

struct use_watch;

/* Takes over `state`, also when it fails. */
struct use_watch *use_watch_start(const struct use_reader *reader, void *state, size_t device_count,
                                  const struct process_view *view, int64_t interval_ns, struct error *err);
/* Waits for its first look, or until a monotonic deadline. */
void use_watch_await(struct use_watch *watch, int64_t deadline_ns);
/* Replaces `use` by the looks since the last call. Without any, the latest stands in while it is fresh. */
void use_watch_take(struct use_watch *watch, size_t device, struct gpu_use *use);
/* Does not wait long for a look that hangs. Accepts NULL. */
void use_watch_stop(struct use_watch *watch);
