/* Adds up columns, and keeps each meter's joules with the time that they cover. */
#include <sensor/data/sum.h>

#include <sensor/base/clock.h>

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define UJ_PER_J 1000000U

/* One domain of one socket. */
struct meter_sum {
    wide_sum energy;
    uint64_t covered_ns;
    int64_t tick_ms;             /* the latest tick that it had a value in */
    uint64_t tick_ns;            /* that tick's part of `covered_ns` */
    const struct column *column; /* that gave it a value in the report which is being added; or NULL */
    enum domain domain;
    unsigned socket;
};

void sum_clear(struct sum *sum)
{
    free(sum->slots);
    free(sum->meters);
    *sum = (struct sum){0};
}

void sum_reset(struct sum *sum)
{
    if (sum->slots)
        memset(sum->slots, 0, sum->slot_count * sizeof *sum->slots);
    sum->reported_ns = sum->meter_count = 0;
}

static size_t slot_of_group(const struct schema *schema, size_t group)
{
    return schema->groups[group].first_column + group;
}

static bool reserve(struct sum *sum, size_t slot_count)
{
    if (slot_count <= sum->slot_count)
        return true;
    wide_sum *slots = reallocarray(sum->slots, slot_count, sizeof *slots);
    if (!slots)
        return false;
    memset(slots + sum->slot_count, 0, (slot_count - sum->slot_count) * sizeof *slots);
    sum->slots = slots;
    sum->slot_count = (uint32_t)slot_count;
    return true;
}

static void note_tick(struct sum *sum, const struct tick *tick)
{
    if (!sum->reported_ns || sum->tick_ms != tick->timestamp_ms)
        sum->reported_ns += tick->interval_ns;
    sum->tick_ms = tick->timestamp_ms;
}

bool sum_add(struct sum *sum, const struct tick *tick, const struct report *report)
{
    const struct schema *schema = tick->schema;
    if (!reserve(sum, schema_column_count(schema) + schema->group_count))
        return false;
    note_tick(sum, tick);
    report_for_each_row (schema, report, row) {
        wide_sum *slot = &sum->slots[slot_of_group(schema, row->group)];
        ++*slot++;
        for (size_t c = 0, count = schema->groups[row->group].column_count; c < count; c++)
            slot[c] += row->values[c];
    }
    return true;
}

bool sum_add_sum(struct sum *sum, const struct sum *other)
{
    if (!reserve(sum, other->slot_count))
        return false;
    for (size_t i = 0; i < other->slot_count; i++)
        sum->slots[i] += other->slots[i];
    return true;
}

static struct meter_sum *find_meter(const struct sum *sum, enum domain domain, unsigned socket)
{
    for (size_t i = 0; i < sum->meter_count; i++)
        if (sum->meters[i].domain == domain && sum->meters[i].socket == socket)
            return &sum->meters[i];
    return NULL;
}

static struct meter_sum *add_meter(struct sum *sum, enum domain domain, unsigned socket)
{
    struct meter_sum *meters = reallocarray(sum->meters, sum->meter_count + 1, sizeof *meters);
    if (!meters)
        return NULL;
    sum->meters = meters;
    meters[sum->meter_count] = (struct meter_sum){.domain = domain, .socket = socket};
    return &meters[sum->meter_count++];
}

static void cover(struct meter_sum *meter, const struct tick *tick, const struct target *target)
{
    const struct energy_gap *gap = energy_gap_find(tick->gaps, tick->gap_count, meter->domain, meter->socket);
    uint64_t covered_ns = gap ? gap->covered_ns : tick->interval_ns;
    /* Of a reading that comes late, a target gets only its own tick's part. */
    if (target->spec.kind != TARGET_MACHINE)
        covered_ns = MIN(covered_ns, tick->interval_ns);
    meter->covered_ns += covered_ns - (meter->tick_ms == tick->timestamp_ms ? meter->tick_ns : 0);
    meter->tick_ms = tick->timestamp_ms;
    meter->tick_ns = covered_ns;
}

/* A meter may be in a report several times: in two groups, and on each of its socket's CPUs. The first counts. */
static bool add_role(struct sum *sum, const struct tick *tick, const struct report *report, enum role role)
{
    report_for_each_row (tick->schema, report, row) {
        const struct schema_group *group = &tick->schema->groups[row->group];
        for (size_t c = 0; (group->roles >> role & 1) && c < group->column_count; c++) {
            const struct column *column = &group->columns[c];
            if (column->role != role)
                continue;
            struct meter_sum *meter = find_meter(sum, column->domain, row->socket);
            if (!meter && !(meter = add_meter(sum, column->domain, row->socket)))
                return false;
            if (meter->column && (meter->column != column || role == ROLE_METER))
                continue;
            meter->column = column;
            meter->energy += row->values[c] * (role == ROLE_METER ? UJ_PER_J : ENERGY_SUM_PER_UJ);
            cover(meter, tick, report->target);
        }
    }
    return true;
}

bool sum_add_energy(struct sum *sum, const struct tick *tick, const struct report *report, enum role part)
{
    note_tick(sum, tick);
    for (size_t i = 0; i < sum->meter_count; i++)
        sum->meters[i].column = NULL;
    return add_role(sum, tick, report, part) && (part != ROLE_ENERGY || add_role(sum, tick, report, ROLE_METER));
}

void sum_discount_frozen(struct sum *sum, const struct tick *tick)
{
    for (size_t i = 0; i < tick->gap_count; i++) {
        const struct energy_gap *gap = &tick->gaps[i];
        struct meter_sum *meter = gap->frozen_since_ms ? find_meter(sum, gap->domain, gap->socket) : NULL;
        if (!meter || meter->tick_ms <= gap->frozen_since_ms)
            continue;
        uint64_t still_ns = (uint64_t)(meter->tick_ms - gap->frozen_since_ms) * NS_PER_MS;
        /* Timestamps and intervals differ by a little, which must not be left over as time at 0 W. */
        meter->covered_ns = meter->covered_ns > still_ns + meter->tick_ns / 2 ? meter->covered_ns - still_ns : 0;
        meter->tick_ns = 0;
    }
}

bool sum_has_group(const struct sum *sum, const struct schema *schema, size_t group)
{
    return slot_of_group(schema, group) < sum->slot_count && sum->slots[slot_of_group(schema, group)];
}

wide_sum sum_of_column(const struct sum *sum, const struct schema *schema, struct column_ref column)
{
    if (column.group < 0 || !sum_has_group(sum, schema, (size_t)column.group))
        return 0;
    return sum->slots[slot_of_group(schema, (size_t)column.group) + 1 + (size_t)column.column];
}

void sum_of_domain(const struct sum *sum, enum domain domain, struct energy_sum *energy)
{
    for (size_t i = 0; i < sum->meter_count; i++) {
        const struct meter_sum *meter = &sum->meters[i];
        if (meter->domain != domain)
            continue;
        energy->measured |= meter->covered_ns || meter->energy || !sum->reported_ns;
        energy->energy += meter->energy;
        energy->weighted +=
            (double)meter->energy * (meter->covered_ns ? (double)sum->reported_ns / (double)meter->covered_ns : 1);
        if (meter->covered_ns < sum->reported_ns)
            energy->uncovered_ns = MAX(energy->uncovered_ns, sum->reported_ns - meter->covered_ns);
    }
}

bool sum_has_meter(const struct sum *sum, enum domain domain)
{
    for (size_t i = 0; i < sum->meter_count; i++)
        if (sum->meters[i].domain == domain)
            return true;
    return false;
}

uint64_t sum_covered_ns(const struct sum *sum, enum domain domain)
{
    uint64_t least_ns = UINT64_MAX;
    for (size_t i = 0; i < sum->meter_count; i++)
        if (sum->meters[i].domain == domain)
            least_ns = MIN(least_ns, sum->meters[i].covered_ns);
    return least_ns == UINT64_MAX ? 0 : least_ns;
}

bool report_has_role(const struct schema *schema, const struct report *report, enum role role)
{
    report_for_each_row (schema, report, row)
        if (schema->groups[row->group].roles >> role & 1)
            return true;
    return false;
}
