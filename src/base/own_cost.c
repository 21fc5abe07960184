/* Asks the kernel for this process's CPU time and voluntary context switches. */
#include <sensor/base/own_cost.h>

#include <sensor/base/clock.h>

#include <sys/resource.h>

struct own_cost own_cost_now(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (struct own_cost){clock_monotonic_ns(), (uint64_t)clock_process_cpu_ns(), (uint64_t)usage.ru_nvcsw};
}
