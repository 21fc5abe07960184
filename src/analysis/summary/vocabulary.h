/* The keys that --by and --where may name: those that are built in, and those that the recording has. */
#pragma once

#include <sensor/base/error.h>
#include <sensor/data/tick.h>

#include <czmq.h>

/* Starts zeroed. */
struct vocabulary {
    zhashx_t *known;
    zhashx_t *awaited; /* the keys that were asked for and are not yet known, each with its flag */
};

void vocabulary_clear(struct vocabulary *vocabulary);
/* Notes that `flag`, which outlives it, names this key. */
void vocabulary_expect(struct vocabulary *vocabulary, const char *flag, const char *title);
/* Learns the keys of the tick's targets. */
void vocabulary_meet(struct vocabulary *vocabulary, const struct tick *tick);
/* Fails, with a suggestion, if a key was asked for that no target had. */
bool vocabulary_check(struct vocabulary *vocabulary, struct error *err);
