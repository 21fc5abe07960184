/* Gives up the capabilities that a run does not need, and says how to get those that it lacks. */
#pragma once

#include <sensor/base/error.h>

#include <sys/types.h>

/* What perf events this process may open. */
enum reach {
    REACH_MACHINE,
    REACH_PROCESS,   /* only on processes of its own */
    REACH_USER_CODE, /* and only outside the kernel */
    REACH_NOTHING,
};

/* Asks the kernel. `process` is the one that would be counted, or 0 for this one. */
enum reach privileges_reach(pid_t process);

/* Beside counting and reading, which every run does. */
struct privilege_needs {
    bool bpf;
    bool foreign_writes; /* to files, directories or sockets of other users */
    bool low_port;
    bool signals;             /* to processes of other users */
    bool foreign_descriptors; /* to look at what their processes have open */
};

/* Whether writing to `path`, or to a file directly in it, could take more than being its owner. It need not exist. */
bool privileges_path_is_foreign(const char *path);

/* Whether this process is in a user namespace, where being root and holding capabilities count for little. */
bool privileges_are_confined(void);
/* The remedy for a denial: `usual`, which asks for root or a capability, or a static text if that would be futile. */
const char *privileges_remedy(const char *usual);

/*
 * Keeps those of the capabilities held that are needed, and forbids gaining any. Capabilities belong to a thread, so
 * it comes before a second one starts.
 */
bool privileges_drop(const struct privilege_needs *needs, struct error *err);
