/*
 * Preloaded into the sensor, it holds up one read of a counter by HOLD_MS whenever the file "hold" appears. Once the
 * file "hold-each-tick" exists, it holds up every read of one counter.
 */
#include "preload_syscall.h"

#include <stdbool.h>
#include <stdlib.h>

static bool is_held_each_tick(long fd)
{
    static _Atomic long held_fd = -1;
    if (held_fd < 0 && access("hold-each-tick", F_OK) == 0)
        held_fd = fd;
    return fd == held_fd;
}

static long intercept(long number, const long *words)
{
    const char *hold_ms = getenv("HOLD_MS");
    if (number == SYS_read && hold_ms && (unlink("hold") == 0 || is_held_each_tick(words[0])))
        usleep((useconds_t)strtoul(hold_ms, NULL, 10) * 1000);
    return pass_on(number, words);
}
