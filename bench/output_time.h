/* For the programs that time an output: they publish ticks from their own thread, and wait. */
#pragma once

#include <sensor/base/clock.h>
#include <sensor/output/outputs.h>

#include <err.h>
#include <unistd.h>

enum {
    PATIENCE_S = 60
};

/* The CPU time of every thread but the caller's. */
static inline int64_t output_time_ns(void)
{
    return clock_process_cpu_ns() - clock_thread_cpu_ns();
}

static inline void await_written(const struct outputs *outputs, uint64_t ticks)
{
    int64_t deadline_ns = clock_monotonic_ns() + PATIENCE_S * NS_PER_S;
    for (struct output_stats stats = {0}; outputs_stats(outputs, 0, &stats) && stats.written_ticks < ticks;) {
        if (stats.dropped_ticks || clock_monotonic_ns() > deadline_ns)
            errx(1, "the output did not deliver a tick");
        usleep(1000);
    }
}
