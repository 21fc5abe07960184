/* The output that keeps nothing. */
#include <sensor/output/sinks.h>

static void *null_open(const struct sink_setup *setup, struct error *err)
{
    (void)setup;
    (void)err;
    static char no_state;
    return &no_state;
}

static enum sink_result null_write_tick(void *sink, const struct tick *tick, struct error *err)
{
    (void)sink;
    (void)tick;
    (void)err;
    return SINK_DONE;
}

static void null_close(void *sink)
{
    (void)sink;
}

static const struct sink_ops ops = {.open = null_open, .write_tick = null_write_tick, .close = null_close};
const struct sink_type null_sink_type = {.ops = &ops};
