/*
 * Runs a command under what the default seccomp profile of CRI-O 1.31 to 1.35.0 does to perf_event_open and bpf. As
 * there, the rules follow from the bounding set at the start, whatever the command gives up later.
 */
#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool granted(int capability)
{
    return prctl(PR_CAPBSET_READ, capability) == 1;
}

/* The profile denies it without CAP_SYS_ADMIN, allows it with CAP_PERFMON, and gives ENOSYS where no rule applies. */
static unsigned perf_action(void)
{
    if (!granted(CAP_SYS_ADMIN))
        return SECCOMP_RET_ERRNO | EPERM;
    return granted(CAP_PERFMON) ? SECCOMP_RET_ALLOW : SECCOMP_RET_ERRNO | ENOSYS;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fputs("usage: crio_seccomp COMMAND...\n", stderr);
        return 2;
    }
    unsigned bpf_action = granted(CAP_SYS_ADMIN) || granted(CAP_BPF) ? SECCOMP_RET_ALLOW : SECCOMP_RET_ERRNO | EPERM;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, perf_action()),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_bpf, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, bpf_action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0)
        execvp(argv[1], argv + 1);
    perror("crio_seccomp");
    return 125;
}
