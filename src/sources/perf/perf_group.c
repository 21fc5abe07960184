/* Opens perf groups, and says what to do when the kernel refuses. */
#include "perf_group.h"

#include "kernel.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/files.h>
#include <sensor/host/privileges.h>

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

const struct perf_event_attr perf_dummy = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY};

static struct perf_event_attr as_member(struct perf_event_attr attr, bool disabled)
{
    attr.size = sizeof attr;
    attr.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    attr.disabled = disabled;
    return attr;
}

int perf_member_open(const struct perf_event_attr *what, bool disabled, unsigned cpu, int cgroup_fd, int leader_fd)
{
    struct perf_event_attr attr = as_member(*what, disabled);
    return kernel_event_open(&attr, cpu, cgroup_fd, leader_fd);
}

static int open_on_process(struct perf_event_attr attr, pid_t process, int cpu, int leader_fd)
{
    return (int)syscall(SYS_perf_event_open, &attr, process, cpu, leader_fd, PERF_FLAG_FD_CLOEXEC);
}

int perf_inherited_open(const struct host *host, const struct perf_event_attr *what, bool disabled, int cpu,
                        int leader_fd)
{
    struct perf_event_attr attr = as_member(*what, disabled);
    attr.inherit = true;
    attr.exclude_kernel |= host->reach == REACH_USER_CODE;
    return open_on_process(attr, host->counted_process, cpu, leader_fd);
}

int perf_trial_open(const struct host *host, const struct perf_event_attr *what, bool disabled, unsigned cpu,
                    int leader_fd)
{
    const struct pmu *pmu = host_pmu_of_type(host, what->type);
    if (host->reach == REACH_MACHINE || host->reach == REACH_NOTHING || (pmu && pmu->shared))
        return perf_member_open(what, disabled, cpu, -1, leader_fd);
    struct perf_event_attr attr = as_member(*what, disabled);
    attr.exclude_kernel |= host->reach == REACH_USER_CODE;
    return open_on_process(attr, 0, -1, leader_fd);
}

static bool confined_by_selinux(void)
{
    struct error ignored;
    auto_free char *label = file_read(AT_FDCWD, "/proc/self/attr/current", PATH_MAX, NULL, &ignored);
    return label && strstr(label, ":container_t:");
}

bool perf_advise(struct error *err)
{
    int paranoia = 0;
    switch (err->cause) {
    case EACCES:
        if (confined_by_selinux())
            error_advise(err, "SELinux lets no container_t count, so give the container the type spc_t");
        error_advise(err, "%s",
                     privileges_remedy("run as root, or grant CAP_PERFMON (CAP_SYS_ADMIN before Linux 5.8)"));
        if (host_perf_paranoia(&paranoia) && paranoia > 0)
            error_advise(err, "or lower kernel.perf_event_paranoid from %d to 0", paranoia);
        if (paranoia > 2 && !privileges_are_confined())
            error_advise(err, "above 2, Debian's and Ubuntu's kernels may ask for CAP_SYS_ADMIN");
        return false;
    case ENOSYS:
        /* A kernel with perf events has that sysctl, and then the answer was a filter's. */
        if (!host_perf_paranoia(&paranoia))
            return error_advise(err, "use a kernel with CONFIG_PERF_EVENTS, outside a sandbox such as gVisor");
        __attribute__((fallthrough));
    case EPERM:
        return error_advise(err, "let the container's or unit's seccomp filter allow perf_event_open; %s",
                            privileges_remedy("a runtime's default one may need CAP_PERFMON, CAP_SYS_ADMIN or, as "
                                              "with CRI-O 1.31 to 1.35.0 and Podman, both: grant them"));
    case EMFILE:
        return error_advise(err, "raise the limit on open files (ulimit -n, LimitNOFILE)");
    case EBUSY:
        return error_advise(err, "another program holds the PMU for itself; stop it");
    default:
        return false;
    }
}

bool perf_group_open(const struct group *group, unsigned cpu, unsigned core_type, int cgroup_fd, bool pinned, int *fds,
                     struct error *err)
{
    /* Members that joined a running leader would count for less time than the group says. */
    bool start_later = group->event_count > 1;
    for (size_t e = 0; e < group->event_count; e++)
        fds[e] = -1;
    for (size_t e = 0; e < group->event_count; e++) {
        const struct event *event = &group->events[e];
        struct perf_event_attr attr = event->attrs[core_type];
        attr.pinned = pinned && e == 0;
        fds[e] = perf_member_open(&attr, start_later && e == 0, cpu, cgroup_fd, fds[0]);
        if (fds[e] < 0 || (start_later && e == group->event_count - 1 && !kernel_event_enable(fds[0]))) {
            error_set_errno(err, STATUS_UNSUPPORTED, "cannot count \"%s\" on CPU %u", event->name, cpu);
            perf_group_close(fds, group->event_count);
            return perf_advise(err);
        }
    }
    return true;
}

void perf_group_close(int *fds, size_t count)
{
    /* The leader goes last, or the kernel would make a group of each member first. */
    while (count--)
        cleanup_close(&fds[count]);
}

int cgroup_directory_open(const struct hierarchy *hierarchy, const struct target *target, struct error *err)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s%s", hierarchy->base, target->spec.path);
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0) {
        if (status.st_ino == target->spec.cgroup_id)
            return fd;
        errno = ENOENT; /* made again under the same path */
    }
    if (errno == ENODEV) /* kernfs, for a directory that is being removed */
        errno = ENOENT;
    error_set_errno(err, STATUS_FAILED, "cannot open the cgroup %s", path);
    cleanup_close(&fd);
    return -1;
}
