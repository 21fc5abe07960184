/* Runs a reader of use in its own thread, and hands over what it finds. */
#include "use_watch.h"

#include <sensor/base/threads.h>

#include <stdlib.h>
#include <sys/param.h>

#define MIN_AGE_NS (2 * NS_PER_S)
#define STOP_PATIENCE_NS (200 * NS_PER_MS)

/* Its thread frees it. */
struct use_watch {
    const struct use_reader *reader;
    void *state;
    struct process_view view;
    int64_t interval_ns;
    size_t count;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool stopping;
    int64_t looked_ns; /* when the latest look ended; 0 before the first */
    struct gpu_use *latest;
    struct gpu_use *untaken;
    struct gpu_use *next; /* the thread's own */
    struct gpu_use uses[];
};

static void destroy(struct use_watch *watch)
{
    watch->reader->close(watch->state);
    for (size_t i = 0; i < 3 * watch->count; i++)
        gpu_use_clear(&watch->uses[i]);
    pthread_cond_destroy(&watch->changed);
    free(watch);
}

/* Then waits for the time of the next look. False once it is to stop. */
static bool publish(struct use_watch *watch, int64_t next_ns)
{
    lock_scope(&watch->lock);
    for (size_t i = 0; i < watch->count; i++) {
        watch->next[i].known_ns = watch->next[i].cause ? 0 : watch->next[i].elapsed_ns;
        gpu_use_append(&watch->untaken[i], &watch->next[i]);
        gpu_use_clear(&watch->latest[i]);
        watch->latest[i] = watch->next[i];
        watch->next[i] = (struct gpu_use){0};
    }
    watch->looked_ns = clock_monotonic_ns();
    pthread_cond_broadcast(&watch->changed);
    while (!watch->stopping && clock_monotonic_ns() < next_ns)
        condition_wait_until(&watch->changed, &watch->lock, next_ns);
    return !watch->stopping;
}

static void *run(void *context)
{
    struct use_watch *watch = context;
    int64_t began_ns = clock_monotonic_ns() - watch->interval_ns;
    do {
        int64_t now_ns = clock_monotonic_ns();
        for (size_t i = 0; i < watch->count; i++)
            watch->next[i].elapsed_ns = (uint64_t)(now_ns - began_ns);
        began_ns = now_ns;
        watch->reader->look(watch->state, &watch->view, watch->next);
    } while (publish(watch, began_ns + watch->interval_ns));
    destroy(watch);
    return NULL;
}

struct use_watch *use_watch_start(const struct use_reader *reader, void *state, size_t device_count,
                                  const struct process_view *view, int64_t interval_ns, struct error *err)
{
    struct use_watch *watch = allocate(sizeof *watch + 3 * device_count * sizeof *watch->uses, err);
    if (!watch) {
        reader->close(state);
        return NULL;
    }
    *watch = (struct use_watch){reader, state, *view, interval_ns, device_count, .lock = PTHREAD_MUTEX_INITIALIZER};
    watch->latest = watch->uses;
    watch->untaken = watch->latest + device_count;
    watch->next = watch->untaken + device_count;
    pthread_cond_init(&watch->changed, NULL);
    if (thread_start(&watch->thread, "sensor-gpu-use", run, watch, err))
        return watch;
    destroy(watch);
    return NULL;
}

void use_watch_await(struct use_watch *watch, int64_t deadline_ns)
{
    lock_scope(&watch->lock);
    while (!watch->looked_ns && clock_monotonic_ns() < deadline_ns)
        condition_wait_until(&watch->changed, &watch->lock, deadline_ns);
}

void use_watch_take(struct use_watch *watch, size_t device, struct gpu_use *use)
{
    gpu_use_clear(use);
    lock_scope(&watch->lock);
    const struct gpu_use *latest = &watch->latest[device];
    int64_t max_age_ns = MIN(USE_MAX_AGE_NS, MAX(MIN_AGE_NS, 2 * (int64_t)latest->elapsed_ns));
    int64_t age_ns = clock_monotonic_ns() - watch->looked_ns;
    *use = watch->untaken[device];
    watch->untaken[device] = (struct gpu_use){0};
    if (!watch->looked_ns || age_ns > max_age_ns) {
        use->elapsed_ns += (uint64_t)age_ns;
        use->cause = USE_UNREADABLE;
        error_format(&use->problem, STATUS_FAILED, "its driver is slow to answer");
    } else if (!use->elapsed_ns) {
        gpu_use_append(use, latest);
    }
}

void use_watch_stop(struct use_watch *watch)
{
    if (!watch)
        return;
    pthread_t thread = watch->thread;
    pthread_mutex_lock(&watch->lock);
    watch->stopping = true;
    pthread_cond_broadcast(&watch->changed);
    pthread_mutex_unlock(&watch->lock);
    int64_t until_ns = clock_wall_ns() + STOP_PATIENCE_NS;
    if (pthread_timedjoin_np(thread, NULL, &(struct timespec){until_ns / NS_PER_S, until_ns % NS_PER_S}) != 0)
        pthread_detach(thread);
}
