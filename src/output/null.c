/* The output that keeps nothing. */
#include <sensor/output/sinks.h>

static void *null_open(UNUSED const struct sink_setup *setup, UNUSED struct error *err)
{
    static char no_state;
    return &no_state;
}

static enum sink_result null_write_tick(UNUSED void *sink, UNUSED const struct tick *tick, UNUSED struct error *err)
{
    return SINK_DONE;
}

static void null_close(UNUSED void *sink)
{
}

static const struct sink_ops ops = {.open = null_open, .write_tick = null_write_tick, .close = null_close};
const struct sink_type null_sink_type = {.ops = &ops};
