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

/* Beside a level's slot, which adds up the level times its time. */
struct level_sum {
    wide_sum latest; /* over the targets of the tick `tick_ms`, each times its time */
    wide_sum peak;   /* before that tick */
    uint64_t covered_ns;
    int64_t tick_ms;
    uint64_t tick_ns; /* that tick's part of `covered_ns` */
};

void sum_clear(struct sum *sum)
{
    free(sum->levels);
    free(sum->slots);
    free(sum->meters);
    buffer_free(&sum->cover.parts);
    *sum = (struct sum){0};
}

void sum_reset(struct sum *sum)
{
    if (sum->slots)
        memset(sum->slots, 0, sum->slot_count * sizeof *sum->slots);
    if (sum->levels)
        memset(sum->levels, 0, sum->slot_count * sizeof *sum->levels);
    sum->reported_ns = sum->path_hash = sum->meter_count = 0;
    sum->several_targets = false;
}

static size_t slot_of_group(const struct schema *schema, size_t group)
{
    return schema->groups[group].first_column + group;
}

static size_t slot_of_column(const struct schema *schema, struct column_ref column)
{
    return slot_of_group(schema, (size_t)column.group) + 1 + (size_t)column.column;
}

static bool reserve_levels(struct sum *sum, size_t slot_count)
{
    size_t had = sum->levels ? sum->slot_count : 0;
    if (slot_count <= had)
        return true;
    struct level_sum *levels = reallocarray(sum->levels, slot_count, sizeof *levels);
    if (!levels)
        return false;
    memset(levels + had, 0, (slot_count - had) * sizeof *levels);
    sum->levels = levels;
    return true;
}

static bool reserve(struct sum *sum, size_t slot_count, bool with_levels)
{
    if ((with_levels || sum->levels) && !reserve_levels(sum, MAX(slot_count, sum->slot_count)))
        return false;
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

static void note_tick(struct sum *sum, const struct tick *tick, const struct report *report)
{
    if (!sum->reported_ns || sum->tick_ms != tick->timestamp_ms)
        tick_cover_reset(&sum->cover);
    sum->reported_ns += tick_cover_add(&sum->cover, tick, report);
    sum->tick_ms = tick->timestamp_ms;
}

static void note_target(struct sum *sum, uint64_t path_hash)
{
    sum->several_targets |= sum->path_hash && path_hash && sum->path_hash != path_hash;
    sum->path_hash = path_hash ? path_hash : sum->path_hash;
}

/* FNV-1a. */
static uint64_t hash_of(const char *text)
{
    uint64_t hash = 0xcbf29ce484222325U;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3U;
    return hash;
}

static bool reads_files(const struct schema *schema)
{
    for (size_t g = 0; g < schema->group_count; g++)
        if (group_reads_files(&schema->groups[g]))
            return true;
    return false;
}

static wide_sum latest_of(const struct level_sum *level)
{
    return level->tick_ns ? level->latest / level->tick_ns : 0;
}

static wide_sum peak_of(const struct level_sum *level)
{
    return MAX(level->peak, latest_of(level));
}

/* Returns what its slot gains. A recording may not tell how long a tick was. */
static wide_sum add_level(struct level_sum *level, const struct sum *sum, const struct tick *tick,
                          const struct report *report, uint64_t value)
{
    wide_sum weighted = (wide_sum)value * MAX(1, report_interval_ns(tick, report));
    if (!level->covered_ns || level->tick_ms != tick->timestamp_ms) {
        level->peak = peak_of(level);
        level->tick_ms = tick->timestamp_ms;
        level->latest = level->tick_ns = 0;
    }
    level->covered_ns += MAX(1, sum->cover.covered_ns) - level->tick_ns;
    level->tick_ns = MAX(1, sum->cover.covered_ns);
    level->latest += weighted;
    return weighted;
}

bool sum_add(struct sum *sum, const struct tick *tick, const struct report *report)
{
    const struct schema *schema = tick->schema;
    bool files = reads_files(schema);
    if (!reserve(sum, schema_column_count(schema) + schema->group_count, files))
        return false;
    note_tick(sum, tick, report);
    if (files)
        note_target(sum, hash_of(report->target->spec.path));
    report_for_each_row (schema, report, row) {
        wide_sum *slot = &sum->slots[slot_of_group(schema, row->group)];
        ++*slot++;
        const struct schema_group *group = &schema->groups[row->group];
        for (size_t c = 0; c < group->column_count; c++)
            slot[c] += files && !group->columns[c].adds_over_time
                           ? add_level(&sum->levels[&slot[c] - sum->slots], sum, tick, report, row->values[c])
                           : row->values[c];
    }
    return true;
}

bool sum_add_sum(struct sum *sum, const struct sum *other)
{
    if (!reserve(sum, other->slot_count, other->levels))
        return false;
    for (size_t i = 0; i < other->slot_count; i++)
        sum->slots[i] += other->slots[i];
    for (size_t i = 0; other->levels && i < other->slot_count; i++) {
        struct level_sum *level = &sum->levels[i];
        const struct level_sum *added = &other->levels[i];
        const struct level_sum *later = added->tick_ms > level->tick_ms ? added : level;
        *level = (struct level_sum){later->latest, MAX(peak_of(level), peak_of(added)),
                                    level->covered_ns + added->covered_ns, later->tick_ms, later->tick_ns};
    }
    note_target(sum, other->path_hash);
    sum->several_targets |= other->several_targets;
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

static void cover(const struct sum *sum, struct meter_sum *meter, const struct tick *tick, const struct target *target)
{
    const struct energy_gap *gap = energy_gap_find(tick->gaps, tick->gap_count, meter->domain, meter->socket);
    uint64_t covered_ns =
        gap && target->spec.kind == TARGET_MACHINE ? gap->covered_ns : tick_cover_shared_ns(&sum->cover, tick, gap);
    meter->covered_ns += covered_ns - (meter->tick_ms == tick->timestamp_ms ? meter->tick_ns : 0);
    meter->tick_ms = tick->timestamp_ms;
    meter->tick_ns = covered_ns;
}

/* In the report that is being added. A VM's joules from its host are under one socket, and stand for all. */
static bool has_energy_of(const struct sum *sum, enum domain domain)
{
    for (size_t i = 0; i < sum->meter_count; i++)
        if (sum->meters[i].domain == domain && sum->meters[i].column && sum->meters[i].column->role == ROLE_ENERGY)
            return true;
    return false;
}

/* A meter may be in a report several times: in two groups, and on each of its socket's CPUs. The first counts. */
static bool add_role(struct sum *sum, const struct tick *tick, const struct report *report, enum role role)
{
    report_for_each_row (tick->schema, report, row) {
        const struct schema_group *group = &tick->schema->groups[row->group];
        for (size_t c = 0; (group->roles >> role & 1) && c < group->column_count; c++) {
            const struct column *column = &group->columns[c];
            if (column->role != role || (role == ROLE_METER && has_energy_of(sum, column->domain)))
                continue;
            struct meter_sum *meter = find_meter(sum, column->domain, row->socket);
            if (!meter && !(meter = add_meter(sum, column->domain, row->socket)))
                return false;
            if (meter->column && (meter->column != column || role == ROLE_METER))
                continue;
            meter->column = column;
            meter->energy += row->values[c] * (role == ROLE_METER ? UJ_PER_J : ENERGY_SUM_PER_UJ);
            cover(sum, meter, tick, report->target);
        }
    }
    return true;
}

bool sum_add_energy(struct sum *sum, const struct tick *tick, const struct report *report, enum role part)
{
    note_tick(sum, tick, report);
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
        meter->covered_ns = meter->covered_ns > still_ns + MIN(meter->tick_ns / 2, (uint64_t)NS_PER_S)
                                ? meter->covered_ns - still_ns
                                : 0;
        meter->tick_ns = 0;
    }
}

bool sum_has_group(const struct sum *sum, const struct schema *schema, size_t group)
{
    return slot_of_group(schema, group) < sum->slot_count && sum->slots[slot_of_group(schema, group)];
}

bool sum_has_column(const struct sum *sum, const struct schema *schema, struct column_ref column)
{
    return column.group >= 0 && sum_has_group(sum, schema, (size_t)column.group) &&
           (!sum->several_targets || schema_column(schema, column)->adds_over_cgroups);
}

/* NULL unless the column is a level that it has had. */
static const struct level_sum *level_of(const struct sum *sum, const struct schema *schema, struct column_ref column)
{
    if (!sum->levels || column.group < 0 || !sum_has_group(sum, schema, (size_t)column.group))
        return NULL;
    const struct level_sum *level = &sum->levels[slot_of_column(schema, column)];
    return level->covered_ns ? level : NULL;
}

uint64_t sum_time_of_level(const struct sum *sum, const struct schema *schema, struct column_ref column)
{
    const struct level_sum *level = level_of(sum, schema, column);
    return level ? level->covered_ns : 0;
}

wide_sum sum_peak_of_level(const struct sum *sum, const struct schema *schema, struct column_ref column)
{
    const struct level_sum *level = level_of(sum, schema, column);
    return level ? peak_of(level) : 0;
}

wide_sum sum_of_column(const struct sum *sum, const struct schema *schema, struct column_ref column)
{
    if (column.group < 0 || !sum_has_group(sum, schema, (size_t)column.group))
        return 0;
    wide_sum total = sum->slots[slot_of_column(schema, column)];
    const struct level_sum *level = level_of(sum, schema, column);
    return level ? (total + level->covered_ns / 2) / level->covered_ns : total;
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
