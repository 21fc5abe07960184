/* Adds each report of a recording to the rows that its target belongs to, step by step. */
#include "summary_rows.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>
#include <sensor/base/log.h>

#include <string.h>

/* A late reading's own time, and the ticks that it covers, are read from the clock a moment apart. */
#define NOTABLE_LACK_NS (5 * NS_PER_MS)

/* Where one target's reports go while its metadata stays the same. */
struct placement {
    struct target *target;
    struct node_sum *sums[SCOPE_COUNT]; /* NULL until needed */
};

struct summary {
    const struct summary_request *request;
    summary_visitor *visit;
    void *context;
    struct row_table rows;
    struct buffer placements; /* by the target's id */
    int64_t step_end_ms;
    bool warned_of_steps;
};

/* NULL when memory ran out. */
static struct placement *placement_of(struct summary *summary, struct target *target)
{
    struct buffer *placements = &summary->placements;
    while (placements->length / sizeof(struct placement) <= target->spec.id && !placements->failed)
        buffer_add(placements, &(struct placement){0}, sizeof(struct placement));
    struct placement *placement = placements->failed ? NULL : (struct placement *)placements->data + target->spec.id;
    if (placement && placement->target != target) {
        target_unref(placement->target);
        *placement = (struct placement){.target = target_ref(target)};
    }
    return placement;
}

/* False when memory ran out. */
static bool add_report(struct summary *summary, const struct tick *tick, const struct report *report)
{
    struct placement *placement = placement_of(summary, report->target);
    for (enum summary_scope scope = 0; placement && scope < SCOPE_COUNT; scope++) {
        enum role part = summary_scopes[scope].part;
        if ((scope == SCOPE_WORKLOAD) == (report->target->spec.kind == TARGET_MACHINE) ||
            (part != ROLE_ENERGY && !report_has_role(tick->schema, report, part)))
            continue;
        struct node_sum **sum = &placement->sums[scope];
        if (!*sum && !(*sum = row_table_find(&summary->rows, scope, tick->schema->sensor, report->target)))
            return false;
        row_table_cover(&summary->rows, *sum, tick);
        if (!sum_add_energy(&(*sum)->sum, tick, report, part) ||
            (part == ROLE_ENERGY && !sum_add(&(*sum)->sum, tick, report)))
            return false;
    }
    return placement != NULL;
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
    if (every_ms && end_ms != summary->step_end_ms &&
        !row_table_flush(&summary->rows, summary->step_end_ms, summary->visit, summary->context, err))
        return false;
    summary->step_end_ms = end_ms;
    return true;
}

static bool meet_columns(void *context, struct tick *tick, struct error *err)
{
    struct summary *summary = context;
    return measures_meet(&summary->rows.measures, tick) || error_no_memory(err);
}

static bool add_tick(void *context, struct tick *tick, struct error *err)
{
    struct summary *summary = context;
    if (!enter_step(summary, tick, err) || (!summary->request->every_ms && !meet_columns(summary, tick, err)))
        return false;
    row_table_discount_frozen(&summary->rows, tick);
    for (size_t r = 0; r < tick->report_count; r++)
        if (!add_report(summary, tick, &tick->reports[r]))
            return error_no_memory(err);
    return true;
}

static bool summarise(struct summary *summary, struct recording *recording, struct error *err)
{
    /* A series is printed as it is made, so its columns must be known first. */
    if (summary->request->every_ms &&
        !recording_play(recording, &(struct recording_listener){meet_columns, NULL, summary}, err))
        return false;
    if (!recording_play(recording, &(struct recording_listener){add_tick, NULL, summary}, err))
        return false;
    summary_keys_warn(&summary->rows.keys);
    if (!row_table_flush(&summary->rows, summary->step_end_ms, summary->visit, summary->context, err))
        return false;
    measures_warn(&summary->rows.measures);
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        if (summary->rows.uncovered_ns[d] >= NOTABLE_LACK_NS)
            log_warning(
                "%s energy was not measured for %.3f s: its joules lack that time, and its mean power leaves it out",
                energy_domains[d].name, (double)summary->rows.uncovered_ns[d] / NS_PER_S);
    return true;
}

bool summary_run(const struct summary_request *request, summary_visitor *visit, void *context, struct error *err)
{
    struct summary summary = {request, visit, .context = context};
    struct recording *recording = NULL;
    bool done = row_table_init(&summary.rows, request->by, err) &&
                (recording = recording_open(&request->recording, err)) && summarise(&summary, recording, err);
    row_table_clear(&summary.rows);
    for (size_t i = 0; i < summary.placements.length / sizeof(struct placement); i++)
        target_unref(((struct placement *)summary.placements.data)[i].target);
    buffer_free(&summary.placements);
    recording_close(recording);
    return done;
}
