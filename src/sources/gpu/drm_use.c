/* Walks /proc now and then for the clients of DRM devices, and reads those that it knows at each look. */
#include "drm_use.h"

#include "drm_fdinfo.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/files.h>
#include <sensor/base/text.h>
#include <sensor/host/privileges.h>

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define MAX_WALK_INTERVAL_NS (5 * NS_PER_S)

enum {
    DRM_MAJOR = 226,
    MAX_NODES = 4,
    MAX_GUARDED = 4,
    MAX_CLIENTS = 2048,
    MAX_FDINFO_BYTES = 1 << 16,
    WALK_REST = 100, /* times the CPU time of a walk */
};

struct device {
    char address[DRM_NAME_BYTES];
    bool is_amd;
    bool silent; /* the last walk met a client of which its driver says too little */
    size_t node_count;
    unsigned minors[MAX_NODES];
};

/* One opening of a device, however many descriptors and processes share it. */
struct client {
    size_t device;
    uint64_t id;
    struct drm_fdinfo seen;
    uint32_t pid; /* the youngest process that holds it: the others have passed it on */
    char descriptor[16];
    struct process holder;
    bool found;  /* by this look */
    bool owned;  /* `busy` is known to be its holder's */
    double busy; /* in the last look that found it; 1 is one engine all the time */
};

struct drm_use {
    char *rocm_processes; /* a directory */
    const struct process_view *view;
    uint64_t elapsed_ns;
    int64_t walk_ns;   /* the time for the next */
    bool has_baseline; /* the last walk met every client */
    const char *cause; /* why it did not */
    unsigned guarded;  /* the processes that it was denied, and went on without */
    struct error problem;
    size_t client_count;
    struct client *clients;
    size_t device_count;
    struct device devices[];
};

static bool note_node(void *context, const char *name)
{
    struct device *device = context;
    if (device->node_count < MAX_NODES && (strncmp(name, "card", 4) == 0 || strncmp(name, "renderD", 7) == 0))
        device->minors[device->node_count++] = (unsigned)strtoul(name + strcspn(name, "0123456789"), NULL, 10);
    return true;
}

void *drm_use_new(const struct host *host, const char *const *addresses, size_t count, struct error *err)
{
    auto_free struct drm_use *state = allocate(sizeof *state + count * sizeof *state->devices, err);
    if (!state ||
        (!(state->rocm_processes = text_format("%s/class/kfd/kfd/proc", host->root)) && !error_no_memory(err)))
        return NULL;
    for (; state->device_count < count; state->device_count++) {
        struct device *device = &state->devices[state->device_count];
        snprintf(device->address, sizeof device->address, "%s", addresses[state->device_count]);
        auto_free char *vendor = host_read(host, "bus/pci/devices/%s/vendor", device->address);
        device->is_amd = vendor && strcmp(vendor, "0x1002") == 0;
        char path[96];
        snprintf(path, sizeof path, "bus/pci/devices/%s/drm", device->address);
        host_list(host, path, note_node, device);
    }
    return steal(state);
}

static void close_use(void *context)
{
    struct drm_use *state = context;
    for (size_t i = 0; i < state->client_count; i++)
        free(state->clients[i].holder.cgroup);
    free(state->clients);
    free(state->rocm_processes);
    free(state);
}

/* By the address that the driver gives, or else by the node that was opened. `device_count` for none. */
static size_t device_of(const struct drm_use *state, const char *address, unsigned minor)
{
    for (size_t d = 0; d < state->device_count; d++) {
        const struct device *device = &state->devices[d];
        bool matches = strcmp(address, device->address) == 0;
        for (size_t n = 0; !*address && n < device->node_count; n++)
            matches |= device->minors[n] == minor;
        if (matches)
            return d;
    }
    return state->device_count;
}

static struct client *find_client(const struct drm_use *state, size_t device, uint64_t id)
{
    for (size_t i = 0; i < state->client_count; i++)
        if (state->clients[i].device == device && state->clients[i].id == id)
            return &state->clients[i];
    return NULL;
}

static struct client *add_client(struct drm_use *state, size_t device, uint64_t id)
{
    struct client *clients = state->client_count < MAX_CLIENTS
                                 ? reallocarray(state->clients, state->client_count + 1, sizeof *clients)
                                 : NULL;
    if (!clients) {
        state->cause = USE_UNREADABLE;
        error_format(&state->problem, STATUS_FAILED, "there is no room for more than %zu clients of GPUs",
                     state->client_count);
        return NULL;
    }
    state->clients = clients;
    clients[state->client_count] = (struct client){.device = device, .id = id};
    return &clients[state->client_count++];
}

/* A new client did its work since the last walk. Its first cycles cannot be timed, and count for no target. */
static void measure(const struct drm_use *state, struct client *client, bool is_new, const struct drm_fdinfo *info)
{
    uint64_t busy_ns = drm_fdinfo_advance(&client->seen, info, state->elapsed_ns);
    client->owned = !is_new || busy_ns || !drm_fdinfo_has_run(info);
    client->busy = client->owned ? (double)busy_ns / (double)state->elapsed_ns : 1;
    if (!state->has_baseline)
        client->busy = 0;
}

/* `minor` is UINT_MAX outside a walk, which alone adds clients. */
static void read_descriptor(struct drm_use *state, uint32_t pid, int directory, const char *descriptor, unsigned minor)
{
    char path[32];
    snprintf(path, sizeof path, "fdinfo/%.15s", descriptor);
    struct error err;
    auto_free char *text = file_read(directory, path, MAX_FDINFO_BYTES, NULL, &err);
    if (!text)
        return;
    struct drm_fdinfo info;
    bool is_client = drm_fdinfo_parse(text, &info) && info.has_id;
    size_t d = device_of(state, info.address, minor);
    if (d == state->device_count)
        return;
    /* Only amdgpu leaves out the engines that a client has not used. */
    if (!is_client || (!info.engine_count && strcmp(info.driver, "amdgpu") != 0)) {
        state->devices[d].silent = true;
        return;
    }
    struct process process;
    if (!process_read(state->view, directory, &process))
        return;
    auto_free char *cgroup = process.cgroup;
    struct client *client = find_client(state, d, info.id);
    bool is_new = !client;
    if (is_new && (minor == UINT_MAX || !(client = add_client(state, d, info.id))))
        return;
    if (!client->found)
        measure(state, client, is_new, &info);
    else if (process.started_ns < client->holder.started_ns)
        return;
    client->found = true;
    client->pid = pid;
    memcpy(client->descriptor, path + strlen("fdinfo/"), sizeof client->descriptor);
    free(client->holder.cgroup);
    client->holder = (struct process){process.started_ns, steal(cgroup)};
}

static bool may_trace(void)
{
    cap_t held = cap_get_proc();
    cap_flag_value_t value = CAP_CLEAR;
    bool may = held && cap_get_flag(held, CAP_SYS_PTRACE, CAP_EFFECTIVE, &value) == 0 && value == CAP_SET;
    cap_free(held);
    return may;
}

/*
 * Returns whether the call that failed was denied; that of a process that is just ending is too. A security module may
 * guard a few processes even from CAP_SYS_PTRACE. Those are told of, and do not blind the sensor to all the others.
 */
static bool note_denial(struct drm_use *state, uint32_t pid, int directory)
{
    struct process process;
    if (errno != EACCES && errno != EPERM)
        return false;
    if (!process_read(state->view, directory, &process))
        return true;
    free(process.cgroup);
    if (may_trace() && ++state->guarded <= MAX_GUARDED) {
        error_format(&state->problem, STATUS_UNSUPPORTED,
                     "the kernel denies a look at %u process%s (PID %" PRIu32 "), whose use of it would fall to others",
                     state->guarded, state->guarded == 1 ? "" : "es", pid);
        return true;
    }
    state->cause = USE_DENIED;
    error_format(&state->problem, STATUS_UNSUPPORTED, "cannot read /proc/%" PRIu32 "/fd: permission denied; %s", pid,
                 privileges_remedy("grant CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, see that AppArmor or SELinux allows "
                                   "their use, and start the sensor again"));
    return true;
}

static void walk_process(struct drm_use *state, uint32_t pid)
{
    auto_close int directory = process_open(pid);
    int listing = directory < 0 ? -1 : openat(directory, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_closedir DIR *descriptors = listing < 0 ? NULL : fdopendir(listing);
    if (!descriptors)
        note_denial(state, pid, directory);
    if (!descriptors && listing >= 0)
        close(listing);
    for (const struct dirent *entry = NULL; descriptors && !state->cause && (entry = readdir(descriptors));) {
        if (*entry->d_name == '.')
            continue;
        /* The name comes first, as a look at a file on a dead server would hang. */
        char name[sizeof "/dev/"] = "";
        struct stat file;
        if (readlinkat(listing, entry->d_name, name, sizeof name - 1) < 0 && note_denial(state, pid, directory))
            return;
        if (strcmp(name, "/dev/") == 0 && fstatat(listing, entry->d_name, &file, 0) == 0 && S_ISCHR(file.st_mode) &&
            major(file.st_rdev) == DRM_MAJOR)
            read_descriptor(state, pid, directory, entry->d_name, minor(file.st_rdev));
    }
}

static void walk(struct drm_use *state)
{
    int64_t began_ns = clock_thread_cpu_ns();
    state->cause = NULL;
    state->guarded = 0;
    for (size_t d = 0; d < state->device_count; d++)
        state->devices[d].silent = false;
    auto_closedir DIR *processes = opendir("/proc");
    if (!processes) {
        state->cause = USE_UNREADABLE;
        error_format_errno(&state->problem, STATUS_FAILED, "cannot list /proc");
    }
    for (const struct dirent *entry = NULL; processes && !state->cause && (entry = readdir(processes));)
        if (isdigit((unsigned char)*entry->d_name))
            walk_process(state, (uint32_t)strtoul(entry->d_name, NULL, 10));
    state->has_baseline = !state->cause;
    state->walk_ns = clock_monotonic_ns() + MIN(MAX_WALK_INTERVAL_NS, WALK_REST * (clock_thread_cpu_ns() - began_ns));
}

static bool rocm_is_in_use(const struct drm_use *state)
{
    auto_closedir DIR *directory = opendir(state->rocm_processes);
    for (const struct dirent *entry = NULL; directory && (entry = readdir(directory));)
        if (*entry->d_name != '.')
            return true;
    return false;
}

static void explain(const struct drm_use *state, const struct device *device, struct gpu_use *use)
{
    use->cause = USE_UNSUPPORTED;
    if (device->is_amd && rocm_is_in_use(state))
        error_format(&use->problem, STATUS_UNSUPPORTED,
                     "a process computes through ROCm, whose work DRM does not count");
    else if (device->silent)
        error_format(&use->problem, STATUS_UNSUPPORTED,
                     "its driver does not report the use by client in /proc/PID/fdinfo; a newer kernel may");
    else if ((use->cause = state->cause) || state->guarded)
        use->problem = state->problem;
}

static void look(void *context, const struct process_view *view, struct gpu_use *uses)
{
    struct drm_use *state = context;
    state->view = view;
    state->elapsed_ns = uses->elapsed_ns;
    bool walks = clock_monotonic_ns() >= state->walk_ns;
    if (walks)
        walk(state);
    for (size_t i = 0; !walks && i < state->client_count; i++) {
        const struct client *client = &state->clients[i];
        auto_close int directory = client->found ? -1 : process_open(client->pid);
        if (directory >= 0)
            read_descriptor(state, client->pid, directory, client->descriptor, UINT_MAX);
    }
    /* The last work of a client that is gone cannot be read. It is taken to be as before, and is no target's. */
    size_t kept = 0;
    for (size_t i = 0; i < state->client_count; i++) {
        struct client *client = &state->clients[i];
        gpu_use_add(&uses[client->device], client->found && client->owned ? client->holder.cgroup : NULL,
                    (uint64_t)(client->busy * (double)state->elapsed_ns));
        bool gone = walks && !client->found;
        client->busy = client->found ? client->busy : 0;
        client->found = false;
        if (gone)
            free(client->holder.cgroup);
        else
            state->clients[kept++] = *client;
    }
    state->client_count = kept;
    for (size_t d = 0; d < state->device_count; d++)
        explain(state, &state->devices[d], &uses[d]);
}

const struct use_reader drm_use_reader = {look, close_use};
