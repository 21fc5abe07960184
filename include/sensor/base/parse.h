/* Numbers, durations and sizes as people type them. Errors are STATUS_INVALID and say what was expected. */
#pragma once

#include <sensor/base/error.h>

#include <stdint.h>

/* A failure leaves the result as it was. */

/* Decimal digits, with optional white space around them. */
bool parse_u64(const char *text, uint64_t *value, struct error *err);
/* "250ms", "30s", "1.5m", "2h", "7d", or a bare number of seconds. */
bool parse_duration_ms(const char *text, uint64_t *duration_ms, struct error *err);
/* "512", "64k", "256M", "2GiB", "1Gi", "10 MB". Every prefix is a power of 1024. */
bool parse_size_bytes(const char *text, uint64_t *size_bytes, struct error *err);
