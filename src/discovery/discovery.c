/* The thread of discovery: it sleeps until the kernel, a look-up, a reload or the safety rescan wakes it. */
#include <sensor/discovery/discovery.h>

#include "target_table.h"
#include "watcher.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/threads.h>

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/timerfd.h>

enum {
    MAX_BATCHES_AT_STOP = 200, /* more than a full queue, but an end to endless churn */
    BRIEF_SCAN_DIVISOR = 25,   /* a scan may follow a tick if it takes this part of the period */
};

struct discovery {
    struct hierarchy hierarchy;
    char *own_job;
    int64_t rescan_ns;
    pthread_t thread;
    int wake;
    _Atomic(struct config *) reloaded;
    atomic_bool stopping;
    int timer; /* of the next rescan; unlike a time-out, it can be put off without waking the thread */

    pthread_mutex_t lock; /* over what follows */
    struct target_table *table;
    struct watcher *watcher;
    int64_t scanned_ns;
    int64_t scan_cpu_ns; /* what the last rescan took, or the first scan */
    int64_t grace_ns;    /* how long past its time a rescan is left to a tick */
    int64_t timer_ns;
};

static void scan(struct discovery *discovery)
{
    watcher_scan(discovery->watcher);
    target_table_commit(discovery->table);
}

static void rescan(struct discovery *discovery)
{
    int64_t began_ns = clock_thread_cpu_ns();
    target_table_retry(discovery->table);
    watcher_rescan(discovery->watcher);
    target_table_commit(discovery->table);
    discovery->scan_cpu_ns = clock_thread_cpu_ns() - began_ns;
    discovery->scanned_ns = clock_monotonic_ns();
}

static void set_timer(struct discovery *discovery, int64_t due_ns)
{
    if (due_ns != discovery->timer_ns)
        timerfd_settime(discovery->timer, TFD_TIMER_ABSTIME,
                        &(struct itimerspec){.it_value = {due_ns / NS_PER_S, due_ns % NS_PER_S}}, NULL);
    discovery->timer_ns = due_ns;
}

static void plan_rescan(struct discovery *discovery)
{
    set_timer(discovery, discovery->scanned_ns + (watcher_has_gaps(discovery->watcher)
                                                      ? MIN(discovery->rescan_ns, NS_PER_S)
                                                      : discovery->rescan_ns + discovery->grace_ns));
}

void discovery_after_tick(struct discovery *discovery, uint64_t period_ms)
{
    int64_t period_ns = (int64_t)period_ms * NS_PER_MS;
    if (period_ns > discovery->rescan_ns || pthread_mutex_trylock(&discovery->lock) != 0)
        return;
    if (!discovery->stopping && !watcher_has_gaps(discovery->watcher)) {
        discovery->grace_ns = period_ns;
        int64_t now_ns = clock_monotonic_ns();
        bool due = now_ns + period_ns / 2 >= discovery->scanned_ns + discovery->rescan_ns;
        bool brief = discovery->scan_cpu_ns <= period_ns / BRIEF_SCAN_DIVISOR;
        if (due && brief)
            rescan(discovery);
        if (due && !brief)
            set_timer(discovery, now_ns); /* while a CPU is awake */
        else
            plan_rescan(discovery);
    }
    pthread_mutex_unlock(&discovery->lock);
}

void discovery_catch_up(struct discovery *discovery, int64_t deadline_ns)
{
    if (!lock_take_until(&discovery->lock, deadline_ns))
        return;
    while (!discovery->stopping && watcher_read(discovery->watcher) && clock_monotonic_ns() < deadline_ns)
        ;
    plan_rescan(discovery); /* watches may have run short */
    pthread_mutex_unlock(&discovery->lock);
}

static void read_all_events(struct discovery *discovery)
{
    for (int i = 0; i < MAX_BATCHES_AT_STOP && watcher_read(discovery->watcher);)
        i++;
}

/* A reload needs a scan, because what was ignored was not followed. */
static void take_reload(struct discovery *discovery)
{
    eventfd_t count = 0;
    eventfd_read(discovery->wake, &count);
    struct config *config = atomic_exchange(&discovery->reloaded, NULL);
    if (!config)
        return;
    target_table_set_config(discovery->table, config);
    config_unref(config);
    scan(discovery);
}

static void *follow(void *context)
{
    struct discovery *discovery = context;
    lock_scope(&discovery->lock);
    while (!atomic_load(&discovery->stopping)) {
        plan_rescan(discovery);
        struct pollfd events = {.fd = watcher_fd(discovery->watcher), .events = POLLIN};
        struct pollfd answers = {.fd = target_table_fd(discovery->table), .events = POLLIN};
        struct pollfd wake = {.fd = discovery->wake, .events = POLLIN};
        struct pollfd ready[] = {events, answers, wake, {.fd = discovery->timer, .events = POLLIN}};
        pthread_mutex_unlock(&discovery->lock);
        poll(ready, COUNT_OF(ready), -1);
        pthread_mutex_lock(&discovery->lock);
        if (ready[0].revents)
            watcher_read(discovery->watcher);
        if (ready[1].revents)
            target_table_commit(discovery->table);
        if (ready[2].revents)
            take_reload(discovery);
        if (clock_monotonic_ns() >= discovery->timer_ns)
            rescan(discovery);
    }
    read_all_events(discovery);
    target_table_settle(discovery->table, 0);
    return NULL;
}

static void discovery_free(struct discovery *discovery)
{
    watcher_free(discovery->watcher);
    target_table_free(discovery->table);
    config_unref(atomic_load(&discovery->reloaded));
    cleanup_close(&discovery->wake);
    cleanup_close(&discovery->timer);
    free(discovery->own_job);
    free(discovery);
}

static bool start(struct discovery *discovery, struct config *config, struct discovery_options options,
                  struct error *err)
{
    discovery->wake = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    discovery->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    pthread_mutex_init(&discovery->lock, NULL);
    if (discovery->wake < 0 || discovery->timer < 0)
        return error_set_errno(err, STATUS_FAILED, "cannot start discovery");
    if (options.own_job && !(discovery->own_job = strdup(options.own_job)))
        return error_no_memory(err);
    discovery->hierarchy = *options.hierarchy;
    discovery->rescan_ns = (int64_t)MIN(config->rescan_ms, INT32_MAX) * NS_PER_MS;
    options.own_job = discovery->own_job;
    options.hierarchy = &discovery->hierarchy;

    discovery->table = target_table_new(config, &options, err);
    if (!discovery->table || !(discovery->watcher = watcher_new(options.hierarchy, discovery->table, true, err)))
        return false;
    int64_t began_ns = clock_thread_cpu_ns();
    scan(discovery);
    discovery->scan_cpu_ns = clock_thread_cpu_ns() - began_ns;
    discovery->scanned_ns = clock_monotonic_ns();
    return thread_start(&discovery->thread, "discovery", follow, discovery, err);
}

struct discovery *discovery_start(struct config *config, const struct discovery_options *options, struct error *err)
{
    struct discovery *discovery = allocate(sizeof *discovery, err);
    if (!discovery || start(discovery, config, *options, err))
        return discovery;
    discovery_free(discovery);
    return NULL;
}

void discovery_reload(struct discovery *discovery, struct config *config)
{
    config_unref(atomic_exchange(&discovery->reloaded, config_ref(config)));
    eventfd_write(discovery->wake, 1);
}

void discovery_finish(struct discovery *discovery)
{
    if (!discovery || atomic_exchange(&discovery->stopping, true))
        return;
    eventfd_write(discovery->wake, 1);
    pthread_join(discovery->thread, NULL);
}

void discovery_let_go(struct discovery *discovery)
{
    if (discovery)
        watcher_let_go(discovery->watcher);
}

void discovery_stop(struct discovery *discovery)
{
    discovery_finish(discovery);
    if (discovery)
        discovery_free(discovery);
}
