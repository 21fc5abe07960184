/* Plays a recording into rows, counting every reading once. */
#include "summary_rows.h"
#include "summary_timeline.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/log.h>
#include <sensor/base/timestamp.h>
#include <sensor/data/target.h>
#include <sensor/formats/column_names.h>
#include <sensor/recording/recording_source.h>

#include <sys/param.h>

enum {
    LISTED_GAPS = 5,
    UJ_PER_J = 1000000,
};

/* A late reading's own time, and the ticks that it covers, are read from the clock a moment apart. */
#define NOTABLE_LACK_NS (5 * NS_PER_MS)

/* The latest reading of one target in one group. */
struct seen_reading {
    int64_t tick_ms;
    const char *path;
    wide_sum checksum;
};

/* Where one target's energy of one domain came from in the latest tick. */
struct seen_energy {
    int64_t tick_ms;
    const struct recorded_column *column;
    uint64_t sockets[MAX_SOCKETS / 64];
};

/* One target of one node. */
struct subject {
    struct timeline *timeline;
    struct metadata metadata;
    struct tally *tallies[SCOPE_COUNT];  /* as its metadata has it; NULL until needed */
    struct node_sum *nodes[SCOPE_COUNT]; /* its node's part of each */
    size_t seen_count;
    struct seen_reading *seen;  /* by group */
    struct seen_energy *energy; /* by domain; only for `all` and for raw RAPL */
};

struct summary {
    const struct summary_request *request;
    summary_visitor *visit;
    void *context;
    zhashx_t *timelines; /* by sensor */
    zhashx_t *subjects;  /* by the items' key */
    struct tallies tallies;
    bool started;
    int64_t first_ms; /* the start of the first tick */
    int64_t last_ms;
    int64_t from_ms;
    int64_t to_ms;
    int64_t step_end_ms;
    bool counted;
    bool warned_of_copies;
    bool warned_of_steps;
    size_t gap_count;
    int64_t gaps_ms;
};

static void free_subject(void **pointer)
{
    struct subject *subject = steal(*pointer);
    metadata_clear(&subject->metadata);
    free(subject->seen);
    free(subject->energy);
    free(subject);
}

static void free_timeline(void **timeline)
{
    free(((struct timeline *)*timeline)->meters);
    free(steal(*timeline));
}

/* A new entry is zeroed. NULL when memory ran out. */
static void *find_or_add(zhashx_t *table, const char *key, size_t size)
{
    void *entry = zhashx_lookup(table, key);
    if (!entry && (entry = calloc(1, size)))
        zhashx_insert(table, key, entry);
    return entry;
}

static void note_gap(struct summary *summary, const char *sensor, struct gap gap)
{
    int64_t length_ms = MIN(gap.end_ms, summary->to_ms) - MAX(gap.start_ms, summary->from_ms);
    if (length_ms <= 0)
        return;
    summary->gaps_ms += length_ms;
    if (summary->gap_count++ < LISTED_GAPS)
        log_warning("gap: %s has no readings for %.3f s, from %s to %s", sensor,
                    (double)(gap.end_ms - gap.start_ms) / MS_PER_S, timestamp_text(gap.start_ms).text,
                    timestamp_text(gap.end_ms).text);
}

static int64_t resolve(struct summary_moment moment, int64_t first_ms, int64_t otherwise_ms)
{
    if (moment.kind == MOMENT_UNSET)
        return otherwise_ms;
    return moment.kind == MOMENT_ABSOLUTE ? moment.ms : first_ms + moment.ms;
}

static void follow_time(struct summary *summary, struct timeline *timeline, const struct item *reading)
{
    struct gap gap = timeline_advance(timeline, reading);
    if (!summary->started) {
        summary->started = true;
        summary->first_ms = reading->timestamp_ms - (int64_t)((timeline->interval_ns + NS_PER_MS / 2) / NS_PER_MS);
        summary->from_ms = resolve(summary->request->from, summary->first_ms, -1);
        summary->to_ms = resolve(summary->request->to, summary->first_ms, MAX_TIMESTAMP_MS);
    }
    summary->last_ms = reading->timestamp_ms;
    note_gap(summary, reading->sensor, gap);
}

static bool enter_step(struct summary *summary, const struct timeline *timeline, struct error *err)
{
    int64_t every_ms = (int64_t)summary->request->every_ms;
    int64_t end_ms = every_ms ? (timeline->tick_ms + every_ms - 1) / every_ms * every_ms : timeline->tick_ms;
    if (every_ms && timeline_period_ms(timeline) > (uint64_t)every_ms * 5 / 4 && !summary->warned_of_steps) {
        summary->warned_of_steps = true;
        log_warning("--every is shorter than the recording's period; each tick is in the step in which it ends");
    }
    if (every_ms && end_ms != summary->step_end_ms &&
        !tallies_flush(&summary->tallies, summary->step_end_ms, summary->visit, summary->context, err))
        return false;
    summary->step_end_ms = end_ms;
    summary->counted = true;
    return true;
}

/* Sets `copy` if another file has given this reading already, as when a run wrote both CSV and JSON Lines. */
static bool check_for_copy(struct summary *summary, struct subject *subject, const struct item *reading, bool *copy,
                           struct error *err)
{
    size_t group = reading->group->index;
    if (group >= subject->seen_count) {
        struct seen_reading *grown = reallocarray(subject->seen, group + 1, sizeof *grown);
        if (!grown)
            return error_no_memory(err);
        subject->seen = grown;
        while (subject->seen_count <= group)
            grown[subject->seen_count++] = (struct seen_reading){0};
    }
    struct seen_reading now = {reading->timestamp_ms, reading->path, 0};
    for (size_t v = 0; v < reading->value_count; v++)
        now.checksum += reading->values[v].value;
    struct seen_reading *seen = &subject->seen[group];
    *copy = seen->path && seen->tick_ms == now.tick_ms && seen->path != now.path;
    if (!*copy) {
        *seen = now;
        return true;
    }
    if (seen->checksum != now.checksum)
        return error_set(err, STATUS_FAILED,
                         "%s and %s have different readings of %s on %s at %s, as when two sensors share a name or "
                         "the clock was set back; summarise them separately",
                         seen->path, now.path, reading->target, reading->sensor, timestamp_text(now.tick_ms).text);
    if (!summary->warned_of_copies)
        log_warning("%s repeats readings of %s; they count once", now.path, seen->path);
    summary->warned_of_copies = true;
    return true;
}

/*
 * A socket's energy may be in a tick several times: attributed and raw, in two groups, and on each of its CPUs. The
 * first column to give it counts, and raw RAPL once per socket.
 */
static bool is_new_energy(struct seen_energy *seen, const struct item *reading, const struct meaning *meaning)
{
    if (!seen->column || seen->tick_ms != reading->timestamp_ms)
        *seen = (struct seen_energy){.tick_ms = reading->timestamp_ms, .column = meaning->column};
    if (seen->column != meaning->column)
        return false;
    uint64_t *word = &seen->sockets[reading->socket / 64];
    uint64_t bit = UINT64_C(1) << (reading->socket % 64);
    bool repeated = meaning->role == ROLE_METER && (*word & bit);
    *word |= bit;
    return !repeated;
}

static uint64_t time_enabled(const struct item *reading)
{
    for (size_t v = 0; reading->raw_energy && v < reading->value_count; v++)
        if (column_from_name(reading->values[v].column->name).role == ROLE_TIME_ENABLED)
            return (uint64_t)reading->values[v].value;
    return 0;
}

/* False when memory ran out. */
static bool add_energy(struct subject *subject, const struct item *reading, enum summary_scope scope, size_t domain,
                       wide_sum energy)
{
    const struct timeline *timeline = subject->timeline;
    struct meter_state *meter = timeline_meter(subject->timeline, reading->socket, domain);
    if (!meter)
        return false;
    uint64_t covered_ns = scope == SCOPE_MACHINE ? timeline_meter_read(timeline, meter, time_enabled(reading))
                                                 : timeline_meter_covers(timeline, meter);
    /* Of a reading that comes late, a target gets only its own tick's part. */
    if (scope == SCOPE_WORKLOAD)
        covered_ns = MIN(covered_ns, timeline->interval_ns);
    return node_sum_add(subject->nodes[scope], reading->socket, domain, energy, covered_ns);
}

/* False when memory ran out. */
static bool add_value(struct summary *summary, struct subject *subject, const struct item *reading, bool on_machine,
                      const struct recorded_value *recorded)
{
    struct meaning *meaning = measures_meet(&summary->tallies.measures, recorded->column, on_machine);
    if (!meaning)
        return false;
    wide_sum value = recorded->value;
    if (meaning_is_time(meaning)) {
        meaning->total += value;
        return true;
    }
    size_t slot = DOMAIN_COUNT + recorded->column->index;
    if (meaning->domain >= 0) {
        slot = (size_t)meaning->domain;
        value = meaning->role == ROLE_METER ? value * UJ_PER_J : value << ENERGY_FRACTION_BITS;
    }
    if (meaning->domain >= 0 && meaning->scope == SCOPE_MACHINE && (on_machine || reading->raw_energy)) {
        if (!subject->energy && !(subject->energy = calloc(DOMAIN_COUNT, sizeof *subject->energy)))
            return false;
        /* A repetition may still tell the time that the reading covers. */
        if (!is_new_energy(&subject->energy[slot], reading, meaning))
            value = 0;
    }
    enum summary_scope scope = on_machine ? meaning->scope : SCOPE_WORKLOAD;
    struct tally **tally = &subject->tallies[scope];
    if (!*tally) {
        *tally = tallies_find(&summary->tallies, scope,
                              &(struct key_subject){reading->sensor, reading->target, &subject->metadata});
        if (!*tally || !(subject->nodes[scope] = node_sums_find(&(*tally)->nodes, subject->timeline)))
            return false;
    }
    return tallies_add(&summary->tallies, *tally, subject->nodes[scope], slot, value) &&
           (meaning->domain < 0 || add_energy(subject, reading, scope, slot, value));
}

static bool take_fault(struct summary *summary, struct timeline *timeline, const struct item *record, struct error *err)
{
    size_t domain = domain_named(record->fault.domain);
    if (domain == DOMAIN_COUNT)
        return true;
    struct meter_state *meter = timeline_meter(timeline, record->socket, domain);
    if (!meter)
        return error_no_memory(err);
    if (record->fault.frozen && record->fault.ongoing && !meter->down)
        for (struct tally *tally = summary->tallies.active; tally; tally = tally->next_active)
            node_sums_uncover(tally->nodes, timeline, record->socket, domain, record->fault.from_ms);
    meter->fault_ms = record->timestamp_ms;
    meter->covered_ns = record->fault.covered_ns;
    meter->down = record->fault.ongoing;
    return true;
}

static bool take_reading(struct summary *summary, struct subject *subject, const struct item *reading,
                         struct error *err)
{
    follow_time(summary, subject->timeline, reading);
    if (reading->timestamp_ms <= summary->from_ms || reading->timestamp_ms > summary->to_ms)
        return true;
    bool copy = false;
    if (!enter_step(summary, subject->timeline, err) || !check_for_copy(summary, subject, reading, &copy, err))
        return false;
    bool on_machine = strcmp(reading->target, TARGET_ALL) == 0;
    for (size_t v = 0; !copy && v < reading->value_count; v++)
        if (!add_value(summary, subject, reading, on_machine, &reading->values[v]))
            return error_no_memory(err);
    return true;
}

static bool take_item(void *context, struct item *item, struct error *err)
{
    struct summary *summary = context;
    struct subject *subject = find_or_add(summary->subjects, item->key, sizeof *subject);
    if (subject && !subject->timeline)
        subject->timeline = find_or_add(summary->timelines, item->sensor, sizeof *subject->timeline);
    if (!subject || !subject->timeline)
        return error_no_memory(err);
    if (item->kind == ITEM_READING)
        return take_reading(summary, subject, item, err);
    if (item->kind == ITEM_RECORD && item->record == RECORD_METER_FAULT)
        return take_fault(summary, subject->timeline, item, err);
    if (item->kind == ITEM_RECORD) {
        timeline_note(subject->timeline, item);
    } else if (!metadata_equal(&subject->metadata, &item->metadata)) {
        metadata_clear(&subject->metadata);
        subject->metadata = item->metadata;
        item->metadata = (struct metadata){0};
        memset(subject->tallies, 0, sizeof subject->tallies);
    }
    return true;
}

/* A series is printed as it is made, so its columns must be known first. */
static bool meet_columns(void *measures, struct item *item, struct error *err)
{
    bool on_machine = strcmp(item->target, TARGET_ALL) == 0;
    for (size_t v = 0; v < item->value_count; v++)
        if (!measures_meet(measures, item->values[v].column, on_machine))
            return error_no_memory(err);
    return true;
}

static bool finish(struct summary *summary, struct error *err)
{
    if (!summary->started)
        return error_set(err, STATUS_FAILED, "the recording has no readings yet");
    if (!summary->counted)
        return error_set(err, STATUS_FAILED, "no tick lies between --from and --to; the recording runs from %s to %s",
                         timestamp_text(summary->first_ms).text, timestamp_text(summary->last_ms).text);
    for (struct timeline *node = zhashx_first(summary->timelines); node; node = zhashx_next(summary->timelines))
        note_gap(summary, zhashx_cursor(summary->timelines), timeline_finish(node));
    if (summary->gap_count)
        log_warning("the recording has %zu gap%s of %.3f s in all: totals lack that time, and means leave it out",
                    summary->gap_count, summary->gap_count == 1 ? "" : "s", (double)summary->gaps_ms / MS_PER_S);
    summary_keys_warn(&summary->tallies.keys);
    measures_warn(&summary->tallies.measures);
    if (!tallies_flush(&summary->tallies, summary->step_end_ms, summary->visit, summary->context, err))
        return false;
    for (size_t d = 0; d < DOMAIN_COUNT; d++)
        if (summary->tallies.uncovered_ns[d] >= NOTABLE_LACK_NS)
            log_warning(
                "%s energy was not measured for %.3f s: its joules lack that time, and its mean power leaves it "
                "out",
                energy_domains[d].name, (double)summary->tallies.uncovered_ns[d] / NS_PER_S);
    return true;
}

static bool summarise(struct summary *summary, struct recording *recording, struct error *err)
{
    if (!summary->timelines || !summary->subjects)
        return error_no_memory(err);
    zhashx_set_destructor(summary->timelines, free_timeline);
    zhashx_set_destructor(summary->subjects, free_subject);
    if (summary->request->every_ms && !recording_play(recording, meet_columns, &summary->tallies.measures, err))
        return false;
    return recording_play(recording, take_item, summary, err) && finish(summary, err);
}

bool summary_run(const struct summary_request *request, summary_visitor *visit, void *context, struct error *err)
{
    struct summary summary = {request, visit, context, .timelines = zhashx_new(), .subjects = zhashx_new()};
    struct recording *recording = NULL;
    bool done = tallies_init(&summary.tallies, request->by, err) &&
                (recording = recording_open(request->paths, request->path_count, err)) &&
                summarise(&summary, recording, err);
    tallies_clear(&summary.tallies);
    zhashx_destroy(&summary.subjects);
    zhashx_destroy(&summary.timelines);
    recording_close(recording);
    return done;
}
