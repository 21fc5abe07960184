/* Reads the clocks. */
#include <sensor/base/clock.h>

#include <limits.h>
#include <time.h>

#define SHORTEST_SUSPEND_NS (5 * NS_PER_MS)

static int64_t read_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

int64_t clock_monotonic_ns(void)
{
    return read_clock_ns(CLOCK_MONOTONIC);
}

int64_t clock_wall_ns(void)
{
    return read_clock_ns(CLOCK_REALTIME);
}

int64_t clock_thread_cpu_ns(void)
{
    return read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

int64_t clock_process_cpu_ns(void)
{
    return read_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

void suspend_watch_start(struct suspend_watch *watch)
{
    /* Read again if the thread lost the CPU between the two clocks, which would look like a suspend. */
    for (int64_t before_ns = 0, after_ns = INT64_MAX; after_ns - before_ns > NS_PER_MS;) {
        before_ns = clock_monotonic_ns();
        watch->suspended_ns = read_clock_ns(CLOCK_BOOTTIME) - before_ns;
        after_ns = clock_monotonic_ns();
    }
}

int64_t suspend_watch_look(struct suspend_watch *watch)
{
    int64_t before_ns = watch->suspended_ns;
    suspend_watch_start(watch);
    return watch->suspended_ns - before_ns > SHORTEST_SUSPEND_NS ? watch->suspended_ns - before_ns : 0;
}

int clock_poll_timeout_ms(int64_t deadline_ns)
{
    if (deadline_ns == INT64_MAX)
        return -1;
    int64_t left_ms = (deadline_ns - clock_monotonic_ns() + NS_PER_MS - 1) / NS_PER_MS;
    if (left_ms <= 0)
        return 0;
    return left_ms > INT_MAX ? INT_MAX : (int)left_ms;
}
