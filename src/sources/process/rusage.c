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

static bool set_read(void *context, struct reading *reading, UNUSED struct error *err)
{
    struct rusage_set *set = context;
    struct account now = take_account(set);
    uint64_t cpu_ns = now.cpu_ns - MIN(now.cpu_ns, set->reported.cpu_ns);
    uint64_t faults = now.faults - MIN(now.faults, set->reported.faults);
    set->reported.cpu_ns += cpu_ns;
    set->reported.faults += faults;
    for (const struct group *group = set->plan->groups; group < set->plan->groups + set->plan->group_count; group++) {
        if (group->source != SOURCE_RUSAGE)
            continue;
        uint64_t *entry = reading->values + group->places[0].offset;
        entry[COLUMN_TIME_ENABLED] += cpu_ns;
        entry[COLUMN_TIME_RUNNING] += cpu_ns;
        for (size_t e = 0; e < group->event_count; e++)
            entry[COLUMN_FIRST_EVENT + e] += group->events[e].role == ROLE_CPU_TIME ? cpu_ns : faults;
        reading->present[group->places[0].index] = true;
    }
    return true;
}

static void *set_open(void *source, UNUSED const struct target *target, struct error *err)
{
    struct rusage_set *set = allocate(sizeof *set, err);
    if (!set)
        return NULL;
    set->plan = source;
    process_list_children(getpid(), NULL, &set->strangers);
    set->reported = take_account(set);
    return set;
}

static void set_close(void *context)
{
    struct rusage_set *set = context;
    buffer_free(&set->strangers);
    free(set);
}

const struct source_ops rusage_source = {
    .name = "rusage",
    .set_open = set_open,
    .set_read = set_read,
    .set_close = set_close,
};
