/* A running sensor, from the machine to the outputs, and the events that a command's main thread waits for. */
#pragma once

#include <sensor/config/config.h>
#include <sensor/daemon/startup.h>
#include <sensor/host/hierarchy.h>
#include <sensor/output/sink.h>

#include <signal.h>
#include <sys/signalfd.h>

/*
 * Gets what was counted since the reading before, on the sampler's thread, and must not block. The tick is borrowed,
 * and NULL if it was lost. `stretch` counts the calls of session_read() before it, less one, and `ends` says that
 * another such call, or the end of sampling, ends it.
 */
typedef void slice_listener(void *context, struct tick *tick, uint64_t stretch, bool ends);

struct session_options {
    bool without_outputs;            /* only `consumer` gets the ticks */
    bool machine_only;               /* it counts no cgroup */
    bool serves_status;              /* if the config has `control` */
    bool ends_on_hangup;             /* SIGHUP is reported, and does not reload */
    const struct sink_ops *consumer; /* or NULL */
    void *consumer_context;
    /* For a session that runs commands. It samples from the first session_read() on, and --duration does not end it. */
    const char *own_job;      /* see discovery_options */
    pid_t counted_process;    /* or 0; it is counted under the name `own_job`, and no cgroup is */
    const char *program;      /* for the run record and the job's metadata */
    slice_listener *on_slice; /* gets `consumer_context` */
};

enum session_event {
    SESSION_SAMPLING, /* the first tick boundary has passed */
    SESSION_ENDED,    /* the duration is over, or an output has failed for good */
    SESSION_SIGNAL,
    SESSION_INPUT,
    SESSION_DEADLINE,
};

struct session_wait {
    int input_fd;                   /* or -1 */
    int64_t deadline_ns;            /* monotonic, or INT64_MAX */
    struct signalfd_siginfo signal; /* filled for SESSION_SIGNAL */
};

struct session;

/* Blocks the signals that session_next() reports, for a caller that must not be ended before it starts one. */
void session_block_signals(bool runs_command, sigset_t *before);

/* Blocks those signals, drops privileges and starts every thread. The invocation outlives it. NULL on failure. */
struct session *session_start(const struct invocation *invocation, const struct session_options *options,
                              struct error *err);
/* Waits for the next event, and serves reloads meanwhile. */
enum session_event session_next(struct session *session, struct session_wait *wait);
/* Whether the event is one on which a command that runs no other should stop. */
bool session_is_over(enum session_event event, const struct session_wait *wait);
/* Waits for such an event. The caller then stops the session. */
void session_run(struct session *session);
/* The highest id among the targets that were there at the start. */
uint64_t session_last_initial_id(const struct session *session);
/* Of the ticks that come out of it, and the fields of its `start` record. Both are borrowed. */
struct schema *session_schema(const struct session *session);
json_object *session_describe(const struct session *session);
/* For a session with `on_slice`: takes a reading, and returns as soon as it has. */
void session_read(struct session *session);
/* Adds a run record of this moment, and frees `fields`. */
void session_record(struct session *session, const char *type, json_object *fields);
/* Takes the last readings, and leaves the slow rest to session_stop(), which alone may follow. */
void session_finish(struct session *session);
/* Takes the last readings, flushes and frees. Returns the exit status, with any failure logged. */
int session_stop(struct session *session);
