/* What an actor does on each message. */
#include "actor.h"

#include "reading.h"

#include <sensor/base/clock.h>
#include <sensor/base/prefetch.h>

#include <stdlib.h>

static bool is_machine(const struct actor *actor)
{
    return actor->target->spec.kind == TARGET_MACHINE;
}

static bool is_watched(const struct actor *actor, const struct counters *counters)
{
    return counters_traits(counters)->tells_of_counts && !is_machine(actor);
}

static bool need_reading(struct actor *actor, const struct counters *counters, struct error *err)
{
    if (actor->reading.values)
        return true;
    const struct layout *layout = counters_layout(counters, is_machine(actor));
    return (is_watched(actor, counters) ? reading_init_sparse : reading_init)(&actor->reading, layout) ||
           error_no_memory(err);
}

static bool start(struct actor *actor, struct counters *counters, struct error *err)
{
    bool watched = is_watched(actor, counters);
    if (!watched && !need_reading(actor, counters, err))
        return false;
    struct target_spec spec = actor->target->spec;
    spec.existed = true;
    struct target *target = actor->late ? target_new(&spec, NULL) : target_ref(actor->target);
    if (!target)
        return error_no_memory(err);
    actor->late = true;
    actor->set = counter_set_open(counters, target, err);
    target_unref(target);
    actor->due = true;
    if (watched && actor->set)
        counter_set_watch(actor->set, &actor->news);
    return actor->set != NULL;
}

static bool read_set(struct actor *actor, const struct counters *counters, bool last, struct error *err)
{
    bool read = need_reading(actor, counters, err) && counter_set_read(actor->set, &actor->reading, err);
    actor->due = false;
    if (is_machine(actor))
        actor->read_ns = clock_monotonic_ns();
    if (last) {
        counter_set_close(actor->set);
        actor->set = NULL;
    }
    return read;
}

static void receive(struct actor *actor, enum message message, struct counters *counters)
{
    struct error err;
    if (message == MESSAGE_START ? start(actor, counters, &err)
                                 : read_set(actor, counters, message == MESSAGE_STOP, &err))
        return;
    actor->failed = true;
    if (!actor->failure)
        actor->failure = malloc(sizeof *actor->failure);
    if (actor->failure)
        *actor->failure = err;
}

void actors_receive(const struct actor_batch *batch, struct counters *counters)
{
    struct actor *const *actors = batch->actors;
    size_t count = batch->count;
    /* While the kernel serves one actor, each of the next three has one more pointer followed. */
    for (size_t i = 0; i < count; i++) {
        if (i + 3 < count)
            prefetch(actors[i + 3], sizeof(struct actor));
        if (i + 2 < count)
            prefetch(actors[i + 2]->set, CACHE_LINE_BYTES);
        if (i + 1 < count) {
            counter_set_prefetch(actors[i + 1]->set);
            prefetch(actors[i + 1]->reading.values, 2 * (size_t)CACHE_LINE_BYTES);
            prefetch(actors[i + 1]->target, CACHE_LINE_BYTES);
        }
        receive(actors[i], batch->message, counters);
        if (batch->pause && atomic_load_explicit(batch->pause, memory_order_relaxed))
            return;
    }
}

void actor_update(struct actor *actor, struct target *target)
{
    target_ref(target);
    target_unref(actor->target);
    actor->target = target;
}

bool actor_take_failure(struct actor *actor, struct error *err)
{
    if (!actor->failed)
        return false;
    if (actor->failure)
        *err = *actor->failure;
    else
        error_no_memory(err);
    free(actor->failure);
    actor->failure = NULL;
    actor->failed = false;
    return true;
}

void actor_clear(struct actor *actor)
{
    counter_set_close(actor->set);
    reading_free(&actor->reading);
    target_unref(actor->target);
    free(actor->failure);
    *actor = (struct actor){0};
}
