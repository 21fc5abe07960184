/* Adds each report of a recording to the rows that its target belongs to, step by step. */
#include "rows.h"
#include "share_idle.h"
#include "vocabulary.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/log.h>
#include <sensor/base/prefetch.h>
#include <sensor/base/timestamp.h>

#include <math.h>
#include <string.h>
#include <sys/param.h>

/* Where one target's reports go while its metadata and its run's exit status stay the same. */
struct placement {
    struct target *target;
    int exit_status;
    bool kept;                          /* by --where */
    struct node_sum *sums[SCOPE_COUNT]; /* NULL until needed */
};

struct summary {
    const struct summary_request *request;
    summary_visitor *visit;
    void *context;
    struct row_table rows;
    struct vocabulary vocabulary;
    struct buffer placements; /* by the target's id */
    int64_t step_end_ms;
    bool warned_of_steps;
    const char *late_key; /* of --where, that some target had only in its later ticks */
    bool had_baseline;
    int64_t no_carbon_from_ms; /* from the first tick whose intensity is not known, to the last */
    int64_t no_carbon_to_ms;
};

/* The tick that is being added. */
struct present {
    const struct tick *tick;
    struct summary_node *node;
    struct basis basis;
    double intensity; /* 0 without --carbon, and NAN if it is not known */
    unsigned scopes;  /* a bit for each that has had a report */
    int exit_status;
};

static struct key_subject subject_of(const struct present *present, const struct target *target)
{
    return (struct key_subject){present->node->sensor, target->spec.name, &target->metadata, present->exit_status};
}

static void forget_placements(struct summary *summary)
{
    for (size_t i = 0; i < summary->placements.length / sizeof(struct placement); i++)
        target_unref(((struct placement *)summary->placements.data)[i].target);
    buffer_free(&summary->placements);
}

/* NULL when memory ran out. */
static struct placement *placement_of(struct summary *summary, const struct present *present, struct target *target)
{
    struct buffer *placements = &summary->placements;
    while (placements->length / sizeof(struct placement) <= target->spec.id && !placements->failed)
        buffer_add(placements, &(struct placement){0}, sizeof(struct placement));
    struct placement *placement = placements->failed ? NULL : (struct placement *)placements->data + target->spec.id;
    if (!placement || (placement->target == target && placement->exit_status == present->exit_status))
        return placement;
    struct summary_filter *filter = &summary->rows.filter;
    const struct key_subject subject = subject_of(present, target);
    bool kept = false;
    if (!summary_filter_judge(filter, &subject, &kept))
        return NULL;
    if (placement->target && placement->kept != kept && !summary->late_key)
        summary->late_key = summary_filter_late_key(filter, &placement->target->metadata, &target->metadata);
    struct target *earlier = placement->target;
    *placement = (struct placement){target_ref(target), present->exit_status, .kept = kept};
    target_unref(earlier);
    return placement;
}

/* Of the domains that add up to a workload's energy. */
static wide_sum total_energy(const struct sum *sum)
{
    struct energy_sum energy = {0};
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        if (energy_domains[d].in_total)
            sum_of_domain(sum, d, &energy);
    return energy.energy;
}

/* False when memory ran out. */
static bool add_energy(struct node_sum *sum, const struct present *present, const struct report *report, enum role part)
{
    bool weighs = present->intensity != 0;
    wide_sum before = weighs ? total_energy(&sum->sum) : 0;
    if (!sum_add_energy(&sum->sum, present->tick, report, part))
        return false;
    wide_sum added = weighs ? total_energy(&sum->sum) - before : 0;
    if (added)
        sum->carbon_uj += (double)added / (double)ENERGY_SUM_PER_UJ * present->intensity;
    return true;
}

static bool has_node_energy(const struct tick *tick, const struct report *report)
{
    report_for_each_row (tick->schema, report, row)
        for (size_t c = 0; c < tick->schema->groups[row->group].column_count; c++)
            if (tick->schema->groups[row->group].columns[c].domain == DOMAIN_NODE)
                return true;
    return false;
}

/* Where the node's meter covers a part of the tick, as much is taken from it. False when memory ran out. */
static bool add_other(struct node_sum *sum, const struct present *present, const struct report *report)
{
    const struct tick *tick = present->tick;
    struct energy_sum before = {0};
    struct energy_sum after = {0};
    sum_of_domain(&sum->sum, DOMAIN_NODE, &before);
    wide_sum inner = total_energy(&sum->sum);
    if (!sum_add_energy(&sum->sum, tick, report, ROLE_ENERGY))
        return false;
    sum_of_domain(&sum->sum, DOMAIN_NODE, &after);
    double inner_uj = (double)(total_energy(&sum->sum) - inner) / (double)ENERGY_SUM_PER_UJ;
    for (const struct energy_gap *gap = tick->gaps; gap < tick->gaps + tick->gap_count; gap++) {
        if (gap->domain == DOMAIN_NODE && gap->covered_ns < tick->interval_ns)
            inner_uj *= (double)gap->covered_ns / (double)tick->interval_ns;
        if (energy_domains[gap->domain].in_total)
            sum->inner_lack_ns += (int64_t)(tick->interval_ns - gap->covered_ns);
    }
    sum->inner_uj += inner_uj;
    sum->carbon_uj +=
        ((double)(after.energy - before.energy) / (double)ENERGY_SUM_PER_UJ - inner_uj) * present->intensity;
    return true;
}

/* False when memory ran out. */
static bool add_report(struct summary *summary, struct present *present, const struct report *report)
{
    const struct tick *tick = present->tick;
    struct placement *placement = placement_of(summary, present, report->target);
    const struct key_subject subject = subject_of(present, report->target);
    for (enum summary_scope scope = 0; placement && scope < SCOPE_COUNT; scope++) {
        enum role part = summary_scopes[scope].part;
        if ((scope == SCOPE_WORKLOAD) == (report->target->spec.kind == TARGET_MACHINE) ||
            (part != ROLE_ENERGY && !report_has_role(tick->schema, report, part)) ||
            (scope == SCOPE_OTHER && !has_node_energy(tick, report)))
            continue;
        present->scopes |= 1U << scope;
        if (!placement->kept)
            continue;
        struct node_sum **sum = &placement->sums[scope];
        if (!*sum && !(*sum = row_table_find(&summary->rows, scope, present->node, &subject)))
            return false;
        row_table_cover(&summary->rows, *sum, tick, report);
        if (scope == SCOPE_OTHER)
            return add_other(*sum, present, report);
        if (scope != SCOPE_MACHINE)
            node_sum_add_basis(*sum, tick, &present->basis);
        if (!add_energy(*sum, present, report, part) || (part == ROLE_ENERGY && !sum_add(&(*sum)->sum, tick, report)))
            return false;
    }
    return placement != NULL;
}

static bool flush(struct summary *summary, struct error *err)
{
    const struct summary_request *request = summary->request;
    const struct measures *measures = &summary->rows.measures;
    bool has_total = false;
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        has_total |= (energy_domains[d].in_total || d == DOMAIN_NODE) && (measures->domains >> d & 1);
    if ((request->carbon || request->pue > 0) && !has_total)
        return error_set(err, STATUS_INVALID, "%s: the recording has no energy of the package or the memory",
                         request->carbon ? "--carbon" : "--pue");
    if (request->share_idle && !measures->has_idle)
        return error_set(err, STATUS_INVALID,
                         "--share-idle: the recording has no energy that was divided among targets");
    return row_table_flush(&summary->rows, summary->step_end_ms, summary->visit, summary->context, err);
}

static bool enter_step(struct summary *summary, const struct tick *tick, struct error *err)
{
    int64_t every_ms = (int64_t)summary->request->every_ms;
    int64_t end_ms = every_ms ? (tick->timestamp_ms + every_ms - 1) / every_ms * every_ms : tick->timestamp_ms;
    if (every_ms && !tick->irregular && tick->interval_ns / NS_PER_MS > (uint64_t)every_ms * 5 / 4 &&
        !summary->warned_of_steps) {
        summary->warned_of_steps = true;
        log_warning("--every is shorter than the recording's period; each tick is in the step in which it ends");
    }
    int64_t own_ms = (int64_t)(tick->interval_ns / NS_PER_MS);
    int64_t others_ms = summary->rows.nodes.tick_ms;
    if (summary->request->every_tick && end_ms == summary->step_end_ms &&
        MAX(own_ms, others_ms) > MIN(own_ms, others_ms) * 5 / 4 + 1 && !summary->warned_of_steps &&
        !summary_keys_have(&summary->rows.keys, "node")) {
        summary->warned_of_steps = true;
        log_warning("some ticks of different nodes differ in length, so a row that adds them has no true seconds or "
                    "watts; add node to --by");
    }
    if (summary_is_series(summary->request) && end_ms != summary->step_end_ms && !flush(summary, err))
        return false;
    summary->step_end_ms = end_ms;
    return true;
}

static bool meet_columns(void *context, struct tick *tick, struct error *err)
{
    struct summary *summary = context;
    return measures_meet(&summary->rows.measures, tick) || error_no_memory(err);
}

static double intensity_of(struct summary *summary, const struct tick *tick)
{
    if (!summary->request->carbon)
        return 0;
    int64_t length_ms = (int64_t)((tick->interval_ns + NS_PER_MS / 2) / NS_PER_MS);
    double intensity = intensity_mean(summary->request->carbon, tick->timestamp_ms, length_ms);
    if (isnan(intensity)) {
        if (!summary->no_carbon_to_ms)
            summary->no_carbon_from_ms = tick->timestamp_ms - length_ms;
        summary->no_carbon_to_ms = tick->timestamp_ms;
    }
    return intensity;
}

/* NULL if there is no such report, or its target has no sum yet. */
static const struct node_sum *sum_of_report(const struct summary *summary, const struct tick *tick, size_t index)
{
    uint64_t id = index < tick->report_count ? tick->reports[index].target->spec.id : UINT64_MAX;
    if (id >= summary->placements.length / sizeof(struct placement))
        return NULL;
    return ((const struct placement *)summary->placements.data)[id].sums[SCOPE_WORKLOAD];
}

/* The sums of a thousand targets do not fit the nearest caches. */
static void prefetch_sums(const struct summary *summary, const struct tick *tick, size_t index)
{
    const struct node_sum *far = sum_of_report(summary, tick, index + 8);
    const struct node_sum *near = sum_of_report(summary, tick, index + 4);
    if (far) {
        prefetch(&far->sum, sizeof far->sum);
        prefetch(&far->row, 1);
    }
    if (near && near->sum.slots) {
        prefetch(near->sum.slots, near->sum.slot_count * sizeof *near->sum.slots);
        row_table_prefetch(near);
    }
}

/* False when memory ran out. */
static bool add_reports(struct summary *summary, struct present *present)
{
    const struct tick *tick = present->tick;
    nodes_note_tick(&summary->rows.nodes, present->node, tick, summary->step_end_ms);
    row_table_discount_frozen(&summary->rows, present->node, tick);
    for (size_t r = 0; r < tick->report_count; r++) {
        prefetch_sums(summary, tick, r);
        if (!add_report(summary, present, &tick->reports[r]))
            return false;
    }
    for (enum summary_scope scope = SCOPE_WORKLOAD + 1; scope < SCOPE_COUNT; scope++)
        if (!(present->scopes >> scope & 1))
            present->node->bare_ns[scope] += tick->interval_ns;
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        summary->had_baseline |= present->basis.domains[d].with_baseline;
    return true;
}

static bool add_tick(void *context, struct tick *tick, struct error *err)
{
    struct summary *summary = context;
    if (!enter_step(summary, tick, err) || (!summary_is_series(summary->request) && !meet_columns(summary, tick, err)))
        return false;
    struct tick *added = summary->request->share_idle ? share_idle(tick) : tick_ref(tick);
    struct present present = {added,
                              nodes_find(&summary->rows.nodes, tick->schema->sensor),
                              basis_of_tick(tick),
                              intensity_of(summary, tick),
                              0,
                              NO_EXIT_STATUS};
    if (present.node && summary->rows.nodes.rewound)
        present.exit_status = node_runs_exit_status(&present.node->runs, tick->timestamp_ms);
    bool sound = added && present.node && add_reports(summary, &present);
    tick_unref(added);
    return sound || error_no_memory(err);
}

static bool note_record(void *context, json_object *record, struct error *err)
{
    return nodes_note_record(&((struct summary *)context)->rows.nodes, record) || error_no_memory(err);
}

static bool note_place(void *context, const struct recording_place *place, struct error *err)
{
    struct summary *summary = context;
    vocabulary_meet(&summary->vocabulary, place->tick);
    return nodes_note_place(&summary->rows.nodes, place) || error_no_memory(err);
}

/* Returns whether one of them is the exit status. */
static bool expect_keys(struct summary *summary)
{
    const struct row_table *rows = &summary->rows;
    bool has_status = summary_keys_have(&rows->keys, KEY_EXIT_STATUS);
    for (size_t k = 0; k < rows->keys.count; k++)
        vocabulary_expect(&summary->vocabulary, "--by", rows->keys.items[k].title);
    for (size_t i = 0; i < rows->filter.count; i++) {
        vocabulary_expect(&summary->vocabulary, "--where", rows->filter.conditions[i].title);
        has_status |= strcmp(rows->filter.conditions[i].title, KEY_EXIT_STATUS) == 0;
    }
    return has_status;
}

/*
 * A series is printed as it is made, so a first playback must find its columns and nodes. An exit status comes after
 * its run's ticks, so that takes two as well: a total is begun in the hope that no run failed.
 */
static bool play(struct summary *summary, struct recording *recording, struct error *err)
{
    bool surveys = expect_keys(summary) || summary_is_series(summary->request);
    struct recording_listener listener = {surveys ? meet_columns : add_tick, note_record, summary, note_place};
    if (!recording_play(recording, &listener, err) || !vocabulary_check(&summary->vocabulary, err))
        return false;
    bool any_failed = !summary->request->pools_failed_runs && nodes_any_failed(&summary->rows.nodes);
    if (!surveys && !any_failed)
        return true;
    if (any_failed && !summary_keys_add(&summary->rows.keys, KEY_EXIT_STATUS, err))
        return error_wrap(err, "--by, with the exit status of a run that failed");
    forget_placements(summary);
    row_table_rewind(&summary->rows);
    summary->no_carbon_to_ms = 0;
    listener.on_tick = add_tick;
    return recording_play(recording, &listener, err);
}

static bool check_any_row(struct row_table *rows, struct error *err)
{
    if (!rows->scopes_met)
        return !rows->filter.count || summary_filter_refuse(&rows->filter, err);
    return !rows->request->scopes || (rows->scopes_met & rows->request->scopes) ||
           error_set(err, STATUS_FAILED, "--scope: no row %s has that scope",
                     rows->filter.count ? "that --where keeps" : "of the recording");
}

static bool summarise(struct summary *summary, struct recording *recording, struct error *err)
{
    if (!play(summary, recording, err) || !flush(summary, err) || !check_any_row(&summary->rows, err))
        return false;
    summary_keys_warn(&summary->rows.keys);
    if (summary->rows.showed_failure)
        log_warning(
            "the command of some runs failed, so they have rows of their own; --where exit_status=0 leaves them out");
    if (summary->late_key)
        log_warning("some targets had no %s in their first ticks, and --where judged those ticks without it; select by "
                    "target or pod_uid instead",
                    summary->late_key);
    nodes_warn(&summary->rows.nodes);
    if (summary->no_carbon_to_ms)
        log_warning("--carbon lacks the intensity of ticks between %s and %s, so rows with energy in them have no CO2e",
                    timestamp_text(summary->no_carbon_from_ms).text, timestamp_text(summary->no_carbon_to_ms).text);
    if (summary->request->share_idle && !summary->had_baseline)
        log_warning("--share-idle changes nothing, as no baseline was taken out of this recording");
    measures_warn(&summary->rows.measures);
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        if (summary->rows.uncovered_ns[d] >= NOTABLE_LACK_NS)
            log_warning(
                "%s energy was not measured for %.3f s: its joules lack that time, and its mean power leaves it out",
                energy_domains[d].name, (double)summary->rows.uncovered_ns[d] / NS_PER_S);
    return true;
}

bool summary_play(const struct summary_request *request, struct recording *recording, summary_visitor *visit,
                  void *context, struct error *err)
{
    struct summary summary = {request, visit, .context = context};
    struct recording *own = NULL;
    bool done = row_table_init(&summary.rows, request, err) &&
                (recording || (recording = own = recording_open(&request->recording, err))) &&
                summarise(&summary, recording, err);
    row_table_clear(&summary.rows);
    forget_placements(&summary);
    vocabulary_clear(&summary.vocabulary);
    recording_close(own);
    return done;
}

bool summary_run(const struct summary_request *request, summary_visitor *visit, void *context, struct error *err)
{
    return summary_play(request, NULL, visit, context, err);
}
