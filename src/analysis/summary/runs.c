/* Finds each run's span and exit status in its start, exit and stop records. */
#include "runs.h"

#include <string.h>
#include <sys/param.h>

struct span {
    int64_t start_ms;
    int64_t end_ms; /* INT64_MAX while it is open */
    int64_t exit_ms;
    int exit_status;
};

static struct span *last_span(const struct node_runs *runs)
{
    return runs->spans.length ? (struct span *)(runs->spans.data + runs->spans.length) - 1 : NULL;
}

static bool begin_span(struct node_runs *runs, int64_t start_ms)
{
    struct span *last = last_span(runs);
    if (last && last->end_ms == INT64_MAX)
        last->end_ms = start_ms;
    buffer_add(&runs->spans, &(struct span){start_ms, INT64_MAX, INT64_MIN, NO_EXIT_STATUS}, sizeof(struct span));
    return !runs->spans.failed;
}

bool node_runs_note_record(struct node_runs *runs, json_object *record, int64_t timestamp_ms)
{
    const char *type = json_text(record, "type");
    struct span *last = last_span(runs);
    /* Each part of a rotated recording repeats the `start` record. */
    if (strcmp(type, "start") == 0)
        return (last && last->start_ms == timestamp_ms) || begin_span(runs, timestamp_ms);
    if (last && strcmp(type, "stop") == 0)
        last->end_ms = timestamp_ms;
    json_object *status = strcmp(type, "exit") == 0 ? json_object_object_get(record, "exit_status") : NULL;
    if (!status)
        return true;
    if (last && last->exit_ms == timestamp_ms) /* a copy, from a second output */
        return true;
    if ((!last || last->exit_status != NO_EXIT_STATUS) &&
        !begin_span(runs, last ? MIN(last->end_ms, last->exit_ms) : INT64_MIN))
        return false;
    last_span(runs)->exit_ms = timestamp_ms;
    last_span(runs)->exit_status = MAX(json_object_get_int(status), NO_EXIT_STATUS);
    runs->any_failed |= json_object_get_int(status) > 0;
    return true;
}

int node_runs_exit_status(struct node_runs *runs, int64_t tick_ms)
{
    const struct span *spans = (const struct span *)runs->spans.data;
    size_t count = runs->spans.length / sizeof *spans;
    while (runs->present < count && spans[runs->present].end_ms < tick_ms)
        runs->present++;
    return runs->present < count && spans[runs->present].start_ms <= tick_ms ? spans[runs->present].exit_status
                                                                             : NO_EXIT_STATUS;
}
