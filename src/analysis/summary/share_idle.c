/* Moves idle energy to the targets, in integers, so that the parts still add up to what was measured. */
#include "share_idle.h"

#include <sensor/data/sum.h>

#include <string.h>

struct pool {
    uint64_t idle_uj;
    wide_sum targets_uj;
    wide_sum remainder; /* of the divisions so far, which the next target gets */
};

enum pass {
    PASS_WEIGH,
    PASS_COLLECT,
    PASS_GIVE,
    PASS_COUNT,
};

static void take_value(struct pool *pool, enum pass pass, uint64_t *value)
{
    if (pass == PASS_WEIGH) {
        pool->targets_uj += *value;
    } else if (pool->targets_uj && pass == PASS_COLLECT) {
        pool->idle_uj += *value;
        *value = 0;
    } else if (pool->targets_uj) {
        wide_sum due = (wide_sum)pool->idle_uj * *value + pool->remainder;
        pool->remainder = due % pool->targets_uj;
        *value += (uint64_t)(due / pool->targets_uj);
    }
}

static void take_report(struct pool *pools, enum pass pass, const struct tick *tick, const struct report *report)
{
    enum role role = pass == PASS_COLLECT ? ROLE_IDLE_ENERGY : ROLE_ENERGY;
    report_for_each_row (tick->schema, report, row) {
        const struct schema_group *group = &tick->schema->groups[row->group];
        for (size_t c = 0; (group->roles >> role & 1) && c < group->column_count; c++) {
            enum domain domain = group->columns[c].domain;
            if (group->columns[c].role == role &&
                !(pass == PASS_COLLECT && energy_gap_find(tick->gaps, tick->gap_count, domain, row->socket)))
                take_value(&pools[domain], pass, (uint64_t *)&row->values[c]);
        }
    }
}

static struct tick *copy_tick(const struct tick *tick)
{
    struct tick *copy = tick_new(tick->schema, tick->report_count, tick->word_count + gap_words(tick->gap_count));
    if (!copy)
        return NULL;
    copy->timestamp_ms = tick->timestamp_ms;
    copy->interval_ns = tick->interval_ns;
    copy->irregular = tick->irregular;
    for (const struct report *report = tick->reports; report < tick->reports + tick->report_count; report++) {
        tick_add_report(copy, report->target);
        report_for_each_row (tick->schema, report, row)
            memcpy(tick_add_row(copy, row->group, row->socket, row->cpu), row->values,
                   tick->schema->groups[row->group].column_count * sizeof *row->values);
    }
    tick_set_gaps(copy, tick->gaps, tick->gap_count);
    return copy;
}

struct tick *share_idle(const struct tick *tick)
{
    struct tick *copy = copy_tick(tick);
    struct pool pools[DOMAIN_COUNT] = {0};
    for (enum pass pass = 0; copy && pass < PASS_COUNT; pass++)
        for (const struct report *report = copy->reports; report < copy->reports + copy->report_count; report++)
            if ((report->target->spec.kind == TARGET_MACHINE) == (pass == PASS_COLLECT))
                take_report(pools, pass, copy, report);
    return copy;
}
