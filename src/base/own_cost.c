/* Asks the kernel for this process's CPU time and voluntary context switches. */
#include <sensor/base/own_cost.h>

#include <sensor/base/clock.h>

#include <sys/resource.h>
#include <time.h>

static int64_t cpu_ns(clockid_t clock)
{
    struct timespec used;
    clock_gettime(clock, &used);
    return used.tv_sec * NS_PER_S + used.tv_nsec;
}

struct own_cost own_cost_now(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (struct own_cost){clock_monotonic_ns(), (uint64_t)cpu_ns(CLOCK_PROCESS_CPUTIME_ID),
                             (uint64_t)usage.ru_nvcsw};
}

int64_t own_thread_cpu_ns(void)
{
    return cpu_ns(CLOCK_THREAD_CPUTIME_ID);
}
