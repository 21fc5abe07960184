/*
 * Merges the files of a recording by time. One heap holds both the items that have been read and the files, each
 * under the earliest time that it may still yield; so a file is open only while the playback is near its rows.
 */
#include "merge.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>
#include <sensor/base/prefetch.h>

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

/* The year 2001 in seconds, or January 1970 in milliseconds. */
#define FIRST_TIME_IN_SECONDS INT64_C(1000000000)

enum {
    /* hwpc-sensor reads each target in a thread of its own, so rows of neighbouring ticks can be out of order. */
    DISORDER_PERIODS = 8,
    PROBED_STEPS = 9,
    PARK_AHEAD_MS = 60 * 1000,
    ITEM_BYTES = 448, /* about, with a container's name and a few rows */
};

struct probe {
    bool has_item;
    int64_t latest_ms;
    size_t step_count;
    int64_t steps_ms[PROBED_STEPS];
    bool done;
};

/* Sets `ended` after the last line. */
static bool read_line(struct stored_file *file, bool *ended, struct error *err)
{
    char *line = NULL;
    if (!line_reader_next(&file->lines, &line, err) || !file->format->read_line(file, line, err))
        return error_wrap(err, "%s, line %zu", file->lines.path, MAX(file->lines.line_number, 1));
    *ended = !line || file->foreign;
    return true;
}

static void rewind_file(struct stored_file *file)
{
    file->format->forget(steal(file->state));
    line_reader_rewind(&file->lines);
}

static bool keeps_time(const struct stored_item *item)
{
    return !item->record || record_keeps_time(json_text(item->record, "type"));
}

static bool note_step(struct stored_file *file, struct stored_item *item, struct error *err)
{
    (void)err;
    struct probe *probe = file->context;
    if (probe->has_item && item->timestamp_ms > probe->latest_ms && probe->step_count < PROBED_STEPS)
        probe->steps_ms[probe->step_count++] = item->timestamp_ms - probe->latest_ms;
    file->first_ms = MIN(file->first_ms, item->timestamp_ms);
    probe->latest_ms = MAX(probe->latest_ms, item->timestamp_ms);
    probe->has_item = true;
    /* Only readings that do not say what they cover need a period. */
    probe->done = probe->step_count == PROBED_STEPS || (item->record && keeps_time(item)) || item->interval_ns;
    stored_item_free(item);
    return true;
}

static int compare_steps(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

/* Finds the file's first timestamp, and its usual step. */
static bool probe_file(struct stored_file *file, struct error *err)
{
    struct probe probe = {0};
    file->emit = note_step;
    file->context = &probe;
    file->quiet = true;
    file->first_ms = INT64_MAX;
    bool sound = true;
    for (bool ended = false; sound && !ended && !probe.done;)
        sound = read_line(file, &ended, err);
    file->context = NULL;
    rewind_file(file);
    qsort(probe.steps_ms, probe.step_count, sizeof *probe.steps_ms, compare_steps);
    file->period_ms = (uint64_t)probe.steps_ms[probe.step_count / 2];
    if (!sound || !file->foreign)
        return sound;
    const char *expected = file->format == &csv_format ? "no header with timestamp, sensor, target, socket and cpu"
                                                       : "no report in its first line";
    if (file->named)
        return error_set(err, STATUS_FAILED, "%s is not a recording: it has %s", file->lines.path, expected);
    log_warning("left out %s: it has %s", file->lines.path, expected);
    return true;
}

static bool find_files(struct merge *merge, char *const *paths, size_t path_count, struct error *err)
{
    struct stored_files *files = &merge->files;
    for (size_t p = 0; p < path_count; p++) {
        size_t first = files->count;
        if (!stored_files_add(files, paths[p], err))
            return false;
        bool any = false;
        for (size_t i = first; i < files->count; i++) {
            files->items[i].catalog = merge->catalog;
            if (!probe_file(&files->items[i], err))
                return false;
            any |= files->items[i].first_ms != INT64_MAX;
        }
        if (!any)
            return error_set(err, STATUS_FAILED,
                             "%s holds no reports; name the directory of a csv output, or the file "
                             "of a jsonl output",
                             paths[p]);
    }
    return true;
}

bool merge_open(struct merge *merge, char *const *paths, size_t path_count, struct error *err)
{
    merge->catalog = catalog_new();
    return merge->catalog ? find_files(merge, paths, path_count, err) : error_no_memory(err);
}

void merge_clear(struct merge *merge)
{
    stored_files_clear(&merge->files);
    catalog_free(merge->catalog);
    free(merge->heap.entries);
}

static bool queue_item(struct stored_file *file, struct stored_item *item, struct error *err)
{
    struct merge *merge = file->context;
    int64_t timestamp_ms = item->timestamp_ms;
    bool reading = item->rows.length;
    item->origin = (size_t)(file - merge->files.items);
    if (keeps_time(item))
        merge->emitted_ms = timestamp_ms;
    if (reading && timestamp_ms == file->torn_ms) {
        stored_item_free(item);
        return true;
    }
    if (timestamp_ms >= FIRST_TIME_IN_SECONDS && timestamp_ms < 10 * FIRST_TIME_IN_SECONDS) {
        stored_item_free(item);
        return error_set(err, STATUS_FAILED, "the timestamp %" PRId64 " looks like seconds; expected milliseconds",
                         timestamp_ms);
    }
    if (reading && timestamp_ms < merge->now_ms) {
        stored_item_free(item);
        return error_set(err, STATUS_FAILED,
                         "the time goes back from %" PRId64 " to %" PRId64 "; sort the rows by timestamp",
                         merge->now_ms, timestamp_ms);
    }
    /* Items of one time that follow one another share an entry of the heap. */
    if (merge->chain_end && merge->chain_end->timestamp_ms == timestamp_ms) {
        merge->chain_end = merge->chain_end->next = item;
        return true;
    }
    if (heap_push(&merge->heap, (struct heap_entry){timestamp_ms, ++merge->arrivals, item})) {
        merge->chain_end = item;
        return true;
    }
    stored_item_free(item);
    return error_no_memory(err);
}

/* A file has rank 0, and so is read before any item of its time is handed on. */
static bool queue_file(struct merge *merge, struct stored_file *file, int64_t next_ms, struct error *err)
{
    int64_t slack_ms = file->format == &csv_format ? DISORDER_PERIODS * (int64_t)file->period_ms : 0;
    return heap_push(&merge->heap, (struct heap_entry){next_ms - slack_ms, 0, file}) || error_no_memory(err);
}

/* Reads on to the next later timestamp. */
static bool advance(struct merge *merge, struct stored_file *file, int64_t due_ms, struct error *err)
{
    int64_t reached_ms = file->reached_ms;
    merge->emitted_ms = reached_ms;
    merge->chain_end = NULL;
    bool ended = false;
    while (!ended && merge->emitted_ms <= reached_ms)
        if (!read_line(file, &ended, err))
            return false;
    if (ended) {
        rewind_file(file);
        return true;
    }
    file->reached_ms = merge->emitted_ms;
    if (file->reached_ms - due_ms > PARK_AHEAD_MS)
        line_reader_park(&file->lines);
    return queue_file(merge, file, file->reached_ms, err);
}

/* Hands on each item, or frees it once one has failed or without `visit`. */
static bool visit_chain(struct stored_item *item, item_visitor *visit, void *context, struct error *err)
{
    bool sound = visit;
    for (struct stored_item *next = NULL; item; item = next) {
        next = steal(item->next);
        /* It was read several ticks ago, and has left the cache. */
        if (next && next->next)
            prefetch(next->next, ITEM_BYTES);
        if (sound)
            sound = visit(context, item, err);
        else
            stored_item_free(item);
    }
    return sound;
}

static bool play(struct merge *merge, item_visitor *visit, void *context, struct error *err)
{
    for (size_t i = 0; i < merge->files.count; i++) {
        struct stored_file *file = &merge->files.items[i];
        file->emit = queue_item;
        file->context = merge;
        file->quiet = merge->played;
        file->reached_ms = file->first_ms;
        if (file->first_ms != INT64_MAX && !queue_file(merge, file, file->first_ms, err))
            return false;
    }
    bool sound = true;
    while (sound && merge->heap.count) {
        struct heap_entry entry = heap_pop(&merge->heap);
        if (entry.rank) {
            merge->now_ms = MAX(merge->now_ms, entry.time_ms);
            sound = visit_chain(entry.value, visit, context, err);
        } else {
            sound = advance(merge, entry.value, entry.time_ms, err);
        }
    }
    return sound;
}

bool merge_play(struct merge *merge, item_visitor *visit, void *context, struct error *err)
{
    merge->now_ms = INT64_MIN;
    bool sound = play(merge, visit, context, err);
    for (struct heap *heap = &merge->heap; heap->count; heap->count--)
        if (heap->entries[heap->count - 1].rank)
            visit_chain(heap->entries[heap->count - 1].value, NULL, NULL, err);
    return sound;
}
