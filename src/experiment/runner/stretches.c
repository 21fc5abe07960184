/* Names each slice, and takes the cost of a mark out of the one that it ends. */
#include "stretches.h"

#include "marker_cost.h"

#include <sensor/base/threads.h>

#include <string.h>
#include <sys/param.h>

void stretches_turn(struct stretches *stretches, const struct stretch *ended, const struct stretch *next)
{
    lock_scope(&stretches->lock);
    struct buffer *queue = &stretches->queue;
    if (ended && queue->length && !queue->failed)
        memcpy(queue->data + queue->length - sizeof *ended, ended, sizeof *ended);
    if (next)
        buffer_add(queue, next, sizeof *next);
}

static bool look_up(struct stretches *stretches, uint64_t number, struct stretch *stretch)
{
    lock_scope(&stretches->lock);
    struct buffer *queue = &stretches->queue;
    size_t passed_bytes = (number - stretches->first) * sizeof *stretch;
    if (queue->failed || passed_bytes >= queue->length)
        return false;
    memcpy(stretch, queue->data + passed_bytes, sizeof *stretch);
    if (passed_bytes > queue->length / 2) {
        queue->length -= passed_bytes;
        memmove(queue->data, queue->data + passed_bytes, queue->length);
        stretches->first = number;
    }
    return true;
}

static bool pass_marked(const struct stretches *stretches, struct slice slice, const struct stretch *stretch)
{
    const struct runner_options *options = stretches->options;
    struct tick *rest = tick_copy(slice.tick, slice.tick->schema, NULL, 0);
    size_t most_words = 0;
    for (size_t r = 0; rest && r < rest->report_count; r++)
        most_words = MAX(most_words, rest->reports[r].word_count);
    struct tick *marker = rest ? tick_new(rest->schema, 1, most_words) : NULL;
    if (marker) {
        marker->timestamp_ms = rest->timestamp_ms;
        marker->gaps = rest->gaps; /* its share of incomplete joules is incomplete too */
        marker->gap_count = rest->gap_count;
        marker_cost_take(rest, stretches->job_path, stretch->marker_cpu_ns, marker);
        slice.tick = rest;
        options->on_slice(options->context, &slice);
        options->on_slice(options->context, &(struct slice){SLICE_MARKER, slice.run, NULL, true,
                                                            stretch->marker_elapsed_ns, marker, false});
    }
    bool passed = marker != NULL;
    tick_unref(marker);
    tick_unref(rest);
    return passed;
}

void stretches_listen(void *context, struct tick *tick, uint64_t number, bool ends)
{
    struct stretches *stretches = context;
    struct stretch stretch;
    if (!tick || !look_up(stretches, number, &stretch)) {
        stretches->lost = true;
        return;
    }
    struct slice slice = {stretch.kind,
                          stretch.run,
                          stretch.phase,
                          ends,
                          ends ? stretch.elapsed_ns : 0,
                          tick,
                          .ends_run = ends && stretch.kind == SLICE_RUN && !stretch.marked};
    if (ends && stretch.marked)
        stretches->lost |= !pass_marked(stretches, slice, &stretch);
    else
        stretches->options->on_slice(stretches->options->context, &slice);
}
