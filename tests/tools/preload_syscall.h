/* For a preloaded library that steps in between the sensor and syscall(). */
#pragma once

#include <dlfcn.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    ARGUMENT_COUNT = 6
};

/* The library defines it. */
static long intercept(long number, const long *words);

static long pass_on(long number, const long *words)
{
    long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

long syscall(long number, ...) /* NOLINT(readability-inconsistent-declaration-parameter-name) */
{
    long words[ARGUMENT_COUNT];
    va_list list;
    va_start(list, number);
    for (size_t i = 0; i < ARGUMENT_COUNT; i++)
        words[i] = va_arg(list, long);
    va_end(list);
    return intercept(number, words);
}
