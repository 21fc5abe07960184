/* Starts threads, and waits by the monotonic clock. */
#include <sensor/base/threads.h>

#include <sensor/base/clock.h>

#include <errno.h>
#include <signal.h>

bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument, struct error *err)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure) {
        errno = failure;
        return error_set_errno(err, STATUS_FAILED, "cannot start a thread");
    }
    pthread_setname_np(*thread, name);
    return true;
}

void condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ns)
{
    struct timespec deadline = {.tv_sec = deadline_ns / NS_PER_S, .tv_nsec = deadline_ns % NS_PER_S};
    if (deadline_ns == INT64_MAX)
        pthread_cond_wait(condition, lock);
    else
        pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &deadline);
}

/* By the wall clock, because ThreadSanitizer does not know pthread_mutex_clocklock(). */
bool lock_take_until(pthread_mutex_t *lock, int64_t deadline_ns)
{
    int64_t wall_ns = clock_wall_ns() + deadline_ns - clock_monotonic_ns();
    return pthread_mutex_timedlock(lock, &(struct timespec){wall_ns / NS_PER_S, wall_ns % NS_PER_S}) == 0;
}
