/* Calls the kernel's perf events. */
#include "kernel.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int kernel_event_open(const struct perf_event_attr *attr, unsigned cpu, int cgroup_fd, int leader_fd)
{
    struct perf_event_attr sized = *attr;
    sized.size = sizeof sized;
    unsigned long flags = PERF_FLAG_FD_CLOEXEC | (cgroup_fd >= 0 ? PERF_FLAG_PID_CGROUP : 0);
    return (int)syscall(SYS_perf_event_open, &sized, cgroup_fd, (int)cpu, leader_fd, flags);
}

bool kernel_event_enable(int fd)
{
    return ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) == 0;
}

ssize_t kernel_event_read(int fd, void *counts, size_t size)
{
    /* Not read(), which in a process with threads pays for being a cancellation point. */
    return syscall(SYS_read, fd, counts, size);
}
