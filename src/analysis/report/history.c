/* Sums each tick by layer, and spreads it over the bins that its time touches. */
#include "history.h"

#include "../summary/share_idle.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>

#include <math.h>
#include <sys/param.h>

/* Doubling it leads to whole seconds. */
#define FIRST_BIN_MS (1000.0 / 1024)
/* A gap of all nodes is cut out if it is longer than this part of the recorded time. */
#define CUT_PART 0.25
/* Less than this part of the measured power is rounding, and not energy that was left undivided. */
#define ROUNDING_PART 1e-3

struct cut {
    int64_t start_ms;
    int64_t end_ms;
    int64_t removed_ms; /* with the earlier ones */
};

struct placement {
    bool known;
    uint8_t layers[MAX_TRACKS];
};

/* One track's part of the present tick. */
struct reading {
    struct column_ref column; /* of a track that is not of energy */
    bool present;
    double rates[LAYER_COUNT];
    double measured;
};

struct reader {
    struct history *history;
    struct overview *view;
    struct buffer placements; /* by the target's id */
    struct sum sum;
    double cut_from_ms;
    int64_t recorded_ms;
    struct logged_node *node; /* of the present tick */
    int64_t tick_start_ms;
};

void history_free(struct history *history)
{
    if (history) {
        run_log_clear(&history->log);
        buffer_free(&history->cuts);
    }
    free(history);
}

static double amount_of(const struct overview *view, const struct summary_row *row, size_t measure)
{
    return rows_sum(view, (struct rows){&row, 1}, measure);
}

/* The largest consumers, each in the colour that it has in the first chart if it has one there. */
static void choose_leaders(const struct overview *view, struct track *track, const struct track *first)
{
    const struct summary_row *top[HUE_COUNT] = {0};
    struct rows workloads = view->scopes[SCOPE_WORKLOAD];
    for (size_t r = 0; r < workloads.count; r++) {
        const struct summary_row *row = workloads.items[r];
        for (size_t i = 0; row && i < HUE_COUNT; i++) {
            if (amount_of(view, row, track->measure) > (top[i] ? amount_of(view, top[i], track->measure) : 0)) {
                const struct summary_row *lesser = top[i];
                top[i] = row;
                row = lesser;
            }
        }
    }
    for (size_t i = 0; i < HUE_COUNT; i++)
        for (size_t hue = 0; top[i] && hue < HUE_COUNT; hue++)
            if (first->leaders[hue] == top[i])
                track->leaders[hue] = steal(top[i]);
    for (size_t i = 0; i < HUE_COUNT; i++)
        for (size_t hue = 0; top[i] && hue < HUE_COUNT; hue++)
            if (!track->leaders[hue])
                track->leaders[hue] = steal(top[i]);
}

static void choose_tracks(struct history *history, const struct overview *view)
{
    const struct summary_step *step = view->step;
    for (size_t m = 0; m < step->measure_count; m++) {
        bool has_energy = step->measures[m].role == ROLE_ENERGY &&
                          !isnan(rows_sum(view, (struct rows){view->all, step->row_count}, m));
        if (!has_energy && m != view->activity)
            continue;
        struct track *track = &history->tracks[history->track_count++];
        track->measure = m;
        choose_leaders(view, track, history->tracks);
    }
}

static double position_of(const struct history *history, int64_t time_ms)
{
    const struct cut *cuts = (const struct cut *)history->cuts.data;
    size_t count = history->cuts.length / sizeof *cuts;
    while (count && time_ms < cuts[count - 1].start_ms)
        count--;
    if (count)
        time_ms = MAX(time_ms, cuts[count - 1].end_ms) - cuts[count - 1].removed_ms;
    return (double)MAX(time_ms - history->start_ms, 0);
}

static void bin_merge(struct bin *bin, const struct bin *later)
{
    for (size_t layer = 0; layer < LAYER_COUNT; layer++)
        bin->amounts[layer] += later->amounts[layer];
    bin->covered_ms += later->covered_ms;
    bin->until_ms = fmax(bin->until_ms, later->until_ms);
    bin->faulty |= later->faulty;
}

static void widen_bins(struct history *history)
{
    history->bin_ms *= 2;
    for (size_t b = 0; b < BIN_COUNT; b++) {
        bool kept = b < BIN_COUNT / 2;
        history->flags[b] = kept ? history->flags[2 * b] | history->flags[2 * b + 1] : 0;
        for (struct track *track = history->tracks; track < history->tracks + history->track_count; track++) {
            track->bins[b] = kept ? track->bins[2 * b] : (struct bin){0};
            if (kept)
                bin_merge(&track->bins[b], &track->bins[2 * b + 1]);
        }
    }
}

/* The bins that a time touches. */
struct stretch {
    double from_ms;
    double to_ms;
    size_t first;
    size_t end;
};

static struct stretch stretch_of(const struct history *history, int64_t start_ms, int64_t end_ms)
{
    struct stretch stretch = {.from_ms = position_of(history, start_ms), .to_ms = position_of(history, end_ms)};
    stretch.first = (size_t)fmin(stretch.from_ms / history->bin_ms, BIN_COUNT);
    if (stretch.to_ms > stretch.from_ms)
        stretch.end = (size_t)fmin(ceil(stretch.to_ms / history->bin_ms), BIN_COUNT);
    return stretch;
}

static void flag(struct history *history, int64_t start_ms, int64_t end_ms, unsigned flags)
{
    struct stretch stretch = stretch_of(history, start_ms, end_ms);
    for (size_t b = stretch.first; b < stretch.end; b++)
        history->flags[b] |= flags;
}

static void flag_phase(void *history, size_t phase, int64_t start_ms, int64_t end_ms)
{
    if (phase < MAX_LANES)
        flag(history, start_ms, end_ms, (unsigned)BIN_FIRST_LANE << phase);
}

static void cut_out(struct history *history, int64_t start_ms, int64_t end_ms)
{
    int64_t removed_ms = end_ms - history->start_ms - (int64_t)history->length_ms;
    buffer_add(&history->cuts, &(struct cut){start_ms, end_ms, removed_ms}, sizeof(struct cut));
    history->flags[(size_t)(history->length_ms / history->bin_ms)] |= BIN_CUT;
}

static bool note_place(void *context, const struct recording_place *place, struct error *err)
{
    struct reader *reader = context;
    struct history *history = reader->history;
    struct logged_node *node = reader->node = run_log_node(&history->log, place->sensor);
    if (!node)
        return error_no_memory(err);
    bool first = place->gap_start_ms == INT64_MIN;
    bool after_gap = !first && place->gap_end_ms > place->gap_start_ms;
    /* Not by its interval, so that a late tick does not overlap the one before. */
    int64_t start_ms = reader->tick_start_ms = first || after_gap ? place->gap_end_ms : node->until_ms;
    if (!history->bin_ms) {
        history->bin_ms = FIRST_BIN_MS;
        history->start_ms = history->end_ms = start_ms;
        history->shortest_period_ms = place->period_ms;
    }
    if ((double)(start_ms - history->end_ms) > fmax(reader->cut_from_ms, 3 * (double)place->period_ms))
        cut_out(history, history->end_ms, start_ms);
    reader->recorded_ms += place->timestamp_ms - MAX(start_ms, history->end_ms);
    history->end_ms = node->until_ms = place->timestamp_ms;
    history->length_ms = position_of(history, history->end_ms);
    history->shortest_period_ms = MIN(history->shortest_period_ms, node->period_ms = place->period_ms);
    while (history->length_ms >= BIN_COUNT * history->bin_ms)
        widen_bins(history);
    flag(history, start_ms, place->timestamp_ms, BIN_RECORDED);
    if (node->failed_ms)
        flag(history, node->started_ms, MIN(node->failed_ms, place->timestamp_ms), BIN_FAILED);
    node->failed_ms = 0;
    if (after_gap || (first && start_ms - history->start_ms > place->period_ms / 2))
        flag(history, first ? history->start_ms : place->gap_start_ms, start_ms, BIN_GAP);
    bool sound = !after_gap || run_log_note_gap(&history->log, node, place->gap_start_ms, place->gap_end_ms);
    return (sound && !history->cuts.failed) || error_no_memory(err);
}

static bool note_record(void *context, json_object *record, struct error *err)
{
    return run_log_note_record(&((struct reader *)context)->history->log, record) || error_no_memory(err);
}

/* NULL when memory ran out. */
static const struct placement *placement_of(struct reader *reader, const struct target *target)
{
    struct buffer *placements = &reader->placements;
    while (placements->length / sizeof(struct placement) <= target->spec.id && !placements->failed)
        buffer_add(placements, &(struct placement){0}, sizeof(struct placement));
    struct placement *placement = placements->failed ? NULL : (struct placement *)placements->data + target->spec.id;
    if (!placement || placement->known)
        return placement;
    placement->known = true;
    for (size_t t = 0; t < reader->history->track_count; t++) {
        placement->layers[t] = target->spec.kind == TARGET_MACHINE ? PAINT_MEASURED : PAINT_OTHERS;
        for (size_t hue = 0; hue < HUE_COUNT; hue++) {
            const struct summary_row *leader = reader->history->tracks[t].leaders[hue];
            if (leader && strcmp(leader->keys[reader->view->target_key], target->spec.name) == 0 &&
                strcmp(leader->keys[reader->view->node_key], reader->node->sensor) == 0)
                placement->layers[t] = (uint8_t)hue;
        }
    }
    return placement;
}

static const struct summary_measure *measure_of(const struct reader *reader, size_t track)
{
    return &reader->view->step->measures[reader->history->tracks[track].measure];
}

/* The column behind a measure, whose title is EVENT or GROUP/EVENT. */
static struct column_ref column_of(const struct schema *schema, const struct summary_measure *measure, bool system)
{
    for (size_t g = 0; measure->role != ROLE_ENERGY && g < schema->group_count; g++) {
        const struct schema_group *group = &schema->groups[g];
        size_t length = strlen(group->name);
        bool of_group = strncmp(measure->title, group->name, length) == 0 && measure->title[length] == '/';
        for (size_t c = 0; group_is_shown(group) && group->system == system && c < group->column_count; c++)
            if (strcmp(group->columns[c].name, measure->title + (of_group ? length + 1 : 0)) == 0)
                return (struct column_ref){(int)g, (int)c};
    }
    return (struct column_ref){-1, -1};
}

/* Adds one part of a report to its layer of each track. False when memory ran out. */
static bool read_part(struct reader *reader, const struct tick *tick, const struct report *report, enum role part,
                      struct reading *readings)
{
    const struct placement *placement = placement_of(reader, report->target);
    sum_reset(&reader->sum);
    if (!placement || !sum_add_energy(&reader->sum, tick, report, part) ||
        (part == ROLE_ENERGY && !sum_add(&reader->sum, tick, report)))
        return false;
    double seconds = (double)tick->interval_ns / NS_PER_S;
    for (size_t t = 0; t < reader->history->track_count; t++) {
        const struct summary_measure *measure = measure_of(reader, t);
        struct reading *reading = &readings[t];
        size_t layer = part == ROLE_IDLE_ENERGY ? PAINT_IDLE : PAINT_UNATTRIBUTED;
        layer = part == ROLE_ENERGY ? placement->layers[t] : layer;
        double amount = (double)sum_of_column(&reader->sum, tick->schema, reading->column);
        if (measure->role == ROLE_ENERGY) {
            struct energy_sum energy = {0};
            sum_of_domain(&reader->sum, measure->domain, &energy);
            reading->present |= energy.measured;
            amount = energy.weighted / (double)ENERGY_SUM_PER_UJ * J_PER_UJ;
        } else if (measure->role == ROLE_CPU_TIME) {
            amount /= NS_PER_S;
        }
        *(layer == PAINT_MEASURED ? &reading->measured : &reading->rates[layer]) += amount / seconds;
    }
    return true;
}

/* Puts what was measured and is in no layer into the last one, and returns the sum of all. */
static double settle(struct reading *reading)
{
    double divided = 0;
    for (size_t layer = 0; layer < PAINT_MEASURED; layer++)
        divided += reading->rates[layer];
    if (reading->measured - divided > ROUNDING_PART * reading->measured)
        reading->rates[PAINT_MEASURED] = reading->measured - divided;
    return divided + reading->rates[PAINT_MEASURED];
}

static void spread(const struct history *history, struct track *track, struct stretch stretch, const double *rates)
{
    for (size_t b = stretch.first; b < stretch.end; b++) {
        struct bin *bin = &track->bins[b];
        double from_ms = fmax(stretch.from_ms, (double)b * history->bin_ms);
        double to_ms = fmin(stretch.to_ms, (double)(b + 1) * history->bin_ms);
        for (size_t layer = 0; layer < LAYER_COUNT; layer++)
            bin->amounts[layer] += rates[layer] * (to_ms - from_ms);
        bin->covered_ms = fmax(bin->covered_ms + to_ms - fmax(from_ms, bin->until_ms), to_ms - from_ms);
        bin->until_ms = to_ms;
    }
}

static void mark_fault(const struct reader *reader, struct track *track, const struct energy_gap *gap, int64_t end_ms)
{
    int64_t start_ms = gap->frozen_since_ms > 0 ? gap->frozen_since_ms : reader->tick_start_ms;
    if (gap->unshared_ns) { /* of a sum of ticks, only some had the fault */
        int64_t from_ms = reader->tick_start_ms + (int64_t)(gap->unshared_in.offset_ns / NS_PER_MS);
        end_ms = MIN(end_ms, from_ms + (int64_t)(gap->unshared_in.length_ns / NS_PER_MS) + 1);
        start_ms = gap->frozen_since_ms > 0 ? start_ms : MIN(from_ms, end_ms);
    }
    struct stretch stretch = stretch_of(reader->history, start_ms, end_ms);
    for (struct bin *bin = track->bins + stretch.first; bin < track->bins + stretch.end; bin++) {
        bin->faulty = true;
        /* The 0 W of a meter that stood still is no measurement. */
        double sum = 0;
        for (size_t layer = 0; layer < LAYER_COUNT; layer++)
            sum += bin->amounts[layer];
        bin->covered_ms = sum > 0 ? bin->covered_ms : 0;
    }
}

/* False when memory ran out. */
static bool read_tick(struct reader *reader, const struct tick *tick)
{
    struct history *history = reader->history;
    struct reading readings[MAX_TRACKS] = {0};
    for (size_t t = 0; t < history->track_count; t++) {
        readings[t].column =
            column_of(tick->schema, measure_of(reader, t), !reader->view->scopes[SCOPE_WORKLOAD].count);
        readings[t].present = readings[t].column.group >= 0;
    }
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++)
        if (!read_part(reader, tick, report, ROLE_ENERGY, readings) ||
            (report->target->spec.kind == TARGET_MACHINE &&
             !(read_part(reader, tick, report, ROLE_IDLE_ENERGY, readings) &&
               read_part(reader, tick, report, ROLE_UNATTRIBUTED_ENERGY, readings))))
            return false;
    struct stretch stretch = stretch_of(history, reader->tick_start_ms, tick->timestamp_ms);
    double first_rate = NAN;
    for (size_t t = 0; t < history->track_count; t++) {
        double rate = settle(&readings[t]);
        bool sound = readings[t].present;
        if (sound)
            spread(history, &history->tracks[t], stretch, readings[t].rates);
        for (const struct energy_gap *gap = tick->gaps; gap < tick->gaps + tick->gap_count; gap++) {
            if (gap->domain == measure_of(reader, t)->domain) {
                mark_fault(reader, &history->tracks[t], gap, tick->timestamp_ms);
                sound = false;
            }
        }
        first_rate = t == 0 && sound ? rate : first_rate;
    }
    run_log_charge(&history->log, reader->node, reader->tick_start_ms, tick->timestamp_ms, first_rate, flag_phase,
                   history);
    return true;
}

static bool add_tick(void *context, struct tick *tick, struct error *err)
{
    struct reader *reader = context;
    if (!tick->interval_ns)
        return true;
    struct tick *added = reader->view->step->request->share_idle ? share_idle(tick) : tick_ref(tick);
    bool sound = added && read_tick(reader, added);
    tick_unref(added);
    return sound || error_no_memory(err);
}

bool history_read(struct history *history, struct overview *view, struct recording *recording, struct error *err)
{
    struct reader reader = {.history = history, .view = view};
    for (size_t r = 0; r < view->step->row_count; r++)
        view->recorded_ns = fmax(view->recorded_ns, (double)view->all[r]->covered_ns);
    reader.cut_from_ms = CUT_PART * view->recorded_ns / NS_PER_MS;
    choose_tracks(history, view);
    const struct recording_listener listener = {add_tick, note_record, &reader, note_place};
    bool done = recording_play(recording, &listener, err);
    for (const struct logged_node *node = history->log.nodes; done && node; node = node->next)
        if (node->until_ms && history->end_ms - node->until_ms >= node->period_ms)
            flag(history, node->until_ms, history->end_ms, BIN_GAP);
    view->node_count = history->log.node_count;
    view->recorded_ns = fmax(view->recorded_ns, (double)reader.recorded_ms * NS_PER_MS);
    buffer_free(&reader.placements);
    sum_clear(&reader.sum);
    return done;
}
