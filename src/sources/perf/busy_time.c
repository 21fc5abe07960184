/* The time that each CPU was not idle, from /proc/stat: a system-wide cpu-clock would include idle time. */
#include "sources/source.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>

#include <fcntl.h>
#include <string.h>

enum {
    LINE_BYTES = 256, /* a name and ten numbers of 20 digits */
    FIELD_IDLE = 3,
    FIELD_IOWAIT = 4,
};

struct cpu_time {
    unsigned stamp; /* 0 until it has a start */
    int64_t start_ns;
    int64_t start_idle_ns;
    int64_t read_ns;
    int64_t busy_ns; /* reported since the start */
};

struct busy_set {
    const struct group *group;
    int fd;
    int64_t ns_per_unit;
    size_t text_size;
    char *text;
    struct cpu_time cpus[];
};

/*
 * Busy time is the elapsed time less the idle time, which unlike the other fields is measured and not sampled. The file
 * rounds it to 10 ms; totals since the start keep that from adding up.
 */
static void account(struct busy_set *set, size_t p, int64_t now_ns, int64_t idle_ns, struct reading *reading)
{
    const struct place *place = &set->group->places[p];
    struct cpu_time *cpu = &set->cpus[p];
    unsigned stamp = atomic_load(&place->stamp);
    if (!reading || !stamp || stamp != cpu->stamp) {
        *cpu = (struct cpu_time){.stamp = stamp, .start_ns = now_ns, .start_idle_ns = idle_ns, .read_ns = now_ns};
        return;
    }
    int64_t elapsed_ns = now_ns - cpu->read_ns;
    int64_t busy_ns = (now_ns - cpu->start_ns) - (idle_ns - cpu->start_idle_ns) - cpu->busy_ns;
    busy_ns = busy_ns < 0 ? 0 : busy_ns > elapsed_ns ? elapsed_ns : busy_ns;
    cpu->busy_ns += busy_ns;
    cpu->read_ns = now_ns;
    uint64_t *entry = reading->values + place->offset;
    entry[COLUMN_TIME_ENABLED] += (uint64_t)elapsed_ns;
    entry[COLUMN_TIME_RUNNING] += (uint64_t)elapsed_ns;
    entry[COLUMN_FIRST_EVENT] += (uint64_t)busy_ns;
    reading->present[place->index] = true;
}

/* With no `reading` it only takes the start. */
static bool set_read(void *context, struct reading *reading, struct error *err)
{
    struct busy_set *set = context;
    int64_t now_ns = clock_monotonic_ns();
    ssize_t got = pread(set->fd, set->text, set->text_size - 1, 0);
    if (got < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot read /proc/stat");
    set->text[got] = '\0';
    size_t p = 0;
    for (char *cursor = set->text; (cursor = strstr(cursor, "\ncpu")) && strchr(cursor + 1, '\n');) {
        unsigned long number = strtoul(cursor + strlen("\ncpu"), &cursor, 10);
        int64_t fields[FIELD_IOWAIT + 1];
        for (size_t f = 0; f < COUNT_OF(fields); f++)
            fields[f] = strtoll(cursor, &cursor, 10);
        while (p < set->group->place_count && set->group->places[p].cpu < number)
            p++;
        if (p < set->group->place_count && set->group->places[p].cpu == number)
            account(set, p, now_ns, (fields[FIELD_IDLE] + fields[FIELD_IOWAIT]) * set->ns_per_unit, reading);
    }
    return true;
}

static void set_close(void *context)
{
    struct busy_set *set = context;
    cleanup_close(&set->fd);
    free(set);
}

static void *set_open(void *source, UNUSED const struct target *target, struct error *err)
{
    const struct plan *plan = source;
    const struct group *group = plan->groups;
    while (group->source != SOURCE_BUSY_TIME)
        group++;
    size_t text_size = (group->place_count + 1) * LINE_BYTES;
    struct busy_set *set = allocate(sizeof *set + group->place_count * sizeof *set->cpus + text_size, err);
    if (!set)
        return NULL;
    set->group = group;
    set->ns_per_unit = NS_PER_S / sysconf(_SC_CLK_TCK);
    set->text_size = text_size;
    set->text = (char *)(set->cpus + group->place_count);
    set->fd = open("/proc/stat", O_RDONLY | O_CLOEXEC);
    if (set->fd < 0)
        error_set_errno(err, STATUS_UNSUPPORTED, "cannot open /proc/stat, which energy attribution reads");
    else if (set_read(set, NULL, err))
        return set;
    set_close(set);
    return NULL;
}

const struct source_ops busy_time_source = {
    .name = "/proc/stat",
    .set_open = set_open,
    .set_read = set_read,
    .set_close = set_close,
};
