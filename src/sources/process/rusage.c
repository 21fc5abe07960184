/* The kernel's own accounting of the processes that the sensor has started, for a user who may open no counter. */
#include "sources/source.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/files.h>
#include <sensor/host/processes.h>

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <time.h>

/* Of /proc/PID/stat, as proc(5) numbers them. */
enum {
    FIELD_STATE = 3,
    FIELD_FIRST_FAULTS = 10, /* minor and major, its own and its children's */
    FIELD_LAST_FAULTS = 13,
    FIELD_CHILDREN_USER = 16,
    FIELD_CHILDREN_SYSTEM = 17,
    MAX_STAT_BYTES = 4096,
};

struct account {
    uint64_t cpu_ns;
    uint64_t faults;
};

struct rusage_set {
    const struct plan *plan;
    struct buffer strangers; /* of pid_t: the children that were there before any command */
    struct account reported;
    /* With several sockets, a set of its own on the CPUs' busy time, and room for its reading. */
    const struct group *busy_group;
    void *busy_set;
    struct reading busy;
};

/* Its own CPU time is exact. That of the children which it has waited for comes in clock ticks, rounded down. */
static void add_process(struct account *account, pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    struct error gone;
    auto_free char *text = file_read(AT_FDCWD, path, MAX_STAT_BYTES, NULL, &gone);
    char *rest = text ? strrchr(text, ')') : NULL;
    clockid_t clock = 0;
    struct timespec own;
    if (!rest || strlen(rest) < strlen(") S") || clock_getcpuclockid(pid, &clock) != 0 ||
        clock_gettime(clock, &own) < 0)
        return;
    account->cpu_ns += (uint64_t)(own.tv_sec * NS_PER_S + own.tv_nsec);
    rest += strlen(") S");
    for (int field = FIELD_STATE + 1; field <= FIELD_CHILDREN_SYSTEM; field++) {
        uint64_t value = strtoull(rest, &rest, 10);
        if (field >= FIELD_FIRST_FAULTS && field <= FIELD_LAST_FAULTS)
            account->faults += value;
        else if (field >= FIELD_CHILDREN_USER)
            account->cpu_ns += value * (uint64_t)(NS_PER_S / sysconf(_SC_CLK_TCK));
    }
}

/* A parent is read before its children, so one that is waited for meanwhile is missed for now, and never counted twice.
 */
static struct account take_account(const struct rusage_set *set)
{
    struct rusage ended = {0};
    getrusage(RUSAGE_CHILDREN, &ended);
    struct account account = {(uint64_t)((ended.ru_utime.tv_sec + ended.ru_stime.tv_sec) * NS_PER_S +
                                         (ended.ru_utime.tv_usec + ended.ru_stime.tv_usec) * NS_PER_US),
                              (uint64_t)(ended.ru_minflt + ended.ru_majflt)};
    auto_buffer struct buffer pids = {0};
    process_list_children(getpid(), &set->strangers, &pids);
    for (size_t i = 0; i < pids.length / sizeof(pid_t); i++) {
        pid_t pid = ((const pid_t *)pids.data)[i];
        add_process(&account, pid);
        process_list_children(pid, NULL, &pids);
    }
    return account;
}

static void add_entry(const struct rusage_set *set, size_t p, struct account account, struct reading *reading)
{
    for (const struct group *group = set->plan->groups; group < set->plan->groups + set->plan->group_count; group++) {
        if (group->source != SOURCE_RUSAGE)
            continue;
        uint64_t *entry = reading->values + group->places[p].offset;
        entry[COLUMN_TIME_ENABLED] += account.cpu_ns;
        entry[COLUMN_TIME_RUNNING] += account.cpu_ns;
        for (size_t e = 0; e < group->event_count; e++)
            entry[COLUMN_FIRST_EVENT + e] += group->events[e].role == ROLE_CPU_TIME ? account.cpu_ns : account.faults;
        reading->present[group->places[p].index] = true;
    }
}

/* Energy is divided socket by socket, so the work is taken to have been where the CPUs were busy. Returns the rest. */
static struct account spread(struct rusage_set *set, struct account left, struct reading *reading)
{
    const struct group *group = set->busy_group;
    uint64_t all_ns = 0;
    for (size_t p = 0; p < group->place_count; p++)
        all_ns += set->busy.values[group->places[p].offset + COLUMN_FIRST_EVENT];
    for (size_t p = 0; all_ns; p++) {
        uint64_t *busy_ns = &set->busy.values[group->places[p].offset + COLUMN_FIRST_EVENT];
        struct account part = {(uint64_t)((__uint128_t)left.cpu_ns * *busy_ns / all_ns),
                               (uint64_t)((__uint128_t)left.faults * *busy_ns / all_ns)};
        if (*busy_ns)
            add_entry(set, p, part, reading);
        left = (struct account){left.cpu_ns - part.cpu_ns, left.faults - part.faults};
        all_ns -= *busy_ns;
        *busy_ns = 0;
    }
    return left;
}

static bool set_read(void *context, struct reading *reading, struct error *err)
{
    struct rusage_set *set = context;
    if (set->busy_set && !busy_time_source.set_read(set->busy_set, &set->busy, err))
        return false;
    struct account now = take_account(set);
    struct account used = {now.cpu_ns - MIN(now.cpu_ns, set->reported.cpu_ns),
                           now.faults - MIN(now.faults, set->reported.faults)};
    set->reported.cpu_ns += used.cpu_ns;
    set->reported.faults += used.faults;
    add_entry(set, 0, set->busy_set ? spread(set, used, reading) : used, reading);
    return true;
}

static void set_close(void *context)
{
    struct rusage_set *set = context;
    if (set->busy_set)
        busy_time_source.set_close(set->busy_set);
    free(set->busy.values);
    free(set->busy.present);
    buffer_free(&set->strangers);
    free(set);
}

static bool open_busy_time(struct rusage_set *set, void *plan, const struct target *target, struct error *err)
{
    const struct group *group = set->plan->groups;
    while (group->source != SOURCE_BUSY_TIME)
        group++;
    set->busy_group = group;
    const struct place *last = &group->places[group->place_count - 1];
    return (set->busy.values = allocate((last->offset + group_column_count(group)) * sizeof(uint64_t), err)) &&
           (set->busy.present = allocate((last->index + 1) * sizeof(bool), err)) &&
           (set->busy_set = busy_time_source.set_open(plan, target, err));
}

static void *set_open(void *source, const struct target *target, struct error *err)
{
    struct rusage_set *set = allocate(sizeof *set, err);
    if (!set)
        return NULL;
    set->plan = source;
    process_list_children(getpid(), NULL, &set->strangers);
    set->reported = take_account(set);
    if (host_socket_count(set->plan->host) > 1 && !open_busy_time(set, source, target, err))
        set_close(steal(set));
    return set;
}

const struct source_ops rusage_source = {
    .name = "rusage",
    .set_open = set_open,
    .set_read = set_read,
    .set_close = set_close,
};
