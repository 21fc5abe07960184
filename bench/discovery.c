/* What discovery costs on a tree of containers, beside the kernel calls that it cannot do without. */
#include "discovery/watcher.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/log.h>

#include <err.h>
#include <fts.h>
#include <malloc.h>
#include <semaphore.h>
#include <sys/stat.h>

enum {
    SAMPLES = 201
};

static const char *base;
static sem_t heard;
static int64_t heard_ns;

static const char *leaf(size_t number)
{
    static char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/docker-%064zx.scope", base, number);
    return path;
}

static void make_leaf(size_t number)
{
    if (mkdir(leaf(number), 0755) < 0)
        err(1, "cannot make %s", leaf(number));
}

static void hear(void *context, const struct target_change *changes, size_t count)
{
    (void)context;
    (void)changes;
    (void)count;
    heard_ns = clock_monotonic_ns();
    sem_post(&heard);
}

static int compare(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static void print_median(const char *what, int64_t *samples_ns)
{
    qsort(samples_ns, SAMPLES, sizeof *samples_ns, compare);
    int64_t median_ns = samples_ns[SAMPLES / 2];
    printf("%-32s %8.1f us\n", what, (double)median_ns / (double)NS_PER_US);
}

/* With the targets themselves, but no counters. */
static void time_arrivals(struct config *config, const struct hierarchy *hierarchy, size_t leaves)
{
    struct error error;
    struct discovery_options options = {.hierarchy = hierarchy, .max_nesting = 2, .listener = hear};
    size_t heap_before = mallinfo2().uordblks;
    struct discovery *discovery = discovery_start(config, &options, &error);
    if (!discovery)
        errx(1, "%s", error.message);
    printf("%-32s %8zu B\n", "heap for each target", (mallinfo2().uordblks - heap_before) / leaves);
    sem_wait(&heard);
    int64_t alone[SAMPLES];
    int64_t announced[SAMPLES];
    for (size_t i = 0; i < SAMPLES; i++) {
        int64_t start_ns = clock_monotonic_ns();
        make_leaf(leaves + i);
        sem_wait(&heard);
        announced[i] = heard_ns - start_ns;
        rmdir(leaf(leaves + i));
        sem_wait(&heard);
    }
    discovery_stop(discovery);
    for (size_t i = 0; i < SAMPLES; i++) {
        int64_t start_ns = clock_monotonic_ns();
        make_leaf(leaves + i);
        alone[i] = clock_monotonic_ns() - start_ns;
        rmdir(leaf(leaves + i));
    }
    print_median("mkdir alone", alone);
    print_median("mkdir until announced", announced);
}

static void time_rescans(struct config *config, const struct hierarchy *hierarchy)
{
    struct error error;
    struct target_table *table = target_table_new(config, &(struct discovery_options){.hierarchy = hierarchy}, &error);
    struct watcher *watcher = table ? watcher_new(hierarchy, table, true, &error) : NULL;
    if (!watcher)
        errx(1, "%s", error.message);
    int64_t rescans[SAMPLES];
    int64_t walks[SAMPLES];
    for (size_t i = 0; i < SAMPLES; i++) {
        int64_t start_ns = clock_thread_cpu_ns();
        watcher_rescan(watcher);
        target_table_commit(table);
        rescans[i] = clock_thread_cpu_ns() - start_ns;
        FTS *walk = fts_open((char *[]){(char *)base, NULL}, FTS_PHYSICAL | FTS_NOSTAT | FTS_NOCHDIR, NULL);
        while (walk && fts_read(walk))
            continue;
        if (walk)
            fts_close(walk);
        walks[i] = clock_thread_cpu_ns() - start_ns - rescans[i];
    }
    watcher_free(watcher);
    target_table_free(table);
    print_median("CPU of a rescan", rescans);
    print_median("CPU of an fts(3) walk", walks);
}

int main(int argc, char **argv)
{
    struct error error;
    struct arguments arguments = {0};
    struct config *config =
        arguments_parse(argc, argv, NULL, 0, &arguments, &error) ? config_load(&arguments, &error) : NULL;
    static struct hierarchy hierarchy;
    if (!config || !hierarchy_find(config->cgroup_basepath, &hierarchy, &error))
        return log_failure(&error);
    size_t leaves = arguments.operand_count == 1 ? strtoul(arguments.operands[0], NULL, 10) : 0;
    if (!leaves || !*hierarchy.place)
        errx(2, "usage: discovery -p EMPTY_CGROUP LEAVES");
    base = hierarchy.base;
    sem_init(&heard, 0, 0);
    for (size_t i = 0; i < leaves; i++)
        make_leaf(i);
    time_arrivals(config, &hierarchy, leaves);
    time_rescans(config, &hierarchy);
    for (size_t i = 0; i < leaves; i++)
        rmdir(leaf(i));
    config_unref(config);
    arguments_clear(&arguments);
    return 0;
}
