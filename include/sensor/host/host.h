/* What this machine is: topology, PMUs and capabilities, read through a replaceable root. */
#pragma once

#include <sensor/host/cpu_list.h>
#include <sensor/host/privileges.h>

#include <json-c/json_object.h>

enum {
    MAX_CORE_TYPES = 4
};

enum cpu_vendor {
    VENDOR_OTHER,
    VENDOR_INTEL,
    VENDOR_AMD, /* and Hygon */
    VENDOR_ARM, /* any arm64 */
};

/* A CPU keeps its socket while it is offline. One that has not been online yet has none. */
struct cpu {
    unsigned number;
    bool online;
    bool located;
    unsigned socket;
    unsigned core_type; /* the index of its core PMU */
};

/* A directory of bus/event_source/devices. */
struct pmu {
    char name[64];
    uint32_t type;
    bool core;   /* the CPUs' own */
    bool shared; /* it has a cpumask: uncore or RAPL */
};

/* Only host_refresh() changes it, so at other times any thread may use it. */
struct host {
    char *root;
    int root_fd;
    enum cpu_vendor vendor;
    unsigned family; /* x86 */
    size_t cpu_count;
    struct cpu *cpus;      /* those present at start, by number */
    size_t late_cpu_count; /* online now, but not present at start */
    size_t pmu_count;
    struct pmu *pmus;      /* by name */
    size_t core_pmu_count; /* none in most VMs, several on hybrid CPUs */
    const struct pmu *core_pmus[MAX_CORE_TYPES];
    /* For a command that has no cgroup, its opener sets these two before anything is counted. */
    pid_t counted_process; /* stands for the container groups' one target, with all that it starts; or 0 */
    enum reach reach;
};

/* `sysfs_root` stands for /sys. For the caller to close; STATUS_UNSUPPORTED if no CPU is found there. */
struct host *host_open(const char *sysfs_root, struct error *err);
/* Accepts NULL. */
void host_close(struct host *host);

/* Reads again which CPUs are online, and where they are. No other thread may be looking at `cpus`. */
bool host_refresh(struct host *host, struct error *err);
size_t host_online_cpu_count(const struct host *host);
/* How many sockets have a CPU that has been online. */
size_t host_socket_count(const struct host *host);
/* Whether `cpu` has the lowest number among those of its socket that have been online. */
bool host_leads_socket(const struct host *host, const struct cpu *cpu);
/* At least 1, with or without a core PMU. */
unsigned host_core_type_count(const struct host *host);
/* The first online CPU of a core type, or -1. */
int host_first_cpu(const struct host *host, unsigned core_type);
/* CPU, kernel, topology and governor, for runs.jsonl. The caller owns it; NULL when memory ran out. */
json_object *host_describe(const struct host *host);
/* The running kernel's perf_event_paranoid. False if it has no perf events. */
bool host_perf_paranoia(int *level);

/* A small file below the root, less its trailing white space, for the caller to free. NULL, with errno, on failure. */
char *host_read(const struct host *host, const char *path_format, ...) PRINTF_LIKE(2);
/* The same for a decimal number and a list of CPUs. Other contents fail with EINVAL. */
bool host_read_u64(const struct host *host, uint64_t *value, const char *path_format, ...) PRINTF_LIKE(3);
bool host_read_cpus(const struct host *host, struct cpu_list *cpus, const char *path_format, ...) PRINTF_LIKE(3);
/* Calls `visit` for each name in a directory below the root, in natural order. False as soon as it is. */
bool host_list(const struct host *host, const char *path, bool (*visit)(void *context, const char *name),
               void *context);

#define PMU_DIRECTORY "bus/event_source/devices"

/* Both lend a PMU of the host, or give NULL. A name may be in any letter case. */
const struct pmu *host_find_pmu(const struct host *host, const char *name);
const struct pmu *host_pmu_of_type(const struct host *host, uint32_t type);
