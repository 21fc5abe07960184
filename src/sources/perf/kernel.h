/* The system calls of perf events, in a file of their own so that a test can link another kernel. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <sys/types.h>

/* `cgroup_fd` is -1 for the whole CPU, and `leader_fd` -1 for a new group. Each fails with errno set. */
int kernel_event_open(const struct perf_event_attr *attr, unsigned cpu, int cgroup_fd, int leader_fd);
bool kernel_event_enable(int fd);
ssize_t kernel_event_read(int fd, void *counts, size_t size);
