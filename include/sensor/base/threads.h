/* Threads and waits. Deadlines are monotonic, and INT64_MAX is none. */
#pragma once

#include <sensor/base/error.h>

#include <pthread.h>
#include <stdint.h>

/* The thread takes no signal, and the caller joins or detaches it. `name` has at most 15 bytes. */
bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument, struct error *err);
/* The caller holds the lock. May return early, as any wait on a condition may. */
void condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ns);
/* False if another thread still holds the lock at the deadline, which here is finite. */
bool lock_take_until(pthread_mutex_t *lock, int64_t deadline_ns);

static inline void cleanup_unlock(pthread_mutex_t **lock)
{
    pthread_mutex_unlock(*lock);
}

/* Holds the mutex until the end of the scope. One scope takes one. */
#define lock_scope(mutex)                                                                                              \
    __attribute__((cleanup(cleanup_unlock))) pthread_mutex_t *held_ = (mutex);                                         \
    pthread_mutex_lock(held_)
