/* Keeps of each slice the machine's and the command's reports, and sums slices so that long runs take little memory. */
#include "pieces.h"

#include "../runner/marker_cost.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/data/tick_merge.h>

#include <string.h>

/* Each further piece of a phase is twice as long. */
#define FIRST_ROOM_NS (250 * NS_PER_MS)

enum {
    MAX_BYTES = 1 << 30
};

static bool is_of_command(const struct report *report, const char *path)
{
    const struct target_spec *spec = &report->target->spec;
    return spec->kind != TARGET_MACHINE && strncmp(spec->path, path, strlen(path)) == 0 &&
           strchr("/", spec->path[strlen(path)]);
}

static bool is_kept(const struct report *report, const char *path)
{
    return report->target->spec.kind == TARGET_MACHINE || is_of_command(report, path);
}

/* It has no gaps, which the piece notes instead. */
static struct tick *thin(const struct tick *tick, const char *path)
{
    size_t reports = 0;
    size_t words = 0;
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++) {
        reports += is_kept(report, path);
        words += is_kept(report, path) ? report->word_count : 0;
    }
    struct tick *copy = tick_new(tick->schema, reports, words);
    if (!copy)
        return NULL;
    copy->timestamp_ms = tick->timestamp_ms;
    copy->interval_ns = tick->interval_ns;
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++) {
        if (!is_kept(report, path))
            continue;
        tick_add_report(copy, report->target);
        report_for_each_row (tick->schema, report, row)
            memcpy(tick_add_row(copy, row->group, row->socket, row->cpu), row->values,
                   tick->schema->groups[row->group].column_count * sizeof *row->values);
    }
    return copy;
}

static uint64_t cpu_time_of(const struct tick *tick, const char *path)
{
    uint64_t ns = 0;
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++)
        ns += is_of_command(report, path) ? report_cpu_time_ns(tick->schema, report) : 0;
    return ns;
}

/* A meter that stood still is found out later, and spoils the pieces since. */
static unsigned note_faults(struct pieces *pieces, const struct tick *tick)
{
    unsigned domains = 0;
    for (const struct energy_gap *gap = tick->gaps; gap < tick->gaps + tick->gap_count; gap++) {
        domains |= 1U << gap->domain;
        for (size_t i = 0; gap->frozen_since_ms && i < pieces->count; i++)
            pieces->items[i].faulty_domains |= (unsigned)(pieces->items[i].last_ms > gap->frozen_since_ms)
                                               << gap->domain;
    }
    return domains;
}

static struct piece *piece_for(struct pieces *pieces, const struct slice *slice)
{
    /* A model may go by cycles, of which the marker's are in the slice before it. So the two are divided as one. */
    if (slice->kind == SLICE_MARKER)
        return &pieces->items[pieces->latest];
    struct piece fresh = {
        .turn = slice->run, .is_rest = slice->kind == SLICE_REST, .phase = slice->phase, .room_ns = FIRST_ROOM_NS};
    for (size_t i = pieces->count; i-- && pieces->items[i].turn == fresh.turn;) {
        struct piece *piece = &pieces->items[i];
        if (piece->is_rest != fresh.is_rest ||
            strcmp(piece->phase ? piece->phase : "", fresh.phase ? fresh.phase : "") != 0)
            continue;
        if (piece->tick->interval_ns < piece->room_ns)
            return piece;
        fresh.room_ns = 2 * piece->room_ns;
        break;
    }
    struct piece *items = reallocarray(pieces->items, pieces->count + 1, sizeof *items);
    if (!items)
        return NULL;
    pieces->items = items;
    items[pieces->count] = fresh;
    return &items[pieces->count++];
}

static bool keep(struct pieces *pieces, const struct slice *slice, const char *path, unsigned faulty_domains)
{
    struct tick *tick = thin(slice->tick, path);
    struct piece *piece = tick ? piece_for(pieces, slice) : NULL;
    struct tick *sum = !piece ? NULL : piece->tick ? tick_merge(piece->tick, tick) : tick_ref(tick);
    tick_unref(tick);
    if (!sum)
        return false;
    pieces->size_bytes += sum->size_bytes - (piece->tick ? piece->tick->size_bytes : 0);
    tick_unref(piece->tick);
    piece->tick = sum;
    pieces->latest = (size_t)(piece - pieces->items);
    if (slice->kind == SLICE_MARKER)
        piece->marker_ns += cpu_time_of(slice->tick, path);
    else
        piece->elapsed_ns += slice->elapsed_ns;
    piece->last_ms = slice->tick->timestamp_ms;
    piece->faulty_domains |= faulty_domains;
    return pieces->size_bytes <= MAX_BYTES;
}

void pieces_take(void *context, const struct slice *slice)
{
    struct pieces *pieces = context;
    const char *path = atomic_load(&pieces->path);
    if (!path)
        return;
    pieces->cpu_time_ns += cpu_time_of(slice->tick, path);
    unsigned faulty_domains = note_faults(pieces, slice->tick);
    if (slice->run >= pieces->turn_count || !pieces->turns[slice->run].measured || atomic_load(&pieces->full))
        return;
    if (!keep(pieces, slice, path, faulty_domains)) {
        pieces->lost_turn = slice->run;
        atomic_store(&pieces->full, true);
    }
}

void pieces_clear(struct pieces *pieces)
{
    for (size_t i = 0; i < pieces->count; i++)
        tick_unref(pieces->items[i].tick);
    free(pieces->items);
}
