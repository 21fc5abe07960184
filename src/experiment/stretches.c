/* Names each slice, and takes the cost of a mark out of the one that it ends. */
#include "stretches.h"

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

/* What a marker has added to a counter of events is not known. Its part of these follows from its CPU time. */
static bool goes_by_cpu_time(const struct column *column)
{
    return column->role == ROLE_CPU_TIME || column_is_time(column) ||
           (column->role == ROLE_ENERGY && (DIVIDED_DOMAINS >> column->domain & 1));
}

/* Moves the marker's part out of the report, which is the caller's to change, into the last report of `marker`. */
static void move_cost(const struct report *report, uint64_t marker_ns, struct tick *marker)
{
    const struct schema *schema = marker->schema;
    struct column_ref clock = schema_find_cpu_time(schema);
    uint64_t whole_ns = 0;
    report_for_each_row (schema, report, row)
        whole_ns += row->group == clock.group ? row->values[clock.column] : 0;
    report_for_each_row (schema, report, row) {
        const struct schema_group *group = &schema->groups[row->group];
        uint64_t *moved = tick_add_row(marker, row->group, row->socket, row->cpu);
        for (size_t c = 0; c < group->column_count; c++) {
            uint64_t part_ns = goes_by_cpu_time(&group->columns[c]) ? MIN(marker_ns, whole_ns) : 0;
            moved[c] = (uint64_t)((__uint128_t)row->values[c] * part_ns / MAX(1, whole_ns));
            ((struct row *)row)->values[c] -= moved[c];
        }
    }
}

static bool pass_marked(const struct stretches *stretches, struct slice slice, const struct stretch *stretch)
{
    const struct runner_options *options = stretches->options;
    struct tick *rest = tick_copy(slice.tick, slice.tick->schema, NULL, 0);
    const struct report *own = NULL;
    for (size_t r = 0; rest && r < rest->report_count; r++)
        if (strcmp(rest->reports[r].target->spec.path, stretches->job_path) == 0)
            own = &rest->reports[r];
    struct tick *marker = rest ? tick_new(rest->schema, 1, own ? own->word_count : 0) : NULL;
    if (marker) {
        marker->timestamp_ms = rest->timestamp_ms;
        if (own) {
            tick_add_report(marker, own->target);
            move_cost(own, stretch->marker_cpu_ns, marker);
        }
        slice.tick = rest;
        options->on_slice(options->context, &slice);
        options->on_slice(options->context,
                          &(struct slice){SLICE_MARKER, slice.run, NULL, true, stretch->marker_elapsed_ns, marker});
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
    struct slice slice = {stretch.kind, stretch.run, stretch.phase, ends, ends ? stretch.elapsed_ns : 0, tick};
    if (ends && stretch.marked)
        stretches->lost |= !pass_marked(stretches, slice, &stretch);
    else
        stretches->options->on_slice(stretches->options->context, &slice);
}
