/* The few threads on which actors run. */
#pragma once

#include "actor.h"

struct workers;

/* How many the config asks for, or else suit the machine. 0 where the sampling thread is enough. */
size_t workers_wanted(const struct config *config, const struct counter_traits *traits, size_t cpu_count);
/* How many descriptors so many workers take. czmq aborts if they cannot be opened. */
size_t workers_descriptors(size_t count);
/* With a count of 0, the thread that sends a message runs the actors itself. */
struct workers *workers_start(size_t count, struct counters *counters, struct error *err);
/* Accepts NULL. */
void workers_stop(struct workers *workers);

/* Shares out the actors, with one message to each worker, and waits. The first actor goes first. */
void workers_send(struct workers *workers, struct actor_batch batch);
