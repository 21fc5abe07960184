/* Gives up capabilities, through libcap. */
#include <sensor/host/privileges.h>

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* The kernel's PROC_USER_INIT_INO. */
#define INITIAL_USER_NAMESPACE_INODE 0xeffffffdU

bool privileges_are_confined(void)
{
    struct stat namespace;
    return stat("/proc/self/ns/user", &namespace) == 0 && namespace.st_ino != INITIAL_USER_NAMESPACE_INODE;
}

const char *privileges_remedy(const char *usual)
{
    return privileges_are_confined() ? "this process is in a user namespace, as in a rootless or unprivileged "
                                       "container, where root and capabilities do not count; run it outside"
                                     : usual;
}

static bool is_ours(const struct stat *file)
{
    return file->st_uid == geteuid() && (file->st_mode & S_IWUSR) &&
           (!S_ISDIR(file->st_mode) || (file->st_mode & S_IXUSR));
}

static bool holds_foreign_file(const char *path)
{
    auto_closedir DIR *directory = opendir(path);
    if (!directory)
        return true;
    struct stat file;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (fstatat(dirfd(directory), entry->d_name, &file, 0) == 0 && S_ISREG(file.st_mode) && !is_ours(&file))
            return true;
    return false;
}

bool privileges_path_is_foreign(const char *path)
{
    struct stat file;
    bool exists = stat(path, &file) == 0;
    if (exists && S_ISDIR(file.st_mode))
        return !is_ours(&file) || holds_foreign_file(path);
    if (exists && !is_ours(&file))
        return true;
    /* Making, rotating and journalling a file all write to the directory above it. */
    auto_free char *copy = strdup(path);
    if (!copy)
        return true;
    char *above = dirname(copy);
    while (stat(above, &file) < 0) {
        if (errno != ENOENT || strlen(above) == 1)
            return true;
        above = dirname(above);
    }
    return !is_ours(&file);
}

static void cleanup_capabilities(cap_t *set)
{
    cap_free(*set);
}

#define auto_capabilities __attribute__((cleanup(cleanup_capabilities)))

static bool permits(cap_t set, cap_value_t capability)
{
    cap_flag_value_t value = CAP_CLEAR;
    return cap_get_flag(set, capability, CAP_PERMITTED, &value) == 0 && value == CAP_SET;
}

static void keep(cap_t kept, cap_t held, cap_value_t capability)
{
    if (!permits(held, capability))
        return;
    cap_set_flag(kept, CAP_PERMITTED, 1, &capability, CAP_SET);
    cap_set_flag(kept, CAP_EFFECTIVE, 1, &capability, CAP_SET);
}

static bool counting_is_denied(pid_t process, bool in_kernel)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_SOFTWARE, .size = sizeof event, .disabled = 1, .exclude_kernel = !in_kernel};
    int cpu = process < 0 ? sched_getcpu() : -1;
    auto_close int fd = (int)syscall(SYS_perf_event_open, &event, process, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 && (errno == EACCES || errno == EPERM || errno == ENOSYS);
}

enum reach privileges_reach(pid_t process)
{
    if (!counting_is_denied(-1, true))
        return REACH_MACHINE;
    if (!counting_is_denied(process, true))
        return REACH_PROCESS;
    return counting_is_denied(process, false) ? REACH_NOTHING : REACH_USER_CODE;
}

/*
 * Linux before 5.8 has no CAP_PERFMON, and Debian's and Ubuntu's kernels do not take it when perf_event_paranoid is
 * above 2. So it is tried, with CAP_SYS_ADMIN held back but not yet given up.
 */
static bool counting_needs_admin(cap_t kept)
{
    const cap_value_t admin = CAP_SYS_ADMIN;
    auto_capabilities cap_t trial = cap_dup(kept);
    return !trial || cap_set_flag(trial, CAP_PERMITTED, 1, &admin, CAP_SET) < 0 || cap_set_proc(trial) < 0 ||
           (counting_is_denied(-1, true) && errno != ENOSYS);
}

bool privileges_drop(const struct privilege_needs *needs, struct error *err)
{
    auto_capabilities cap_t held = cap_get_proc();
    auto_capabilities cap_t kept = cap_init();
    if (!held || !kept)
        return error_set_errno(err, STATUS_FAILED, "cannot read this process's capabilities");

    keep(kept, held, CAP_PERFMON);
    keep(kept, held, CAP_DAC_READ_SEARCH); /* powercap, runtimes' files, private cgroups, and the config on reload */
    if (needs->foreign_writes || !permits(held, CAP_DAC_READ_SEARCH)) /* containers have only this one to read with */
        keep(kept, held, CAP_DAC_OVERRIDE);
    if (needs->bpf)
        keep(kept, held, CAP_BPF);
    if (needs->low_port)
        keep(kept, held, CAP_NET_BIND_SERVICE);
    if (needs->signals)
        keep(kept, held, CAP_KILL);
    if (needs->foreign_descriptors)
        keep(kept, held, CAP_SYS_PTRACE);
    /* Counting a process that has kept more capabilities takes this one, where the machine may not be counted. */
    if (needs->signals && counting_is_denied(-1, true))
        keep(kept, held, CAP_SYS_PTRACE);
    bool bpf_needs_admin = needs->bpf && !(permits(held, CAP_BPF) && permits(held, CAP_PERFMON));
    if (permits(held, CAP_SYS_ADMIN) && (bpf_needs_admin || counting_needs_admin(kept)))
        keep(kept, held, CAP_SYS_ADMIN);

    /* Without no_new_privs, root would get everything back by running any program. */
    if (cap_set_proc(kept) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot drop capabilities");
    char *text = cap_to_text(kept, NULL);
    log_debug("capabilities kept: %s", !text || strcmp(text, "=") == 0 ? "none" : text);
    cap_free(text);
    return true;
}
