/* Names the figures of a run by what its columns are, and sums each run's pieces into them. */
#include "pieces.h"

#include "../runner/marker_cost.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/text.h>
#include <sensor/data/cgroup_events.h>
#include <sensor/data/multiplexing.h>
#include <sensor/data/sum.h>

#include <math.h>
#include <string.h>

static bool is_counter(const struct schema *schema, struct column_ref ref)
{
    const struct schema_group *group = &schema->groups[ref.group];
    const struct column *column = schema_column(schema, ref);
    struct column_ref clock = schema_find_cpu_time(schema);
    return group_is_shown(group) && !group->system && !column_is_time(column) && column->domain == DOMAIN_NONE &&
           column->adds_over_time && (ref.group != clock.group || ref.column != clock.column);
}

/* The counter after `ref`, which starts as {0, -1}. False if there is none. */
static bool next_counter(const struct schema *schema, struct column_ref *ref)
{
    for (; ref->group < (int)schema->group_count; *ref = (struct column_ref){ref->group + 1, -1})
        while (++ref->column < (int)schema->groups[ref->group].column_count)
            if (is_counter(schema, *ref))
                return true;
    return false;
}

static enum metric_kind kind_of(const struct column *column)
{
    if (column->role != ROLE_CGROUP_FILE)
        return METRIC_COUNTER;
    enum cgroup_quantity quantity = column_quantity(column);
    return quantity == CGROUP_MICROSECONDS ? METRIC_MICROSECONDS
           : quantity == CGROUP_BYTES      ? METRIC_BYTES
                                           : METRIC_COUNTER;
}

/* A level is read only as a run begins and ends and at a tick, and in a cgroup that all runs share. */
static void warn_of_levels(struct comparison *comparison, const struct schema *schema)
{
    auto_buffer struct buffer names = {0};
    for (const struct schema_group *group = schema->groups; group < schema->groups + schema->group_count; group++)
        for (size_t c = 0; group_is_shown(group) && !group->system && c < group->column_count; c++)
            if (!group->columns[c].adds_over_time)
                buffer_printf(&names, "%s%s", names.length ? ", " : "", group->columns[c].name);
    if (names.length && buffer_text(&names))
        comparison_warn(comparison, "levels",
                        "Levels are not compared, since the runs share one cgroup: %s. `sensor -- COMMAND` gives "
                        "their mean and peak.",
                        names.data);
}

static bool define_counter(struct comparison *comparison, const struct schema *schema, struct column_ref ref)
{
    const char *event = schema_column(schema, ref)->name;
    bool taken = false;
    for (size_t m = 0; m < comparison->metric_count; m++)
        taken |= strcmp(comparison->metrics[m].name, event) == 0;
    auto_free char *name = text_format("%s%s%s", taken ? schema->groups[ref.group].name : "", taken ? "." : "", event);
    return name && comparison_add_metric(comparison, name, name, kind_of(schema_column(schema, ref)), DOMAIN_NONE);
}

static bool define_energy(struct comparison *comparison, const struct schema *schema, bool measured, enum domain d)
{
    if (schema_find_column(schema, measured, ROLE_ENERGY, d).group < 0 &&
        (!measured || schema_find_column(schema, true, ROLE_METER, d).group < 0))
        return true;
    char name[64];
    char title[64];
    snprintf(name, sizeof name, "%s%s_uj", measured ? "machine_" : "", energy_domains[d].name);
    snprintf(title, sizeof title, "%s %s energy", measured ? "measured" : "estimated", energy_domains[d].name);
    return comparison_add_metric(comparison, name, title, measured ? METRIC_MEASURED_ENERGY : METRIC_ESTIMATED_ENERGY,
                                 d);
}

bool metrics_define(struct comparison *comparison, const struct schema *schema)
{
    bool defined = comparison_add_metric(comparison, "elapsed_ns", "elapsed time", METRIC_ELAPSED, DOMAIN_NONE) &&
                   comparison_add_metric(comparison, "cpu_time_ns", "CPU time", METRIC_CPU_TIME, DOMAIN_NONE);
    for (struct column_ref ref = {0, -1}; defined && next_counter(schema, &ref);)
        defined = define_counter(comparison, schema, ref);
    for (int measured = 1; measured >= 0; measured--)
        for (enum domain d = 0; defined && d < DOMAIN_COUNT; d++)
            defined = define_energy(comparison, schema, measured, d);
    warn_of_levels(comparison, schema);
    return defined;
}

/* Of a whole run, or of one of its phases. */
struct tally {
    bool entered;
    int64_t elapsed_ns;
    unsigned faulty_domains;
    struct sum command;
    struct sum machine;
};

struct tallies {
    struct tally parts[COMPARISON_MAX_PHASES + 1];
    const char *path;      /* of the commands' target */
    struct schema *schema; /* of their sums */
    bool multiplexed;
    bool lacks_phases;
};

static bool tally_add(struct tally *tally, const struct piece *piece, const struct tick *tick)
{
    tally->entered = true;
    tally->elapsed_ns += piece->elapsed_ns;
    tally->faulty_domains |= piece->faulty_domains;
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++) {
        struct sum *sum = report->target->spec.kind == TARGET_MACHINE ? &tally->machine : &tally->command;
        if (!sum_add(sum, tick, report) || !sum_add_energy(sum, tick, report, ROLE_ENERGY))
            return false;
    }
    return true;
}

static bool add_piece(struct comparison *comparison, struct tallies *tallies, const struct piece *piece,
                      const struct estimator *estimator, bool counts)
{
    struct tick *tick = estimator_apply(estimator, piece->tick);
    if (!tick)
        return false;
    if (piece->marker_ns)
        marker_cost_take(tick, tallies->path, piece->marker_ns, NULL);
    if (!tallies->schema)
        tallies->schema = schema_ref(tick->schema);
    struct basis basis = basis_of_tick(tick);
    for (enum domain d = 0; d < DOMAIN_COUNT; d++)
        if (!counts || (piece->faulty_domains >> d & 1))
            basis.domains[d] = (struct domain_basis){0};
    basis_add(&comparison->basis, &basis);
    size_t part = piece->phase ? comparison_add_phase(comparison, piece->phase) : NO_INDEX;
    tallies->lacks_phases |= piece->phase && part == NO_INDEX;
    bool added = tally_add(&tallies->parts[WHOLE_RUN], piece, tick) &&
                 (part == NO_INDEX || tally_add(&tallies->parts[part], piece, tick));
    tick_unref(tick);
    return added;
}

/* A phase in which the command slept may have no entry, but a whole run that has none was not counted. */
static double count_of(struct tallies *tallies, const struct tally *tally, struct column_ref ref)
{
    const struct schema *schema = tallies->schema;
    const struct sum *whole = &tallies->parts[WHOLE_RUN].command;
    if (!sum_has_column(whole, schema, ref))
        return NAN;
    tallies->multiplexed |= sum_was_multiplexed(whole, schema, (size_t)ref.group);
    return (double)sum_of_column(&tally->command, schema, ref);
}

static double energy_of(const struct tallies *tallies, const struct tally *tally, const struct metric *metric)
{
    bool measured = metric->kind == METRIC_MEASURED_ENERGY;
    if ((tally->faulty_domains >> metric->domain & 1) || !sum_has_meter(&tally->machine, metric->domain) ||
        (!measured && !tallies->parts[WHOLE_RUN].command.slot_count))
        return NAN;
    if (!measured && energy_domains[metric->domain].extent == EXTENT_DEVICE &&
        !sum_has_meter(&tallies->parts[WHOLE_RUN].command, metric->domain))
        return NAN;
    struct energy_sum energy = {0};
    sum_of_domain(measured ? &tally->machine : &tally->command, metric->domain, &energy);
    return round((double)energy.energy / (double)ENERGY_SUM_PER_UJ);
}

static void fill_values(const struct comparison *comparison, struct tallies *tallies, const struct tally *tally,
                        double *values)
{
    struct column_ref counter = {0, -1};
    for (size_t m = 0; m < comparison->metric_count; m++) {
        const struct metric *metric = &comparison->metrics[m];
        if (metric->kind == METRIC_ELAPSED)
            values[m] = (double)tally->elapsed_ns;
        else if (metric->kind == METRIC_CPU_TIME)
            values[m] = count_of(tallies, tally, schema_find_cpu_time(tallies->schema));
        else if (metric_is_event(metric))
            values[m] = next_counter(tallies->schema, &counter) ? count_of(tallies, tally, counter) : NAN;
        else
            values[m] = energy_of(tallies, tally, metric);
    }
}

/* It empties the tallies for the next run, also when memory runs out. */
static bool close_run(struct comparison *comparison, struct tallies *tallies, const struct turn *turn)
{
    struct compared_run *run = comparison_add_run(comparison, turn->command, turn->exit_status);
    for (size_t part = comparison->phases.count + 1; part--;) {
        struct tally *tally = &tallies->parts[part];
        double *values = run && tally->entered ? comparison_values(comparison, run, part) : NULL;
        if (values)
            fill_values(comparison, tallies, tally, values);
        else if (tally->entered)
            run = NULL;
        sum_clear(&tally->command);
        sum_clear(&tally->machine);
        *tally = (struct tally){0};
    }
    return run != NULL;
}

bool metrics_add_runs(struct comparison *comparison, const struct pieces *pieces, size_t turn_count,
                      const struct estimator *estimator)
{
    struct tallies tallies = {.path = pieces->path};
    bool added = true;
    for (size_t t = 0, p = 0; added && t < turn_count; t++) {
        const struct turn *turn = &pieces->turns[t];
        for (; added && p < pieces->count && pieces->items[p].turn == t; p++)
            added = pieces->items[p].is_rest ||
                    add_piece(comparison, &tallies, &pieces->items[p], estimator, !turn->exit_status);
        added &= !turn->measured || close_run(comparison, &tallies, turn);
    }
    schema_unref(tallies.schema);
    if (tallies.multiplexed)
        comparison_warn(comparison, "multiplexed",
                        "Some counters ran for only part of the time, and are scaled up. Count fewer events at once.");
    if (tallies.lacks_phases)
        comparison_warn(comparison, "phases", "Only the first %d phases are listed. The others count in their runs.",
                        COMPARISON_MAX_PHASES);
    return added;
}
