/* Moments in time, as people type and read them. */
#pragma once

#include <sensor/base/error.h>

#include <stdint.h>

/*
 * "2026-03-01T14:30:00Z", with an offset in place of Z or neither for local time; a Unix time in seconds or
 * milliseconds; or how long ago, such as "15m". The error is STATUS_INVALID.
 */
bool timestamp_parse(const char *text, int64_t *time_ms, struct error *err);

struct timestamp_text {
    char text[48];
};

/* "2026-03-01T14:30:00.000Z", for `timestamp_text(time_ms).text`. */
struct timestamp_text timestamp_text(int64_t time_ms);
