/* Keeps, sorts and hands on the rows of a summary. */
#include "summary_rows.h"

#include <sensor/base/cleanup.h>
#include <sensor/base/clock.h>

#include <sys/param.h>

const char *summary_scope_name(enum summary_scope scope)
{
    static const char *const names[] = {"workload", "unattributed", "idle", "machine"};
    return names[scope];
}

static void free_tally(void **pointer)
{
    struct tally *tally = steal(*pointer);
    for (size_t k = 0; k < SUMMARY_MAX_KEYS; k++)
        free(tally->row.keys[k]);
    free(tally->slots);
    node_sums_free(tally->nodes);
    free(tally);
}

bool tallies_init(struct tallies *tallies, const char *by, struct error *err)
{
    *tallies = (struct tallies){.by_identity = zhashx_new()};
    if (!tallies->by_identity)
        return error_no_memory(err);
    zhashx_set_destructor(tallies->by_identity, free_tally);
    return summary_keys_parse(&tallies->keys, by, err);
}

void tallies_clear(struct tallies *tallies)
{
    zhashx_destroy(&tallies->by_identity);
    summary_keys_clear(&tallies->keys);
    measures_clear(&tallies->measures);
}

struct tally *tallies_find(struct tallies *tallies, enum summary_scope scope, const struct key_subject *subject)
{
    auto_buffer struct buffer identity = {0};
    buffer_add_char(&identity, (char)('0' + scope));
    summary_keys_identify(&tallies->keys, subject, &identity);
    if (!buffer_text(&identity))
        return NULL;
    struct tally *tally = zhashx_lookup(tallies->by_identity, identity.data);
    if (!tally) {
        if (!(tally = calloc(1, sizeof *tally)))
            return NULL;
        tally->row.scope = scope;
        zhashx_insert(tallies->by_identity, identity.data, tally);
    }
    return summary_keys_describe(&tallies->keys, subject, &tally->row) ? tally : NULL;
}

/* A row's time is the union of its members' ticks, so that two containers of a pod do not halve its power. */
static void cover(struct tally *tally, const struct timeline *timeline)
{
    int64_t tick_ms = timeline->tick_ms;
    uint64_t interval_ns = timeline->interval_ns;
    if (!interval_ns) {
        tally->time_unknown = true;
        return;
    }
    if (tick_ms == tally->covered_until_ms)
        return;
    /* One node's ticks never overlap: a late one is longer than its step, and the next is shorter. */
    wide_sum step_ns = (wide_sum)(tick_ms - tally->covered_until_ms) * NS_PER_MS;
    bool overlaps = timeline != tally->covered_by && interval_ns > step_ns + NS_PER_MS;
    tally->row.covered_ns += overlaps ? (uint64_t)step_ns : interval_ns;
    tally->covered_until_ms = tick_ms;
    tally->covered_by = timeline;
}

bool tallies_add(struct tallies *tallies, struct tally *tally, struct node_sum *node, size_t slot, wide_sum value)
{
    if (slot >= tally->slot_count) {
        size_t count = DOMAIN_COUNT + tallies->measures.meaning_count;
        struct summary_value *slots = reallocarray(tally->slots, count, sizeof *slots);
        if (!slots)
            return false;
        memset(slots + tally->slot_count, 0, (count - tally->slot_count) * sizeof *slots);
        tally->slots = slots;
        tally->slot_count = count;
    }
    if (!tally->active) {
        tally->active = true;
        tally->next_active = tallies->active;
        tallies->active = tally;
    }
    tally->slots[slot].present = true;
    tally->slots[slot].sum += value;
    cover(tally, node->timeline);
    node_sum_report(node);
    return true;
}

static int compare_rows(const void *a, const void *b, void *context)
{
    const struct summary_step *step = context;
    const struct summary_row *first = *(struct summary_row *const *)a;
    const struct summary_row *second = *(struct summary_row *const *)b;
    if (first->scope != second->scope)
        return first->scope < second->scope ? -1 : 1;
    for (size_t m = 0; m < step->measure_count; m++)
        if (first->values[m].sum != second->values[m].sum)
            return first->values[m].sum > second->values[m].sum ? -1 : 1;
    int order = 0;
    for (size_t k = 0; !order && k < step->key_count; k++)
        order = strcmp(first->keys[k], second->keys[k]);
    return order;
}

static void reset(struct tallies *tallies)
{
    for (struct tally *tally = steal(tallies->active); tally; tally = tally->next_active) {
        memset(tally->slots, 0, tally->slot_count * sizeof *tally->slots);
        node_sums_reset(tally->nodes);
        tally->active = tally->time_unknown = false;
        tally->row.covered_ns = 0;
        tally->row.values = NULL;
    }
}

/* A domain that no meter covered has no value, though the energy groups hold 0 for it. */
static void weigh_energy(struct tallies *tallies, struct tally *tally, uint64_t uncovered_ns[DOMAIN_COUNT])
{
    for (size_t d = 0; d < DOMAIN_COUNT && d < tally->slot_count; d++) {
        struct domain_power power = node_sums_power(tally->nodes, d);
        tally->slots[d].present &= power.measured;
        tally->slots[d].scale = power.scale;
        if (tally->row.scope == SCOPE_MACHINE && tallies->measures.has_domain[d])
            uncovered_ns[d] = MAX(uncovered_ns[d], power.uncovered_ns);
    }
}

bool tallies_flush(struct tallies *tallies, int64_t end_ms, summary_visitor *visit, void *context, struct error *err)
{
    struct measures *measures = &tallies->measures;
    if (!tallies->active)
        return true;
    if (!measures->items && !measures_lay_out(measures))
        return error_no_memory(err);
    struct summary_step step = {end_ms, tallies->keys.count, .measure_count = measures->count,
                                .measures = measures->items};
    for (size_t k = 0; k < step.key_count; k++)
        step.key_titles[k] = tallies->keys.items[k].title;
    size_t count = 0;
    for (const struct tally *tally = tallies->active; tally; tally = tally->next_active)
        count++;
    auto_free struct summary_row **rows = calloc(count, sizeof(struct summary_row *));
    auto_free struct summary_value *values = calloc(count, measures->count * sizeof *values);
    if (!rows || !values)
        return error_no_memory(err);
    uint64_t uncovered_ns[DOMAIN_COUNT] = {0};
    for (struct tally *tally = tallies->active; tally; tally = tally->next_active) {
        weigh_energy(tallies, tally, uncovered_ns);
        tally->row.values = values + step.row_count * measures->count;
        measures_fill(measures, tally->slots, tally->slot_count, tally->row.values);
        if (tally->time_unknown)
            tally->row.covered_ns = 0;
        rows[step.row_count++] = &tally->row;
    }
    for (size_t d = 0; d < DOMAIN_COUNT; d++)
        tallies->uncovered_ns[d] += uncovered_ns[d];
    step.rows = rows;
    qsort_r(rows, count, sizeof(struct summary_row *), compare_rows, &step);
    bool visited = visit(context, &step, err);
    reset(tallies);
    return visited;
}
