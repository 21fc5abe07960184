/* Parses and prints moments in time. */
#include <sensor/base/timestamp.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/parse.h>

#include <ctype.h>
#include <string.h>
#include <time.h>

/* Unix times in seconds lie between 2001 and the year 5138, and those in milliseconds after 1973. */
#define FIRST_TIME_S UINT64_C(1000000000)
#define FIRST_TIME_MS UINT64_C(100000000000)

/* Skips ".250", and returns its milliseconds. */
static int64_t take_fraction_ms(const char **text)
{
    int64_t fraction_ms = 0;
    if (**text != '.')
        return 0;
    for (int64_t weight = 100; isdigit((unsigned char)*++*text); weight /= 10)
        fraction_ms += (**text - '0') * weight;
    return fraction_ms;
}

static bool parse_date_ms(const char *text, int64_t *time_ms)
{
    static const char *const formats[] = {"%F T%T", "%F t%T", "%F %T", "%F T%R", "%F t%R", "%F %R", "%F"};
    struct tm date;
    const char *rest = NULL;
    for (size_t i = 0; !rest && i < COUNT_OF(formats); i++) {
        date = (struct tm){.tm_isdst = -1};
        rest = strptime(text, formats[i], &date);
    }
    if (!rest)
        return false;
    int64_t fraction_ms = take_fraction_ms(&rest);
    bool local = !*rest;
    struct tm zone = {0};
    if (!local && strcasecmp(rest, "z") != 0 && (!(rest = strptime(rest, "%z", &zone)) || *rest))
        return false;
    int day = date.tm_mday;
    *time_ms = (local ? mktime(&date) : timegm(&date) - zone.tm_gmtoff) * MS_PER_S + fraction_ms;
    return date.tm_mday == day; /* 30 February would pass as 2 March */
}

bool timestamp_parse(const char *text, int64_t *time_ms, struct error *err)
{
    uint64_t number = 0;
    if (parse_date_ms(text, time_ms))
        return true;
    if (parse_u64(text, &number, err)) {
        *time_ms = (int64_t)(number < FIRST_TIME_MS ? number * MS_PER_S : number);
        if (number >= FIRST_TIME_S && number < FIRST_TIME_MS * MS_PER_S)
            return true;
    } else if (*text && isalpha((unsigned char)text[strlen(text) - 1]) && parse_duration_ms(text, &number, err)) {
        *time_ms = clock_wall_ns() / NS_PER_MS - (int64_t)number;
        return true;
    }
    return error_set(err, STATUS_INVALID,
                     "\"%s\": expected a time such as 2026-03-01T14:30:00Z, a Unix time in seconds or milliseconds, "
                     "or how long ago, such as 15m",
                     text);
}

struct timestamp_text timestamp_text(int64_t time_ms)
{
    int64_t fraction_ms = (time_ms % MS_PER_S + MS_PER_S) % MS_PER_S;
    struct timestamp_text result = {""};
    struct tm date;
    if (gmtime_r(&(time_t){(time_ms - fraction_ms) / MS_PER_S}, &date)) {
        size_t length = strftime(result.text, sizeof result.text, "%FT%T", &date);
        snprintf(result.text + length, sizeof result.text - length, ".%03dZ", (int)fraction_ms);
    }
    return result;
}
