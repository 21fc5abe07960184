/* Moves idle energy to the targets, in integers, so that the parts still add up to what was measured. */
#include "share_idle.h"

#include <sensor/data/sum.h>

#include <sys/param.h>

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

/* The idle energy of a tick with a gap stays where it is. In a sum of ticks, that is the part of those that had one. */
static uint64_t unshared_idle_uj(const struct tick *tick, enum domain domain, unsigned socket, uint64_t idle_uj)
{
    const struct energy_gap *gap = energy_gap_find(tick->gaps, tick->gap_count, domain, socket);
    if (!gap || !gap->unshared_ns)
        return gap ? idle_uj : 0;
    uint64_t shared_ns = tick->interval_ns - MIN(gap->unshared_ns, tick->interval_ns);
    return gap->covered_ns > shared_ns ? (uint64_t)((wide_sum)idle_uj * (gap->covered_ns - shared_ns) / gap->covered_ns)
                                       : 0;
}

static void take_report(struct pool *pools, enum pass pass, const struct tick *tick, const struct report *report)
{
    enum role role = pass == PASS_COLLECT ? ROLE_IDLE_ENERGY : ROLE_ENERGY;
    report_for_each_row (tick->schema, report, row) {
        const struct schema_group *group = &tick->schema->groups[row->group];
        for (size_t c = 0; (group->roles >> role & 1) && c < group->column_count; c++) {
            enum domain domain = group->columns[c].domain;
            if (group->columns[c].role != role)
                continue;
            uint64_t *value = (uint64_t *)&row->values[c];
            uint64_t kept_uj = pass == PASS_COLLECT ? unshared_idle_uj(tick, domain, row->socket, *value) : 0;
            *value -= kept_uj;
            take_value(&pools[domain], pass, value);
            *value += kept_uj;
        }
    }
}

struct tick *share_idle(const struct tick *tick)
{
    struct tick *copy = tick_copy(tick, tick->schema, NULL, 0);
    struct pool pools[DOMAIN_COUNT] = {0};
    for (enum pass pass = 0; copy && pass < PASS_COUNT; pass++)
        for (const struct report *report = copy->reports; report < copy->reports + copy->report_count; report++)
            if ((report->target->spec.kind == TARGET_MACHINE) == (pass == PASS_COLLECT))
                take_report(pools, pass, copy, report);
    return copy;
}
