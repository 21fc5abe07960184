/* Preloaded into the sensor, it holds up one read of a counter by HOLD_MS whenever the file "hold" appears. */
#include "preload_syscall.h"

#include <stdlib.h>

static long intercept(long number, const long *words)
{
    const char *hold_ms = getenv("HOLD_MS");
    if (number == SYS_read && hold_ms && unlink("hold") == 0)
        usleep((useconds_t)strtoul(hold_ms, NULL, 10) * 1000);
    return pass_on(number, words);
}
