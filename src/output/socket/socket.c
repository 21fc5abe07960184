/*
 * Lines of JSON to a TCP or Unix socket. A line is kept until the peer's kernel has acknowledged all of it, so that a
 * new connection starts with the first line that the old one did not take whole.
 */
#include "in_flight.h"
#include "link.h"
#include "output/delivery/backlog.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/formats/json.h>
#include <sensor/output/sinks.h>

#include <string.h>
#include <sys/param.h>

enum {
    BATCH_BYTES = 64 * 1024,
    /* A proxy with no back end accepts a connection, and closes it at once or when the first bytes come. */
    FIRST_SILENCE_MS = 250,
    MAX_SILENCE_MS = 2000,
    TRIAL_MS = 1500,
};

struct socket_sink {
    struct backlog *backlog;
    int64_t period_ms;
    struct socket_link link;
    struct json_encoder *encoder;
    struct buffer lines;
    size_t sent;        /* how much of `lines` this connection was given */
    size_t next_report; /* where a tick that comes again goes on */
    struct in_flight flight;
    bool on_trial;  /* ticks have waited, and the connection has yet to show that it keeps them */
    int silence_ms; /* for how long the next trial sends nothing */
};

static void forget_acknowledged_lines(struct socket_sink *sink)
{
    size_t unacknowledged = socket_link_unacknowledged(&sink->link);
    if (unacknowledged >= sink->sent)
        return;
    const char *newline = memrchr(sink->lines.data, '\n', sink->sent - unacknowledged);
    if (!newline)
        return;
    size_t size = (size_t)(newline + 1 - sink->lines.data);
    sink->lines.length -= size;
    sink->sent -= size;
    memmove(sink->lines.data, sink->lines.data + size, sink->lines.length);
}

static void doubt(struct socket_sink *sink, bool all_read)
{
    struct loss ticks = in_flight_end(&sink->flight, all_read);
    backlog_doubt(sink->backlog, &ticks);
}

static void hang_up(struct socket_sink *sink)
{
    doubt(sink, socket_link_ended_cleanly(&sink->link));
    forget_acknowledged_lines(sink);
    if (sink->on_trial && sink->sent + sink->next_report)
        sink->silence_ms = MIN(2 * sink->silence_ms, MAX_SILENCE_MS);
    sink->sent = 0;
    sink->on_trial = true;
    socket_link_abort(&sink->link);
}

static bool lasts(struct socket_sink *sink, int timeout_ms, struct error *err)
{
    if (socket_link_lasts(&sink->link, timeout_ms, err))
        return true;
    hang_up(sink);
    return false;
}

static bool connect_for(struct socket_sink *sink, const struct tick *tick, struct error *err)
{
    bool connected = socket_link_connect(&sink->link, err);
    int64_t age_ms = clock_wall_ns() / NS_PER_MS - tick->timestamp_ms;
    sink->on_trial |= !connected || age_ms > sink->period_ms + FIRST_SILENCE_MS;
    return connected && (!sink->on_trial || lasts(sink, sink->silence_ms, err));
}

/* Returns once the lines are on the wire. A peer that has only stalled keeps its connection, and so loses nothing. */
static bool flush(struct socket_sink *sink, struct error *err)
{
    enum link_state state = LINK_READY;
    while ((state = socket_link_await(&sink->link, err)) == LINK_READY && sink->sent < sink->lines.length) {
        if (!socket_link_send(&sink->link, sink->lines.data + sink->sent, sink->lines.length - sink->sent, &sink->sent,
                              err)) {
            state = LINK_BROKEN;
            break;
        }
    }
    if (state == LINK_BROKEN)
        hang_up(sink);
    else
        forget_acknowledged_lines(sink);
    return state == LINK_READY;
}

static bool encode_batch(struct socket_sink *sink, const struct tick *tick, struct error *err)
{
    size_t start = sink->lines.length;
    size_t next = sink->next_report;
    while (next < tick->report_count && sink->lines.length - start < BATCH_BYTES)
        json_encoder_add(sink->encoder, tick, &tick->reports[next++], &sink->lines);
    if (sink->lines.failed) {
        sink->lines.failed = false;
        sink->lines.length = start;
        return error_no_memory(err);
    }
    sink->next_report = next;
    in_flight_add(&sink->flight, tick->timestamp_ms, sink->lines.length - start, clock_monotonic_ns());
    return true;
}

static bool send_tick(struct socket_sink *sink, const struct tick *tick, struct error *err)
{
    if (sink->link.fd < 0 && !connect_for(sink, tick, err))
        return false;
    /* Asked first: a Unix socket's buffers are also empty once its peer has closed it. */
    bool all_read = socket_link_is_read(&sink->link) && !sink->lines.length;
    if (!flush(sink, err))
        return false;
    in_flight_confirm(&sink->flight, all_read, clock_monotonic_ns());
    bool has_lines = sink->next_report < tick->report_count;
    while (sink->next_report < tick->report_count)
        if (!encode_batch(sink, tick, err) || !flush(sink, err))
            return false;
    if (!sink->on_trial || !has_lines)
        return true;
    if (!lasts(sink, TRIAL_MS, err))
        return false;
    sink->on_trial = false;
    sink->silence_ms = FIRST_SILENCE_MS;
    return true;
}

static enum sink_result socket_write_tick(void *state, const struct tick *tick, struct error *err)
{
    struct socket_sink *sink = state;
    if (!send_tick(sink, tick, err))
        return sink->next_report ? SINK_UNSURE : SINK_RETRY;
    sink->next_report = 0;
    return SINK_DONE;
}

static void socket_close(void *state)
{
    struct socket_sink *sink = state;
    struct error ended;
    if (sink->link.fd >= 0)
        socket_link_settle(&sink->link);
    if (sink->link.fd >= 0 && lasts(sink, 0, &ended)) {
        forget_acknowledged_lines(sink);
        if (sink->lines.length)
            doubt(sink, true);
    }
    cleanup_close(&sink->link.fd);
    json_encoder_free(sink->encoder);
    buffer_free(&sink->lines);
    free(sink);
}

static void *socket_open(const struct sink_setup *setup, struct error *err)
{
    auto_free struct socket_sink *sink = calloc(1, sizeof *sink);
    if (!sink || !(sink->encoder = json_encoder_new())) {
        (void)error_no_memory(err);
        return NULL;
    }
    sink->backlog = setup->backlog;
    sink->period_ms = (int64_t)setup->config->period_ms;
    sink->silence_ms = FIRST_SILENCE_MS;
    sink->link = (struct socket_link){.output = setup->output, .stop_fd = setup->stop_fd, .fd = -1};
    return steal(sink);
}

static const struct sink_ops ops = {.open = socket_open, .write_tick = socket_write_tick, .close = socket_close};
const struct sink_type socket_sink_type = {.ops = &ops, .encode = jsonl_encode};
