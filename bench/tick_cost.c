/*
 * Counts what a sampler costs over some of its periods. Prints when they began, in ms, and then its system calls, its
 * instructions in user space and in all, and the machine's interrupts between CPUs. It needs a PMU and tracefs.
 */
#include <dirent.h>
#include <err.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_THREADS = 64,
    COUNTS = 3,
};

static uint64_t system_call_id(void)
{
    char text[32];
    FILE *file = fopen("/sys/kernel/tracing/events/raw_syscalls/sys_enter/id", "r");
    if (!file || !fgets(text, sizeof text, file))
        err(1, "cannot find the tracepoint of system calls");
    fclose(file);
    return strtoull(text, NULL, 10);
}

/* Returns the number of threads. */
static size_t open_counters(const char *process, int fds[MAX_THREADS][COUNTS])
{
    struct perf_event_attr attrs[COUNTS] = {
        {.type = PERF_TYPE_TRACEPOINT, .config = system_call_id()},
        {.type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_INSTRUCTIONS, .exclude_kernel = 1},
        {.type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_INSTRUCTIONS},
    };
    char path[64];
    snprintf(path, sizeof path, "/proc/%s/task", process);
    DIR *threads = opendir(path);
    if (!threads)
        err(1, "cannot list %s", path);
    size_t count = 0;
    for (const struct dirent *entry = NULL; (entry = readdir(threads));) {
        if (entry->d_name[0] == '.')
            continue;
        if (count == MAX_THREADS)
            errx(1, "too many threads");
        for (size_t i = 0; i < COUNTS; i++) {
            attrs[i].size = sizeof attrs[i];
            fds[count][i] = (int)syscall(SYS_perf_event_open, &attrs[i], strtol(entry->d_name, NULL, 10), -1, -1, 0);
            if (fds[count][i] < 0)
                err(1, "cannot count thread %s", entry->d_name);
        }
        count++;
    }
    closedir(threads);
    return count;
}

static uint64_t interrupts_between_cpus(void)
{
    FILE *file = fopen("/proc/interrupts", "r");
    if (!file)
        err(1, "cannot read /proc/interrupts");
    uint64_t total = 0;
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, file) > 0;) {
        char *at = strstr(line, "Function call") || strstr(line, "Rescheduling") ? strchr(line, ':') + 1 : NULL;
        for (char *end = NULL; at; at = end == at ? NULL : end)
            total += strtoull(at, &end, 10);
    }
    free(line);
    fclose(file);
    return total;
}

/* `totals` gets the threads' counts, and then the interrupts. */
static void read_at(int64_t wall_ms, int fds[MAX_THREADS][COUNTS], size_t threads, uint64_t totals[COUNTS + 1])
{
    clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &(struct timespec){wall_ms / 1000, wall_ms % 1000 * 1000000}, NULL);
    totals[COUNTS] = interrupts_between_cpus();
    for (size_t thread = 0; thread < threads; thread++) {
        for (size_t i = 0; i < COUNTS; i++) {
            uint64_t count = 0;
            if (read(fds[thread][i], &count, sizeof count) != sizeof count)
                err(1, "cannot read a counter");
            totals[i] += count;
        }
    }
}

int main(int argc, char **argv)
{
    int64_t period_ms = argc == 4 ? strtol(argv[2], NULL, 10) : 0;
    if (period_ms <= 0)
        errx(2, "usage: tick_cost PID PERIOD_MS PERIODS");
    int fds[MAX_THREADS][COUNTS];
    size_t threads = open_counters(argv[1], fds);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    /* Just before a boundary, so that the span holds the whole cost of each tick. */
    int64_t start_ms = ((now.tv_sec * 1000 + now.tv_nsec / 1000000) / period_ms + 2) * period_ms - period_ms / 4;
    uint64_t before[COUNTS + 1] = {0};
    uint64_t after[COUNTS + 1] = {0};
    read_at(start_ms, fds, threads, before);
    read_at(start_ms + period_ms * strtol(argv[3], NULL, 10), fds, threads, after);
    printf("%" PRId64, start_ms);
    for (size_t i = 0; i <= COUNTS; i++)
        printf(" %" PRIu64, after[i] - before[i]);
    printf("\n");
    return 0;
}
