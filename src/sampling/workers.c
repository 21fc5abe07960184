/* Runs actors on czmq workers. */
#include "workers.h"

#include <czmq.h>
#include <stdatomic.h>
#include <sys/param.h>

enum {
    CPUS_PER_WORKER = 16,
    MAX_WORKERS = 8,
};

struct worker {
    zactor_t *thread;
    void *socket;
    struct counters *counters;
    struct actor_batch share;
    /* The pipe already orders the two threads, but inside libzmq, where ThreadSanitizer cannot see it. */
    atomic_uint handovers;
};

struct workers {
    struct counters *counters;
    size_t count;
    struct worker each[];
};

/* An empty frame passes the batch to the other side; czmq's "$TERM" is the only other one. */
static void hand_over(struct worker *worker, void *socket)
{
    worker->handovers++;
    TEMP_FAILURE_RETRY(zmq_send(socket, "", 0, 0));
}

static bool take_over(struct worker *worker, void *socket)
{
    char frame[1];
    bool is_batch = TEMP_FAILURE_RETRY(zmq_recv(socket, frame, sizeof frame, 0)) == 0;
    worker->handovers++;
    return is_batch;
}

static void work(zsock_t *pipe, void *argument)
{
    struct worker *worker = argument;
    void *socket = zsock_resolve(pipe);
    pthread_setname_np(pthread_self(), "sensor-worker");
    zsock_signal(pipe, 0);
    while (take_over(worker, socket)) {
        actors_receive(&worker->share, worker->counters);
        hand_over(worker, socket);
    }
}

size_t workers_wanted(const struct config *config, const struct counter_traits *traits, size_t cpu_count)
{
    if (config->workers)
        return config->workers;
    /* A worker costs two wake-ups a tick, which only a share of many system calls repays. */
    size_t count = traits->collects_at_tick ? 0 : MIN(MAX_WORKERS, howmany(cpu_count, CPUS_PER_WORKER));
    return count > 1 ? count : 0;
}

size_t workers_descriptors(size_t count)
{
    /* libzmq's context has three mailboxes and two pollers, and each end of a pipe has a mailbox. */
    return count ? 5 + 2 * count : 0;
}

struct workers *workers_start(size_t count, struct counters *counters, struct error *err)
{
    struct workers *workers = calloc(1, sizeof *workers + count * sizeof workers->each[0]);
    if (!workers) {
        error_no_memory(err);
        return NULL;
    }
    workers->counters = counters;
    if (count)
        zsys_handler_set(NULL);
    for (; workers->count < count; workers->count++) {
        struct worker *worker = &workers->each[workers->count];
        worker->counters = counters;
        worker->thread = zactor_new(work, worker);
        if (!worker->thread) {
            error_set_errno(err, STATUS_FAILED, "cannot start a worker");
            workers_stop(workers);
            return NULL;
        }
        worker->socket = zactor_resolve(worker->thread);
    }
    return workers;
}

void workers_stop(struct workers *workers)
{
    if (!workers)
        return;
    for (size_t i = 0; i < workers->count; i++) {
        struct worker *worker = &workers->each[i];
        zactor_destroy(&worker->thread);
        worker->handovers++;
    }
    free(workers);
}

void workers_send(struct workers *workers, struct actor_batch batch)
{
    if (!workers->count)
        actors_receive(&batch, workers->counters);
    size_t used = MIN(workers->count, batch.count);
    for (size_t i = 0; i < used; i++) {
        struct worker *worker = &workers->each[i];
        size_t first = batch.count * i / used;
        worker->share = batch;
        worker->share.actors += first;
        worker->share.count = batch.count * (i + 1) / used - first;
        hand_over(worker, worker->socket);
    }
    for (size_t i = 0; i < used; i++)
        take_over(&workers->each[i], workers->each[i].socket);
}
