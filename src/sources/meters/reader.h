/* A thread that reads one meter, so that a slow meter holds up neither the ticks nor another meter. */
#pragma once

#include "meter_type.h"

#include <sensor/sources/counters.h>

struct reader;

/* Takes over the meter's state, unless it fails. */
struct reader *reader_start(struct found_meter *found, int64_t period_ns, struct error *err);
/* A read that is still under way at the deadline is left to its thread, which frees all when it returns. */
void reader_stop(struct reader *reader, int64_t deadline_ns);

/* The first tick begins now. Returns the microjoules so far. */
uint64_t reader_begin(struct reader *reader);
/* Has a counter read now, if its reads take much less than `patience_ns`. */
void reader_prompt(struct reader *reader, int64_t patience_ns);
/* Waits for that read, if there is one, or for the very first. */
void reader_await(struct reader *reader, int64_t deadline_ns);
/* The microjoules since the meter began. False if it has no reading of the time since the last call. */
bool reader_take(struct reader *reader, uint64_t *total_uj);
/* For a check: whether it has a value. If so, it has no fault to tell. */
bool reader_try(struct reader *reader);
/* Adds a struct meter_fault if it was at fault in the tick, and one if it skipped input. */
void reader_end_tick(struct reader *reader, const struct tick_bounds *tick, struct buffer *faults);
