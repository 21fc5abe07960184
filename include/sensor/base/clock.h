/* The clocks, and the units of time. Nothing here fails, and any thread may read a clock. */
#pragma once

#include <stdint.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)
#define MS_PER_S INT64_C(1000)

int64_t clock_monotonic_ns(void);
int64_t clock_wall_ns(void);
/* The CPU time of the calling thread, and of all threads of this process, ended ones included. */
int64_t clock_thread_cpu_ns(void);
int64_t clock_process_cpu_ns(void);

/* Notices that the machine was suspended: the monotonic clock then stands still, and the boot clock does not. */
struct suspend_watch {
    int64_t suspended_ns; /* since the machine booted, as last seen */
};

/* A watch belongs to one thread at a time. */
void suspend_watch_start(struct suspend_watch *watch);
/* For how long the machine was suspended since the last look, or 0. */
int64_t suspend_watch_look(struct suspend_watch *watch);

/* The time-out that makes poll() return no earlier than a monotonic deadline: -1 for INT64_MAX, 0 once it is past. */
int clock_poll_timeout_ms(int64_t deadline_ns);
