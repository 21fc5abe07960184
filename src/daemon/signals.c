/* Chooses and blocks a session's signals. */
#include "signals.h"

#include <sensor/base/cleanup.h>
#include <sensor/daemon/session.h>

#include <signal.h>

static sigset_t reported_signals(bool runs_command)
{
    static const int always[] = {SIGINT, SIGTERM, SIGHUP, SIGWINCH};
    static const int for_a_command[] = {SIGCHLD, SIGQUIT, SIGUSR1, SIGUSR2};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(always); i++)
        sigaddset(&signals, always[i]);
    for (size_t i = 0; runs_command && i < COUNT_OF(for_a_command); i++)
        sigaddset(&signals, for_a_command[i]);
    return signals;
}

void session_block_signals(bool runs_command, sigset_t *before)
{
    sigset_t signals = reported_signals(runs_command);
    pthread_sigmask(SIG_BLOCK, &signals, before);
}

int signals_take(bool runs_command, struct error *err)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    session_block_signals(runs_command, NULL);
    sigset_t signals = reported_signals(runs_command);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd < 0)
        error_set_errno(err, STATUS_FAILED, "cannot wait for signals");
    return fd;
}
