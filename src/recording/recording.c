/*
 * Merges the files of a recording by time. One heap holds both the items that have been read and the files, each
 * under the earliest time that it may still yield; so a file is open only while the playback is near its rows.
 */
#include "files.h"
#include "heap.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/log.h>

#include <inttypes.h>
#include <sys/param.h>

/* The year 2001 in seconds, or January 1970 in milliseconds. */
#define FIRST_TIME_IN_SECONDS INT64_C(1000000000)

enum {
    /* hwpc-sensor reads each target in a thread of its own, so rows of neighbouring ticks can be out of order. */
    DISORDER_PERIODS = 8,
    PROBED_STEPS = 9,
    PARK_AHEAD_MS = 60 * 1000,
    /* A rank holds, from the top: the kind, whether it is not attributed energy, the CPU, and the order of arrival. */
    RANK_KIND_SHIFT = 61,
    RANK_ENERGY_SHIFT = 60,
    RANK_CPU_SHIFT = 44,
};

struct recording {
    struct catalog catalog;
    struct sources sources;
    bool played;
    struct heap heap;
    uint64_t arrivals;
    int64_t now_ms;     /* of the last item handed on */
    int64_t emitted_ms; /* of the last item that the current file yielded */
};

struct probe {
    bool has_item;
    int64_t latest_ms;
    size_t step_count;
    int64_t steps_ms[PROBED_STEPS];
    bool done;
};

/* Sets `ended` after the last line. */
static bool read_line(struct source *source, bool *ended, struct error *err)
{
    char *line = NULL;
    if (!line_reader_next(&source->lines, &line, err) || !source->format->read_line(source, line, err))
        return error_wrap(err, "%s, line %zu", source->lines.path, MAX(source->lines.line_number, 1));
    *ended = !line || source->foreign;
    return true;
}

static void rewind_source(struct source *source)
{
    source->format->forget(steal(source->state));
    line_reader_rewind(&source->lines);
}

static bool note_step(struct source *source, struct item *item, struct error *err)
{
    (void)err;
    struct probe *probe = source->context;
    if (probe->has_item && item->timestamp_ms > probe->latest_ms && probe->step_count < PROBED_STEPS)
        probe->steps_ms[probe->step_count++] = item->timestamp_ms - probe->latest_ms;
    source->first_ms = MIN(source->first_ms, item->timestamp_ms);
    probe->latest_ms = MAX(probe->latest_ms, item->timestamp_ms);
    probe->has_item = true;
    /* Only readings that do not say what they cover need a period. */
    probe->done = probe->step_count == PROBED_STEPS || item->kind == ITEM_RECORD || item->interval_ns;
    item_free(item);
    return true;
}

static int compare_steps(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

/* Finds the file's first timestamp, and its usual step. */
static bool probe_source(struct source *source, struct error *err)
{
    struct probe probe = {0};
    source->emit = note_step;
    source->context = &probe;
    source->quiet = true;
    source->first_ms = INT64_MAX;
    bool sound = true;
    for (bool ended = false; sound && !ended && !probe.done;)
        sound = read_line(source, &ended, err);
    source->context = NULL;
    rewind_source(source);
    qsort(probe.steps_ms, probe.step_count, sizeof *probe.steps_ms, compare_steps);
    source->period_ms = (uint64_t)probe.steps_ms[probe.step_count / 2];
    if (!sound || !source->foreign)
        return sound;
    const char *expected = source->format == &csv_format ? "no header with timestamp, sensor, target, socket and cpu"
                                                         : "no report in its first line";
    if (source->named)
        return error_set(err, STATUS_FAILED, "%s is not a recording: it has %s", source->lines.path, expected);
    log_warning("left out %s: it has %s", source->lines.path, expected);
    return true;
}

static bool find_sources(struct recording *recording, char *const *paths, size_t path_count, struct error *err)
{
    struct sources *sources = &recording->sources;
    for (size_t p = 0; p < path_count; p++) {
        size_t first = sources->count;
        if (!sources_add(sources, paths[p], err))
            return false;
        bool any = false;
        for (size_t i = first; i < sources->count; i++) {
            sources->items[i].catalog = &recording->catalog;
            if (!probe_source(&sources->items[i], err))
                return false;
            any |= sources->items[i].first_ms != INT64_MAX;
        }
        if (!any)
            return error_set(err, STATUS_FAILED,
                             "%s holds no reports; name the directory of a csv output, or the file "
                             "of a jsonl output",
                             paths[p]);
    }
    return true;
}

struct recording *recording_open(char *const *paths, size_t path_count, struct error *err)
{
    struct recording *recording = calloc(1, sizeof *recording);
    if (!recording || !catalog_init(&recording->catalog))
        error_no_memory(err);
    else if (find_sources(recording, paths, path_count, err))
        return recording;
    recording_close(recording);
    return NULL;
}

void recording_close(struct recording *recording)
{
    if (!recording)
        return;
    sources_clear(&recording->sources);
    catalog_clear(&recording->catalog);
    free(recording->heap.entries);
    free(recording);
}

static uint64_t rank_of(const struct item *item, uint64_t arrival)
{
    return (uint64_t)(item->kind + 1) << RANK_KIND_SHIFT | (uint64_t)!item->attributed << RANK_ENERGY_SHIFT |
           (uint64_t)(item->raw_energy ? item->cpu : 0) << RANK_CPU_SHIFT | arrival;
}

static bool queue_item(struct source *source, struct item *item, struct error *err)
{
    struct recording *recording = source->context;
    int64_t timestamp_ms = recording->emitted_ms = item->timestamp_ms;
    bool reading = item->kind == ITEM_READING;
    item->path = source->lines.path;
    if (reading)
        item->period_ms = source->period_ms;
    if (reading && timestamp_ms == source->torn_ms) {
        item_free(item);
        return true;
    }
    if (timestamp_ms >= FIRST_TIME_IN_SECONDS && timestamp_ms < 10 * FIRST_TIME_IN_SECONDS) {
        item_free(item);
        return error_set(err, STATUS_FAILED, "the timestamp %" PRId64 " looks like seconds; expected milliseconds",
                         timestamp_ms);
    }
    if (reading && timestamp_ms < recording->now_ms) {
        item_free(item);
        return error_set(err, STATUS_FAILED,
                         "the time goes back from %" PRId64 " to %" PRId64 "; sort the rows by timestamp",
                         recording->now_ms, timestamp_ms);
    }
    if (heap_push(&recording->heap, (struct heap_entry){timestamp_ms, rank_of(item, recording->arrivals++), item}))
        return true;
    item_free(item);
    return error_no_memory(err);
}

/* A file has rank 0, and so is read before any item of its time is handed on. */
static bool queue_source(struct recording *recording, struct source *source, int64_t next_ms, struct error *err)
{
    int64_t slack_ms = source->format == &csv_format ? DISORDER_PERIODS * (int64_t)source->period_ms : 0;
    return heap_push(&recording->heap, (struct heap_entry){next_ms - slack_ms, 0, source}) || error_no_memory(err);
}

/* Reads on to the next later timestamp. */
static bool advance(struct recording *recording, struct source *source, int64_t due_ms, struct error *err)
{
    int64_t reached_ms = source->reached_ms;
    recording->emitted_ms = reached_ms;
    bool ended = false;
    while (!ended && recording->emitted_ms <= reached_ms)
        if (!read_line(source, &ended, err))
            return false;
    if (ended) {
        rewind_source(source);
        return true;
    }
    source->reached_ms = recording->emitted_ms;
    if (source->reached_ms - due_ms > PARK_AHEAD_MS)
        line_reader_park(&source->lines);
    return queue_source(recording, source, source->reached_ms, err);
}

static bool play(struct recording *recording, item_visitor *visit, void *context, struct error *err)
{
    for (size_t i = 0; i < recording->sources.count; i++) {
        struct source *source = &recording->sources.items[i];
        source->emit = queue_item;
        source->context = recording;
        source->quiet = recording->played;
        source->reached_ms = source->first_ms;
        if (source->first_ms != INT64_MAX && !queue_source(recording, source, source->first_ms, err))
            return false;
    }
    bool sound = true;
    while (sound && recording->heap.count) {
        struct heap_entry entry = heap_pop(&recording->heap);
        if (entry.rank) {
            recording->now_ms = MAX(recording->now_ms, entry.time_ms);
            sound = visit(context, entry.value, err);
            item_free(entry.value);
        } else {
            sound = advance(recording, entry.value, entry.time_ms, err);
        }
    }
    return sound;
}

bool recording_play(struct recording *recording, item_visitor *visit, void *context, struct error *err)
{
    recording->now_ms = INT64_MIN;
    bool sound = play(recording, visit, context, err);
    for (struct heap *heap = &recording->heap; heap->count; heap->count--)
        if (heap->entries[heap->count - 1].rank)
            item_free(heap->entries[heap->count - 1].value);
    recording->played = true;
    return sound;
}
