/* Gathers the items of each node and timestamp into a tick. */
#include <sensor/recording/recording.h>

#include "merge.h"
#include "timeline.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/json.h>
#include <sensor/base/log.h>
#include <sensor/base/prefetch.h>
#include <sensor/base/timestamp.h>

#include <czmq.h>
#include <sys/param.h>

enum {
    LISTED_GAPS = 5,
    AHEAD = 4,
    NAME_BYTES = 192,
};

struct recording {
    const struct recording_request *request;
    struct merge merge;
};

struct node {
    char *sensor;
    struct timeline timeline;
    json_object *described;    /* the columns, as its last start record has them */
    bool scaled;               /* likewise */
    struct schema *schema;     /* NULL until it is needed */
    zhashx_t *targets;         /* by name, with their latest metadata */
    struct buffer items;       /* the pointers to those with rows that wait for their tick */
    struct stored_item *parts; /* those that only give a target's part of that tick */
    struct buffer guesses;     /* the pointers to the targets of the last tick's items, which `targets` holds */
    struct node *next_due;
};

struct playback {
    struct recording *recording;
    const struct recording_listener *listener;
    zhashx_t *nodes;        /* by sensor */
    struct node *last_node; /* that of the last item */
    uint64_t target_count;
    struct node *due; /* those with items, which all have the timestamp `now_ms` */
    struct node **due_end;
    int64_t now_ms;
    bool started;
    struct time_span whole;
    struct time_span window;
    bool played;
    bool warned_of_copies;
    size_t gap_count;
    int64_t gaps_ms;
};

static struct stored_item **items_of(const struct node *node, size_t *count)
{
    *count = node->items.length / sizeof(struct stored_item *);
    return (struct stored_item **)node->items.data;
}

static void drop_parts(struct node *node)
{
    while (node->parts) {
        struct stored_item *item = node->parts;
        node->parts = item->next;
        stored_item_free(item);
    }
}

static void drop_items(struct node *node)
{
    drop_parts(node);
    size_t count = 0;
    for (struct stored_item **items = items_of(node, &count); count;)
        stored_item_free(items[--count]);
    buffer_clear(&node->items);
}

static void free_node(void **pointer)
{
    struct node *node = steal(*pointer);
    drop_items(node);
    buffer_free(&node->items);
    buffer_free(&node->guesses);
    free(node->sensor);
    buffer_free(&node->timeline.meters);
    json_object_put(node->described);
    schema_unref(node->schema);
    zhashx_destroy(&node->targets);
    free(node);
}

static void free_target(void **target)
{
    target_unref(steal(*target));
}

static struct node *node_of(struct playback *playback, const char *sensor)
{
    if (playback->last_node && strcmp(playback->last_node->sensor, sensor) == 0)
        return playback->last_node;
    struct node *node = zhashx_lookup(playback->nodes, sensor);
    if (!node && (node = calloc(1, sizeof *node)) && !(node->sensor = strdup(sensor)))
        free(steal(node));
    if (node && !node->targets) {
        node->targets = zhashx_new();
        zhashx_set_destructor(node->targets, free_target);
        zhashx_insert(playback->nodes, sensor, node);
    }
    return playback->last_node = node;
}

/* Borrowed, and brought up to date with the item's metadata. NULL when memory ran out. */
static struct target *target_of(struct playback *playback, struct node *node, const struct stored_item *item)
{
    struct target *known = zhashx_lookup(node->targets, item->name);
    if (known && (!item->has_metadata || metadata_equal(&known->metadata, &item->metadata)))
        return known;
    struct target_spec spec = {.id = known ? known->spec.id : ++playback->target_count,
                               .path = item->name,
                               .kind = strcmp(item->name, TARGET_ALL) == 0 ? TARGET_MACHINE : TARGET_CGROUP};
    struct target *target = target_new(&spec, &item->metadata);
    if (target)
        zhashx_update(node->targets, item->name, target);
    if (known)
        buffer_clear(&node->guesses);
    return target;
}

/* Ticks mostly have the same targets in the same order, and to compare a name costs far less than to hash it. */
static bool find_targets(struct playback *playback, struct node *node, struct stored_item **items, size_t count)
{
    size_t guessed = node->guesses.length / sizeof(struct target *);
    buffer_clear(&node->guesses);
    struct target **guesses = (struct target **)buffer_reserve(&node->guesses, count * sizeof(struct target *));
    for (size_t i = 0; guesses && i < count; i++) {
        if (i + 2 * AHEAD < guessed) {
            prefetch(guesses[i + 2 * AHEAD], sizeof(struct target));
            prefetch(guesses[i + AHEAD]->spec.name, NAME_BYTES);
        }
        /* Its metadata may have come after it, in another file. */
        items[i]->has_metadata = false;
        if ((i >= guessed || strcmp(guesses[i]->spec.name, items[i]->name) != 0) &&
            !(guesses[i] = target_of(playback, node, items[i])))
            return false;
        items[i]->target = guesses[i];
        items[i]->borrows_target = true;
    }
    node->guesses.length = guesses ? count * sizeof(struct target *) : 0;
    return guesses;
}

static int compare_with_report(const void *name, const void *report)
{
    return strcmp(name, ((const struct report *)report)->target->spec.name);
}

static void add_parts(const struct node *node, struct tick *tick)
{
    for (const struct stored_item *item = node->parts; item; item = item->next) {
        struct report *report =
            bsearch(item->name, tick->reports, tick->report_count, sizeof *report, compare_with_report);
        if (report && item->timestamp_ms == tick->timestamp_ms)
            report->part = item->part;
    }
    /* Without its records, the length of a sum may not be known. */
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++)
        tick->interval_ns = MAX(tick->interval_ns, report->part.offset_ns + report->part.length_ns);
}

static void note_gap(struct playback *playback, const char *sensor, struct time_span gap)
{
    int64_t length_ms = MIN(gap.end_ms, playback->window.end_ms) - MAX(gap.start_ms, playback->window.start_ms);
    if (length_ms <= 0 || playback->recording->merge.played)
        return;
    playback->gaps_ms += length_ms;
    if (playback->gap_count++ < LISTED_GAPS)
        log_warning("gap: %s has no readings for %.3f s, from %s to %s", sensor,
                    (double)(gap.end_ms - gap.start_ms) / MS_PER_S, timestamp_text(gap.start_ms).text,
                    timestamp_text(gap.end_ms).text);
}

static int64_t resolve(struct moment moment, int64_t first_ms, int64_t otherwise_ms)
{
    if (moment.kind == MOMENT_UNSET)
        return otherwise_ms;
    return moment.kind == MOMENT_ABSOLUTE ? moment.ms : first_ms + moment.ms;
}

static const struct stored_file *file_of(const struct playback *playback, const struct stored_item *item)
{
    return &playback->recording->merge.files.items[item->origin];
}

/* Returns whether the tick that starts with this item lies in the window. */
static bool follow_time(struct playback *playback, struct node *node, const struct stored_item *first,
                        uint64_t interval_ns, struct recording_place *place)
{
    const struct recording_request *request = playback->recording->request;
    bool is_first = !node->timeline.has_tick;
    int64_t now_ms = playback->whole.end_ms = playback->now_ms;
    struct time_span gap = timeline_advance(&node->timeline, now_ms, interval_ns, file_of(playback, first)->period_ms);
    int64_t start_ms = now_ms - (int64_t)((node->timeline.interval_ns + NS_PER_MS / 2) / NS_PER_MS);
    if (!playback->started) {
        playback->started = true;
        playback->whole.start_ms = start_ms;
        playback->window =
            (struct time_span){resolve(request->from, start_ms, -1), resolve(request->to, start_ms, MAX_TIMESTAMP_MS)};
    }
    note_gap(playback, first->sensor, gap);
    uint64_t period_ms = timeline_period_ms(&node->timeline);
    *place = (struct recording_place){
        .timestamp_ms = now_ms,
        .period_ms = period_ms ? (int64_t)MIN(period_ms, (uint64_t)MAX_TIMESTAMP_MS) : now_ms - start_ms,
        .gap_start_ms = is_first ? INT64_MIN : gap.start_ms,
        .gap_end_ms = is_first ? start_ms : gap.end_ms,
        .from_ms = resolve(request->from, playback->whole.start_ms, INT64_MIN),
        .to_ms = resolve(request->to, playback->whole.start_ms, INT64_MAX),
    };
    return now_ms > playback->window.start_ms && now_ms <= playback->window.end_ms;
}

/* A run that wrote both CSV and JSON Lines has every reading twice. */
static bool check_copy(struct playback *playback, const struct stored_item *item, struct error *err)
{
    const char *original = file_of(playback, item->copy_of)->lines.path;
    const char *copy = file_of(playback, item)->lines.path;
    if (item->differs)
        return error_set(err, STATUS_FAILED,
                         "%s and %s have different readings of %s on %s at %s, as when two sensors share a name or "
                         "the clock was set back; summarise them separately",
                         original, copy, item->name, item->sensor, timestamp_text(item->timestamp_ms).text);
    if (!playback->warned_of_copies && !playback->recording->merge.played)
        log_warning("%s repeats readings of %s; they count once", copy, original);
    playback->warned_of_copies = true;
    return true;
}

static struct tick *make_tick(struct playback *playback, struct node *node, struct stored_item **items, size_t count)
{
    const struct catalog *catalog = playback->recording->merge.catalog;
    if (node->schema && node->schema->group_count < catalog_size(catalog))
        schema_unref(steal(node->schema));
    if (!node->schema) {
        if (!(node->schema = catalog_schema(catalog, items[0]->sensor, node->described)))
            return NULL;
        for (size_t g = 0; g < node->schema->group_count; g++)
            node->schema->groups[g].scaled = node->scaled && (node->schema->groups[g].roles >> ROLE_TIME_RUNNING & 1) &&
                                             !group_reads_files(&node->schema->groups[g]);
    }
    if (!find_targets(playback, node, items, count))
        return NULL;
    struct tick *tick = stored_assemble(catalog, node->schema, items, count, timeline_spare_words(&node->timeline));
    if (tick && !timeline_complete(&node->timeline, tick))
        tick_unref(steal(tick));
    if (tick)
        add_parts(node, tick);
    return tick;
}

static bool play_tick(struct playback *playback, struct node *node, struct error *err)
{
    size_t count = 0;
    struct stored_item **items = items_of(node, &count);
    struct recording_place place;
    bool wanted = follow_time(playback, node, items[0], stored_interval_ns(items, count), &place);
    /* Also outside the window, as a meter's next reading is judged by its last. */
    struct tick *tick = make_tick(playback, node, items, count);
    bool sound = tick || error_no_memory(err);
    for (size_t i = 0; sound && wanted && i < count; i++)
        sound = !items[i]->copy_of || check_copy(playback, items[i], err);
    playback->played |= wanted;
    const struct recording_listener *listener = playback->listener;
    place.tick = tick;
    place.sensor = tick ? tick->schema->sensor : NULL;
    sound = sound && (!listener->on_place || listener->on_place(listener->context, &place, err)) &&
            (!wanted || listener->on_tick(listener->context, tick, err));
    tick_unref(tick);
    drop_items(node);
    return sound;
}

static bool play_due(struct playback *playback, struct error *err)
{
    for (struct node *node = steal(playback->due); node; node = steal(node->next_due))
        if (!play_tick(playback, node, err))
            return false;
    playback->due_end = &playback->due;
    return true;
}

static bool take_record(struct playback *playback, struct node *node, const struct stored_item *item, struct error *err)
{
    if (strcmp(json_text(item->record, "type"), "start") == 0) {
        json_object_put(node->described);
        node->described = json_object_get(json_object_object_get(item->record, "columns"));
        node->scaled = json_object_get_boolean(json_object_object_get(item->record, "scaled"));
        schema_unref(steal(node->schema));
    }
    const struct recording_listener *listener = playback->listener;
    return (timeline_note(&node->timeline, item) || error_no_memory(err)) &&
           (!listener->on_record || listener->on_record(listener->context, item->record, err));
}

/* Sets `item` to NULL if it keeps it. */
static bool file_item(struct playback *playback, struct stored_item **item, struct error *err)
{
    if ((*item)->timestamp_ms > playback->now_ms && !play_due(playback, err))
        return false;
    playback->now_ms = MAX(playback->now_ms, (*item)->timestamp_ms);
    struct node *node = node_of(playback, (*item)->sensor);
    if (!node || ((*item)->has_metadata && !target_of(playback, node, *item)) ||
        !buffer_reserve(&node->items, sizeof(struct stored_item *)))
        return error_no_memory(err);
    if ((*item)->record)
        return take_record(playback, node, *item, err);
    if (!(*item)->rows.length && (*item)->part.length_ns) {
        if (node->parts && node->parts->timestamp_ms != (*item)->timestamp_ms)
            drop_parts(node);
        (*item)->next = node->parts;
        node->parts = steal(*item);
        return true;
    }
    if (!(*item)->rows.length)
        return true;
    if (!node->items.length) {
        *playback->due_end = node;
        playback->due_end = &node->next_due;
    }
    buffer_add(&node->items, item, sizeof(struct stored_item *));
    *item = NULL;
    return true;
}

static bool take_item(void *playback, struct stored_item *item, struct error *err)
{
    bool sound = file_item(playback, &item, err);
    stored_item_free(item);
    return sound;
}

static bool finish(struct playback *playback, struct error *err)
{
    if (!playback->started)
        return error_set(err, STATUS_FAILED, "the recording has no readings yet");
    if (!playback->played)
        return error_set(err, STATUS_FAILED, "no tick lies between --from and --to; the recording runs from %s to %s",
                         timestamp_text(playback->whole.start_ms).text, timestamp_text(playback->whole.end_ms).text);
    for (struct node *node = zhashx_first(playback->nodes); node; node = zhashx_next(playback->nodes))
        note_gap(playback, zhashx_cursor(playback->nodes), timeline_finish(&node->timeline));
    if (playback->gap_count)
        log_warning("the recording has %zu gap%s of %.3f s in all: totals lack that time, and means leave it out",
                    playback->gap_count, playback->gap_count == 1 ? "" : "s", (double)playback->gaps_ms / MS_PER_S);
    return true;
}

bool recording_play(struct recording *recording, const struct recording_listener *listener, struct error *err)
{
    struct playback playback = {recording, listener, zhashx_new(), .due_end = &playback.due, .now_ms = INT64_MIN};
    zhashx_set_destructor(playback.nodes, free_node);
    bool sound =
        merge_play(&recording->merge, take_item, &playback, err) && play_due(&playback, err) && finish(&playback, err);
    zhashx_destroy(&playback.nodes);
    recording->merge.played = true;
    return sound;
}

struct recording *recording_open(const struct recording_request *request, struct error *err)
{
    struct recording *recording = calloc(1, sizeof *recording);
    if (!recording) {
        error_no_memory(err);
        return NULL;
    }
    recording->request = request;
    if (!merge_open(&recording->merge, request->paths, request->path_count, err))
        recording_close(steal(recording));
    return recording;
}

void recording_close(struct recording *recording)
{
    if (recording)
        merge_clear(&recording->merge);
    free(recording);
}
