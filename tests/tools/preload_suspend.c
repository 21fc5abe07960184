/* Preloaded into the sensor, it puts the boot clock eight hours on, as a suspend does, once the file "slept" exists. */
#include <dlfcn.h>
#include <time.h>
#include <unistd.h>

enum {
    SLEPT_S = 8 * 3600
};

int shifted_clock(clockid_t clock, struct timespec *now) __asm__("clock_gettime");

int shifted_clock(clockid_t clock, struct timespec *now)
{
    int (*real)(clockid_t, struct timespec *) =
        (int (*)(clockid_t, struct timespec *))dlsym(RTLD_NEXT, "clock_gettime");
    int result = real(clock, now);
    if (clock == CLOCK_BOOTTIME && access("slept", F_OK) == 0)
        now->tv_sec += SLEPT_S;
    return result;
}
