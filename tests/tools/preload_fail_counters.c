/*
 * Preloaded into the sensor, it makes counters fail: none opens while the file "no-open" exists, and while "no-read"
 * does, those that were opened while "fragile" existed cannot be read.
 */
#include "preload_syscall.h"

#include <errno.h>
#include <stdbool.h>

enum {
    MAX_DESCRIPTORS = 1 << 16
};

static bool fragile[MAX_DESCRIPTORS];

static bool exists(const char *name)
{
    return access(name, F_OK) == 0;
}

static long intercept(long number, const long *words)
{
    if ((number == SYS_perf_event_open && exists("no-open")) ||
        (number == SYS_read && fragile[(unsigned)words[0] % MAX_DESCRIPTORS] && exists("no-read"))) {
        errno = EIO;
        return -1;
    }
    bool is_fragile = number == SYS_perf_event_open && exists("fragile");
    long result = pass_on(number, words);
    if (number == SYS_perf_event_open && result >= 0)
        fragile[result % MAX_DESCRIPTORS] = is_fragile;
    return result;
}
