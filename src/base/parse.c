/* Parses numbers, durations and sizes. */
#include <sensor/base/parse.h>

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SPACE " \t\r\n"
#define KIB 1024.0
/* Above any real duration or size, and low enough that milliseconds fit 64 bits as nanoseconds. */
#define MAX_DURATION_MS 3.2e12
#define MAX_SIZE_BYTES 1e18

struct unit {
    const char *name;
    double factor;
};

static const struct unit duration_units[] = {
    {"", 1e3}, {"ms", 1}, {"s", 1e3}, {"sec", 1e3}, {"m", 6e4}, {"min", 6e4}, {"h", 3.6e6}, {"d", 8.64e7}, {0},
};

/* clang-format off */
#define PREFIX(letter, factor) {letter, factor}, {letter "b", factor}, {letter "i", factor}, {letter "ib", factor}
static const struct unit size_units[] = {
    {"", 1}, {"b", 1}, PREFIX("k", KIB), PREFIX("m", KIB * KIB), PREFIX("g", KIB * KIB * KIB),
    PREFIX("t", KIB * KIB * KIB * KIB), {0},
};
/* clang-format on */

static bool is_blank(const char *text)
{
    return !text[strspn(text, SPACE)];
}

bool parse_u64(const char *text, uint64_t *value, struct error *err)
{
    const char *digits = text + strspn(text, SPACE);
    char *end = NULL;
    errno = 0;
    unsigned long long parsed = strtoull(digits, &end, 10);
    if (!isdigit((unsigned char)*digits) || errno || !is_blank(end))
        return error_set(err, STATUS_INVALID, "expected a whole number, not \"%.64s\"", text);
    *value = parsed;
    return true;
}

static bool parse_with_unit(const char *text, const struct unit *units, double limit, uint64_t *value)
{
    text += strspn(text, SPACE);
    char *end = NULL;
    double number = strtod(text, &end);
    if (end == text || end != text + strspn(text, "0123456789."))
        return false;
    end += strspn(end, SPACE);
    for (; units->name; units++) {
        size_t length = strlen(units->name);
        if (strncasecmp(end, units->name, length) != 0 || !is_blank(end + length))
            continue;
        double result = round(number * units->factor);
        if (result > limit || (result == 0 && number > 0))
            return false;
        *value = (uint64_t)result;
        return true;
    }
    return false;
}

bool parse_duration_ms(const char *text, uint64_t *duration_ms, struct error *err)
{
    return parse_with_unit(text, duration_units, MAX_DURATION_MS, duration_ms) ||
           error_set(err, STATUS_INVALID, "expected a duration such as 250ms, 30s, 5m, 2h or 7d, not \"%.64s\"", text);
}

bool parse_size_bytes(const char *text, uint64_t *size_bytes, struct error *err)
{
    return parse_with_unit(text, size_units, MAX_SIZE_BYTES, size_bytes) ||
           error_set(err, STATUS_INVALID, "expected a size such as 64K, 256M or 2G, not \"%.64s\"", text);
}
