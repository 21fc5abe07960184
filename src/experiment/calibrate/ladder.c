/* The steps of the ladder, and the work that its threads do. */
#include "ladder.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/log.h>
#include <sensor/base/threads.h>
#include <sensor/host/own_limits.h>

#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

#define CYCLE_NS (20 * NS_PER_MS)
#define MIB ((size_t)1024 * 1024)

enum {
    ONE_CPU = 1, /* as a percentage, which is rounded up */
    ROUNDS = 1024,
    LANES = 4,
};

enum work {
    WORK_NONE,
    WORK_ARITHMETIC, /* many instructions in a cycle */
    WORK_DIVISION,   /* few */
    WORK_MEMORY,
};

static const char *const work_words[] = {
    [WORK_ARITHMETIC] = "multiplying", [WORK_DIVISION] = "dividing", [WORK_MEMORY] = "walking through memory"};

/* Rest comes back twice, as a warm socket leaks more than a cold one. */
static const struct load {
    enum work work;
    unsigned cpu_percent; /* of each socket's */
    unsigned duty_percent;
} steps[] = {
    {WORK_NONE, 0, 0},
    {WORK_ARITHMETIC, ONE_CPU, 10},
    {WORK_ARITHMETIC, ONE_CPU, 50},
    {WORK_ARITHMETIC, ONE_CPU, 100},
    {WORK_MEMORY, 25, 100},
    {WORK_DIVISION, 25, 100},
    {WORK_ARITHMETIC, 50, 100},
    {WORK_NONE, 0, 0},
    {WORK_MEMORY, 50, 50},
    {WORK_DIVISION, 75, 100},
    {WORK_MEMORY, 75, 100},
    {WORK_ARITHMETIC, 100, 30},
    {WORK_ARITHMETIC, 100, 100},
    {WORK_MEMORY, 100, 100},
    {WORK_NONE, 0, 0},
};

const size_t ladder_step_count = COUNT_OF(steps);

struct worker {
    struct ladder *ladder;
    const struct cpu *cpu;
    size_t rank;              /* among those of its socket */
    size_t peers;             /* their number */
    _Atomic uint64_t *memory; /* shared with them, and owned by the first; whoever touches it first places it */
    uint64_t state[LANES];
    pthread_t thread;
    bool started;
};

struct ladder {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    const struct load *load; /* NULL to end */
    size_t memory_words;     /* a power of two */
    size_t count;
    struct worker workers[];
};

static bool takes_part(const struct worker *worker, const struct load *load)
{
    return worker->rank * 100 < worker->peers * load->cpu_percent;
}

/* Some microseconds of it. The results are kept, so that the compiler cannot leave it out. */
static void work_a_little(struct worker *worker, enum work work)
{
    uint64_t state[LANES];
    memcpy(state, worker->state, sizeof state);
    for (unsigned round = 0; round < ROUNDS; round++) {
        for (unsigned lane = 0; lane < LANES; lane++)
            state[lane] = state[lane] * UINT64_C(6364136223846793005) + 2 * (uint64_t)lane + 1;
        if (work == WORK_DIVISION)
            state[0] += state[0] / (state[0] >> 40U | 1U);
        for (unsigned lane = 0; work == WORK_MEMORY && lane < LANES; lane++) {
            _Atomic uint64_t *word = &worker->memory[state[lane] >> 24U & (worker->ladder->memory_words - 1)];
            atomic_store_explicit(word, atomic_load_explicit(word, memory_order_relaxed) + 1, memory_order_relaxed);
        }
    }
    memcpy(worker->state, state, sizeof state);
}

/* Rests until the deadline, and then until a load includes this worker. NULL at the end. */
static const struct load *await_load(const struct worker *worker, int64_t deadline_ns)
{
    struct ladder *ladder = worker->ladder;
    lock_scope(&ladder->lock);
    while (ladder->load && (!takes_part(worker, ladder->load) || clock_monotonic_ns() < deadline_ns))
        condition_wait_until(&ladder->changed, &ladder->lock,
                             takes_part(worker, ladder->load) ? deadline_ns : INT64_MAX);
    return ladder->load;
}

static void *serve(void *argument)
{
    struct worker *worker = argument;
    int64_t start_ns = 0;
    for (const struct load *load = NULL; (load = await_load(worker, start_ns + CYCLE_NS));) {
        start_ns = clock_monotonic_ns();
        while (clock_monotonic_ns() < start_ns + CYCLE_NS * load->duty_percent / 100)
            work_a_little(worker, load->work);
    }
    return NULL;
}

/* Well beyond the last cache, as far as a memory limit allows. */
static size_t choose_memory_bytes(size_t socket_count)
{
    size_t wanted = MIN(4 * (size_t)MAX(sysconf(_SC_LEVEL3_CACHE_SIZE), 0), 1024 * MIB);
    size_t room = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE) / 8;
    if (own_memory_limit_bytes())
        room = MIN(room, own_memory_limit_bytes() / 4);
    size_t bytes = MIB;
    while (bytes < MAX(wanted, 128 * MIB) && 2 * bytes * socket_count <= room)
        bytes *= 2;
    return bytes;
}

static bool start_worker(struct ladder *ladder, struct worker *worker, struct error *err)
{
    for (const struct worker *other = ladder->workers; other < ladder->workers + ladder->count; other++) {
        if (other->cpu->socket != worker->cpu->socket)
            continue;
        worker->peers++;
        worker->rank += other < worker;
        if (other < worker)
            worker->memory = other->memory;
    }
    if (!worker->rank && !(worker->memory = allocate(ladder->memory_words * sizeof *worker->memory, err)))
        return false;
    for (unsigned lane = 0; lane < LANES; lane++)
        worker->state[lane] = (uint64_t)worker->cpu->number << 32U | lane;
    if (!thread_start(&worker->thread, "sensor-load", serve, worker, err))
        return false;
    worker->started = true;
    cpu_set_t only[MAX_CPUS / CPU_SETSIZE] = {0};
    CPU_SET_S(worker->cpu->number, sizeof only, only);
    return pthread_setaffinity_np(worker->thread, sizeof only, only) == 0 ||
           error_set(err, STATUS_FAILED, "cannot run a load on CPU %u", worker->cpu->number);
}

struct ladder *ladder_new(const struct host *host, struct error *err)
{
    cpu_set_t allowed[MAX_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof allowed, allowed) != 0) {
        error_format_errno(err, STATUS_FAILED, "cannot tell which CPUs the loads may use");
        return NULL;
    }
    struct ladder *ladder = allocate(sizeof *ladder + host->cpu_count * sizeof *ladder->workers, err);
    if (!ladder)
        return NULL;
    *ladder = (struct ladder){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, steps,
                              .memory_words = choose_memory_bytes(host_socket_count(host)) / sizeof(uint64_t)};
    for (const struct cpu *cpu = host->cpus; cpu < host->cpus + host->cpu_count; cpu++)
        if (cpu->online && CPU_ISSET_S(cpu->number, sizeof allowed, allowed))
            ladder->workers[ladder->count++] = (struct worker){.ladder = ladder, .cpu = cpu};
    if (ladder->count < host_online_cpu_count(host))
        log_warning("this process may use only %zu of the %zu CPUs, so the model learns nothing of higher loads",
                    ladder->count, host_online_cpu_count(host));
    bool started = true;
    for (size_t i = 0; started && i < ladder->count; i++)
        started = start_worker(ladder, &ladder->workers[i], err);
    if (!started)
        ladder_free(steal(ladder));
    return ladder;
}

static void set_load(struct ladder *ladder, const struct load *load)
{
    lock_scope(&ladder->lock);
    ladder->load = load;
    pthread_cond_broadcast(&ladder->changed);
}

void ladder_free(struct ladder *ladder)
{
    if (!ladder)
        return;
    set_load(ladder, NULL);
    for (size_t i = 0; i < ladder->count; i++)
        if (ladder->workers[i].started)
            pthread_join(ladder->workers[i].thread, NULL);
    for (size_t i = 0; i < ladder->count; i++)
        if (!ladder->workers[i].rank)
            free((void *)ladder->workers[i].memory);
    free(ladder);
}

void ladder_enter(struct ladder *ladder, size_t step, struct buffer *words)
{
    const struct load *load = &steps[step];
    set_load(ladder, load);
    size_t busy = 0;
    for (size_t i = 0; i < ladder->count; i++)
        busy += takes_part(&ladder->workers[i], load);
    if (!busy)
        buffer_add_text(words, "idle");
    else
        buffer_printf(words, "%zu CPU%s %s", busy, busy == 1 ? "" : "s", work_words[load->work]);
    if (busy && load->duty_percent < 100)
        buffer_printf(words, ", %u %% of the time", load->duty_percent);
}
